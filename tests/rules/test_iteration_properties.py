"""The fixes for LL101 and LL103, on generated loaders and loops."""

from support import check
from support.loaders import IMPORTS, check_property, nest, outcome

DATASETS = """
class Rows(Dataset):
    def __init__(self, rows):
        self.rows = rows

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, i):
        if self.rows[i] == BAD:
            raise ValueError
        return self.rows[i]


class Stream(IterableDataset):
    def __iter__(self):
        yield from rows


def hidden(value):
    return eval("value")
"""


def loader(rng, *, may_fail):
    """A program's start, which numbers its samples, and what is known of its loader."""
    count, size = rng.choice([1, 4, 12, rng.randint(1, 30)]), rng.choice([1, 2, 4, 4, 7])
    dataset = rng.choice(
        [
            *("Rows(rows)", "Rows(rows)", "Rows(rows)", "hidden(Rows(rows))", f"range({count})"),
            *(f"torch.arange({count})", "Subset(Rows(rows), range(len(rows)))"),
            *("Stream()", "hidden(Stream())"),
        ]
    )
    is_stream = "Stream" in dataset
    batching = rng.choice(["", "", "", ", drop_last=True", ", drop_last=hidden(False)"])
    sampling = rng.choice(
        [
            *("", "", ", shuffle=True", ", shuffle=True, generator=torch.Generator()"),
            ", sampler=data.SubsetRandomSampler(range(len(rows)))",
            ", sampler=data.DistributedSampler(rows, num_replicas=1, rank=0)",
        ]
    )
    options = f"batch_size={size}{batching}{'' if is_stream else sampling}"
    if not is_stream and rng.random() < 0.1:
        drops = "True" in batching
        options = f"batch_sampler=data.BatchSampler(range(len(rows)), {size}, {drops})"
    if rng.random() < 0.04:
        options += ", num_workers=1" + rng.choice(["", ", persistent_workers=True"])
    bad = rng.randrange(count) if may_fail and "Rows" in dataset and rng.random() < 0.3 else -1
    start = f"{IMPORTS}{DATASETS}\nBAD, rows = {bad}, list(range({count}))\n"
    facts = {"count": count, "size": size, "is_stream": is_stream, "has_bad": bad >= 0}
    return f"{start}loader = DataLoader({dataset}, {options})\n", facts


HANDLERS = [
    "try:\n{}\nexcept (ValueError, StopIteration, IndexError) as e:\n    seen.append(type(e))",
    "with contextlib.suppress(ValueError):\n{}",
]
DRAWS = [
    "seen.append(next(iter({})).tolist())",
    "seen.append({}.__iter__().__next__().tolist())",
    "batches = iter({})\nseen.append(next(batches).tolist())",
]
STEPS = 40


def restarts(rng):
    handler = rng.choice([*HANDLERS, *[None] * 4])
    source, facts = loader(rng, may_fail=bool(handler))
    name = rng.choice(["loader", "loader", "alias", "feeds['a']"])
    source += "alias, feeds = loader, {'a': loader}\n"
    step = rng.choice(DRAWS).format(name)
    if rng.random() < 0.3:
        source, step = f"{source}def draw():\n{nest(step)}\n", "draw()"
    if handler:
        step = handler.format(nest(step))
    facts["shrinks"] = rng.random() < 0.1
    if facts["shrinks"]:
        step += "\nif step == 1:\n    del rows[len(rows) // 2 + 1 :]"
    return f"{source}for step in range({STEPS}):\n{nest(step)}\n", facts


def walks_through_full_batches(source, fixed, facts):
    (before, ending, *_), (after, new_ending, *_) = outcome(source), outcome(fixed)
    if "hidden(Stream" in source and "may be short" not in fixed and new_ending is TypeError:
        assert check(source, "LL101")[0].fix.is_measured
        return "refuted by a run"
    assert new_ending is ending or (ending and facts["shrinks"])
    old, new = ([each for each in seen if type(each) is list] for seen in (before, after))
    if ending or not old or facts["shrinks"]:
        return None
    assert {len(batch) for batch in new} <= {len(old[0])}
    if facts["has_bad"]:
        assert ValueError in after[-20:] or len(after) < STEPS or len(new) > STEPS // 2
        assert StopIteration not in after
        return None
    assert after[0] == before[0] and len(after) == len(before)
    full = facts["count"] // facts["size"]
    if facts["is_stream"] and not facts["count"] % facts["size"]:
        full -= "may be short" in fixed
    one_pass = [sample for batch in new[: max(full, 1)] for sample in batch]
    assert len(set(one_pass)) == len(one_pass) == max(full, 1) * len(old[0])
    return None


def test_a_restarted_loader_goes_on_through_its_full_batches():
    tally = check_property("LL101", 60, restarts, walks_through_full_batches)
    assert tally["unsafe"] > tally["programs"] / 2


USES = [
    "seen.append(len(list({})))",
    "seen.append(sum(1 for _ in {}))",
    "seen.append(len([b for b in enumerate({})]))",
    "seen.append(len([seen.append(contents(b)) for b in {}]))",
    "seen.append(contents(list({})[0]))",
    "seen.append(contents([*{}][0]))",
    "for batch in list({}):\n    seen.append(contents(batch))",
    "for n, batch in enumerate(tuple({})):\n    seen.append((n, contents(batch)))",
    "for batch in list({}):\n    seen.append(contents(batch))\n    rows.reverse()",
    "for batch in list({}):\n    seen.append(contents(batch))\n    seen.append(len(list(alias)))",
    "seen += [contents(b) for b in list({})]",
]


def listings(rng):
    handler = rng.choice([*HANDLERS, *[None] * 6])
    source, facts = loader(rng, may_fail=bool(handler))
    use = rng.choice(USES).format("loader")
    if rng.random() < 0.3:
        source, use = f"{source}def use():\n{nest(use)}\n", "use()"
    return f"{source}alias = loader\n{handler.format(nest(use)) if handler else use}\n", facts


def gives_the_same_answer(source, fixed, facts):
    (before, ending, *_), (after, new_ending, *_) = outcome(source), outcome(fixed)
    if "hidden(Stream" in source and new_ending is TypeError:
        assert any(each.fix.is_measured for each in check(source, "LL103") if each.fix)
        return "refuted by a run"
    if ending is IndexError:
        assert new_ending is StopIteration
        return "empty"
    assert (after, new_ending) == (before, ending)
    return None


def test_a_listing_is_spared_for_the_same_answer():
    tally = check_property("LL103", 60, listings, gives_the_same_answer)
    assert tally["unsafe"] > tally["programs"] / 3
