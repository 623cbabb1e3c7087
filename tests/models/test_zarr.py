"""What the model says of Zarr, on the real library."""

import pickle

import numpy as np
import pytest
import zarr
from torch.utils.data import DataLoader

from loaderlint import models
from support import fix, run

ROWS = np.arange(64, dtype="float32").reshape(16, 4)


@pytest.fixture
def path(tmp_path):
    zarr.save_group(str(tmp_path / "data.zarr"), rows=ROWS)
    return str(tmp_path / "data.zarr")


def test_a_name_picks_an_array_and_an_index_reads_a_copy(path):
    for array in (zarr.open_group(path, mode="r")["rows"], zarr.open(path, mode="r").get("rows")):
        assert not isinstance(array, np.ndarray)
        array[:][0] = -1
        for whole in (array[:], np.asarray(array), zarr.load(f"{path}/rows")):
            np.testing.assert_array_equal(whole, ROWS, strict=True)


def test_the_default_mode_may_write(path):
    assert models.function("zarr.open").default("mode") == "a"
    zarr.open(path)["rows"][0] = -1
    assert zarr.load(f"{path}/rows")[0, 0] == -1


def test_an_array_survives_a_fork_and_a_pickle(path):
    class Rows:
        array = zarr.open(path, mode="r")["rows"]

        def __len__(self):
            return len(ROWS)

        def __getitem__(self, i):
            return self.array[i]

    opens = models.function("zarr.open").opens
    Rows()[0]
    loader = DataLoader(Rows(), 2, num_workers=2, multiprocessing_context="fork", timeout=60)
    assert opens.survives_fork == np.array_equal(np.concatenate(list(loader)), ROWS)
    assert opens.survives_pickle == np.array_equal(pickle.loads(pickle.dumps(Rows.array)), ROWS)


def test_a_cached_array_gives_the_same_samples(path):
    source = """
        import zarr
        from torch.utils.data import Dataset


        class Rows(Dataset):
            def __init__(self, path):
                self.path = path

            def __getitem__(self, i):
                return zarr.open(self.path, mode="r")["rows"][:][i]
        """
    for program in (source, fix(source, "LL202")):
        rows = run(program).Rows(path)
        rows[0][:] = -1
        np.testing.assert_array_equal([rows[i] for i in range(len(ROWS))], ROWS, strict=True)
