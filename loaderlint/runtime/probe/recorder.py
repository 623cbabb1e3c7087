"""Times what a process waits for, and stops it when it has drawn enough."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
import threading
from collections.abc import Callable, Iterator
from multiprocessing.util import Finalize
from time import perf_counter
from typing import Any

from . import devices, digests, frames, sites
from .clock import OwnTime
from .journal import Journal
from .plan import BATCH, END, START, Plan
from .sampling import LineSampler
from .tour import Guide

_FLUSH_INTERVAL = 0.2
_PROBE = -1


class _Thread(threading.local):
    waiting_for: int | None = None


class Recorder:
    def __init__(self, plan: Plan, journal: Journal, began: float) -> None:
        self.plan = plan
        self.journal = journal
        self.sites = sites.Sites()
        self.sampler = LineSampler()
        self.thread = _Thread()
        self._began = began
        self._reset()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self._now = OwnTime().now if self.plan.own_time else perf_counter
        self._numbers: dict[sites.Place, int] = {}
        self._has_workers: dict[int, bool] = {}
        self._starters: dict[int, list[sites.Place]] = {}
        self._waits: list[tuple[int, int, float, float, int]] = []
        self._batches = 0
        self._flushed = 0.0
        self._stacks: set[frames.Stack] = set()
        self.last_drawn: Callable[[], Any] = lambda: None
        self.guide = Guide(self.plan.tour, self.journal) if self.plan.tour else None
        self.thread.waiting_for = None
        self.sampler.forget()

    def is_nested(self) -> bool:
        """A loader drawn from by another loader, or in a worker, is part of that one's wait."""
        return self.thread.waiting_for is not None or is_worker()

    def number(self, place: sites.Place) -> int:
        if place not in self._numbers:
            self._numbers[place] = len(self._numbers)
            self.journal.write("built", path=place[0], row=place[1])
        return self._numbers[place]

    def note_workers(self, pids: list[int], start_method: str | None) -> None:
        """Of an iterator that is first drawn from. In a loader's own thread, no loader is known."""
        if self.guide:
            self.guide.note_workers(pids)
        if self.thread.waiting_for != _PROBE:
            loader = self.thread.waiting_for
            self.journal.write("workers", loader=loader, pids=pids, start_method=start_method)

    def start_pass(self, loader: Any, start: Callable[[], Any]) -> tuple[int, Any]:
        number = self.number(self.sites.place_of(loader))
        if number not in self._has_workers:
            self._introduce(number, loader)
        if self.guide:
            with self.nested():
                self.guide.prepare(loader)
        starter = frames.users_place(sys._getframe())
        starters = self._starters.setdefault(number, [])
        if starter not in starters:
            starters.append(starter)
            self.journal.write("starter", loader=number, path=starter[0], row=starter[1])
        return number, self.timed(number, START, start, starters.index(starter))

    def timed(self, number: int, kind: int, produce: Callable[[], Any], detail: int = 0) -> Any:
        plan = self.plan
        if plan.is_trial:
            devices.synchronize()
        self.thread.waiting_for = number
        if plan.lines and not self._has_workers.get(number):
            self.sampler.start(number)
        start = self._now()
        try:
            value = produce()
            if plan.device and kind == BATCH:
                devices.copy_to(value, plan.device)
            if plan.is_trial or plan.device:
                devices.synchronize()
        except StopIteration:
            self._waits.append((number, END, start - self._began, self._now() - self._began, 0))
            raise
        finally:
            end = self._now()
            self.sampler.stop()
            self.thread.waiting_for = None
        if plan.lines and kind == BATCH:
            detail = digests.size_of(value)
        self._waits.append((number, kind, start - self._began, end - self._began, detail))
        if kind == BATCH:
            self._count(number, value, end)
        return value

    def _count(self, number: int, batch: Any, now: float) -> None:
        self._batches += 1
        if self.plan.digests:
            self.journal.write("batch", loader=number, fields=digests.describe(batch))
            stack = frames.users_stack(sys._getframe())
            if stack not in self._stacks:
                self._stacks.add(stack)
                self.journal.write("stack", stack=stack)
        is_power_of_two = self._batches & (self._batches - 1) == 0
        is_followed = self.plan.watches or self.guide
        if is_followed or is_power_of_two or now - self._flushed > _FLUSH_INTERVAL:
            self._flushed = now
            self._flush()
        is_last = self._batches == self.plan.batches
        if self.plan.digests and (is_power_of_two or is_last):
            self.journal.pause()
        if is_last:
            self._finish()
            for stream in (sys.stdout, sys.stderr):
                with contextlib.suppress(AttributeError, OSError, ValueError):
                    stream.flush()
            self.journal.halt()

    def _introduce(self, number: int, loader: Any) -> None:
        if not self._has_workers:
            atexit.register(self._finish)
            # A process that multiprocessing forked runs no `atexit` functions.
            Finalize(None, self._finish, exitpriority=0)
        workers = getattr(loader, "num_workers", 0)
        self._has_workers[number] = bool(workers)
        rank, ranks = _rank()
        if self.guide:
            self.guide.rank = rank
        self.journal.write("process", rank=rank, ranks=ranks)
        self.journal.write("platform", **devices.platform_facts())
        code = list(sites.dataset_code(getattr(loader, "dataset", None))) if self.plan.lines else []
        self.journal.write("drawn", loader=number, workers=int(workers), dataset_code=code)

    @contextlib.contextmanager
    def nested(self) -> Iterator[None]:
        """What the probe itself draws is no wait of the program's."""
        self.thread.waiting_for = _PROBE
        try:
            yield
        finally:
            self.thread.waiting_for = None

    def _flush(self) -> None:
        waits, self._waits = self._waits, []
        self.journal.write("waits", waits=waits)
        self.sampler.flush(self.journal)

    def _finish(self) -> None:
        if not self._has_workers:
            return
        self._flush()
        if self.guide:
            with self.nested():
                self.guide.finish()
        if devices.active_device() != "cpu":
            self.journal.write("platform", **devices.platform_facts())


def is_worker() -> bool:
    return sys.modules["torch.utils.data"].get_worker_info() is not None


def _rank() -> tuple[int, int]:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return distributed.get_rank(), distributed.get_world_size()
    rank, ranks = os.environ.get("RANK", ""), os.environ.get("LOCAL_WORLD_SIZE", "")
    return int(rank) if rank.isdecimal() else 0, int(ranks) if ranks.isdecimal() else 1
