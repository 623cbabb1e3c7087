"""The fix for LL402, on generated streams. Workers are played in this process, one by one."""

import copy
from types import SimpleNamespace

from support import check, run
from support.loaders import IMPORTS, check_property, nest

HEAD = """
import itertools
from torch.utils.data import get_worker_info


def count(tally):
    tally[0] += 1
    return tally[0]


class Shares(IterableDataset):
    def __iter__(self):
        info = get_worker_info()
        yield from range(info.id, 12, info.num_workers) if info else range(12)
"""
SOURCES = [
    *("list(range(12))", "list(range(12))", "range(12)", "np.arange(12)", "hidden(range(12))"),
    *("Shares()", "hidden(Shares())"),
]
ITERABLES = [
    *("{}", "{}", "{}", "list({})", "iter({})", "map(int, {})", "(each for each in {})"),
    *("itertools.chain({})", "itertools.chain(*[{}])", "self.walk({})"),
]
BODIES = [
    "yield from {}",
    "return iter({})",
    "for row in {}:\n    yield row",
    "for row in {}:\n    if row % 3:\n        yield row\n        yield row + 100",
    "for base in (0, 100):\n    for row in {}:\n        yield base + row",
    "for part in [{}, [100, 101]]:\n    yield from part",
    "yield from [100, 101]\nyield from {}",
    "for row in {}:\n    if row % 2 == 0:\n        last = row\n    yield row * 100 + last",
    "for row in {}:\n    yield row * 100 + self.tick()",
    "tally = [0]\nfor row in {}:\n    yield row * 100 + count(tally)",
    "numbers = itertools.count()\nfor row in {}:\n    yield row * 100 + next(numbers)",
    "for row in {}:\n    self.kept.append(row)\n    yield row * 100 + len(self.kept)",
    "for row in {}:\n    self.table[row] = 1\n    yield row * 100 + len(self.table)",
    "buffer = []\nfor row in {}:\n    buffer.append(row)\nyield from buffer",
    "rows = list({})\nrandom.shuffle(rows)\nyield from rows",
]


def streams(rng):
    body = rng.choice(BODIES).format(rng.choice(ITERABLES).format("self.rows"))
    given = [rng.choice(SOURCES) for _ in range(rng.choice([1, 1, 1, 2]))]
    loaders = ", ".join(f"DataLoader(Stream({each}), num_workers=2)" for each in given)
    source = f"""{IMPORTS}{HEAD}

class Stream(IterableDataset):
    def __init__(self, rows):
        self.rows, self.ticks, self.kept, self.table = rows, 0, [], {{}}

    def tick(self):
        self.ticks += 1
        return self.ticks

    def walk(self, rows):
        for row in rows:
            yield row

    def __iter__(self):
{nest(body, 2)}


loaders = [{loaders}]
"""
    return source, rng.choice([2, 3, 5])


def samples(module, dataset, workers):
    found = []
    for number in range(workers):
        worker = SimpleNamespace(id=number, num_workers=workers)
        module.get_worker_info = lambda worker=worker: worker
        found += map(int, copy.deepcopy(dataset))
    return sorted(found)


def gives_each_sample_once(source, fixed, workers):
    before, after = (run(each, hidden=lambda value: value) for each in (source, fixed))
    if "hidden(Shares" in source:
        assert check(source, "LL402")[0].fix.is_measured
        return "left to a run"
    for old, new in zip(before.loaders, after.loaders, strict=True):
        once = samples(before, old.dataset, 1)
        assert samples(before, old.dataset, workers) == sorted(once * workers)
        assert samples(after, new.dataset, workers) == once
    return None


def test_a_share_for_each_worker_loses_and_changes_nothing():
    tally = check_property("LL402", 60, streams, gives_each_sample_once)
    assert tally["unsafe"] > tally["programs"] / 4
