"""Divides a loader's wait among its stages and the user's lines."""

import statistics
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from loaderlint.runtime.probe.plan import BATCH, START
from loaderlint.runtime.probe.stages import (
    BLOCKED,
    COLLATE,
    FROM_WORKERS,
    GETITEM,
    SAMPLER,
    STARTUP,
    TO_DEVICE,
    TRANSFER,
)
from loaderlint.runtime.profiling.intervals import length_of
from loaderlint.runtime.recording import Loader, Parts, Place, Sample, Trace, Wait


class Charge(NamedTuple):
    """A part of the wait, and where it was spent."""

    kind: str
    name: str
    seconds: float
    library: str = ""
    """The package that the innermost of the user's lines had called."""
    stack: tuple[Place, ...] = ()
    """The user's lines, innermost first."""
    work: float = 0.0
    """In workers: the seconds that it took each, of which the steps hid some."""


class Stage(NamedTuple):
    """All the charges of one kind and name."""

    kind: str
    name: str
    seconds: float
    share: float
    charges: list[Charge]


class HotLine(NamedTuple):
    """A line of the user's, with the libraries that it calls."""

    place: Place
    share: float


def stages_of(charges: Sequence[Charge]) -> list[Stage]:
    """The largest first."""
    groups = defaultdict(list)
    for charge in charges:
        if charge.seconds > 0:
            groups[charge.kind, charge.name].append(charge)
    total = seconds_of(charges)
    stages = (
        Stage(*key, seconds_of(own), seconds_of(own) / total, own) for key, own in groups.items()
    )
    return sorted(stages, key=lambda stage: -stage.seconds)


def hot_lines(charges: Sequence[Charge]) -> list[HotLine]:
    """By the innermost line of the user's, slowest first."""
    seconds: dict[Place, float] = defaultdict(float)
    for charge in charges:
        for place in charge.stack[:1]:
            seconds[place] += charge.seconds
    total = seconds_of(charges)
    return sorted((HotLine(p, each / total) for p, each in seconds.items()), key=lambda h: -h.share)


def seconds_of(charges: Iterable[Charge | Wait | Sample]) -> float:
    return sum(each.seconds for each in charges)


def charges_of(trace: Trace, waits: Sequence[Wait], workers: Sequence[Trace]) -> list[Charge]:
    """They add up to one loader's waits, and to its batches' way to the accelerator."""
    loader = trace.loaders[waits[0].loader]
    own = _named([each for each in trace.samples if each.loader == waits[0].loader], loader.parts)
    if loader.workers:
        charges = _with_workers(own, loader, waits, workers, trace.origin)
    else:
        charges = _scaled([each for each in own if each.kind != BLOCKED], seconds_of(waits))
    if loader.copies:
        seconds = statistics.median(loader.copies) * _batches(waits)
        charges.append(Charge(TRANSFER, TO_DEVICE, seconds))
    return [charge for charge in charges if charge.seconds > 0]


def worked(loader: Loader, workers: Sequence[Trace]) -> list[Charge]:
    """Where its workers spent their time, whether or not anything waited for it."""
    return _named([sample for worker in workers for sample in worker.samples], loader.parts)


def work_seconds(waits: Sequence[Wait], workers: Sequence[Trace], *, own: bool = False) -> float:
    """What the workers together took to make the batches that were drawn.

    With `own`, without the time for which they had no core.
    """
    fetched = [worker.fetched for worker in workers if worker.fetched]
    batches = sum(each.batches for each in fetched)
    seconds = sum(each.own_seconds if own else each.seconds for each in fetched)
    return seconds / batches * _batches(waits) if batches else 0.0


def _with_workers(
    own: list[Charge],
    loader: Loader,
    waits: Sequence[Wait],
    workers: Sequence[Trace],
    origin: float,
) -> list[Charge]:
    """What the process itself did not use, it spent waiting for the workers' stages."""
    startup = _startup_seconds(waits, [w.fetched.first - origin for w in workers if w.fetched])
    rest = seconds_of(waits) - startup
    busy = [each for each in own if each.kind != BLOCKED]
    busy = _scaled(busy, min(seconds_of(busy), rest))
    blocked = rest - seconds_of(busy)
    working = worked(loader, workers)
    work = work_seconds(waits, workers)
    # A wait that is longer than the work is for the queue that brings the batches over.
    explained = min(blocked, work) if working else 0.0
    charges = [
        each._replace(work=each.seconds / explained * work / loader.workers)
        for each in _scaled(working, explained)
        if each.seconds > 0
    ]
    unexplained = Charge(TRANSFER, FROM_WORKERS, blocked - explained)
    return [Charge(STARTUP, "workers", startup), *busy, *charges, unexplained]


def _startup_seconds(waits: Sequence[Wait], first_fetches: Iterable[float]) -> float:
    """The waiting from the start of a pass until its workers have all begun a batch."""
    starts = [wait.start for wait in waits if wait.kind == START]
    starting = [(wait.start, wait.end) for wait in waits if wait.kind == START]
    starting += (
        (starts[n - 1], first) for first in first_fetches if (n := bisect_right(starts, first))
    )
    waiting = [(wait.start, wait.end) for wait in waits]
    return length_of(starting) + length_of(waiting) - length_of([*starting, *waiting])


def _named(samples: Iterable[Sample], parts: Parts) -> list[Charge]:
    names = {
        GETITEM: f"{parts.dataset}.{parts.method}",
        COLLATE: parts.collate,
        SAMPLER: parts.sampler,
        STARTUP: "workers",
    }
    charges = []
    for _, kind, name, library, stack, seconds in samples:
        # The end of `__getitem__` is seen only in the loop that called it.
        if (kind, name, parts.method) == (GETITEM, "", "__getitem__") and parts.entry:
            stack = stack or (parts.entry,)
        charges.append(Charge(kind, name or names.get(kind, ""), seconds, library, stack))
    return charges


def _scaled(charges: list[Charge], seconds: float) -> list[Charge]:
    total = seconds_of(charges)
    return [each._replace(seconds=each.seconds * seconds / total) for each in charges]


def _batches(waits: Iterable[Wait]) -> int:
    return sum(wait.kind == BATCH for wait in waits)
