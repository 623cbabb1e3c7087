"""What a profile comes to, in plain words."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from loaderlint.report.terminal import place
from loaderlint.runtime.profiling import costs
from loaderlint.runtime.profiling.measurement import Profile
from loaderlint.runtime.profiling.usage import Usage, length_of, loop_intervals
from loaderlint.runtime.wording import at, duration, percent, times

_NEGLIGIBLE_SHARE = 0.1
_BOTTLENECK_SHARE = 0.4
_LEADING_PART = 0.2


class RankTotal(NamedTuple):
    rank: int
    wait: float
    first_batches: float
    loop: float

    @property
    def share(self) -> float:
        return self.wait / self.loop

    @property
    def steady_share(self) -> float:
        """Without the start of each loader, which a longer run pays only once."""
        rest = self.loop - self.first_batches
        return (self.wait - self.first_batches) / rest if rest > 0 else self.share


def worst_rank(usages: Sequence[Usage]) -> RankTotal | None:
    """All of one rank's loaders together, for the rank that waits most."""
    totals = []
    for rank, group in groupby(usages, key=lambda usage: usage.rank):
        own = list(group)
        wait = length_of((each.start, each.end) for usage in own for each in usage.waits)
        loop = length_of(each for usage in own for each in loop_intervals(usage.waits))
        if loop:
            totals.append(RankTotal(rank, wait, sum(u.first_batch_seconds for u in own), loop))
    return max(totals, key=lambda total: total.share, default=None)


def verdict(profile: Profile) -> list[str]:
    """Sentences, the most important first."""
    total = worst_rank(profile.usages)
    if not total:
        return ["The program drew no batch from a DataLoader, so there is nothing to measure."]
    if profile.is_function:
        rate = profile.usages[0].batches_per_second
        opening = f"With no training, this loader makes {rate:,.1f} batches a second."
        return [opening, *_advice(profile, total)]
    on_rank = f" on rank {total.rank}" if profile.usages[-1].rank else ""
    waiting = f"{percent(total.share)} of the loop{on_rank} is spent waiting for data"
    if total.share < _NEGLIGIBLE_SHARE:
        return [f"Loading is not your bottleneck: {waiting}."]
    if total.steady_share < _NEGLIGIBLE_SHARE:
        return [
            f"Loading is not your bottleneck once it has started: {waiting},"
            f" but only {percent(total.steady_share)} after the first batch,"
            f" which took {duration(total.first_batches)}."
        ]
    heading = "is your bottleneck" if total.share >= _BOTTLENECK_SHARE else "slows you down"
    ceiling = times(1 / max(1 - total.share, 0.001))
    opening = f"Loading {heading}: {waiting}. With no wait, the loop would be {ceiling} as fast."
    return [opening, *_advice(profile, total)]


def _advice(profile: Profile, total: RankTotal) -> Iterator[str]:
    slowest = next(usage for usage in profile.usages if usage.rank == total.rank)
    finding, seconds = profile.costs[0] if profile.costs else (None, None)
    if finding and seconds and seconds > _LEADING_PART * total.wait:
        yield f"Start with {finding.code} at {place(finding.location)}."
        if finding.fix:
            yield f"To measure its fix: loaderlint validate -- {shlex.join(profile.command)}"
    else:
        for line in costs.hot_lines(slowest)[:1]:
            if line.place and line.share > _LEADING_PART:
                yield f"Start with {at(line.place)}: {percent(line.share)} of making a batch."
        if not profile.worker_trials:
            yield "To find the best number of workers, add --try-workers 0,2,4."
    if best := profile.best_workers:
        yield f"Of the counts tried, num_workers={best.workers} does best on this machine."
