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
from .clock import OwnTime
from .journal import Journal

_INTERVAL = 0.002
# A loader's first samples come sooner, so that even a short wait has some.
_FIRST_INTERVAL, _GROWTH = 0.0002, 1.1
# Long enough for the handler to return first.
_LEAST_DELAY = 0.00003
_SWITCH_INTERVAL = 0.00005
# As samples mount up they are taken further apart.
_SAMPLES_PER_THINNING = 150
# Setting a timer is dear in a virtual machine. One that is due after so many usual waits is set
# only now and then, and its samples count for the others.
_USUAL_WAITS, _WAITS_TO_LEARN = 3, 20
_THINNEST = 8
_SAMPLES_PER_CLOCK_READING = 16
_FLUSH_STEP = 0.01
# The program's own stream of random numbers must not move.
_RANDOM = random.Random()

Tick = Callable[["FrameType | None", float], None]
"""Takes the frame that was running, and the seconds that it stands for."""


class StackSampler:
    """Adds up the seconds spent at each position, by loader. A worker's loader is None."""

    def __init__(self) -> None:
        self._timer = (_SignalTimer if hasattr(signal, "setitimer") else _ThreadTimer)(self._sample)
        self._taken: dict[int | None, int] = {}
        self._slowdown = 1.0
        self.forget()

    def forget(self) -> None:
        """Start afresh, as a forked process must."""
        self._timer.stop()
        self._seconds: dict[tuple[Any, ...], float] = defaultdict(float)
        self._loader: int | None = None
        _RANDOM.seed()
        # Workers that start anew for each pass go on thinning from where their parent is.
        self._taken = defaultdict(int, {None: sum(self._taken.values())})
        self._started: dict[int | None, int] = defaultdict(int)
        self._spent: dict[int | None, float] = defaultdict(float)
        self._weight = 1
        self._clock: OwnTime | None = None
        self._began = 0.0, 0.0
        self._first_fetch = self._fetch_seconds = self._own_seconds = 0.0
        self._fetches, self._fetch_start = 0, (0.0, 0.0)
        self._flushes = self._next_flush = 0.0

    def start(self, loader: int | None) -> None:
        if threading.current_thread() is not threading.main_thread():
            return
        taken, started = self._taken[loader], self._started[loader]
        self._started[loader] += 1
        interval = _INTERVAL * min(1 + taken // _SAMPLES_PER_THINNING, _THINNEST)
        if loader is not None and taken < _SAMPLES_PER_THINNING:
            interval = min(interval, _FIRST_INTERVAL * _GROWTH**taken)
        interval *= self._slowdown
        delay = _RANDOM.random() * interval
        is_far = started > _WAITS_TO_LEARN and delay > _USUAL_WAITS * self._spent[loader] / started
        self._weight = _THINNEST if is_far else 1
        if _RANDOM.random() * self._weight < 1:
            self._loader = loader
            self._timer.start(interval, delay)

    def stop(self) -> None:
        self._timer.stop()

    def flush(self, journal: Journal) -> None:
        if self._seconds:
            taken, self._seconds = self._seconds.copy(), defaultdict(float)
            journal.write("samples", samples=[(*key, seconds) for key, seconds in taken.items()])

    def start_fetch(self) -> None:
        """In a worker."""
        self._first_fetch = self._first_fetch or perf_counter()
        self._fetch_start = perf_counter(), self._own_time()
        self.start(None)

    def end_fetch(self, journal: Journal) -> None:
        """A worker ends without notice: a young one writes often, and an old one seldom."""
        self.stop()
        now = perf_counter()
        self._fetches += 1
        self._fetch_seconds += now - self._fetch_start[0]
        self._own_seconds += self._own_time() - self._fetch_start[1]
        if now > self._next_flush:
            self._flushes += 1
            self._next_flush = now + min(self._flushes * _FLUSH_STEP, 2)
            self.flush(journal)
            fetched = self._first_fetch, self._fetches, self._fetch_seconds, self._own_seconds
            journal.write("fetched", fetched=fetched)

    def _own_time(self) -> float:
        if self._clock is None:
            self._clock = OwnTime()
            self._began = perf_counter(), self._clock.now()
        return self._clock.now()

    def _note_slowdown(self) -> None:
        """A process that gets a part of a core is sampled as much less often, to cost no more."""
        own = self._own_time() - self._began[1]
        if own > _INTERVAL:
            self._slowdown = min(max((perf_counter() - self._began[0]) / own, 1), _THINNEST)

    def _sample(self, frame: FrameType | None, seconds: float) -> None:
        self._taken[self._loader] += 1
        self._spent[self._loader] += seconds * self._weight
        if self._taken[self._loader] % _SAMPLES_PER_CLOCK_READING == 1:
            self._note_slowdown()
        # An error here would be raised in the middle of the user's code.
        with contextlib.suppress(Exception):
            if frame:
                self._seconds[(self._loader, *stages.position_of(frame))] += seconds * self._weight


class _SignalTimer:
    """Fires at a random moment of each interval, so that it cannot keep step with the work.

    It gives way for as long as the program uses SIGALRM itself.
    """

    def __init__(self, tick: Tick) -> None:
        self._tick = tick
        self._set_handler: Any = None
        self._is_installed = False
        self._is_running = False
        self._interval = _INTERVAL
        self._interval_start = self._due = 0.0

    def start(self, interval: float, delay: float) -> None:
        if self._is_installed or self._install():
            self._interval, self._interval_start = interval, perf_counter()
            self._due = self._interval_start + delay
            self._is_running = True
            self._arm()

    def stop(self) -> None:
        if self._is_running:
            self._is_running = False
            signal.setitimer(signal.ITIMER_REAL, 0)

    def _arm(self) -> None:
        signal.setitimer(signal.ITIMER_REAL, max(self._due - perf_counter(), _LEAST_DELAY))

    def _install(self) -> bool:
        """Also after Lightning, which sets every handler back as training ends."""
        is_taken = signal.getsignal(signal.SIGALRM) not in (signal.SIG_DFL, self._handle)
        if is_taken or signal.getitimer(signal.ITIMER_REAL)[0]:
            return False
        if self._set_handler is None:
            self._set_handler, vars(signal)["signal"] = signal.signal, self._give_way
        self._set_handler(signal.SIGALRM, self._handle)
        signal.siginterrupt(signal.SIGALRM, False)
        self._is_installed = True
        return True

    def _give_way(self, number: int, handler: Any) -> Any:
        if number == signal.SIGALRM:
            self.stop()
            self._is_installed = False
        return self._set_handler(number, handler)

    def _handle(self, _: int, frame: FrameType | None) -> None:
        if not self._is_running:
            return
        seconds, now = 0.0, perf_counter()
        # One long call into C keeps the handler waiting for several intervals.
        while self._due <= now or not seconds:
            seconds += self._interval
            self._interval_start += self._interval
            self._interval = max(self._interval, min(self._interval * _GROWTH, _INTERVAL))
            self._due = self._interval_start + _RANDOM.random() * self._interval
        self._tick(frame, seconds)
        self._arm()


class _ThreadTimer:
    """Its thread keeps time between batches too, or short work would never be seen."""

    def __init__(self, tick: Tick) -> None:
        self._tick = tick
        self._thread: threading.Thread | None = None
        self._is_running = False
        self._usual_switch_interval = 0.0

    def start(self, interval: float, delay: float) -> None:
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
