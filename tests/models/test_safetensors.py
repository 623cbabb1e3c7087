"""What the model says of safetensors, on the real library."""

import pickle

import psutil
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from torch.utils.data import DataLoader

from loaderlint import models

ROWS = torch.arange(64.0).reshape(16, 4)


@pytest.fixture
def path(tmp_path):
    safetensors.torch.save_file({"rows": ROWS}, tmp_path / "rows.safetensors")
    return str(tmp_path / "rows.safetensors")


@pytest.mark.skipif(not psutil.LINUX, reason="reads the process's memory maps")
@pytest.mark.parametrize("package", [safetensors.torch, safetensors.numpy])
def test_a_loaded_file_is_mapped_where_the_model_says_so(package, path):
    loaded = package.load_file(path)
    is_mapped = path in (each.path for each in psutil.Process().memory_maps())
    assert is_mapped == models.function(f"{package.__name__}.load_file").reads.is_partial
    assert loaded["rows"].tolist() == ROWS.tolist()


def test_an_open_file_survives_a_fork_but_no_pickle(path):
    class Rows:
        file = safetensors.safe_open(path, framework="pt")

        def __len__(self):
            return len(ROWS)

        def __getitem__(self, i):
            return self.file.get_slice("rows")[i]

    loader = DataLoader(Rows(), 2, num_workers=2, multiprocessing_context="fork", timeout=60)
    assert torch.cat(list(loader)).equal(ROWS)
    with pytest.raises(TypeError, match="cannot pickle"):
        pickle.dumps(Rows.file)
    with pytest.raises(pickle.PicklingError):
        pickle.dumps(safetensors.safe_open)
