"""Runs loaderlint as on machines that allow less than this one.

`python machines.py MACHINE COMMAND...` takes the rights away, for good, and executes the command.
"""

import ctypes
import errno
import hashlib
import os
import platform
import signal
import struct
import subprocess
import sys
from pathlib import Path

# unshare and mount, which Docker's default profile refuses.
NAMESPACE_CALLS = {"x86_64": (272, 165), "aarch64": (97, 40)}
LANDLOCK_CALL = 444
CAN_SIMULATE = sys.platform == "linux" and platform.machine() in NAMESPACE_CALLS


def command(machine, *args):
    return [sys.executable, __file__, machine, sys.executable, "-m", "loaderlint", *map(str, args)]


def loaderlint(machine, *args, **options):
    options = {"stdin": subprocess.DEVNULL, "timeout": 600} | options
    return subprocess.run(command(machine, *args), capture_output=True, text=True, **options)


def snapshot(*folders):
    """Everything below these folders that a user would notice changing."""

    def state(path):
        status = path.lstat()
        if path.is_symlink():
            return os.readlink(path)
        content = path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest()
        return content, status.st_mode, status.st_mtime_ns

    return {str(path): state(path) for folder in folders for path in Path(folder).rglob("*")}


def prctl(*arguments):
    words = [ctypes.c_long(each) if isinstance(each, int) else each for each in arguments]
    return ctypes.CDLL(None).prctl(*words, *[ctypes.c_long(0)] * (5 - len(words)))


def refuse(calls):
    """Install a seccomp filter under which each system call fails with its error."""
    load_number, jump_if_equal, give, allow, fail = 0x20, 0x15, 0x06, 0x7FFF0000, 0x50000
    steps = [(load_number, 0, 0, 0)]
    for number, error in calls.items():
        steps += [(jump_if_equal, 0, 1, number), (give, 0, 0, fail | error)]
    steps.append((give, 0, 0, allow))
    program = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    no_new_privileges, set_seccomp, by_filter = 38, 22, 2
    assert prctl(no_new_privileges, 1) == 0
    header = struct.pack("HP", len(steps), ctypes.addressof(program))
    assert prctl(set_seccomp, by_filter, header) == 0


def become(machine):
    if machine == "unprivileged":
        drop_capability, system_administrator = 24, 21
        assert prctl(drop_capability, system_administrator) == 0 or os.geteuid()
    elif machine in ("docker", "old docker"):
        calls = dict.fromkeys(NAMESPACE_CALLS[platform.machine()], errno.EPERM)
        refuse(calls | ({LANDLOCK_CALL: errno.ENOSYS} if machine == "old docker" else {}))
    else:
        assert machine == "this"


if __name__ == "__main__":
    become(sys.argv[1])
    # A shell that starts the tests in the background has them ignore SIGINT.
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    os.execv(sys.argv[2], sys.argv[2:])
