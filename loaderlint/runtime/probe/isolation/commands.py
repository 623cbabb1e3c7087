"""Sends through the mirror the paths that a shell passes to the common file commands.

A script of each name comes first in `PATH`. It calls `main`, which executes the real command.
"""

from __future__ import annotations

import contextlib
import os
import signal
import stat
import sys

from .mirror import Mirror
from .settings import LARGEST_COPY, Isolation

# The kernel lets these through to the user's file, as they need not open it.
_CHANGING_STATUS = ("chmod", "chown", "chgrp", "touch")
NAMES = (*_CHANGING_STATUS, "mkdir", "rmdir", "rm", "mv", "cp", "tee", "git")
# They would take every placeholder for a changed file.
_GIT_QUERIES = {"status", "diff", "diff-index", "describe", "ls-files", "rev-parse"}


def main() -> None:
    """The arguments are the folder of the scripts, and then the command."""
    scripts, name, *words = sys.argv[1:]
    if isolation := Isolation.inherited():
        mirror = Mirror(isolation)
        with contextlib.suppress(OSError):
            if name != "git":
                os.chdir(mirror.folder(mirror.locate(".")))
                words = _diverted(mirror, name, words)
            elif words and words[0] in _GIT_QUERIES and _is_users_repository(mirror):
                os.chdir(mirror.shown(os.getcwd()))
    # Python ignores it, and so would the command.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for folder in os.get_exec_path():
        if os.path.realpath(folder) != scripts:
            with contextlib.suppress(OSError):
                os.execv(os.path.join(folder, name), [name, *words])
    print(f"{name}: command not found", file=sys.stderr)
    sys.exit(127)


def _is_users_repository(mirror: Mirror) -> bool:
    """False in one that the run has made."""
    folder = mirror.shown(os.getcwd())
    while folder != "/" and not os.path.exists((git := mirror.locate(f"{folder}/.git")).actual):
        folder = os.path.dirname(folder)
    return folder != "/" and os.path.exists(git.path)


def _diverted(mirror: Mirror, name: str, words: list[str]) -> list[str]:
    """An option's value, such as a mode, has no slash and names no file, and so is left alone."""
    operands = [index for index, word in enumerate(words) if word and not word.startswith("-")]
    diverted = list(words)
    for index in operands:
        word, is_last = words[index], index == operands[-1]
        with contextlib.suppress(OSError):
            if name == "cp" and not is_last and _is_seen_as_it_is(mirror, word):
                continue
            diverted[index] = _in_mirror(mirror, word)
            if name == "cp" and is_last:
                for source in (words[each] for each in operands[:-1]):
                    _open_copies(mirror, source, f"{word}/{os.path.basename(source.rstrip('/'))}")
            if name in (*_CHANGING_STATUS, "tee", "rmdir") or (name in ("cp", "mv") and is_last):
                diverted[index] = _changeable(mirror, word, name) or diverted[index]
    return diverted


def _is_seen_as_it_is(mirror: Mirror, path: str) -> bool:
    return os.path.exists(path) and os.path.samefile(path, mirror.locate(path).actual)


def _changeable(mirror: Mirror, path: str, name: str) -> str | None:
    """A name at which this command can change what is at the path, if it needs one."""
    location = mirror.locate(path)
    status = os.stat(location.actual)
    if stat.S_ISDIR(status.st_mode):
        return mirror.folder(location)
    if name in ("mv", "rmdir"):
        return None
    if status.st_size <= LARGEST_COPY or not mirror.is_real(location):
        return mirror.file(location)
    if name not in _CHANGING_STATUS:
        return None
    # A large file's status is not worth a copy, so an empty file's is changed.
    spare = f"{mirror.root}-{os.getpid()}"
    os.close(os.open(spare, os.O_CREAT))
    return spare


def _open_copies(mirror: Mirror, source: str, target: str) -> None:
    """Let `cp` overwrite what an earlier run of the program copied."""
    with contextlib.suppress(OSError):
        _changeable(mirror, target, "cp")
        location = mirror.locate(source)
        if os.path.isdir(location.actual):
            # Mirrored, as `cp` would take its placeholder for a link.
            for name in os.listdir(mirror.folder(location)):
                _open_copies(mirror, f"{source}/{name}", f"{target}/{name}")


def _in_mirror(mirror: Mirror, path: str) -> str:
    """The same path, by way of the last folder on it that exists, which is mirrored."""
    folder, rest = path, ""
    while "/" in folder:
        folder, slash, name = folder.rpartition("/")
        rest = slash + name + rest
        with contextlib.suppress(OSError):
            location = mirror.locate(folder or "/")
            if os.path.isdir(location.actual):
                is_direct = mirror.locate(f"{folder}/{name}", follow=False).is_direct
                return path if is_direct else mirror.folder(location) + rest
    return path
