"""Tells whether a file has changed, without reading it."""

import os
import time

from loaderlint.project.discovery import walk

# Some file systems keep times this coarsely, so a younger stamp can hide a second edit.
_COARSEST_CLOCK_NS = 2_000_000_000


def stamp_of(path: str, now_ns: int) -> int | None:
    """A digest of its times and size. None if they prove nothing."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    if status.st_ctime_ns >= now_ns - _COARSEST_CLOCK_NS:
        return None
    return hash((status.st_mtime_ns, status.st_ctime_ns, status.st_size))


def stamps_below(root: str) -> dict[str, int | None]:
    now = time.time_ns()
    return {path: stamp_of(path, now) for path in walk(root)}
