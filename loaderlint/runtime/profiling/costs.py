"""Ties measured waiting to lines of code and to static findings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from loaderlint.engine.finding import Finding, Location
from loaderlint.runtime.notebook_rows import running_rows
from loaderlint.runtime.probe.plan import ORDERING, RETURNING
from loaderlint.runtime.profiling.usage import Usage
from loaderlint.runtime.program_files import WHOLE_PASSES
from loaderlint.runtime.recording import Place

_RESTARTS = "LL101"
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
    getters = (each for each in usage.loader.dataset_code if each.name == "__getitem__")
    returning = next((Place(each.path, each.last_row) for each in getters), None)
    for _, stage, stack, spent in usage.samples:
        seconds[stack[0] if stack else returning if stage == RETURNING else None] += spent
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
            path == location.path and first <= running_rows(location)[0] <= last
            for _, path, first, last in loader.dataset_code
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
    location, samples = finding.location, usage.samples
    if finding.code in (_RESTARTS, WHOLE_PASSES):
        own = sum(wait.seconds for wait in usage.loader.started_at(location, usage.waits))
        if finding.code == WHOLE_PASSES or usage.loader.workers:
            return own
        ordering = usage.cost_of(sample for sample in samples if sample.stage == ORDERING)
        return min(own, ordering)
    if finding.code == _FETCHES_BY_SAMPLE:
        return usage.cost_of(sample for sample in samples if sample.stage != ORDERING)
    if finding.code.startswith(_PER_SAMPLE_RULES):
        return usage.cost_of(sample for sample in samples if _covers(location, sample.stack))
    return None


def _covers(location: Location, places: Iterable[Place]) -> bool:
    return any(place.is_in(location) for place in places)
