"""Ties measured waiting to lines of code and to static findings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from loaderlint.engine.finding import Finding, Location
from loaderlint.runtime.recording import Place, Sample
from loaderlint.runtime.usage import Usage

_RESTARTS = "LL101"
_WHOLE_PASSES = "LL103"
_FETCHES_BY_SAMPLE = "LL104"
_PER_SAMPLE_RULES = "LL2"


class HotLine(NamedTuple):
    place: Place | None
    """None for torch's own sampling, fetching and collating."""
    share: float
    """Of the time spent making this loader's batches."""


class Cost(NamedTuple):
    finding: Finding
    seconds: float | None
    """On the rank that waits longest for it. None if its cost is not time spent waiting."""


def hot_lines(usage: Usage) -> list[HotLine]:
    """By the innermost line of the user's, slowest first."""
    seconds: dict[Place | None, float] = defaultdict(float)
    for sample in usage.samples:
        seconds[sample.stack[0] if sample.stack else None] += sample.seconds
    total = sum(seconds.values())
    return sorted((HotLine(p, each / total) for p, each in seconds.items()), key=lambda h: -h.share)


def concerns(finding: Finding, usage: Usage) -> bool:
    loader, location = usage.loader, finding.location
    related = (each.location for each in finding.related)
    return (
        any(_covers(each, [loader.place]) for each in (location, *related))
        or _covers(location, loader.starters)
        or any(_covers(location, sample.stack) for sample in usage.samples)
        or any(
            path == location.path and first <= location.start.row <= last
            for path, first, last in loader.dataset_code
        )
    )


def ranked(findings: Iterable[Finding], usages: Sequence[Usage]) -> list[Cost]:
    costs = []
    for finding in findings:
        by_rank: dict[int, float] = defaultdict(float)
        for usage in usages:
            if concerns(finding, usage) and (seconds := _seconds(finding, usage)) is not None:
                by_rank[usage.rank] += seconds
        costs.append(Cost(finding, max(by_rank.values(), default=None)))
    return sorted(costs, key=lambda cost: 1 if cost.seconds is None else -cost.seconds)


def _seconds(finding: Finding, usage: Usage) -> float | None:
    def is_on_its_lines(sample: Sample) -> bool:
        return _covers(finding.location, sample.stack)

    if finding.code in (_RESTARTS, _WHOLE_PASSES) and not _covers(
        finding.location, usage.loader.starters
    ):
        return None
    if finding.code == _RESTARTS:
        if usage.loader.workers:
            return usage.wait_seconds
        return usage.cost_of(sample for sample in usage.samples if not sample.is_fetch)
    if finding.code == _WHOLE_PASSES:
        return usage.wait_seconds / len(usage.loader.starters)
    if finding.code == _FETCHES_BY_SAMPLE:
        return usage.cost_of(sample for sample in usage.samples if sample.is_fetch)
    if finding.code.startswith(_PER_SAMPLE_RULES):
        return usage.cost_of(filter(is_on_its_lines, usage.samples))
    return None


def _covers(location: Location, places: Iterable[Place]) -> bool:
    rows = range(location.start.row, location.end.row + 1)
    return any(place.path == location.path and place.row in rows for place in places)
