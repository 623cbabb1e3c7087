"""A clock that stands still while other programs keep this one off the processor."""

from __future__ import annotations

import os
import threading
from time import perf_counter

_SCHEDULER_STATISTICS = "/proc/thread-self/schedstat"


class OwnTime(threading.local):
    """Sleeping and I/O still count. Where the system does not tell, it is the wall clock."""

    def __init__(self) -> None:
        try:
            self._file: int | None = os.open(_SCHEDULER_STATISTICS, os.O_RDONLY)
        except OSError:
            self._file = None
        self._origin = self._queued()

    def now(self) -> float:
        queued = self._queued()
        while True:
            now, before, queued = perf_counter(), queued, self._queued()
            # Otherwise the thread lost the processor between the two readings.
            if queued == before:
                return now - (queued - self._origin) / 1e9

    def _queued(self) -> int:
        try:
            return 0 if self._file is None else int(os.pread(self._file, 64, 0).split()[1])
        except (OSError, ValueError, IndexError):
            return 0
