import multiprocessing
import os
import sys

import pytest
from click.testing import CliRunner

from loaderlint.cli.main import main

# Tests run side by side, and torch's threads would only get in each other's way.
os.environ.setdefault("OMP_NUM_THREADS", "1")
# `python` in a command must be this one, which has torch, even if its environment is not active.
os.environ["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
# The programs that tests run exist only in memory, so their workers must be forked.
multiprocessing.set_start_method("fork", force=True)


@pytest.fixture
def workdir(tmp_path, monkeypatch):
    """An empty project, which is also the working directory."""
    (tmp_path / ".git").mkdir()
    monkeypatch.chdir(tmp_path)
    for variable in ("FORCE_COLOR", "NO_COLOR", "LOADERLINT_CACHE_DIR"):
        monkeypatch.delenv(variable, raising=False)
    return tmp_path


@pytest.fixture
def cli(workdir):
    """Runs `loaderlint ARGS` in this process, in `workdir`."""

    def invoke(*args, **options):
        return CliRunner().invoke(main, [*map(str, args)], catch_exceptions=False, **options)

    return invoke
