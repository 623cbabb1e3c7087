import json

import pytest

from loaderlint.engine import session
from loaderlint.engine.schedule import batches_of
from loaderlint.engine.session import Options, Session
from support import write

MAKES = "from torch.utils.data import DataLoader\ndef make(d):\n    return DataLoader(d)\n"
USES = "from {} import make\nsource = make(d)\nfor i in range(99):\n    f(next(iter(source)))\n"


def scheduled(workdir, files, jobs):
    write(workdir, files)
    paths = sorted(str(workdir / name) for name in files)
    batches = batches_of(Session(Options(use_cache=False)), paths, jobs)
    assert sorted(path for batch in batches for path in batch) == paths
    return batches


def pairs(count):
    """Each user stands far from what it imports, in the order of paths."""
    makers = {f"a/make_{n}.py": MAKES for n in range(count)}
    return makers | {f"z/use_{n}.py": USES.format(f"a.make_{n}") for n in range(count)}


@pytest.mark.parametrize("jobs", [1, 2, 8])
def test_a_file_is_checked_with_what_it_imports(workdir, jobs):
    batches = scheduled(workdir, pairs(100), jobs)
    assert len(batches) >= max(jobs, 2)
    for batch in batches:
        numbers = [path.rpartition("_")[2] for path in batch]
        assert len(numbers) == 2 * len(set(numbers))


def test_one_large_package_is_shared_among_the_workers(workdir):
    files = {"hub.py": MAKES} | {f"use_{n}.py": USES.format("hub") for n in range(200)}
    batches = scheduled(workdir, files, 4)
    assert max(len(batch) for batch in batches) < 200 / 4


def test_a_package_that_one_worker_can_finish_in_time_stays_whole(workdir):
    package = {"hub.py": MAKES} | {f"use_{n}.py": USES.format("hub") for n in range(200)}
    first, *_ = scheduled(workdir, package | {f"own_{n}.py": MAKES for n in range(500)}, 2)
    assert set(first) >= {str(workdir / name) for name in package}


@pytest.mark.parametrize("jobs", "12")
def test_findings_across_files_outlast_the_freeing_of_trees(cli, workdir, monkeypatch, jobs):
    write(workdir, pairs(70))
    monkeypatch.setattr(session, "_MOST_NODES", 1000)
    monkeypatch.setenv("LOADERLINT_JOBS", jobs)
    for _ in ("cold", "warm"):
        found = json.loads(cli("check", "--select", "LL101", "--output-format", "json").stdout)
        built_in = {each["filename"]: each["related"][-1]["filename"] for each in found}
        assert built_in == {f"z/use_{n}.py": f"a/make_{n}.py" for n in range(70)}
