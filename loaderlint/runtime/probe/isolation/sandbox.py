"""Has the kernel refuse writes outside the scratch folder: Landlock on Linux, Seatbelt on macOS."""

from __future__ import annotations

import os
import struct

from . import libc

# From linux/landlock.h. These system calls have the same numbers on every architecture.
_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_ASK_VERSION = _PATH_BENEATH = 1
_WRITE_FILE, _REFER, _TRUNCATE = 1 << 1, 1 << 13, 1 << 14
_REMOVE_AND_MAKE = sum(1 << bit for bit in range(4, 13))

# Metal keeps compiled shaders in the system's cache and temporary folders, whatever TMPDIR says.
_SEATBELT_PROFILE = r"""
(version 1)
(allow default)
(deny file-write*)
(allow file-write* (subpath (param "SCRATCH")) (subpath "/dev"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/C/"))
(allow file-write* (regex #"^/private/var/folders/[^/]+/[^/]+/T/com\.apple\."))
"""


def enter_landlock(scratch: str) -> None:
    """Restrict this process and its descendants for good."""
    version = libc.call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION)
    writes = _WRITE_FILE | _REMOVE_AND_MAKE | _REFER * (version >= 2) | _TRUNCATE * (version >= 3)
    ruleset = libc.call("syscall", _CREATE_RULESET, struct.pack("=Q", writes), 8, 0)
    # Workers hand batches over through /dev/shm, and CUDA names its threads through /proc.
    for folder in filter(os.path.isdir, (scratch, "/dev", "/proc")):
        descriptor = os.open(folder, os.O_RDONLY)
        rule = struct.pack("=Qi", writes, descriptor)
        libc.call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0)
        os.close(descriptor)
    libc.forgo_new_privileges()
    libc.call("syscall", _RESTRICT_SELF, ruleset, 0)
    os.close(ruleset)


def seatbelt_command(scratch: str) -> tuple[str, ...]:
    """The words that go before a command to restrict it on macOS."""
    words = ("/usr/bin/sandbox-exec", "-D", f"SCRATCH={scratch}", "-p", _SEATBELT_PROFILE)
    # The system takes these from the environment of its own programs, of which this is one.
    linking = [f"{name}={value}" for name, value in os.environ.items() if name.startswith("DYLD_")]
    return (*words, "/usr/bin/env", *linking) if linking else words
