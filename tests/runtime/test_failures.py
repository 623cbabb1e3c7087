"""Programs that crash, hang or are interrupted, and commands that cannot be run."""

import os
import signal
import subprocess
import sys
import time

import psutil
import pytest

from support import write

# Its child has a session of its own and no probe, as a daemon would.
LINGERS = """
    import os, subprocess, sys, time
    sleep = [sys.executable, "-I", "-c", "import time; time.sleep(600)"]
    children = [subprocess.Popen(sleep), subprocess.Popen(sleep, start_new_session={detached})]
    with open("pids.part", "w") as file:
        print(os.getpid(), *(child.pid for child in children), file=file)
    os.rename("pids.part", "pids")
    {then}
"""


def survivors(workdir):
    def is_alive(pid):
        try:
            return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    pids = [int(word) for word in (workdir / "pids").read_text().split()]
    deadline = time.monotonic() + 30
    while any(map(is_alive, pids)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return list(filter(is_alive, pids))


def test_a_crash_shows_the_programs_own_error(workdir, cli):
    write(workdir, {"train.py": LINGERS.format(detached=False, then="raise KeyError('labels')")})

    result = cli("validate", "train.py")

    assert result.exit_code == 2
    assert "raise KeyError('labels')" in result.stderr and "probe" not in result.stderr
    assert "the program exited with status 1" in result.stderr
    assert survivors(workdir) == []


def test_a_hang_ends_at_the_timeout(workdir, cli):
    write(workdir, {"train.py": "import time; time.sleep(600)"})

    result = cli("validate", "--timeout", 1, "train.py")

    assert result.exit_code == 2
    assert "reached --timeout" in result.stderr
    assert not [p for p in psutil.Process().children(recursive=True) if "train.py" in p.cmdline()]


@pytest.mark.parametrize(("command", "number"), [("validate", "SIGINT"), ("profile", "SIGTERM")])
def test_an_interrupt_leaves_no_process_or_file(workdir, command, number):
    write(workdir, {"train.py": LINGERS.format(detached=True, then="time.sleep(600)")})
    scratch = workdir / "scratch"
    scratch.mkdir()
    process = subprocess.Popen(
        [sys.executable, "-m", "loaderlint", command, "train.py"],
        env=os.environ | {"TMPDIR": str(scratch)},
        stderr=subprocess.PIPE,
        # A shell that starts the tests in the background has them ignore SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    while not (workdir / "pids").exists() and process.poll() is None:
        time.sleep(0.05)

    process.send_signal(getattr(signal, number))

    assert b"Traceback" not in process.communicate(timeout=120)[1]
    assert process.returncode == 130
    assert survivors(workdir) == []
    assert list(scratch.glob("loaderlint-*")) == []


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], "name the program to run"),
        (["missing.py"], "missing.py: there is no such file"),
        (["missing.py:make"], "missing.py: there is no such file"),
        (["no-such-command"], "no-such-command: there is no such command"),
        (["notes.ipynb"], "export the notebook first"),
        (["pkg:make", "--fast"], "is called without arguments"),
        (["--device", "cuda", "train.py"], "are for a function"),
        (["--html", "no/page.html", "train.py"], "no/page.html: there is no such folder"),
        (["--select", "LL9", "train.py"], "LL9"),
        (["--", sys.executable, "-I", "train.py"], "run without -E, -I and -S"),
    ],
)
@pytest.mark.parametrize("command", ["validate", "profile"])
def test_a_mistake_in_the_command_is_explained(workdir, cli, command, words, message):
    write(workdir, {"train.py": "pass"})

    result = cli(command, *words)

    assert result.exit_code == 2
    assert message in result.stderr


def test_a_program_that_will_not_run_twice_is_explained(workdir, cli):
    program = """
        import os, sys
        if os.path.exists("checkpoint"):
            sys.exit()
        open("checkpoint", "w").close()
        from torch.utils.data import DataLoader
        loader = DataLoader(range(4))
        for step in range(30):
            x = next(iter(loader))
    """
    write(workdir, {"train.py": program})

    result = cli("validate", "train.py")

    assert result.exit_code == 2
    assert "does it resume" in result.stderr


def test_a_program_without_a_loader_is_not_an_error(workdir, cli):
    write(workdir, {"train.py": "print('its own output')"})

    validated = cli("validate", "--output-format", "json", "train.py")
    profiled = cli("profile", "train.py")

    assert (validated.exit_code, profiled.exit_code) == (0, 0)
    assert "its own output" in validated.stderr and "its own output" not in validated.stdout
    assert "drew no batch" in validated.stdout and "drew no batch" in profiled.stdout
