"""Finds where batches are made, by interrupting that work every few milliseconds.

A thread would only get to look when the GIL is released, and so would blame torch calls for the
Python around them. A timer signal has no such bias. Windows has no such signal, so there a thread
does look, and the interpreter is told to hand the GIL over sooner.
"""

from __future__ import annotations

import contextlib
import random
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter, sleep
from types import FrameType
from typing import Any

from . import stages
from .journal import Journal

# No round number, so that it does not keep step with work that takes whole milliseconds.
_INTERVAL = 0.00237
# A loader's first samples come sooner, so that even a short wait has some.
_FIRST_INTERVAL, _GROWTH = 0.0002, 1.1
_SWITCH_INTERVAL = 0.00005
# Setting a timer is dear in a virtual machine. As samples mount up, fewer batches are sampled.
_SAMPLES_PER_THINNING, _BATCHES_PER_THINNING = 200, 500
_THINNEST = 8

Tick = Callable[["FrameType | None", float], None]
"""Takes the frame that was running, and the seconds that it stands for."""


class StackSampler:
    """Adds up the seconds spent at each position, by loader. A worker's loader is None."""

    def __init__(self) -> None:
        self._timer = (_SignalTimer if hasattr(signal, "setitimer") else _ThreadTimer)(self._sample)
        self.forget()

    def forget(self) -> None:
        """Start afresh, as a forked process must."""
        self._timer.stop()
        self._seconds: dict[tuple[Any, ...], float] = defaultdict(float)
        self._loader: int | None = None
        self._random = random.Random().random
        self._taken: dict[int | None, int] = defaultdict(int)
        self._started: dict[int | None, int] = defaultdict(int)
        self._weight = 1
        self._fetches, self._fetch_seconds, self._first_fetch = 0, 0.0, 0.0
        self._flushes = self._next_flush = 0.0
        self._timer.delay = (1 - self._random()) * _INTERVAL

    def start(self, loader: int | None, *, always: bool = False) -> None:
        """`always` is for a wait that is unlike the others, such as a loader's first."""
        if threading.current_thread() is not threading.main_thread():
            return
        taken = self._taken[loader]
        self._started[loader] += 1
        thinning = taken // _SAMPLES_PER_THINNING + self._started[loader] // _BATCHES_PER_THINNING
        self._weight = 1 if always else min(1 + thinning, _THINNEST)
        if self._random() * self._weight < 1:
            self._loader = loader
            early = _INTERVAL if loader is None else _FIRST_INTERVAL * _GROWTH ** min(taken, 99)
            self._timer.start(min(early, _INTERVAL))

    def stop(self) -> None:
        self._timer.stop()

    def flush(self, journal: Journal) -> None:
        if self._seconds:
            taken, self._seconds = self._seconds.copy(), defaultdict(float)
            journal.write("samples", samples=[(*key, seconds) for key, seconds in taken.items()])

    def note_fetch(self, start: float, journal: Journal) -> None:
        """A worker ends without notice: a young one writes often, and an old one seldom."""
        now = perf_counter()
        self._first_fetch = self._first_fetch or start
        self._fetches += 1
        self._fetch_seconds += now - start
        if now > self._next_flush:
            self._flushes += 1
            self._next_flush = now + min(self._flushes * _INTERVAL, 2)
            self.flush(journal)
            fetched = self._first_fetch, self._fetches, self._fetch_seconds
            journal.write("fetched", fetched=fetched)

    def _sample(self, frame: FrameType | None, seconds: float) -> None:
        self._taken[self._loader] += 1
        # An error here would be raised in the middle of the user's code.
        with contextlib.suppress(Exception):
            if frame:
                self._seconds[(self._loader, *stages.position_of(frame))] += seconds * self._weight


class _SignalTimer:
    """It gives way for good to a program that uses SIGALRM itself."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick
        self._is_usable = True
        self._is_installed = False
        self._is_running = False
        self._is_handling = False
        self._interval = self.delay = _INTERVAL
        self._due = 0.0

    def start(self, interval: float) -> None:
        if self._is_usable and (self._is_installed or self._install()):
            self._interval, delay = interval, min(self.delay, interval)
            self._due = perf_counter() + delay
            self._is_running = True
            signal.setitimer(signal.ITIMER_REAL, delay, interval)

    def stop(self) -> None:
        if self._is_running:
            self._is_running = False
            # The rest of the interval carries over, or work shorter than it would never be seen.
            self.delay = signal.setitimer(signal.ITIMER_REAL, 0)[0] or self._interval

    def _install(self) -> bool:
        if signal.getsignal(signal.SIGALRM) != signal.SIG_DFL:
            self._is_usable = False
            return False
        set_handler = signal.signal

        def give_way(number: int, handler: Any) -> Any:
            if number == signal.SIGALRM:
                self.stop()
                self._is_usable = False
            return set_handler(number, handler)

        set_handler(signal.SIGALRM, self._handle)
        signal.siginterrupt(signal.SIGALRM, False)
        vars(signal)["signal"] = give_way
        self._is_installed = True
        return True

    def _handle(self, _: int, frame: FrameType | None) -> None:
        if not self._is_running or self._is_handling:
            return
        self._is_handling = True
        try:
            # One long call into C swallows several signals.
            intervals = 1 + max(0, int((perf_counter() - self._due) / self._interval))
            self._tick(frame, intervals * self._interval)
            if self._interval < _INTERVAL:
                self._interval = min(self._interval * _GROWTH, _INTERVAL)
                signal.setitimer(signal.ITIMER_REAL, self._interval, self._interval)
                self._due = perf_counter() + self._interval
            else:
                self._due += intervals * _INTERVAL
        finally:
            self._is_handling = False


class _ThreadTimer:
    """Its thread keeps time between batches too, or short work would never be seen."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick
        self._thread: threading.Thread | None = None
        self._is_running = False
        self._usual_switch_interval = self.delay = 0.0

    def start(self, interval: float) -> None:
        # A fork leaves the thread behind.
        if not (self._thread and self._thread.is_alive()):
            self._thread = threading.Thread(target=self._watch, name="loaderlint", daemon=True)
            self._thread.start()
        if not self._is_running:
            self._usual_switch_interval = sys.getswitchinterval()
            sys.setswitchinterval(_SWITCH_INTERVAL)
            self._is_running = True

    def stop(self) -> None:
        if self._is_running:
            self._is_running = False
            sys.setswitchinterval(self._usual_switch_interval)

    def _watch(self) -> None:
        now = perf_counter()
        while True:
            sleep(_INTERVAL)
            before, now = now, perf_counter()
            if self._is_running:
                main = threading.main_thread().ident or 0
                self._tick(sys._current_frames().get(main), now - before)
