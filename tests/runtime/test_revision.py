"""What the run of a git revision sees of the files, and what `--against` says of bad input."""

import json
import sys

import pytest

from loaderlint.runtime import running
from loaderlint.runtime.launcher import Launcher
from loaderlint.runtime.probe.isolation.settings import Protection
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.program import parse_program
from loaderlint.runtime.protection import Policy
from loaderlint.runtime.validation import leaks
from loaderlint.runtime.validation.revision import Revision
from support import write
from support.machines import snapshot
from support.repositories import commit, git

LOOKS_AROUND = """
    import ctypes, json, os, pathlib, subprocess
    import pkg.helper

    def natively(path):
        libc, buffer = ctypes.CDLL(None), ctypes.create_string_buffer(99)
        libc.read(libc.open(os.fsencode(path), 0), buffer, 98)
        return buffer.value.decode()

    names = ["../conf/a b.yaml", os.path.abspath("../conf/a b.yaml")]
    names += [pathlib.Path(__file__).resolve().parents[1] / "conf/a b.yaml"]
    names += [os.path.dirname(pkg.helper.__file__) + "/../../conf/a b.yaml"]
    read = [open(each).read() for each in names] + [natively(each) for each in names]
    read += [subprocess.check_output(["cat", each], text=True) for each in names]
    print(json.dumps({
        "settings": sorted(set(read)),
        "helper": pkg.helper.VALUE,
        "files": sorted(os.listdir("..")),
        "tool": subprocess.check_output("../tools/tool.sh", text=True),
        "link": open("../link").read(),
        "data": os.stat("../data/large.bin").st_size,
    }))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's protections")
@pytest.mark.parametrize("protection", Protection)
def test_a_run_sees_the_revision_and_the_ignored_data(workdir, monkeypatch, protection):
    write(workdir, {"tools/tool.sh": "#!/bin/sh\nprintf old"})
    (workdir / "tools/tool.sh").chmod(0o755)
    (workdir / "link").symlink_to("conf/a b.yaml")
    files = {"src/train.py": LOOKS_AROUND, "src/pkg/helper.py": "VALUE = 'old'"}
    commit(workdir, files | {"conf/a b.yaml": "old", "moved.txt": "text", ".gitignore": "data/"})
    git(workdir, "rm", "-r", "tools", "link", "src/pkg")
    git(workdir, "mv", "moved.txt", "renamed.txt")
    changes = {"conf/a b.yaml": "new", "src/pkg.py": "", "fresh/new.py": "", "link": "a file"}
    write(workdir, changes | {"src/train.py": "raise SystemExit(1)", "data/large.bin": ""})
    with open(workdir / "data/large.bin", "wb") as file:
        file.truncate(32 << 20)
    before = snapshot(workdir)
    monkeypatch.chdir(workdir / "src")

    revision = Revision.find("HEAD")
    policy = Policy(protection, allows_writes=True, root=revision.root)
    with Launcher(parse_program(["train.py"]), policy) as launcher:
        files = revision.export(launcher.scratch.new_private_folder())
        recording = running.run(launcher, Plan(is_trial=True, files=files))

    assert recording.is_complete, recording.output
    assert json.loads(recording.output) == {
        **dict.fromkeys(("helper", "tool", "link"), "old"),
        "settings": ["old"],
        "files": [".git", ".gitignore", "conf", "data", "link", "moved.txt", "src", "tools"],
        "data": 32 << 20,
    }
    assert not any("large.bin" in path for path in files)
    assert snapshot(workdir) == before


def test_submodules_count_and_untracked_environments_do_not(workdir):
    commit(workdir / "lib", {"data.py": "old"})
    commit(workdir, {"train.py": "", "same.py": ""})
    write(workdir, {"lib/data.py": "new", "env/pyvenv.cfg": "", "env/x.py": "", "notes.txt": ""})
    (workdir / "same.py").touch()

    revision = Revision.find("HEAD")
    files = revision.export(str(workdir / ".git"))

    assert sorted(files) == [str(workdir / "lib/data.py"), str(workdir / "notes.txt")]
    with open(files[str(workdir / "lib/data.py")]) as file:
        assert file.read() == "old"


@pytest.mark.skipif(sys.platform != "linux", reason="needs inotify")
def test_opening_the_working_trees_own_file_is_noticed(workdir):
    write(workdir, {"read": "", "unread": ""})
    with leaks.watching(["read", "unread", "absent"]) as opened:
        (workdir / "read").read_text()
    assert opened == ["read"]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["--against", "nope", "train.py"], "--against nope: "),
        (["--against", "--all", "train.py"], "has no such revision"),
        (["--against", "HEAD", "--apply", "train.py"], "cannot go with --apply"),
        (["--tolerance", "1e-5", "train.py"], "need --against"),
        (["--against", "HEAD", "new.py"], "new.py does not exist in HEAD"),
        (["--against", "HEAD", "train.py"], "exited with status 3, as it is in HEAD"),
    ],
)
def test_a_mistake_is_explained(workdir, cli, words, message):
    commit(workdir, {"train.py": "raise SystemExit(3)"})
    write(workdir, {"train.py": "", "new.py": ""})

    result = cli("validate", *words)

    assert result.exit_code == 2 and message in result.stderr


def test_outside_git_and_without_a_change_nothing_runs(workdir, cli, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(workdir.parent))
    write(workdir, {"train.py": "raise SystemExit(3)"})
    outside = cli("validate", "--against", "HEAD", "train.py")
    commit(workdir, {})
    unchanged = cli("validate", "--against", "HEAD", "train.py")

    assert outside.exit_code == 2 and "needs a git repository" in outside.stderr
    assert unchanged.exit_code == 0 and "no change to measure" in unchanged.stdout


@pytest.mark.slow
def test_the_gate_fails_a_slower_change_and_writes_a_summary(
    workdir, cli, monkeypatch, tmp_path_factory
):
    program = """
        import json, time
        from torch.utils.data import DataLoader

        delay = json.load(open("settings|*.json"))["delay"]
        rows = open("rows.txt").read().split()
        for batch in DataLoader(rows, 2, collate_fn=lambda rows: time.sleep(delay) or rows):
            pass
    """
    commit(workdir, {"old.py": program, "settings|*.json": '{"delay": 0}'})
    git(workdir, "mv", "old.py", "train.py")
    write(workdir, {"settings|*.json": '{"delay": 0.03}', "rows.txt": "a b c d e f g h"})
    summary = tmp_path_factory.mktemp("ci") / "summary.md"
    monkeypatch.setenv("GITHUB_STEP_SUMMARY", str(summary))
    before = snapshot(workdir)

    result = cli("validate", "--against", "HEAD", "--output-format", "json", "train.py")

    data = json.loads(result.stdout)
    assert (result.exit_code, data["change"]["verdict"]) == (1, "slower")
    assert data["change"]["data"] == "identical" and "rows.txt" in data["notes"][0]
    assert "| Against HEAD | **slower** | identical |" in summary.read_text()
    assert r"settings\|\*.json" in summary.read_text()
    assert snapshot(workdir) == before
