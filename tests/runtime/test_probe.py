"""The probe inside real interpreters."""

import ast
import json
import sys
from pathlib import Path

import pytest

from loaderlint.runtime import probe, running
from loaderlint.runtime.launcher import Launcher
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.program import parse_program
from loaderlint.runtime.recording import Ending
from loaderlint.runtime.trials import Trials
from support import write


def observe(plan, *words):
    with Launcher(parse_program(words)) as launcher:
        recording = running.run(launcher, plan)
    assert recording.is_complete, recording.output
    return recording


@pytest.mark.parametrize(
    "path", sorted(Path(probe.__file__).parent.rglob("*.py")), ids=lambda p: p.name
)
def test_it_needs_only_the_standard_library_of_python_3_9(path):
    for node in ast.walk(ast.parse(path.read_text(), feature_version=(3, 9))):
        if isinstance(node, ast.Import):
            assert {each.name.partition(".")[0] for each in node.names} <= sys.stdlib_module_names
        elif isinstance(node, ast.ImportFrom) and not node.level:
            assert node.module.partition(".")[0] in sys.stdlib_module_names


@pytest.mark.parametrize("words", [("train.py", "--lr"), (sys.executable, "-m", "train", "--lr")])
def test_patched_files_run_under_their_own_names(workdir, monkeypatch, words):
    program = """
        import builtins, inspect, json, os, sys, helper
        seen = [__file__, sys.argv[1:], sys.path[0], inspect.getsource(helper.value)]
        print(json.dumps(["old", helper.value(), builtins.site, os.environ["WANDB_MODE"], *seen]))
    """
    files = {
        "train.py": program,
        "helper.py": "def value():\n    return 'old'\n",
        "site/sitecustomize.py": "import builtins; builtins.site = 'their own'",
    }
    write(workdir, files)
    monkeypatch.setenv("PYTHONPATH", str(workdir / "site"))
    sources = {str(p): p.read_text().replace("old", "new") for p in workdir.glob("*.py")}

    recording = observe(Plan(is_trial=True, sources=sources), *words)

    assert json.loads(recording.output) == [
        *("new", "new", "their own", "disabled"),
        *(str(workdir / "train.py"), ["--lr"], str(workdir), sources[str(workdir / "helper.py")]),
    ]
    assert recording.files == set(sources)
    assert not (workdir / "__pycache__").exists()


def test_workers_run_the_patch_under_every_start_method(workdir):
    program = """
        from torch.utils.data import DataLoader

        class One:
            def __len__(self):
                return 1

            def __getitem__(self, index):
                return "old"

        if __name__ == "__main__":
            for method in ("fork", "spawn", "forkserver"):
                print(*DataLoader(One(), None, num_workers=1, multiprocessing_context=method))
    """
    write(workdir, {"train.py": program})
    path = str(workdir / "train.py")
    patched = Path(path).read_text().replace("old", "new")
    plan = Plan(is_trial=True, sources={path: patched}, watches={path: {"fix": (8, [8])}})

    recording = observe(plan, "train.py")

    assert recording.output.split() == ["new"] * 3
    assert recording.has_reached("fix")
    assert (recording.drawn, recording.platform["start_method"]) == (3, "forkserver")


def test_loaders_behave_as_they_do_unobserved(workdir):
    program = """
        import inspect, itertools, pickle, signal
        from torch.utils.data import DataLoader
        from torch.utils.data.dataloader import _BaseDataLoaderIter

        class Doubling(DataLoader):
            def __init__(self, data):
                super().__init__(data, batch_size=2)

            def __iter__(self):
                for batch in super().__iter__():
                    yield batch * 2

        plain = DataLoader(range(6), batch_size=2)
        doubling = Doubling(range(4))
        iterator = iter(plain)
        assert isinstance(iterator, _BaseDataLoaderIter) and len(iterator) == 3
        assert next(iterator).tolist() == [0, 1] and iterator._num_yielded == 1
        assert iter(doubling) and [b.tolist() for b in doubling] == [[0, 2], [4, 6]]
        assert len(list(pickle.loads(pickle.dumps(plain)))) == 3
        assert "batch_size" in inspect.signature(DataLoader.__init__).parameters
        assert list(itertools.islice(itertools.cycle("ab"), 3)) == ["a", "b", "a"]
        alarms = []
        signal.signal(signal.SIGALRM, lambda *_: alarms.append(1))
        assert len(list(DataLoader(range(50_000), batch_size=50_000))) == 1 and not alarms
    """
    write(workdir, {"train.py": program})

    (trace,) = observe(Plan(lines=True), "train.py").traces

    assert [loader.place.row for loader in trace.loaders] == [13, 14, 24]
    assert trace.drawn == 1 + 2 + 3 + 1


@pytest.mark.parametrize("is_configured", [False, True])
def test_runs_are_forked_unless_the_program_configures_torch(workdir, is_configured):
    program = f"""
        import os, sys
        print("torch" in sys.modules)
        if {is_configured}:
            os.environ["MKL_NUM_THREADS"] = "7"
        import torch
        next(iter(torch.utils.data.DataLoader([1])))
    """
    write(workdir, {"train.py": program})
    with Launcher(parse_program(["train.py"])) as launcher:
        trials = Trials(launcher, 600, print)
        first = trials.first_run(None)
        second = trials.run(Plan(batches=1))

    assert (first.ending, second.ending) == (Ending.FINISHED, Ending.STOPPED)
    assert first.output.split() == ["False"]
    assert second.output.split() == [str(sys.platform == "linux" and not is_configured)]
