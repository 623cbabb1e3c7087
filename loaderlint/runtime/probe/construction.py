"""Samples the user's lines between waits, to find the time that goes into building datasets.

A thread does the looking. A timer signal outside the waits would interrupt system calls anywhere
in the program, and would outlive an `exec`.
"""

from __future__ import annotations

import _thread
import contextlib
import gc
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter, sleep
from types import FrameType

from . import frames

_INTERVAL = 0.02
# Each look takes the GIL from the program, so there are few while it draws batches.
_INTERVAL_IN_A_PASS = 0.25


class ConstructionSampler:
    """Adds up the main thread's seconds by stack, until the next loader is built."""

    def __init__(self, is_waiting: Callable[[], bool]) -> None:
        self._is_waiting = is_waiting
        self._seconds: dict[frames.Lines, float] = defaultdict(float)
        self._recent: dict[frames.Lines, float] = defaultdict(float)
        self._process = 0
        self._last_batch = 0.0
        self._pass_ended = threading.Lock()

    def start(self) -> None:
        """Also after a fork, which leaves the thread behind."""
        if self._process != os.getpid():
            self._process = os.getpid()
            self._seconds.clear()
            self._recent.clear()
            self._pass_ended = threading.Lock()
            # Not through `threading`: a program may count its threads, or join them all.
            with contextlib.suppress(RuntimeError):
                _thread.start_new_thread(self._watch, (threading.main_thread().ident,))

    def drop_recent(self) -> None:
        """What ran between two waits of one pass was a step."""
        self._recent.clear()
        self._last_batch = perf_counter()

    def end_pass(self) -> None:
        self._last_batch = 0.0
        if self._pass_ended.locked():
            with contextlib.suppress(RuntimeError):
                self._pass_ended.release()

    def keep_recent(self) -> None:
        while self._recent:
            lines, seconds = self._recent.popitem()
            self._seconds[lines] += seconds

    def take(self) -> list[tuple[frames.Lines, float]]:
        self.keep_recent()
        taken, self._seconds = self._seconds, defaultdict(float)
        return list(taken.items())

    def _watch(self, main: int | None) -> None:
        now = perf_counter()
        with contextlib.suppress(Exception):
            while sys.modules["torch.utils.data"].get_worker_info() is None:
                if self._last_batch > now - _INTERVAL_IN_A_PASS / 2:
                    self._pass_ended.acquire(blocking=False)
                    self._pass_ended.acquire(timeout=_INTERVAL_IN_A_PASS)
                    now = max(now, self._last_batch or perf_counter())
                sleep(_INTERVAL)
                before, now = now, perf_counter()
                if not self._is_waiting() and (lines := frames.users_lines(_frame_of(main))):
                    self._recent[lines] += now - before


def _frame_of(thread: int | None) -> FrameType | None:
    """In early releases of Python 3.11, a collection inside `_current_frames` can deadlock."""
    is_exposed = (3, 11) <= sys.version_info[:3] < (3, 11, 9) and gc.isenabled()
    if is_exposed:
        gc.disable()
    try:
        return sys._current_frames().get(thread or 0)
    finally:
        if is_exposed:
            gc.enable()
