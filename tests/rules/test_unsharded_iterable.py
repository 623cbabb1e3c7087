import pytest

from support import fix, run

PROGRAM = """
from torch.utils.data import DataLoader, IterableDataset


class Numbers(IterableDataset):
    def __init__(self):
        self.rows = list(range(12))

    def __iter__(self):
{body}

    def __len__(self):
        return 12


def samples():
    return sorted(DataLoader(Numbers(), batch_size=None, num_workers=2))
"""
BODIES = {
    "a loop": "for row in self.rows:\n    yield row",
    "an iterator": "return iter(self.rows)",
    "delegated": "yield from self.rows",
    "a running total": "total = 0\nfor row in self.rows:\n    total = total + row\n    yield total",
    "a limit": "for row in self.rows:\n    if row == 5:\n        break\n    yield row",
    "pairs": "rows = iter(self.rows)\nfor row in rows:\n    yield row * 100 + next(rows)",
    "two loops": "for row in self.rows:\n    yield row\nfor row in self.rows:\n    yield -row - 1",
}


@pytest.mark.parametrize("body", BODIES.values(), ids=list(BODIES))
def test_each_sample_comes_twice_until_fixed(body):
    source = PROGRAM.format(body="\n".join(" " * 8 + line for line in body.split("\n")))
    faulty, fixed = run(source), run(fix(source, "LL402"))
    once = list(iter(faulty.Numbers()))
    assert faulty.samples() == sorted(once * 2)
    assert fixed.samples() == sorted(once)
    assert list(iter(fixed.Numbers())) == once
