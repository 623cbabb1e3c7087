import json

import h5py
import numpy as np
import pytest
import torch
from torch.utils.data import DataLoader

from support import fix, run

PROGRAM = """
import json

import h5py
import numpy as np
from torch.utils.data import Dataset


class Rows(Dataset):
    def __init__(self, path):
        self.path = path

    def __len__(self):
        return 6

    def __getitem__(self, index):
        {load}
        return rows[index]
"""
LOADS = {
    "npy": "rows = np.load(self.path)",
    "npz": "rows = np.load(self.path)['rows']",
    "json": "with open(self.path) as file:\n            rows = json.load(file)",
    "h5": "with h5py.File(self.path) as file:\n            rows = file['rows'][:]",
}


def save(path, rows):
    if path.suffix == ".npy":
        np.save(path, rows)
    elif path.suffix == ".npz":
        np.savez(path, rows=rows)
    elif path.suffix == ".json":
        path.write_text(json.dumps(rows.tolist()))
    else:
        with h5py.File(path, "w") as file:
            file["rows"] = rows
    return path


def epoch(dataset):
    return torch.cat(list(DataLoader(dataset, batch_size=4))).tolist()


@pytest.mark.parametrize("suffix", LOADS)
def test_each_file_is_read_once(suffix, tmp_path):
    program = PROGRAM.format(load=LOADS[suffix])
    before, after = run(program), run(fix(program, "LL202"))
    for start in (0, 10):
        path = save(tmp_path / f"{start}.{suffix}", np.arange(start, start + 6))
        original, fixed = before.Rows(path), after.Rows(path)
        assert epoch(original) == epoch(fixed) == list(range(start, start + 6))
        path.unlink()
        assert epoch(fixed) == list(range(start, start + 6))
        with pytest.raises(FileNotFoundError):
            epoch(original)
