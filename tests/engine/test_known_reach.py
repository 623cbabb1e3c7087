"""What datasets reach is kept between runs, and is always what a cold run finds."""

import os
import random

import pytest

from loaderlint.engine.cache import keeping_lookups
from loaderlint.engine.session import Options, Session
from loaderlint.project.dataset_code import DatasetCode
from loaderlint.project.project import Project, Vocabulary
from support import write

HELPERS = ("one", "two", "three")
PACKAGE = {
    "data.py": (
        "from pack import encode\n"
        "class Rows(Dataset):\n    def __getitem__(self, i): return encode(self.rows[i])\n"
    ),
    "pack/__init__.py": "from .text import *\nfrom .model import *\n",
    "pack/text.py": "def encode(ids): return ids\n",
    "pack/model.py": "import numpy as np\n",
}
THREE_STARS = PACKAGE["pack/__init__.py"] + "from .other import *\n"
WIRES_A_STEP = "def main():\n    step = Step()\n    return Compose([step])\n"
ONE_HOT = """import numpy as np
def encode(ids):
    out = np.zeros((300, 50))
    for i in range(300):
        out[i, ids[i]] = 1
    return out
"""


def sources(workdir, name, vocabulary, *, use_cache):
    session, path = Session(Options(use_cache=use_cache)), str(workdir / name)
    project = session.project_of(path)

    def ask():
        with project.recording() as consulted:
            return DatasetCode(project, vocabulary).sources(project.module(path)), consulted.files

    if not use_cache:
        return ask()
    with keeping_lookups(project, session.store(project.root), ""):
        return ask()


def random_file(rng, name):
    """Every version has the same imports to the index, which would otherwise drop the cache."""
    following = HELPERS[HELPERS.index(name) + 1 :] if name in HELPERS else HELPERS
    forms = ["import {}", "from {} import *", "import {} as tools"]
    lines = [rng.choice(forms).format(each) for each in following]
    for defined in rng.sample("fghk", rng.randrange(3)):
        used = rng.choice(["", "tools.", "three.", "two.three."]) + rng.choice("fghk")
        forms = [
            f"def {defined}(x): return {used}(x)",
            f"class {defined}({used}): pass",
            f"class {defined}(Rows): pass",
            f"class {defined}:\n    def __call__(self, x): return {used}(x)",
            f"# {defined}",
            f"if fast:\n    {defined} = {used}",
            f"{defined}, other = {used}, 1",
        ]
        lines.append(rng.choice(forms))
    if name == "data":
        lines.append(f"class D(Dataset):\n    def __getitem__(s, i): {rng.choice('fghk')}(i)")
    if name == "train":
        lines.append(f"load({rng.choice('fghk')}(), collate_fn={rng.choice('fghk')})")
    return "\n".join([*lines, ""])


@pytest.mark.parametrize("seed", range(8))
def test_random_edits(workdir, seed):
    rng = random.Random(seed)
    names = (*HELPERS, "data", "train")
    write(workdir, {f"{name}.py": random_file(rng, name) for name in names})
    answers = set()
    for _ in range(100):
        edited, asked = rng.choice(names), f"{rng.choice(HELPERS)}.py"
        write(workdir, {f"{edited}.py": random_file(rng, edited)})
        vocabulary = Vocabulary(dataset_bases=rng.choice([(), (), ("library.Rows",)]))
        cold, needed = sources(workdir, asked, vocabulary, use_cache=False)
        warm, consulted = sources(workdir, asked, vocabulary, use_cache=True)
        assert warm == cold
        assert consulted >= needed
        answers.add(repr(cold))
    assert len(answers) > 5


@pytest.fixture
def followed(monkeypatch):
    """The files whose datasets are followed rather than taken from the cache."""
    names = []
    reached_from = DatasetCode._reached_from

    def counting(self, path):
        names.append(os.path.basename(path))
        return reached_from(self, path)

    monkeypatch.setattr(DatasetCode, "_reached_from", counting)
    return names


def test_a_file_that_was_only_searched_matters_once_it_binds_the_name(cli, workdir, followed):
    write(workdir, PACKAGE)
    assert (cli("check", "pack/model.py").exit_code, followed) == (0, ["data.py"])
    followed.clear()
    write(workdir, {"pack/model.py": ONE_HOT.replace("encode", "embed")})
    assert (cli("check", "pack/model.py").exit_code, followed) == (0, [])
    write(workdir, {"pack/model.py": ONE_HOT})
    assert "LL201" in cli("check", "pack/model.py").output
    assert followed == ["data.py"]


def test_a_name_that_was_looked_up_matters_once_it_means_something_else(cli, workdir, followed):
    step = "import numpy as np\nclass Step:\n    def run(self, ids): return encode(ids)\n"
    write(workdir, {"pack/__init__.py": "from .model import *\n"})
    write(workdir, {"train.py": "from pack import Step\n" + WIRES_A_STEP, "pack/model.py": step})
    assert (cli("check", "pack/model.py").exit_code, followed) == (0, ["train.py"])
    followed.clear()
    write(workdir, {"pack/model.py": ONE_HOT + step})
    assert (cli("check", "pack/model.py").exit_code, followed) == (0, [])
    write(workdir, {"pack/model.py": ONE_HOT + step.replace("run", "__call__")})
    assert "LL201" in cli("check", "pack/model.py").output


def test_an_edit_that_changes_nothing_is_looked_at_once(cli, workdir, monkeypatch):
    write(workdir, {**PACKAGE, "pack/other.py": "", "pack/__init__.py": THREE_STARS})
    for edited in ("pack/other.py", "pack/model.py"):
        write(workdir, {edited: (workdir / edited).read_text() + "# edited\n"})
        assert cli("check", edited).exit_code == 0
    read, original = [], Project._read
    monkeypatch.setattr(Project, "_read", lambda *args: read.append(args[1]) or original(*args))
    write(workdir, {"pack/other.py": "# edited again\n"})
    assert cli("check", "pack/other.py").exit_code == 0
    assert read == [str(workdir / "pack/other.py")]


def test_findings_that_rest_on_a_stored_reach_follow_its_files(cli, workdir):
    unused = PACKAGE["data.py"].replace("return encode", "return ")
    write(workdir, {**PACKAGE, "data.py": unused, "pack/model.py": ONE_HOT})
    assert cli("check", "pack/text.py").exit_code == 0
    assert cli("check", "pack/model.py").exit_code == 0
    write(workdir, {"data.py": PACKAGE["data.py"]})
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
