"""What needs a real process, terminal or shell."""

import os
import shutil
import subprocess
import sys
from itertools import count

import pytest

from loaderlint.cli import progress
from support.samples import WARNING

pty = pytest.importorskip("pty")

HEAVY = {"libcst", "rich", "pygls", "lsprotocol", "torch", "numpy", "psutil", "loaderlint_rules"}


def drain(terminal):
    shown = b""
    with open(terminal, "rb", buffering=0) as screen:
        try:
            while chunk := screen.read(4096):
                shown += chunk
        except OSError:  # Linux's way to say that the other end is closed.
            pass
    return shown.decode()


@pytest.mark.parametrize("output_format", ["full", "sarif"])
def test_with_nothing_to_parse_nothing_heavy_is_imported(cli, put, output_format):
    put({"a.py": "import os  # noqa: F401, see loaderlint's docs\n", "b.py": ""})
    put({"loaderlint.toml": 'exclude = ["old"]\nbaseline = "k.json"'})
    cli("check", "--write-baseline", "k.json")
    command = ["-X", "importtime", "-m", "loaderlint", "check", "--output-format", output_format]
    script = [sys.executable, *command]
    subprocess.run(script, check=True, capture_output=True)
    put({"a.py": "import sys  # noqa: F401, see loaderlint's docs\n"})
    log = subprocess.run(script, check=True, capture_output=True, text=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in log.splitlines()}
    assert "click" in imported
    assert imported & HEAVY == set()


def test_a_terminal_gets_colour(put):
    put({"a.py": WARNING})
    terminal, device = pty.openpty()
    command = [sys.executable, "-m", "loaderlint", "check", "--select", "LL101"]
    with subprocess.Popen(command, stdout=device, env={**os.environ, "TERM": "xterm"}):
        os.close(device)
        assert "\x1b[1;33mwarning[LL101" in drain(terminal)


@pytest.mark.parametrize(
    ("seconds_a_file", "is_wanted", "is_shown"),
    [(0.6, True, True), (0.01, True, False), (0.6, False, False)],
    ids=["long", "short", "quiet"],
)
def test_a_progress_bar_appears_on_a_long_check(
    workdir, monkeypatch, seconds_a_file, is_wanted, is_shown
):
    terminal, device = pty.openpty()
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "monotonic", count(step=seconds_a_file).__next__)
    with open(device, "w") as stream:
        monkeypatch.setattr(sys, "stderr", stream)
        with progress.progress_bar(4, is_wanted=is_wanted) as advance:
            for _ in range(4):
                advance()
    shown = drain(terminal)
    assert ("3/4" in shown, bool(shown)) == (is_shown, is_shown)
    # The bar's line is erased.
    assert shown.endswith("\x1b[2K") == is_shown


def test_a_pipe_gets_no_progress_bar(cli, put, monkeypatch):
    monkeypatch.setattr(progress, "monotonic", count(step=60).__next__)
    put({"a.py": "", "b.py": ""})
    assert cli("check", env={"FORCE_COLOR": "1"}).stderr == ""


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_bash_completes_commands_flags_and_rules(workdir):
    script = """
        eval "$(_LOADERLINT_COMPLETE=bash_source loaderlint)"
        for line in "che" "check --unsafe" "check --output-format sa" \\
                "check --select LL001,iterator-in" "rule LL00"; do
            COMP_WORDS=(loaderlint $line) COMPREPLY=()
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
            _loaderlint_completion loaderlint
            echo "${COMPREPLY[*]}"
        done
    """
    path = os.pathsep.join([os.path.dirname(sys.executable), os.environ["PATH"]])
    shell = subprocess.run(
        ["bash", "-c", script], env={**os.environ, "PATH": path}, capture_output=True, text=True
    )
    assert shell.stdout.splitlines() == [
        "check",
        "--unsafe-fixes",
        "sarif",
        "LL001,iterator-in-loop",
        "LL001 LL002",
    ]
