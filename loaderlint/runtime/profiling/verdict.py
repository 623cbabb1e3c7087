"""What a profile comes to, in plain words."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from loaderlint.engine.finding import Severity
from loaderlint.report.terminal import place
from loaderlint.runtime.probe.plan import BATCH
from loaderlint.runtime.profiling.intervals import length_of
from loaderlint.runtime.profiling.measurement import Profile
from loaderlint.runtime.profiling.remedies import Remedy, remedies_for, setup_remedy
from loaderlint.runtime.profiling.usage import Usage, loop_intervals
from loaderlint.runtime.wording import duration, percent, times

_NEGLIGIBLE_SHARE = 0.1
_BOTTLENECK_SHARE = 0.4
_MOST_REMEDIES = 3
_LEAST_PART = 0.15


class RankTotal(NamedTuple):
    """The seconds of all of one rank's loaders together."""

    rank: int
    usages: list[Usage]
    wait: float
    loop: float
    first_batches: float
    copies: float
    """Of batches to the accelerator, in the loop."""
    rebuilding: float
    """Of datasets that are built again and again."""
    building_once: float

    @property
    def wait_share(self) -> float:
        return self.wait / self.loop

    @property
    def data(self) -> float:
        return self.wait + self.copies + self.rebuilding

    @property
    def training(self) -> float:
        return self.loop + self.rebuilding

    @property
    def share(self) -> float:
        return min(1.0, self.data / self.training)

    @property
    def steady_share(self) -> float:
        """Without the start of each loader, which a longer run pays only once."""
        rest = self.training - self.first_batches
        return (self.data - self.first_batches) / rest if rest > 0 else self.share

    def gain(self, saved: float) -> float:
        """How many times as fast the whole step would be without these seconds."""
        return 1 / max(1 - min(saved, self.data) / self.training, 0.001)


def worst_rank(usages: Sequence[Usage]) -> RankTotal | None:
    """The rank that spends most on data, which the others wait for."""
    totals = (_total(rank, list(own)) for rank, own in groupby(usages, key=lambda u: u.rank))
    return max((each for each in totals if each.loop), key=lambda each: each.share, default=None)


def _total(rank: int, usages: list[Usage]) -> RankTotal:
    rebuilding = sum(usage.setup.repeated_seconds for usage in usages)
    return RankTotal(
        rank,
        usages,
        wait=length_of((each.start, each.end) for usage in usages for each in usage.waits),
        loop=length_of(each for usage in usages for each in loop_intervals(usage.waits)),
        first_batches=sum(u.first_batch_seconds for u in usages if u.count(BATCH) > 1),
        copies=sum(usage.copy_seconds for usage in usages),
        rebuilding=rebuilding,
        building_once=sum(usage.setup.seconds for usage in usages) - rebuilding,
    )


def advice(profile: Profile, total: RankTotal) -> list[Remedy]:
    """The remedies that are worth the user's time."""
    if min(total.share, total.steady_share) < _NEGLIGIBLE_SHARE:
        return []
    remedies = remedies_for(total.usages, profile.costs)[:_MOST_REMEDIES]
    return remedies[:1] + [e for e in remedies[1:] if e.seconds > _LEAST_PART * total.data]


def verdict(profile: Profile) -> list[str]:
    """Sentences, the most important first."""
    total = worst_rank(profile.usages)
    if not total:
        return ["The program drew no batch from a DataLoader, so there is nothing to measure."]
    remedies = advice(profile, total)
    return [
        _opening(profile, total),
        *_remedy_lines(remedies, total),
        *_observed_lines(profile, remedies),
        *_setup_lines(total),
        *_next_steps(profile, remedies),
    ]


def _opening(profile: Profile, total: RankTotal) -> str:
    if profile.is_function:
        rate = profile.usages[0].batches_per_second
        return f"With no training, this loader makes {rate:,.1f} batches a second."
    work = ["waiting for data"]
    for seconds, what in ((total.rebuilding, "building it again"), (total.copies, "copying it")):
        work += [what] * (seconds > total.training / 100)
    on_rank = f" on rank {total.rank}" if profile.usages[-1].rank else ""
    spent = f"{percent(total.share)} of the loop{on_rank} is spent {' or '.join(work)}"
    if total.share < _NEGLIGIBLE_SHARE:
        once = " once it has started" if _builds_slowly(total) else ""
        return f"Loading is not your bottleneck{once}: {spent}."
    if total.steady_share < _NEGLIGIBLE_SHARE:
        return (
            f"Loading is not your bottleneck once it has started: {spent},"
            f" but only {percent(total.steady_share)} after the first batch,"
            f" which took {duration(total.first_batches)}."
        )
    heading = "is your bottleneck" if total.share >= _BOTTLENECK_SHARE else "slows you down"
    ceiling = times(total.gain(total.data))
    return f"Loading {heading}: {spent}. Without that, it would be {ceiling} as fast."


def _remedy_lines(remedies: Sequence[Remedy], total: RankTotal) -> Iterator[str]:
    for index, remedy in enumerate(remedies):
        yield (
            f"{'Then' if index else 'Start with'} {remedy.cause}:"
            f" {percent(min(1, remedy.seconds / total.data))} of the time spent on data,"
            f" and at most {times(total.gain(remedy.most_saved))} on the whole step."
        )
        if not index or remedy.change != remedies[index - 1].change:
            yield f"    {remedy.change}"


def _observed_lines(profile: Profile, remedies: Sequence[Remedy]) -> Iterator[str]:
    """A fault that costs no waiting may still cost the step, or the result."""
    named = {remedy.finding.code for remedy in remedies if remedy.finding}
    for finding, seconds, _, seen in profile.costs:
        is_wrong = any(each.severity is Severity.ERROR for each in seen)
        if seen and (is_wrong or not seconds) and finding.code not in named:
            named.add(finding.code)
            where = f"{finding.code} {finding.name} at {place(finding.location)}"
            yield f"The run showed {where}: {seen[0].evidence}."
            yield from [f"    {finding.help}"] * bool(finding.help)


def _builds_slowly(total: RankTotal) -> bool:
    return total.building_once > _BOTTLENECK_SHARE * (total.training + total.building_once)


def _setup_lines(total: RankTotal) -> Iterator[str]:
    if _builds_slowly(total):
        remedy = max(map(setup_remedy, total.usages), key=lambda each: each.seconds)
        yield (
            f"Datasets took {duration(total.building_once)} to build, against"
            f" {duration(total.training)} for the loop. The largest part was {remedy.cause}."
        )
        yield f"    {remedy.change}"


def _next_steps(profile: Profile, remedies: Sequence[Remedy]) -> Iterator[str]:
    command = shlex.join(profile.command)
    for first in remedies[:1]:
        if first.finding and first.finding.fix:
            yield f"To measure the fix of {first.finding.code}: loaderlint validate -- {command}"
        else:
            yield f"To prove your change: loaderlint validate --against HEAD -- {command}"
        if first.may_hide and not profile.worker_trials:
            yield "To see whether workers can hide the wait, add --try-workers 0,2,4."
    if best := profile.best_workers:
        yield f"Of the counts tried, num_workers={best.workers} does best on this machine."
