"""Notices when a run of a revision opens the working tree's copy of a file, and not its own.

Without an overlay, native code that is given a file's absolute path does that.
"""

import contextlib
import os
import struct
from collections.abc import Iterable, Iterator

from loaderlint.runtime.probe.isolation import libc

# From sys/inotify.h. An event on a file has no name, and so a fixed size.
_OPENED, _ONCE = 0x20, 0x80000000
_EVENT = struct.Struct("iIII")


@contextlib.contextmanager
def watching(paths: Iterable[str]) -> Iterator[list[str]]:
    """When the block has ended, the list holds the files that were opened. Only Linux tells."""
    opened: list[str] = []
    try:
        watcher = libc.call("inotify_init1", os.O_NONBLOCK | os.O_CLOEXEC)
    except OSError:
        yield opened
        return
    with open(watcher, "rb") as events:
        watched = {}
        for path in filter(os.path.isfile, paths):
            with contextlib.suppress(OSError):
                watched[libc.call("inotify_add_watch", watcher, path, _OPENED | _ONCE)] = path
        yield opened
        for watch, kind, _, _ in _EVENT.iter_unpack(events.read() or b""):
            if kind & _OPENED:
                opened.append(watched[watch])
