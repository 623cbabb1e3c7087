import pickle
import random

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

from support import check, fix, run

ROWS = """
import numpy as np
import torch
from torch.utils.data import Dataset


class Rows(Dataset):
    def __init__(self, path):
        self.rows = {load}

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        return self.rows[index]
"""
PHOTOS = """
import os

import numpy as np
from PIL import Image
from torch.utils.data import Dataset


class Photos(Dataset):
    def __init__(self, root, size):
        names = sorted(os.listdir(root))
        self.small = [np.array(Image.open(root / name).resize(size)) for name in names]
        self.images, self.labels = [], []
        for name in names:
            image = Image.open(os.path.join(root, name))  # any mode
            self.labels.append(int(name[0]))
            image = image.convert("L")
            self.images.append(np.array(image))

    def __len__(self):
        return len(self.images)

    def __getitem__(self, index):
        return self.images[index], self.small[index], self.labels[index]
"""


def epoch(dataset, **options):
    torch.manual_seed(0)
    return list(DataLoader(dataset, batch_size=4, shuffle=True, **options))


def assert_same(before, after):
    torch.testing.assert_close(before, after, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("load", "name"),
    [
        ("np.load(path)", "rows.npy"),
        ("np.load(path, mmap_mode=None)[1:, :2]", "rows.npy"),
        ("torch.from_numpy(np.load(path))", "rows.npy"),
        ("torch.load(path)['rows']", "rows.pt"),
    ],
)
def test_mapping_keeps_the_batches(load, name, tmp_path):
    program = ROWS.format(load=load)
    before, after = run(program), run(fix(program, "LL301"))
    chooser = random.Random(0)
    for trial in range(8):
        dtype = chooser.choice(["uint8", "int64", "float16", "float32", "bool"])
        shape = (chooser.randint(2, 20), chooser.randint(1, 5))
        rows = (np.random.default_rng(trial).random(shape) * 9).astype(dtype, chooser.choice("CF"))
        path = tmp_path / f"{trial}{name}"
        if name.endswith(".npy"):
            np.save(path, rows)
        else:
            torch.save({"rows": torch.from_numpy(rows)}, path)
        original, fixed = before.Rows(path), after.Rows(path)
        assert type(fixed.rows) is type(original.rows)
        assert_same(epoch(original), epoch(fixed))
    assert_same(epoch(original), epoch(pickle.loads(pickle.dumps(fixed))))


def test_mapped_rows_are_read_from_the_file_and_never_written_to_it(tmp_path):
    path = tmp_path / "rows.npy"
    np.save(path, np.zeros((2, 4096), "f4"))
    program = ROWS.format(load="np.load(path)")
    copied, mapped = run(program).Rows(path), run(fix(program, "LL301")).Rows(path)
    writable = np.load(path, mmap_mode="r+")
    writable[1] = 7
    writable.flush()
    assert (copied[1][-1], mapped[1][-1]) == (0, 7)
    torch.from_numpy(mapped[0]).add_(1)
    assert (mapped[0][0], np.load(path)[0, 0]) == (1, 0)


def test_an_archive_of_unknown_name_still_works(tmp_path):
    np.savez(tmp_path / "rows.npz", a=np.ones(3))
    program = ROWS.format(load="np.load(path)").replace("[index]", "[list(self.rows)[index]]")
    assert run(fix(program, "LL301")).Rows(tmp_path / "rows.npz")[0].sum() == 3


@pytest.mark.parametrize("is_zip", [True, False])
def test_a_legacy_torch_file_is_not_mapped(is_zip, tmp_path):
    torch.save(torch.ones(99), tmp_path / "rows.pt", _use_new_zipfile_serialization=is_zip)
    files = {
        "program.py": ROWS.format(load="torch.load('rows.pt')"),
        "rows.pt": (tmp_path / "rows.pt").read_bytes(),
        "loaderlint.toml": "max-load-size = 100",
    }
    (finding,) = check(files, "LL301")
    assert (finding.severity, bool(finding.fix)) == ("warning", is_zip)


def test_spawned_workers_would_each_get_a_copy():
    program = ROWS.format(load="np.load(path)")
    (finding,) = check(
        {"program.py": program, "loaderlint.toml": 'start-method = "spawn"'}, "LL301"
    )
    assert finding.fix is None


def test_decoding_on_access_keeps_the_batches_and_no_pixels(tmp_path):
    for number in range(6):
        pixels = np.random.default_rng(number).integers(0, 256, (64, 64, 3), "uint8")
        Image.fromarray(pixels).save(tmp_path / f"{number}.png")
    original = run(PHOTOS).Photos(tmp_path, (32, 32))
    fixed = run(fix(PHOTOS, "LL301")).Photos(tmp_path, (32, 32))
    assert_same(epoch(original), epoch(fixed))
    assert len(pickle.dumps(fixed)) < 64 * 64 < len(pickle.dumps(original)) / 6
