"""A file that git tracks is checked, whatever would otherwise hide it."""

import os
import subprocess

import pytest

from support import write
from support.samples import WARNING

TRACKED = "pkg/data/dataset.py"


def git(*args, cwd=None):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.invalid")
    subprocess.run(["git", *identity, *map(str, args)], cwd=cwd, check=True, capture_output=True)


def commit(folder, files):
    write(folder, files)
    git("init", cwd=folder)
    git("add", "--force", *files, cwd=folder)
    git("commit", "-m", "test", cwd=folder)


@pytest.fixture
def checkout(workdir):
    commit(workdir, {".gitignore": "data/\n*_local.py\n", TRACKED: WARNING})
    write(workdir, dict.fromkeys(["pkg/data/scratch.py", "data/a.py", "a_local.py"], WARNING))
    return workdir


def test_only_what_is_ignored_and_untracked_is_skipped(checkout, flagged):
    assert flagged() == flagged("pkg") == [TRACKED]
    git("add", "--force", "a_local.py")
    assert flagged() == ["a_local.py", TRACKED]
    assert flagged("--exclude", "data") == ["a_local.py"]


def test_a_tracked_file_is_seen_by_the_files_that_it_calls(checkout, found):
    caller = "from torch.utils.data import DataLoader\nfrom engine import train\n"
    engine = WARNING.replace(": DataLoader", "").replace("loader", "source")
    write(checkout, {TRACKED: caller + "train(net, DataLoader(data))", "engine.py": engine})
    assert found("engine.py") == found() == ["engine.py:6 LL101"]
    git("rm", "--cached", "--force", TRACKED)
    assert found("engine.py") == found() == []


def test_a_deleted_file_is_passed_over(checkout, flagged):
    (checkout / TRACKED).unlink()
    assert flagged() == []


def test_a_package_is_not_taken_for_an_environment(workdir, flagged):
    own = ["build/a.py", "env/a.py", "tool/a.py", "venv/a.py"]
    commit(workdir, dict.fromkeys([*own, "venv/lib/site-packages/a.py"], WARNING))
    write(workdir, {"tool/pyvenv.cfg": "", "tool/bin/a.py": WARNING, "venv/bin/a.py": WARNING})
    assert flagged() == flagged("--force-exclude", *own) == own


def test_submodules_and_linked_work_trees(checkout, flagged, tmp_path_factory, monkeypatch):
    inner = tmp_path_factory.mktemp("inner")
    commit(inner, {".gitignore": "out/", "out/a.py": WARNING})
    git("-c", "protocol.file.allow=always", "submodule", "add", "--force", inner, "data/lib")
    write(checkout, {"data/lib/out/b.py": WARNING})
    assert flagged() == ["data/lib/out/a.py", TRACKED]
    linked = tmp_path_factory.mktemp("linked")
    git("worktree", "add", "--detach", linked)
    monkeypatch.chdir(linked)
    # As in a hook of the other work tree.
    monkeypatch.setenv("GIT_INDEX_FILE", str(inner / ".git/index"))
    assert flagged() == [TRACKED]


@pytest.mark.parametrize("obstacle", ["no git", "git refuses"])
def test_without_gits_help(checkout, flagged, cli, monkeypatch, tmp_path_factory, obstacle):
    programs = tmp_path_factory.mktemp("bin")
    if obstacle == "git refuses":
        write(
            programs, {"git": "#!/bin/sh\necho 'fatal: detected dubious ownership' >&2; exit 128"}
        )
        (programs / "git").chmod(0o755)
    with monkeypatch.context() as patch:
        patch.setenv("PATH", str(programs))
        assert flagged() == [TRACKED]
    git("update-index", "--index-version", "4")
    monkeypatch.setenv("PATH", str(programs))
    report = cli("check", "--output-format", "concise").stdout
    assert "pkg/data:1:1: warning LL001 This file was not checked: it is ignored" in report


def test_the_checkouts_git_settings_run_nothing(checkout, flagged):
    git("config", "core.fsmonitor", "touch ran; false")
    assert flagged() == [TRACKED]
    assert not (checkout / "ran").exists()
    git("ls-files")
    assert (checkout / "ran").exists()


def test_a_folder_that_cannot_be_listed_is_reported(checkout, found, monkeypatch):
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("data"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert found() == ["pkg/data:1 LL001"]
