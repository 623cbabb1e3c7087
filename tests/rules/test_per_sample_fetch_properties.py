"""The fix for LL104, on generated datasets, loaders and ways of drawing from them."""

from support.loaders import IMPORTS, check_property, nest, outcome

DTYPES = ["float32", "float32", "float64", "float16", "int64", "int32", "uint8", "bool"]
ARRAY_FIELDS = [
    *("{}", "{}", "{} * 2", "{} / 255", "1 - {}", "{}.astype(np.float32)", "{}.copy()"),
    *("torch.tensor({})", "torch.tensor({}, dtype=torch.float32)", "torch.as_tensor({}).long()"),
    *("np.array({})", "np.float32({})", "np.expand_dims({}, 0)", "{} - self.shift"),
]
TENSOR_FIELDS = [
    *("{}", "{}", "{} * 2", "{}.float() / 255", "{}.double()", "{}.to(torch.int32)", "{}.clone()"),
    *("{}.unsqueeze(0)", "{}.flatten()", "{}.reshape(1, -1)", "{} * self.scale", "np.asarray({})"),
]
SCALAR_FIELDS = ["int({})", "float({})", "{}.item()", "torch.LongTensor([int({})])"]
SAMPLING = [
    *("", "", "shuffle=True", "shuffle=True", "shuffle=True, generator=torch.Generator()"),
    "sampler=data.RandomSampler(rows, replacement=True, num_samples=40)",
    "sampler=data.SubsetRandomSampler(list(range(0, len(rows), 2)))",
    "sampler=data.SubsetRandomSampler(np.arange(len(rows), dtype=np.int32)[::-1])",
    "sampler=data.SubsetRandomSampler(torch.arange(len(rows)))",
    "sampler=data.WeightedRandomSampler([1.0] * len(rows), 9)",
    "sampler=Lazy()",
    "sampler=[0, -1, 0, len(rows), 0]",
]
WRAPPERS = [
    *["{}"] * 4,
    "Subset({}, range(N - 1, -1, -2))",
    "Subset(Subset({}, torch.arange(N).flip(0)), np.arange(N) - 1)",
    "data.random_split({}, [N - 1, 1])[0]",
]
PASSES = [
    "for batch in loader:\n    seen.append((contents(batch), torch.rand(1).item()))",
    "batches = iter(loader)\nseen.append((len(batches), torch.rand(1).item()))\n"
    "seen += map(contents, batches)",
    "batches = iter(loader)\nfor _ in range(len(loader)):\n    try:\n"
    "        seen.append(contents(next(batches)))\n"
    "    except Exception as error:\n        seen.append(type(error))",
    "iter(loader)\nseen += map(contents, zip(range(2), loader))",
    "for batch in loader:\n    seen.append(contents(batch))\n"
    "    (batch if torch.is_tensor(batch) else torch.ones(1)).zero_()",
]
REPLACEMENTS = [
    *("table.c0 = table.c0 * 1", "table.c0 = np.array(table.c0.tolist())"),
    *("table.c0 = torch.tensor(table.c0.tolist())", "table.c0 = table.c0.tolist()"),
    "table.__class__ = type('Negated', (Rows,), {'__getitem__': lambda self, i: -i})",
]
HEAD = """
import pandas as pd


def hidden(value):
    return eval("value")


class Lazy(data.Sampler):
    def __len__(self):
        return 9

    def __iter__(self):
        return (int(torch.randint(len(rows), ())) for _ in range(9))
"""


def column(rng, name):
    """Its definition, and a field that is made from one of its rows."""
    shape = rng.choice(["", "", "1,", "3,", "2, 3", "2, 3, 2", "2, 2, 3, 2"])
    code = f"(np.random.rand(N, {shape}) * 9)"
    if rng.random() < 0.1:
        code = f"np.where({code} < 1, np.nan, 3.5)"
    else:
        code += f".astype('{rng.choice(DTYPES)}')"
    layout = rng.choice(["{}", "{}", "np.asfortranarray({})", "np.repeat({}, 2, 0)[::2]"])
    if shape.count(",") > 1:
        layout = rng.choice([layout, "np.moveaxis({}, -1, 1)", "np.moveaxis({}, -1, 2)"])
    code, fields = layout.format(code), ARRAY_FIELDS
    if rng.random() < 0.5:
        code, fields = f"torch.from_numpy({code})", TENSOR_FIELDS
    elif not shape and rng.random() < 0.5:
        code = f"hidden(pd.Series({code}, index=np.random.permutation(N)))"
    elif rng.random() < 0.2:
        code = f"hidden({code})"
    rows = [f"self.{name}[i]"] * 4 + [f"self.{name}[self.order[i]]"]
    if shape:
        rows += [f"self.{name}[i, 0]", f"self.{name}[i][:2]", f"self.{name}[i, ..., -1]"]
    field = rng.choice(fields + SCALAR_FIELDS * (shape in ("", "1,"))).format(rng.choice(rows))
    return f"self.{name} = {code}", field


def fetches(rng):
    stores, fields = zip(*(column(rng, f"c{n}") for n in range(rng.randint(1, 3))), strict=True)
    fields += ("i",) * (rng.random() < 0.15)
    keyed = ", ".join(f"'k{n}': {field}" for n, field in enumerate(fields))
    sample = rng.choice([", ".join(fields), f"[{', '.join(fields)}]", f"{{{keyed}}}"])
    options = [str(rng.choice([2, 3, 8, 50])), rng.choice(SAMPLING)]
    options += rng.choice([[], [], ["drop_last=True"], ["pin_memory=True"]])
    if rng.random() < 0.08:
        options += ["num_workers=1", rng.choice(["", "persistent_workers=True"])]
    passes = [rng.choice(PASSES), rng.choice(PASSES)]
    if rng.random() < 0.15 and "persistent_workers=True" not in options:
        passes.insert(1, rng.choice(REPLACEMENTS))
    source = f"""{IMPORTS}{HEAD}

class Rows(Dataset):
    def __init__(self):
{nest(chr(10).join(stores), 2)}
        self.order = np.random.permutation(N) - {rng.choice([0, 1])}
        self.shift, self.scale = np.float64(0.5), torch.tensor(1.5, dtype=torch.float64)

    def __len__(self):
        return N

    def __getitem__(self, i):
        return {sample}


N = {rng.choice([2, 7, 16, 45, 90])}
table = Rows()
rows = {rng.choice(WRAPPERS).format("table")}
loader = DataLoader(rows, {", ".join(filter(None, options))})
"""
    return source + "\n".join(passes) + "\n", None


def gives_the_same_batches(source, fixed, _):
    *before, _ = outcome(source)
    *after, warnings = outcome(fixed)
    assert after == before
    if before[1]:
        return "raised"
    return "fell back" if any("row by row" in each for each in warnings) else "gathered"


def test_gathering_changes_nothing():
    tally = check_property("LL104", 50, fetches, gives_the_same_batches)
    assert tally["gathered"] > tally["programs"] / 2
