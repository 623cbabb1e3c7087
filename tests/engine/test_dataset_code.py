"""A helper that a dataset may run is found, however it is imported."""

import pytest

from support import write

PACKAGE = {
    "data.py": (
        "from pack import encode\n"
        "class Rows(Dataset):\n    def __getitem__(self, i): return encode(self.rows[i])\n"
    ),
    "pack/__init__.py": "from .text import *\nfrom .model import *\n",
    "pack/text.py": "def encode(ids): return ids\n",
    "pack/model.py": "import numpy as np\n",
}
WIRES_A_STEP = "def main():\n    step = Step()\n    return Compose([step])\n"
ONE_HOT = """import numpy as np
def encode(ids):
    out = np.zeros((300, 50))
    for i in range(300):
        out[i, ids[i]] = 1
    return out
"""


def test_a_class_that_is_handed_over_counts_once_it_can_be_called(cli, workdir):
    step = ONE_HOT + "class Step:\n    def run(self, ids): return encode(ids)\n"
    write(workdir, {"pack/__init__.py": "from .model import *\n"})
    write(workdir, {"train.py": "from pack import Step\n" + WIRES_A_STEP, "pack/model.py": step})
    assert cli("check", "pack/model.py").exit_code == 0
    write(workdir, {"pack/model.py": step.replace("run", "__call__")})
    assert "LL201" in cli("check", "pack/model.py").output


@pytest.mark.parametrize("names", ["*", "(encode)", "encode"])
def test_an_import_may_go_on_to_the_next_line(cli, workdir, names):
    lines = f"from .model import \\\n    {names}\n"
    write(workdir, {**PACKAGE, "pack/__init__.py": lines, "pack/model.py": ONE_HOT})
    assert "LL201" in cli("check", "pack/model.py").output


@pytest.mark.parametrize(
    ("package", "imports", "spelled"),
    [
        ("from .model import *", "import pack", "pack.encode"),
        ("from . import model", "import pack", "pack.model.encode"),
        ("import pack.model as m", "import pack as p", "p.m.encode"),
        ("from .model import *\nif FAST:\n    def e(x): return encode(x)", "import pack", "pack.e"),
        ("from .model import *\ntry:\n    e = encode\nexcept A: pass", "from pack import e", "e"),
        ("from .model import *\nsize, e = 1, encode", "from pack import e", "e"),
        ("from .model import *\nf = e = encode", "from pack import e", "e"),
        ("from .model import *\ne: Callable = encode", "from pack import e", "e"),
    ],
)
def test_a_helper_is_reached_however_it_is_exported(cli, workdir, package, imports, spelled):
    data = PACKAGE["data.py"].replace("encode(", f"{spelled}(")
    files = {"data.py": data.replace("from pack import encode", imports), "pack/model.py": ONE_HOT}
    write(workdir, {**files, "pack/__init__.py": f"{package}\n"})
    assert "LL201" in cli("check", "pack/model.py").output
