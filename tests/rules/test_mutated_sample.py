import pytest

from support import check, fix, run

PROGRAM = """
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __init__(self):
        self.array = np.ones((2, 4))
        self.tensor = torch.ones(2, 4)
        self.labels = np.ones(2)

    def __len__(self):
        return 2

    def __getitem__(self, i):
        {body}
        return row


def epochs():
    loader = DataLoader(Rows(), batch_size=2, num_workers={workers})
    return [batch.tolist() for epoch in range(2) for batch in loader]
"""


def program(body, workers=0):
    return PROGRAM.format(body=body.replace("; ", "\n        "), workers=workers)


@pytest.mark.parametrize(
    "body",
    [
        "row = self.array[i]; row *= 2",
        "row = self.array[i]; part = row[:2]; part += 1",
        "row = self.array[i].reshape(2, 2); row[0] = row[0] / 2",
        "row = torch.from_numpy(self.array[i]); row.mul_(2)",
        "row = self.tensor[i, 0]; row -= 3",
        "row = self.tensor[i].numpy(); np.add(row, 1, out=row)",
    ],
)
def test_the_change_builds_up_until_fixed(body):
    first, second = run(program(body)).epochs()
    assert first != second
    assert run(fix(program(body), "LL407")).epochs() == [first, first]


@pytest.mark.parametrize(
    "body",
    [
        "row = self.labels[i]; row += 1",
        "row = self.array[[i]]; row[0] += 1",
        "row = self.array[i].astype(float); row[0] += 1",
        "row = torch.tensor(self.array[i]); row.mul_(2)",
        "row = self.array[i]; row /= row.sum()",
        "row = self.array[i]; row[row > 0] = 5",
    ],
)
def test_what_is_not_reported_does_not_build_up(body):
    assert check(program(body), "LL407") == []
    first, second = run(program(body)).epochs()
    assert first == second


def test_workers_that_restart_hide_it():
    source = program("row = self.array[i]; row *= 2", workers=1)
    assert [finding.severity for finding in check(source, "LL407")] == ["note"]
    first, second = run(source).epochs()
    assert first == second
