"""Calls the C library, for the system calls that `os` lacks."""

from __future__ import annotations

import ctypes
import errno
import os
import signal
import sys
from functools import cache

_SET_PARENT_DEATH_SIGNAL, _SET_CHILD_SUBREAPER, _SET_NO_NEW_PRIVILEGES = 1, 36, 38
_CURRENT_DIRECTORY, _RENAME_EXCHANGE = -100, 2


@cache
def _library() -> ctypes.CDLL:
    return ctypes.CDLL(None, use_errno=True)


def call(name: str, *arguments: int | str | bytes | None) -> int:
    """Call a function that returns -1 and sets `errno` on failure, which raises `OSError`."""
    function = getattr(_library(), name, None)
    if function is None:
        raise OSError(errno.ENOSYS, f"{name}: {os.strerror(errno.ENOSYS)}")
    result: int = function(*map(_as_c, arguments))
    if result == -1:
        number = ctypes.get_errno()
        raise OSError(number, f"{name}: {os.strerror(number)}")
    return result


def _as_c(argument: int | str | bytes | None) -> object:
    if isinstance(argument, int):
        return ctypes.c_long(argument)
    return os.fsencode(argument) if isinstance(argument, str) else argument


def exchange(first: str, second: str) -> None:
    """Swap two directory entries in one step."""
    if sys.platform == "darwin":
        call("renamex_np", first, second, _RENAME_EXCHANGE)
    else:
        call("renameat2", _CURRENT_DIRECTORY, first, _CURRENT_DIRECTORY, second, _RENAME_EXCHANGE)


def die_with_parent() -> None:
    if sys.platform == "linux":
        call("prctl", _SET_PARENT_DEATH_SIGNAL, signal.SIGKILL, 0, 0, 0)


def adopt_orphans() -> None:
    """Become the parent of every descendant whose own parent exits."""
    if sys.platform == "linux":
        call("prctl", _SET_CHILD_SUBREAPER, 1, 0, 0, 0)


def forgo_new_privileges() -> None:
    call("prctl", _SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)
