import pytest
import torch

from support import check, run

PROGRAM = """
import torch
from torch.utils.data import DataLoader, Dataset


class Rows(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        return torch.ones(2){move}


def total():
    return sum(batch.cuda().sum() for batch in DataLoader(Rows(), num_workers=1))
"""


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_a_forked_worker_cannot_use_cuda():
    torch.cuda.init()
    faulty, remedied = PROGRAM.format(move=".cuda()"), PROGRAM.format(move="")
    assert [finding.severity for finding in check(faulty, "LL405")] == ["error"]
    with pytest.raises(RuntimeError, match="Cannot re-initialize CUDA"):
        run(faulty).total()
    assert check(remedied, "LL405") == []
    assert run(remedied).total() == 4
