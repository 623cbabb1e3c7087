"""The fix for LL407, on generated views, aliases and changes."""

from support.loaders import IMPORTS, check_property, nest, outcome

STORED = [
    *("np.random.rand(3, 4, 4).astype('{}')", "np.random.rand(4, 4, 3).astype('{}').T"),
    *("torch.rand(3, 4, 4).to(torch.{})", "torch.rand(4, 4, 3).to(torch.{}).permute(2, 1, 0)"),
    "[np.random.rand(4, 4).astype('{}') for _ in range(3)]",
]
VIEWS = ["{}", "{}", "{}[:2]", "{}[1]", "{}.T", "{}[:, ::2]", "{}.reshape(4, 4)"]
CHANGES = [
    *("{0} *= 2", "{0}[0] += 1", "{0}[:1] = {0}[:1] / 2", "{0}[-1] = random.random()"),
    *("double({0})", "{0} = doubled({0})", "double_part({0})"),
    "try:\n    {0}[0] += 1\n    {0}[9] += 1\nexcept IndexError:\n    pass",
]
HELPERS = """
def double(values):
    values[:] *= 2


def doubled(values):
    values[:] *= 2
    return values


def double_part(values):
    part = values[:1]
    part *= 2


def describe(value):
    steps = value.stride() if torch.is_tensor(value) else value.strides
    axes = sorted((step, axis) for axis, step in enumerate(steps) if value.shape[axis] > 1)
    return type(value), value.dtype, value.tolist(), [axis for _, axis in axes]
"""


def mutations(rng):
    lines, names = [f"a = {rng.choice(VIEWS).format('self.rows[i]')}"], ["a"]
    for name in "bc"[: rng.randint(0, 2)]:
        viewed = rng.choice([*names, *names, "self.rows[i]"])
        lines.append(f"{name} = {rng.choice(['{}', '{}[:2]', '{}[1:]', '{} * 1']).format(viewed)}")
        names.append(name)
    changed = rng.choice(names)
    lines.append(rng.choice(CHANGES).format(changed))
    returned = [name for name in names if rng.random() < (0.85 if name == changed else 0.5)]
    returned += ["self.rows[i]"] * (not returned or rng.random() < 0.1)
    lines.append(f"return {', '.join(returned)},")
    stored = rng.choice(STORED).format(rng.choice(["float32", "float64", "float16"]))
    source = f"""{IMPORTS}{HELPERS}

class Rows(Dataset):
    def __init__(self):
        self.rows = {stored}

    def __len__(self):
        return 3

    def __getitem__(self, i):
{nest(chr(10).join(lines), 2)}


rows = Rows()
stored = [row.tolist() for row in rows.rows]
seen += [[*map(describe, rows[i])] for i in range(3)]
seen.append(stored == [row.tolist() for row in rows.rows])
"""
    return source, None


def keeps_the_first_epoch_and_the_stored_data(source, fixed, _):
    before, *how, _ = outcome(source)
    after, *new_how, _ = outcome(fixed)
    assert (after[:3], new_how) == (before[:3], how)
    if how[0]:
        return "raised"
    assert after[3]
    return "mended" if not before[3] else "unharmed"


def test_a_copy_changes_only_what_builds_up():
    tally = check_property("LL407", 80, mutations, keeps_the_first_epoch_and_the_stored_data)
    assert tally["mended"] > tally["programs"] / 3
