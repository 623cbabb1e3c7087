"""Programs that hang, and commands that cannot be run."""

import sys

import psutil
import pytest

from support import write


def test_a_hang_ends_at_the_timeout(workdir, cli):
    write(workdir, {"train.py": "import time; time.sleep(600)"})

    result = cli("validate", "--timeout", 1, "train.py")

    assert result.exit_code == 2
    assert "reached --timeout" in result.stderr
    assert not [p for p in psutil.Process().children(recursive=True) if "train.py" in p.cmdline()]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name the program to run"),
        (["missing.py"], "missing.py: there is no such file"),
        (["missing.py:make"], "missing.py: there is no such file"),
        (["no-such-command"], "no-such-command: there is no such command"),
        (["notes.ipynb"], "notes.ipynb: there is no such file"),
        (["torn.ipynb"], "torn.ipynb: the notebook is not valid JSON"),
        (["--python", sys.executable, "--", "./train.sh"], "activate that environment"),
        (["pkg:make", "--fast"], "is called without arguments"),
        (["--device", "cuda", "train.py"], "are for a function"),
        (["--html", "no/page.html", "train.py"], "no/page.html: there is no such folder"),
        (["--select", "LL9", "train.py"], "LL9"),
        (["--", sys.executable, "-I", "train.py"], "run without -E, -I and -S"),
    ],
)
@pytest.mark.parametrize("command", ["validate", "profile"])
def test_a_mistake_in_the_command_is_explained(workdir, cli, command, words, message):
    write(workdir, {"train.py": "pass", "torn.ipynb": '{"cells": ['})

    result = cli(command, *words)

    assert result.exit_code == 2
    assert message in result.stderr


def test_a_program_without_a_loader_is_not_an_error(workdir, cli):
    write(workdir, {"train.py": "print('its own output')"})

    validated = cli("validate", "--output-format", "json", "train.py")
    profiled = cli("profile", "train.py")

    assert (validated.exit_code, profiled.exit_code) == (0, 0)
    assert "its own output" in validated.stderr and "its own output" not in validated.stdout
    assert "drew no batch" in validated.stdout and "drew no batch" in profiled.stdout
