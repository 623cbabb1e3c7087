import random

import pytest

from loaderlint.engine import cache
from loaderlint.engine.session import Options, Session
from loaderlint.project.import_table import ImportTable
from support import write


def nearest_first(start, imports):
    found = frontier = [start]
    for _ in range(5):
        above = [each for name in frontier for each in sorted(imports) if name in imports[each]]
        frontier = [each for each in dict.fromkeys(above) if each not in found]
        found = found + frontier
    return found


@pytest.mark.parametrize("seed", range(10))
def test_a_files_importers_come_nearest_first_even_through_cycles(workdir, seed):
    rng = random.Random(seed)
    names = [f"m{n:02}" for n in range(40)]
    imports = {name: rng.sample(names, rng.choice([1, 1, 2])) for name in names}
    write(workdir, {f"{name}.py": f"import {', '.join(imports[name])}\n" for name in names})
    paths = {name: str(workdir / f"{name}.py") for name in names}
    index = Session(Options(use_cache=False)).project_of(paths["m00"]).index
    for name in names:
        assert [*index.dependents(paths[name])] == [paths[n] for n in nearest_first(name, imports)]


SAMPLER_BESIDE_A_FOLDER = """from torch.utils.data import DataLoader, DistributedSampler
from tools import log
loader = DataLoader(rows, sampler=DistributedSampler(rows))
for epoch in range(10):
    for batch in loader:
        net(batch).backward()
"""


def test_checking_a_sampler_leaves_the_importers_as_they_were(cli, workdir):
    write(workdir, {"train.py": SAMPLER_BESIDE_A_FOLDER, "tools/log.py": ""})
    done = cli("check", "--fix", "--unsafe-fixes")
    assert done.exit_code == 0, done.output
    assert ".set_epoch(epoch)" in (workdir / "train.py").read_text()


@pytest.fixture
def large(monkeypatch):
    """Any project stores its table of imports, and trusts the stamps of new files."""
    monkeypatch.setattr(cache, "_FILES_WORTH_A_TABLE", 0)
    monkeypatch.setattr("loaderlint.project.stamps._COARSEST_CLOCK_NS", 0)


def importers(workdir, *, use_cache):
    index = Session(Options(use_cache=use_cache)).project_of(str(workdir / "any.py")).index
    return {path: index.importers(path) for path in index.entries}


@pytest.mark.usefixtures("large")
@pytest.mark.parametrize("seed", range(5))
def test_a_stored_table_gives_the_importers_of_today(workdir, monkeypatch, seed):
    monkeypatch.setattr(cache, "_FILES_PER_UNSAVED_CHANGE", 3)
    rng = random.Random(seed)
    stems = [f"m{n}" for n in range(8)]
    files = [f"{folder}{stem}.py" for folder in ("", "pack/") for stem in (*stems, "__init__")]
    forms = ["import {}", "from . import {}", "from .{} import x", "from pack import {}"]
    for step in range(1, 80):
        name = rng.choice(files)
        if rng.random() < 0.2:
            (workdir / name).unlink(missing_ok=True)
        else:
            lines = [rng.choice(forms).format(stem) for stem in rng.sample(stems, 2)]
            # No two versions have one size, so a coarse clock cannot hide an edit.
            write(workdir, {name: "\n".join([*lines, ""]).ljust(100 + step, "#")})
        expected = importers(workdir, use_cache=False)
        assert importers(workdir, use_cache=True) == expected
    assert any(expected.values())


@pytest.mark.usefixtures("large")
def test_a_stored_table_is_not_made_again(workdir, monkeypatch):
    write(workdir, {"main.py": "import tools\n", "tools.py": "", "notes.ipynb": ""})
    first = importers(workdir, use_cache=True)
    monkeypatch.delattr(ImportTable, "_whole")
    assert importers(workdir, use_cache=True) == first
    assert first[str(workdir / "tools.py")] == [str(workdir / "main.py")]
