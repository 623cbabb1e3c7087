"""How each loader was used in one process, worked out from its waits."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

from loaderlint.runtime.probe.plan import BATCH, START
from loaderlint.runtime.profiling.construction import Setup, setups_in
from loaderlint.runtime.profiling.intervals import Interval, length_of, merged
from loaderlint.runtime.profiling.stages import (
    Charge,
    HotLine,
    Stage,
    charges_of,
    hot_lines,
    stages_of,
    work_seconds,
    worked,
)
from loaderlint.runtime.profiling.statements import Statements
from loaderlint.runtime.recording import Loader, Place, Recording, Trace, Wait


@dataclass(frozen=True, eq=False)
class Usage:
    """One loader's role on one rank."""

    rank: int
    loader: Loader
    waits: list[Wait]
    charges: Sequence[Charge] = ()
    setup: Setup = field(default_factory=Setup)
    work_seconds: float = 0.0
    """What its workers together took to make the batches, while they had a core."""
    callers: Sequence[Place] = ()
    """The calls that led to the line that built it, innermost first."""
    lines: Sequence[HotLine] = ()
    """With their shares of the time spent making its batches."""

    @cached_property
    def stages(self) -> list[Stage]:
        return stages_of(self.charges)

    @property
    def copy_seconds(self) -> float:
        """Copying its batches to the accelerator, outside the wait."""
        return statistics.median(self.loader.copies or [0]) * self.count(BATCH)

    def count(self, kind: int) -> int:
        return sum(wait.kind == kind for wait in self.waits)

    @property
    def wait_seconds(self) -> float:
        return sum(wait.seconds for wait in self.waits)

    @property
    def first_batch_seconds(self) -> float:
        first = next((n for n, wait in enumerate(self.waits) if wait.kind == BATCH), 0)
        return sum(wait.seconds for wait in self.waits[: first + 1])

    @property
    def loop_seconds(self) -> float:
        return length_of(loop_intervals(self.waits))

    @property
    def wait_share(self) -> float:
        return min(1.0, self.wait_seconds / self.loop_seconds) if self.loop_seconds else 0.0

    @property
    def batches_per_second(self) -> float:
        return self.count(BATCH) / self.loop_seconds if self.loop_seconds else 0.0

    @property
    def samples_per_second(self) -> float | None:
        drawn = sum(wait.detail for wait in self.waits if wait.kind == BATCH)
        return drawn / self.loop_seconds if drawn and self.loop_seconds else None


def usages_in(recording: Recording, statements: Statements) -> list[Usage]:
    """By rank, and then with the longest wait first."""
    usages = [each for trace in recording.traces for each in _usages(recording, trace, statements)]
    return sorted(usages, key=lambda usage: (usage.rank, -usage.wait_seconds))


def _usages(recording: Recording, trace: Trace, statements: Statements) -> Iterable[Usage]:
    waits = defaultdict(list)
    for wait in trace.waits:
        waits[wait.loader].append(wait)
    setups = setups_in(trace, statements)
    for number, own in waits.items():
        loader = trace.loaders[number]
        workers = list(filter(None, map(recording.processes.get, loader.worker_pids)))
        charges = charges_of(trace, own, workers)
        stacks = (trace.builds[each].stack for each in loader.builds if each in trace.builds)
        yield Usage(
            trace.rank,
            loader,
            own,
            charges,
            setups[number],
            work_seconds(own, workers, own=True),
            callers=next(stacks, ())[1:],
            lines=hot_lines(worked(loader, workers) if loader.workers else charges),
        )


def loop_intervals(waits: Sequence[Wait]) -> list[Interval]:
    """When one loader's loop was running: each pass, from its start until it was exhausted.

    A pass that is left early ends a usual step after its last batch. One that is left after its
    first batch lasts until the next starts, which makes a loop of `next(iter(...))`.
    """
    passes: list[list[Wait]] = []
    for wait in waits:
        if wait.kind == START or not passes:
            passes.append([])
        passes[-1].append(wait)
    steps = [new.start - old.end for old, new in pairwise(waits) if old.kind == BATCH]
    usual_step = statistics.median(steps) if steps else 0
    intervals = []
    for current, following in zip(passes, [*passes[1:], None], strict=True):
        end = current[-1].end
        if current[-1].kind == BATCH:
            is_single = len(current) <= 2
            end = following[0].start if following and is_single else end + usual_step
        intervals.append((current[0].start, end))
    return intervals


def waiting_over_time(usages: Sequence[Usage], slices: int) -> tuple[float, list[float | None]]:
    """The span of these loaders' loops, and the share of each slice of it spent waiting."""
    loops = merged(each for usage in usages for each in loop_intervals(usage.waits))
    origin, span = loops[0][0], loops[-1][1] - loops[0][0]
    width = span / slices or 1

    def spread(intervals: Iterable[Interval]) -> list[float]:
        seconds = [0.0] * slices
        for start, end in ((start - origin, end - origin) for start, end in intervals):
            for index in range(int(start / width), min(int(end / width) + 1, slices)):
                seconds[index] += min(end, (index + 1) * width) - max(start, index * width)
        return seconds

    waiting = spread(merged((w.start, w.end) for usage in usages for w in usage.waits))
    return span, [
        min(1.0, wait / loop) if loop > 0 else None
        for wait, loop in zip(waiting, spread(loops), strict=True)
    ]
