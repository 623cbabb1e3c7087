"""loaderlint as users get it: from a wheel, from a git URL, and through pre-commit."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

from support import REPOSITORY, write
from support.programs import FAULTY, notebook

# These share one copy of the repository, so they go to one process.
pytestmark = pytest.mark.xdist_group("installation")

GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
NOTED = """
    import torch
    from torch.utils.data import DataLoader, TensorDataset

    loader = DataLoader(TensorDataset(torch.randn(100_000, 8)), batch_size=64)
"""


def call(*command, cwd=None, check=True, **variables):
    environment = {k: v for k, v in os.environ.items() if not k.startswith(("GIT_", "PYTHONPATH"))}
    # Compiling every dependency takes longer than all the rest.
    environment |= {"PIP_COMPILE": "false", "PYTHONDONTWRITEBYTECODE": ""}
    done = subprocess.run(
        command, cwd=cwd, env=environment | variables, capture_output=True, text=True
    )
    assert not (check and done.returncode), done.stdout + done.stderr
    return done


def commit(folder):
    call("git", "init", "-q", cwd=folder)
    call("git", "add", "-A", cwd=folder)
    call(*GIT, "commit", "-qm", "test", cwd=folder)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree's sources, committed in a repository of their own."""
    copy = tmp_path_factory.mktemp("repository")
    for name in ("loaderlint", "rules"):
        shutil.copytree(
            REPOSITORY / name, copy / name, ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md", "LICENSE", ".pre-commit-hooks.yaml", ".gitignore"):
        shutil.copy(REPOSITORY / name, copy)
    commit(copy)
    return copy


def test_wheel_and_git_url(repository, tmp_path):
    call(sys.executable, "-m", "build", "--outdir", tmp_path, repository)
    (wheel,) = tmp_path.glob("*.whl")
    shipped = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    tracked = call("git", "ls-files", "loaderlint", "rules", cwd=repository).stdout.split()
    assert shipped == {f"loaderlint_{n}" if n.startswith("rules/") else n for n in tracked}

    call(sys.executable, "-m", "venv", tmp_path / "env")
    scripts = tmp_path / "env/bin"
    write(tmp_path, {"work/train.py": FAULTY})
    for source in (wheel, f"git+{repository.as_uri()}"):
        call(scripts / "pip", "install", "-q", source)
        done = call(scripts / "loaderlint", "check", cwd=tmp_path / "work", check=False)
        assert (done.returncode, done.stderr) == (1, "")
        assert "LL101" in done.stdout
        call(scripts / "pip", "uninstall", "-qy", "loaderlint")
    assert "torch" not in call(scripts / "pip", "list").stdout


def test_pre_commit_try_repo(repository, tmp_path):
    unused = "x = 1  # loaderlint: ignore[LL101]\n"
    files = {"train.py": FAULTY, "book.ipynb": notebook(FAULTY), "old/train.py": FAULTY}
    settings = {"pyproject.toml": '[tool.loaderlint]\nexclude = ["old"]\n'}
    write(tmp_path, files | settings | {"unused.py": unused})
    commit(tmp_path)
    command = (sys.executable, "-m", "pre_commit", "try-repo", repository, "--all-files")
    done = call(*command, cwd=tmp_path, check=False)
    checking = done.stdout.partition("- hook id: loaderlint\n")[2].partition("loaderlint (fix)")[0]
    assert done.returncode == 1
    assert "--> train.py:8:20" in checking
    assert "--> book.ipynb:cell 1:8:20" in checking
    assert "old/train.py" not in done.stdout
    assert (tmp_path / "unused.py").read_text() == "x = 1\n"
    assert (tmp_path / "train.py").read_text() == FAULTY


@pytest.mark.slow
def test_the_hook_shows_notes_and_is_silent_when_clean(repository, tmp_path):
    work = tmp_path / "work"
    revision = call("git", "rev-parse", "HEAD", cwd=repository).stdout.strip()
    config = f"repos: [{{repo: '{repository}', rev: '{revision}', hooks: [{{id: loaderlint}}]}}]"
    write(work, {".pre-commit-config.yaml": config, "noted.py": NOTED, "clean.py": "x = 1\n"})
    commit(work)

    def hook_output(name):
        command = (sys.executable, "-m", "pre_commit", "run", "--files", name)
        output = call(*command, cwd=work, PRE_COMMIT_HOME=str(tmp_path / "home")).stdout
        return output.partition("- duration:")[2].partition("\n")[2].strip()

    assert hook_output("noted.py").startswith("note[LL104")
    assert hook_output("clean.py") == ""
