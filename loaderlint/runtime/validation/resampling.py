"""Decides whether batches that differ hold the same samples, drawn or ordered in another way."""

import math
import statistics
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import zip_longest

import numpy as np

from loaderlint.runtime.probe.plan import FIRST
from loaderlint.runtime.validation import samples
from loaderlint.runtime.validation.batches import Comparer, Data, Difference, gravest, is_among
from loaderlint.runtime.validation.damage import structure_changes
from loaderlint.runtime.validation.differences import (
    common,
    part_of,
    read_difference,
    readings_of,
    same_positions,
)
from loaderlint.runtime.validation.samples import Epoch, UnsplittableError
from loaderlint.runtime.validation.values import Array
from loaderlint.runtime.visits import Fields, Pass, ReadBatch, Reading, Visit

UNDECIDED = Difference("its samples could be compared neither by index nor as a whole epoch")

_STANDARD_ERRORS = 6
_LEAST_BATCHES = 4
# Two draws of the same noise lie about this many times as far apart as two others, at the most.
_DISTANCE_RATIO = 4


class Resampling:
    """Of one loader, with its visit before and after on each rank."""

    def __init__(
        self,
        comparer: Comparer,
        ranks: Sequence[tuple[Visit, Visit]],
        erratic: frozenset[str] = frozenset(),
    ) -> None:
        """`erratic` has the fields in which the program differs from itself."""
        self._comparer = comparer
        self._ranks = ranks
        self._before, self._after = ranks[0]
        self._erratic = erratic

    def verdict(self) -> Difference:
        """`resampled`, or else the first reason why it is not."""
        found = gravest(self._objections())
        if found and found.data is Data.DIFFERENT:
            return found
        text = "these are the same samples, drawn or ordered in another way"
        if unproven := sorted(self._random - self._same_by_index):
            text += f" (batch{unproven[0]} is random, so only its distribution was compared)"
        return Difference(text, Data.RESAMPLED, deviation=found.deviation if found else 0.0)

    def _objections(self) -> Iterator[Difference]:
        sides = (
            [self._comparer.fields(batch.fields).values() for _, batch in visit.batches]
            for visit in (self._before, self._after)
        )
        yield from map(Difference, structure_changes(*sides))
        yield from self._lost_samples()
        yield from self._by_epoch() if self._epochs else self._by_index()
        for path in sorted(self._random - self._erratic):
            yield from self._other_noise(path)

    @cached_property
    def _readings(self) -> list[tuple[Reading, Reading]]:
        readings = readings_of(self._comparer, self._before, self._after)
        return [each for each in readings if common(*each)]

    @cached_property
    def _read(self) -> list[tuple[ReadBatch, ReadBatch]]:
        return common(*self._readings[0]) if self._readings else []

    @cached_property
    def _epochs(self) -> tuple[list[Epoch], list[Epoch]] | None:
        """The samples of each pass before and after, if the first version has a whole epoch."""
        # A sampler that draws with replacement gives other samples every time.
        if not self._whole(0) or any(
            p.distinct not in (None, p.samples) for p in self._before.passes
        ):
            return None
        try:
            old, new = (
                [
                    Epoch(self._comparer.values, (b for each in passes for b in each.batches))
                    for passes in self._passes(side)
                ]
                for side in (0, 1)
            )
            samples.make_keys([*old, *new])
            for epoch in (*old, *new):
                epoch.samples(list(old[self._whole(0)[0]].keys) if epoch.count else [])
        except UnsplittableError:
            return None
        return old, new

    def _passes(self, side: int) -> list[tuple[Pass, ...]]:
        """For each epoch, every rank's pass."""
        return list(zip_longest(*(pair[side].passes for pair in self._ranks), fillvalue=Pass()))

    def _whole(self, side: int) -> list[int]:
        """The epochs of which every batch was seen."""
        return [n for n, each in enumerate(self._passes(side)) if all(p.is_whole for p in each)]

    @cached_property
    def _is_isolated(self) -> bool:
        """Some batches differ amid equal ones, or only the last does. No new draw does that."""
        for old, new in zip(self._before.passes, self._after.passes, strict=False):
            found = (
                self._comparer.difference(a.fields, b.fields) for a, b in same_positions(old, new)
            )
            differs = [bool(each and each.data is Data.DIFFERENT) for each in found]
            if any(differs):
                first = differs.index(True)
                return not all(differs[first:]) or 0 < first == len(differs) - 1
        return False

    @cached_property
    def _random(self) -> set[str]:
        """The fields that may take other values in another draw."""
        return set(self._erratic) | (set() if self._is_isolated else self._varying(0))

    def _varying(self, side: int) -> set[str]:
        """The fields that change with the random numbers, or from epoch to epoch."""
        readings = [each for each in self._ranks[0][side].readings if each.is_faithful]
        read = (batch.rounds for each in readings[:1] for batch in each.batches.values())
        twins = [(rounds[1], rounds[2]) for rounds in read if rounds[2:]]
        for later in readings[1:2]:
            twins += ((a.rounds[0], b.rounds[0]) for a, b in common(readings[0], later))
        paths = {path for pair in twins for path in self._comparer.unequal(*pair)}
        whole = self._whole(side)
        if self._epochs and whole[1:]:
            first, second = (self._epochs[side][number] for number in whole[:2])
            paths |= {p for p in first.keys if samples.foreign([first], second, [p]) > self._slack}
        return paths

    @cached_property
    def _slack(self) -> int:
        """The samples that one epoch may have and another lack, as with `drop_last`."""
        assert self._epochs
        whole = [self._epochs[0][number] for number in self._whole(0)]
        if self._length is not None:
            slack = abs(self._length - whole[0].count)
        else:
            slack = samples.foreign(whole[:1], whole[-1], list(whole[0].keys))
        size = sum(before.batches[0][1].size for before, _ in self._ranks if before.batches)
        return slack if slack < size else 0

    @cached_property
    def _length(self) -> int | None:
        return next((each.length for each in self._before.readings if each.is_faithful), None)

    def _lost_samples(self) -> Iterator[Difference]:
        for old, new in zip(self._passes(0), self._passes(1), strict=False):
            counts = []
            if all(each.is_whole for each in (*old, *new)):
                counts.append([sum(each.size for each in side) for side in (old, new)])
            elif self._readings and old[0].samples and new[0].samples is not None:
                counts.append([old[0].samples, new[0].samples])
                if old[0].distinct == old[0].samples and new[0].distinct is not None:
                    counts.append([old[0].samples, new[0].distinct])
            for was, now in counts:
                if was != now:
                    yield Difference(f"an epoch has {now:,} samples, not {was:,}")

    def _by_epoch(self) -> Iterator[Difference]:
        assert self._epochs
        old, new = self._epochs
        whole = [old[number] for number in self._whole(0)]
        paths = [path for path in whole[0].keys if not self._is_random(path)]
        allowed = self._slack
        if self._length is not None and whole[0].count < self._length:
            allowed = min(allowed, max(0, self._length - samples.pool(whole, paths).total()))
        for number, epoch in enumerate(new):
            own = [each for each in old[number : number + 1] if each.count]
            if not epoch.count or samples.foreign([*whole, *own], epoch, paths) <= allowed:
                continue
            tolerance = self._comparer.tolerance
            foreign, gap = samples.foreign_but_for_rounding(whole[0], epoch, paths, tolerance)
            if gap and foreign <= self._slack:
                yield Difference("", Data.CLOSE, deviation=gap)
            else:
                count = f"{foreign:,} of the {epoch.count:,} samples seen in epoch {number}"
                yield Difference(f"{count} did not come before, or not as often")

    def _is_random(self, column: str) -> bool:
        return any(is_among(path, [column]) for path in self._random)

    def _by_index(self) -> Iterator[Difference]:
        if not self._readings:
            yield UNDECIDED
        ignored = frozenset(self._random)
        for old, new in self._readings:
            for one, other in common(old, new):
                sides = one.rounds[0], other.rounds[0]
                if found := read_difference(self._comparer, one, *sides, new, ignored):
                    yield found.found(f"in {part_of(one)}")
        for before, after in self._ranks:
            for old_pass, new_pass in zip(before.passes, after.passes, strict=False):
                for a, b in same_positions(old_pass, new_pass):
                    if self._is_isolated or (a.indices and a.indices == b.indices):
                        yield from filter(
                            None, [self._comparer.difference(a.fields, b.fields, ignored)]
                        )

    @cached_property
    def _same_by_index(self) -> set[str]:
        """The random fields that are the same when they are read with the same random numbers."""
        return self._random - self._unequal(self._read) if self._read else set()

    def _unequal(self, read: list[tuple[ReadBatch, ReadBatch]]) -> set[str]:
        return {path for a, b in read for path in self._comparer.unequal(a.rounds[0], b.rounds[0])}

    def _other_noise(self, path: str) -> Iterator[Difference]:
        is_seen_twice = self._epochs and self._whole(1)[1:]
        if (is_seen_twice or self._readings[1:]) and path not in self._varying_after:
            yield Difference(f"batch{path} no longer changes from epoch to epoch")
        if path in self._same_by_index:
            return
        head = [(a, b) for a, b in self._read if FIRST in a.parts]
        if head and path not in self._unequal(head):
            yield Difference(f"batch{path} differs in some samples, given the same random numbers")
        thrice = [(a.rounds, b.rounds) for a, b in self._read if a.rounds[2:]]
        within = sum(self._distance(path, old[1], old[2]) for old, _ in thrice)
        between = sum(self._distance(path, old[0], new[0]) for old, new in thrice)
        if within and between and not 1 / _DISTANCE_RATIO < between / within < _DISTANCE_RATIO:
            yield Difference(f"batch{path} differs in a way that its randomness does not explain")
        moments = self._moments(path, 0), self._moments(path, 1)
        for name, old, new in zip(("mean", "spread"), *moments, strict=True):
            if _are_apart(old, new):
                was, now = statistics.fmean(old), statistics.fmean(new)
                yield Difference(f"batch{path} has a {name} of {now:.3g}, not {was:.3g}")

    @cached_property
    def _varying_after(self) -> set[str]:
        return self._varying(1)

    def _distance(self, path: str, *batches: Fields) -> float:
        one, other = (self._numbers(path, batch) for batch in batches)
        if one is None or other is None or one.shape != other.shape:
            return 0.0
        return float(np.abs(one - other).mean())

    def _moments(self, path: str, side: int) -> tuple[list[float], list[float]]:
        """The mean and the standard deviation of each batch."""
        batches = (batch for _, batch in self._ranks[0][side].batches)
        arrays = (self._numbers(path, batch.fields) for batch in batches)
        moments = [(float(a.mean()), float(a.std())) for a in arrays if a is not None]
        return [mean for mean, _ in moments], [spread for _, spread in moments]

    def _numbers(self, path: str, batch: Fields) -> Array | None:
        field = self._comparer.fields(batch).get(path)
        array = self._comparer.values.array_or_means(field) if field else None
        return None if array is None else np.nan_to_num(array.real.astype(np.float64))


def _are_apart(old: list[float], new: list[float]) -> bool:
    if min(len(old), len(new)) < _LEAST_BATCHES:
        return False
    error = math.sqrt(sum(statistics.variance(each) / len(each) for each in (old, new)))
    was, now = statistics.fmean(old), statistics.fmean(new)
    return abs(was - now) > _STANDARD_ERRORS * error and not math.isclose(was, now, rel_tol=1e-3)
