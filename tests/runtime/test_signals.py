"""Ctrl-C reaches the program, and nothing of a run outlives loaderlint."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from loaderlint.runtime import running
from loaderlint.runtime.signals import Relay
from loaderlint.runtime.validation import fixes
from support import machines, write

pytestmark = pytest.mark.skipif(not machines.CAN_SIMULATE, reason="needs Linux's seccomp")

# It reports through a socket, as its files may be discarded.
READY = """
    import os, signal, socket, subprocess, sys, time

    def ready(*words):
        with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
            connection.sendall(" ".join(map(str, words)).encode())
"""
# The daemon has a session of its own, no probe, no environment and no parent.
LINGERS = f"""{READY}
    from multiprocessing.shared_memory import SharedMemory

    shared = SharedMemory(create=True, size=16)
    sleep = "import os, time; os.fork() or (print(os.getpid()), os.close(1), time.sleep(600))"
    daemon = [sys.executable, "-Iuc", sleep]
    pid = int(subprocess.check_output(daemon, env={{}}, start_new_session=True))
    ready(shared.name, os.getpid(), pid)
"""


@contextmanager
def started(workdir, machine, *args):
    """Gives loaderlint's process, and the words with which the program said that it was ready."""
    (workdir / "scratch").mkdir()
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        process = subprocess.Popen(
            machines.command(machine, *args, "train.py", server.getsockname()[1]),
            env=os.environ | {"TMPDIR": str(workdir / "scratch")},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
        )
        try:
            with server.accept()[0] as connection:
                yield process, connection.makefile().read().split()
        finally:
            process.kill()


def leftovers(workdir, shared, *pids):
    files = [*(workdir / "scratch").iterdir(), *Path("/dev/shm").glob(shared)]
    return files + [pid for pid in pids if psutil.pid_exists(int(pid))]


@pytest.mark.parametrize(
    ("machine", "command", "name"),
    [
        ("this", ("validate",), "SIGINT"),
        ("this", ("validate",), "SIGKILL"),
        ("docker", ("validate",), "SIGKILL"),
        ("docker", ("profile", "--timeout", 600), "SIGTERM"),
        ("this", ("profile",), "SIGKILL"),
    ],
)
def test_nothing_outlives_loaderlint(workdir, machine, command, name):
    write(workdir, {"train.py": f"{LINGERS}    time.sleep(600)"})
    with started(workdir, machine, *command) as (process, words):
        os.killpg(process.pid, getattr(signal, name))

        output = process.communicate(timeout=120)[0]

    assert "Traceback" not in output
    assert process.returncode == (-9 if name == "SIGKILL" else 130)
    assert leftovers(workdir, *words) == []


def test_a_crash_shows_the_programs_own_error_and_leaves_nothing(workdir):
    write(workdir, {"train.py": f"{LINGERS}    raise KeyError('labels')"})
    with started(workdir, "this", "validate") as (process, words):
        output = process.communicate(timeout=120)[0]

    assert process.returncode == 2
    assert "raise KeyError('labels')" in output and "probe" not in output
    assert "the program exited with status 1" in output
    assert leftovers(workdir, *words) == []


@pytest.mark.parametrize(
    ("name", "send"), [("SIGINT", os.killpg), ("SIGINT", os.kill), ("SIGTERM", os.kill)]
)
def test_the_programs_own_handler_saves_its_checkpoint(workdir, name, send):
    program = f"""{READY}
    heard = []
    signal.signal(signal.{name}, lambda *_: heard.append(1))
    ready()
    while not heard:
        time.sleep(0.01)
    time.sleep(0.5)
    with open("last.pt", "w") as file:
        print(len(heard), file=file)
    """
    write(workdir, {"train.py": program})
    with started(workdir, "this", "profile") as (process, _):
        send(process.pid, getattr(signal, name))

        assert process.wait(timeout=120) == 130

    assert (workdir / "last.pt").read_text() == "1\n"


def test_ctrl_c_reaches_workers_and_the_report_is_still_made(workdir):
    program = f"""{READY}
    import torch
    # torch makes a socket there, and the test's folder has too long a path for one.
    del os.environ["TMPDIR"]
    torch.multiprocessing.set_sharing_strategy("file_system")
    try:
        for step, batch in enumerate(torch.utils.data.DataLoader(range(10**6), num_workers=2)):
            if step == 5:
                import multiprocessing
                ready(*(child.pid for child in multiprocessing.active_children()))
                time.sleep(600)
    except KeyboardInterrupt:
        open("last.pt", "w").close()
    """
    write(workdir, {"train.py": program})
    with started(workdir, "this", "profile") as (process, workers):
        os.killpg(process.pid, signal.SIGINT)

        output = process.communicate(timeout=120)[0]

    assert (workdir / "last.pt").exists()
    assert "Throughput" in output
    assert len(workers) == 2
    for pid in workers:
        assert not psutil.pid_exists(int(pid)) and not list(Path("/dev/shm").glob(f"torch_{pid}_*"))


def test_a_second_ctrl_c_ends_a_discarded_run_that_ignores_it(workdir):
    program = f"""{READY}
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    ready(os.getpid())
    time.sleep(600)
    """
    write(workdir, {"train.py": program})
    with started(workdir, "this", "validate") as (process, (pid,)):
        while process.poll() is None:
            process.send_signal(signal.SIGINT)
            time.sleep(0.1)
        process.communicate(timeout=120)

    assert not psutil.pid_exists(int(pid))


def test_a_copy_that_the_users_own_run_left_in_the_background_finishes(workdir, cli):
    program = "import os; os.system('(sleep 0.5; cp train.py backup.py) &')"
    write(workdir, {"train.py": program})

    assert cli("profile", "train.py").exit_code == 0
    assert (workdir / "backup.py").read_text() == program


def test_training_that_the_users_own_script_left_in_the_background_answers_ctrl_c(workdir):
    program = f"""{READY}
    heard = []
    signal.signal(signal.SIGINT, lambda *_: heard.append(1))
    while os.getppid() == int(sys.argv[2]):
        time.sleep(0.01)
    time.sleep(0.3)
    ready()
    while not heard:
        time.sleep(0.01)
    time.sleep(0.3)
    open("last.pt", "w").close()
    """
    write(workdir, {"train.py": program})
    script = ("sh", "-c", '"$0" "$@" $$ &', sys.executable)
    with started(workdir, "this", "profile", *script) as (process, _):
        process.send_signal(signal.SIGINT)

        assert process.wait(timeout=120) == 130

    assert (workdir / "last.pt").exists()


def test_a_server_that_is_never_idle_does_not_hold_up_the_report(workdir, cli, monkeypatch):
    write(workdir, {"train.py": "import os; os.system('yes > /dev/null &')"})
    monkeypatch.setattr(running, "_LONGEST_LEFTOVER_SECONDS", 0.2)

    result = cli("profile", "train.py")

    assert "Ending what the command left in the background: yes." in result.stderr


def test_a_script_that_leaves_its_training_in_the_background_is_told_to_wait(workdir, cli):
    result = cli("profile", "--timeout", 600, "sh", "-c", "sleep 600 &")

    assert "left in the background: sleep" in result.stderr and "`wait`" in result.stderr


def test_nothing_outlives_a_helper_process_that_is_killed(workdir):
    write(workdir, {"train.py": f"{READY}\n    ready(os.getpid())\n    time.sleep(600)"})
    script = ("sh", "-c", '"$0" "$@"; true', sys.executable)
    with started(workdir, "this", "profile", "--timeout", 600, *script) as (process, (pid,)):
        program = psutil.Process(int(pid))
        (keeper,) = psutil.Process(process.pid).children()
        keeper.kill()

        output = process.communicate(timeout=120)[0]

    assert process.returncode == 2 and "Traceback" not in output
    assert list((workdir / "scratch").iterdir()) == []
    with suppress(psutil.NoSuchProcess):
        assert program.status() == psutil.STATUS_ZOMBIE


def test_a_signal_that_comes_before_the_program_has_started_still_reaches_it():
    relay = Relay()
    with relay.relaying():
        signal.raise_signal(signal.SIGTERM)
        process = subprocess.Popen(["sleep", "60"], start_new_session=True)
        relay.aim_at(process.pid)

    assert process.wait() == -signal.SIGTERM


def test_stopping_a_program_does_not_blame_it_for_its_semaphores(workdir):
    program = f"""{READY}
    import multiprocessing
    lock = multiprocessing.get_context("spawn").Lock()
    ready("sem." + lock._semlock.name[1:])
    time.sleep(600)
    """
    write(workdir, {"train.py": program})
    with started(workdir, "docker", "profile", "--timeout", 600) as (process, words):
        process.terminate()

        assert "leaked" not in process.communicate(timeout=120)[0]

    assert leftovers(workdir, *words) == []


def test_ctrl_c_does_not_leave_the_fixes_half_written(workdir, cli, monkeypatch):
    def apply(*_):
        signal.raise_signal(signal.SIGINT)
        return ["the last file was reached"]

    write(workdir, {"train.py": ""})
    monkeypatch.setattr(fixes, "apply_recommended", apply)

    assert "the last file was reached" in cli("validate", "--apply", "train.py").stderr
