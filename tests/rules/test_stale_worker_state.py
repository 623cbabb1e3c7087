import pytest

from support import check, run

CURRICULUM = """
from torch.utils.data import DataLoader, Dataset


class Stages(Dataset):
    def __init__(self):
        self.stage = 0

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.stage


def observe():
    stages = Stages()
    loader = DataLoader(stages, batch_size=None, num_workers=1, persistent_workers={persistent})
    seen = []
    for epoch in range(3):
        stages.stage = epoch
        for stage in loader:
            seen.append(stage)
    return seen
"""
CACHE = """
from torch.utils.data import DataLoader, Dataset


class Cached(Dataset):
    def __init__(self):
        self.cache = dict()

    def __len__(self):
        return 1

    def __getitem__(self, index):
        is_hit = index in self.cache
        self.cache[index] = index
        return is_hit


def observe():
    loader = DataLoader(Cached(), batch_size=None, num_workers=1, persistent_workers={persistent})
    return [is_hit for epoch in range(3) for is_hit in loader]
"""


@pytest.mark.parametrize(
    ("program", "persistent", "seen", "severities"),
    [
        (CURRICULUM, True, [0, 0, 0], ["error"]),
        (CURRICULUM, False, [0, 1, 2], []),
        (CACHE, False, [False, False, False], ["warning"]),
        (CACHE, True, [False, True, True], []),
    ],
    ids=["stale change", "change arrives", "cache lost", "cache kept"],
)
def test_it_is_reported_exactly_where_state_is_lost(program, persistent, seen, severities):
    source = program.format(persistent=persistent)
    assert run(source).observe() == seen
    assert [finding.severity for finding in check(source, "LL406")] == severities
