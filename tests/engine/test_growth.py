"""Small inputs with very many routes through them. Each would run for hours if all were walked."""

import pytest

from loaderlint.engine.errors import UsageError
from loaderlint.engine.globs import Globs
from loaderlint.project.dataset_code import DatasetCode
from loaderlint.project.project import Vocabulary
from support import check, project

WIDE = range(60)
DATASET = """
import time
from torch.utils.data import Dataset
class Rows(Dataset):
    def __getitem__(self, index):
        started = time.time()
        print(time.time() - started)
        return missing(index)
"""


def test_modules_that_all_import_each_other():
    stars = "".join(f"from m{n} import *\n" for n in WIDE)
    files = {f"m{n}.py": stars for n in WIDE} | {"m0.py": stars + DATASET}
    files["m59.py"] += "def unused(): pass\ndef missing(index): pass\n"
    with project(files) as (session, folder):
        whole = session.project_of(path := str(folder / "m59.py"))
        reached = DatasetCode(whole, Vocabulary()).blocks(whole.module(path))
        assert [block.name for block in reached] == ["missing"]


def test_classes_that_inherit_from_every_earlier_one():
    bases = (", ".join(f"C{m}" for m in reversed(range(n))) for n in WIDE)
    classes = "".join(f"class C{n}({listed}): pass\n" for n, listed in enumerate(bases))
    assert [each.code for each in check(classes + DATASET, "LL204")] == ["LL204"]


def test_a_path_that_is_joined_from_itself():
    joins = "".join(f"p{n + 1} = os.path.join({f'p{n} or other(), ' * 100})\n" for n in range(8))
    loading = "    def __init__(self):\n        self.images = np.load(p8 + '.npy')\n"
    source = f"import os, numpy as np\np0 = input()\n{joins}{DATASET}{loading}"
    findings = check(source.replace("missing(index)", "self.images[index]"), "LL301")
    assert [each.code for each in findings] == ["LL301"]


def test_patterns_with_many_choices():
    assert Globs("/top", ["**/" * 50 + "old"]).matches("/top/a/old")
    assert not Globs("/top", ["*a" * 50 + "b"]).matches("/top/" + "a" * 200)
    for pattern in ("{a,b}" * 50, "**/a/" * 50):
        with pytest.raises(UsageError, match="combinations"):
            Globs("/top", [pattern]).matches("/top/a")


def test_a_variable_among_many_arguments():
    call = f"print(loader, {', '.join(f'a{n}' for n in WIDE)})"
    source = f"loader = DataLoader(data)\n{call}\nfor step in range(100):\n    next(iter(loader))"
    findings = check(f"from torch.utils.data import DataLoader\n{source}\n", "LL101")
    assert [each.code for each in findings] == ["LL101"]


def test_a_sample_that_doubles_with_every_line():
    doubling = "        pair = [pair, pair]\n" * len(WIDE)
    source = (
        "import torch\nfrom torch.utils.data import DataLoader, Dataset\nclass Rows(Dataset):\n"
        "    def __init__(self):\n        self.x = torch.zeros(100_000, 4)\n"
        f"    def __getitem__(self, i):\n        pair = self.x[i]\n{doubling}        return pair\n"
        "loader = DataLoader(Rows(), batch_size=64)\n"
    )
    assert [each for each in check(source, "LL104") if each.fix] == []


def test_a_time_that_is_reassigned_on_many_branches():
    branches = "        if index:\n            started = started + started\n" * len(WIDE)
    source = DATASET.replace("        print(", f"{branches}        print(")
    assert [each.code for each in check(source, "LL204")] == ["LL204"]
