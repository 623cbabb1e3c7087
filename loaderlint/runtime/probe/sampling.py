"""Finds the lines on which batches are made, by interrupting that work every few milliseconds.

A thread would only get to look when the GIL is released, and so would blame torch calls for the
Python around them. A timer signal has no such bias. Windows has no such signal, so there a thread
does look, and the interpreter is told to hand the GIL over sooner.
"""

from __future__ import annotations

import os
import random
import signal
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from time import perf_counter, sleep
from types import FrameType
from typing import Any

from . import frames
from .journal import Journal
from .plan import FETCHING, ORDERING, RETURNING

_INTERVAL = 0.004
_SWITCH_INTERVAL = 0.00005
# Setting a timer is dear in a virtual machine. As samples mount up, fewer batches are sampled.
_SAMPLES_PER_THINNING = 50
_THINNEST = 8
_SAMPLE_LOOPS = (os.path.join("_utils", "fetch.py"), os.path.join("utils", "data", "dataset.py"))

Tick = Callable[["FrameType | None", float], None]
"""Takes the frame that was running, and the seconds that it stands for."""


class LineSampler:
    def __init__(self) -> None:
        self._seconds: dict[tuple[Any, ...], float] = defaultdict(float)
        self._timer = (_SignalTimer if hasattr(signal, "setitimer") else _ThreadTimer)(self._sample)
        self._loader: int | None = None
        self._random = random.Random().random
        self._taken: dict[int | None, int] = defaultdict(int)
        self._weight = 1
        self._flushes = self._next_flush = 0.0

    def start(self, loader: int | None) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        self._weight = min(1 + self._taken[loader] // _SAMPLES_PER_THINNING, _THINNEST)
        if self._random() * self._weight < 1:
            self._loader = loader
            self._timer.start()

    def stop(self) -> None:
        self._timer.stop()

    def flush(self, journal: Journal) -> None:
        if self._seconds:
            taken, self._seconds = self._seconds.copy(), defaultdict(float)
            journal.write("samples", samples=[(*key, seconds) for key, seconds in taken.items()])

    def flush_if_due(self, journal: Journal) -> None:
        """A worker ends without notice: a young one writes often, and an old one seldom."""
        if self._seconds and perf_counter() > self._next_flush:
            self._flushes += 1
            self._next_flush = perf_counter() + min(self._flushes * _INTERVAL, 2)
            self.flush(journal)

    def forget(self) -> None:
        self._seconds.clear()
        self._taken.clear()
        self._timer.stop()

    def _sample(self, frame: FrameType | None, seconds: float) -> None:
        self._taken[self._loader] += 1
        self._seconds[(self._loader, *_whereabouts(frame))] += seconds * self._weight


class _SignalTimer:
    """It gives way for good to a program that uses SIGALRM itself."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick
        self._is_usable = True
        self._is_installed = False
        self._is_running = False
        self._delay = _INTERVAL
        self._due = 0.0

    def start(self) -> None:
        if self._is_usable and (self._is_installed or self._install()):
            self._is_running = True
            self._due = perf_counter() + self._delay
            signal.setitimer(signal.ITIMER_REAL, self._delay, _INTERVAL)

    def stop(self) -> None:
        if self._is_running:
            self._is_running = False
            # The rest of the interval carries over, or work shorter than it would never be seen.
            self._delay = signal.setitimer(signal.ITIMER_REAL, 0)[0] or _INTERVAL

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
        if self._is_running:
            # One long call into C swallows several signals.
            intervals = 1 + max(0, int((perf_counter() - self._due) / _INTERVAL))
            self._due += intervals * _INTERVAL
            self._tick(frame, intervals * _INTERVAL)


class _ThreadTimer:
    """Its thread keeps time between batches too, or short work would never be seen."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick
        self._thread: threading.Thread | None = None
        self._is_running = False
        self._usual_switch_interval = 0.0

    def start(self) -> None:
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


def _whereabouts(frame: FrameType | None) -> tuple[int, tuple[tuple[str, int], ...]]:
    """The stage, and the user's lines from the innermost outwards.

    Python handles a signal only after a call, on a loop's way back or as a function begins. At
    a beginning, the time was spent before the call; in torch's loop, in the end of `__getitem__`.
    """
    if frame and frame.f_back and frame.f_lineno == frame.f_code.co_firstlineno:
        frame = frame if frame.f_code.co_name.startswith("<") else frame.f_back
    places, stage = [], ORDERING
    for each in frames.outwards(frame):
        code = each.f_code
        if code.co_filename.startswith(frames.PROBE_FOLDER):
            if code.co_name in ("timed", "sampled_fetch"):
                break
        elif frames.is_users(code.co_filename):
            places.append(frames.place_of(each))
        elif code.co_name == "fetch":
            stage = FETCHING
    if stage == FETCHING and frame and frame.f_code.co_filename.endswith(_SAMPLE_LOOPS):
        stage = RETURNING
    return stage, tuple(places)
