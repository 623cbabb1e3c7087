"""Ties findings to the code that ran, and to the waiting that they cause."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from loaderlint.engine.finding import Finding, Location
from loaderlint.runtime.notebook_rows import running_rows
from loaderlint.runtime.observed.fault import Fault
from loaderlint.runtime.probe.stages import SAMPLER, STARTUP, TO_DEVICE
from loaderlint.runtime.profiling.stages import Charge, seconds_of
from loaderlint.runtime.profiling.statements import Execution, Statements
from loaderlint.runtime.profiling.usage import Usage
from loaderlint.runtime.program_files import WHOLE_PASSES
from loaderlint.runtime.recording import Parts, Place, Recording

FETCHES_BY_SAMPLE = "LL104"
_RESTARTS = "LL101"
_PER_SAMPLE_RULES = "LL2"
# It costs the step, not the wait.
_PADDING = "LL208"


class Cost(NamedTuple):
    """A finding in a profile."""

    finding: Finding
    seconds: float | None
    """On the rank that waits longest for it. None if its cost is not time spent waiting."""
    usages: Sequence[Usage] = ()
    """The loaders that it concerns."""
    seen: Sequence[Fault] = ()
    """The fault in each loader that showed it."""


def first_place(location: Location) -> Place:
    return Place(location.path, running_rows(location)[0])


def executed(
    findings: Iterable[Finding], recording: Recording, statements: Statements
) -> list[Finding]:
    """Those in code that is known to have run."""
    traces = recording.processes.values()
    loaders = [loader for trace in traces for loader in trace.loaders]
    builds = [build for trace in traces for build in trace.builds.values()]
    seen = {place for build in builds for stack in (build.stack, *build.spent) for place in stack}
    seen.update(place for loader in loaders for place in (loader.place, *loader.starters))
    finished = {place for trace in traces for sample in trace.samples for place in sample.stack}
    finished.update(place for loader in loaders for place in _methods(loader.parts))
    execution = Execution(statements, seen, finished)
    return [each for each in findings if execution.includes(first_place(each.location))]


def cost_of(
    finding: Finding, usages: Sequence[Usage], statements: Statements, seen: Sequence[Fault] = ()
) -> Cost:
    """A fault that was `seen` concerns just the loaders that showed it."""
    concerned = [u for u in usages if any(each.loader.timed is u.loader for each in seen)]
    concerned = concerned or [u for u in usages if _concerns(finding, u, statements)]
    by_rank: dict[int, float] = defaultdict(float)
    for usage in concerned:
        if (charges := caused_by(finding, usage)) is not None:
            by_rank[usage.rank] += seconds_of(charges)
    return Cost(finding, max(by_rank.values(), default=None), concerned, seen)


def ranked(costs: Iterable[Cost]) -> list[Cost]:
    """The dearest first, and then what was seen to happen."""
    return sorted(costs, key=lambda cost: (-(cost.seconds or 0), not cost.seen))


def caused_by(finding: Finding, usage: Usage) -> list[Charge] | None:
    """The charges that mending it could remove. None if it is not about waiting."""
    charges = [each for each in usage.charges if each.name != TO_DEVICE]
    if finding.code in (_RESTARTS, WHOLE_PASSES):
        own = seconds_of(usage.loader.started_at(finding.location, usage.waits))
        if finding.code == _RESTARTS and not usage.loader.workers:
            charges = [each for each in charges if each.kind in (SAMPLER, STARTUP)]
        part = min(1.0, own / (seconds_of(charges) or 1))
        return [each._replace(seconds=each.seconds * part) for each in charges]
    if finding.code == FETCHES_BY_SAMPLE:
        return [each for each in charges if each.kind != SAMPLER]
    if finding.code.startswith(_PER_SAMPLE_RULES) and finding.code != _PADDING:
        return [each for each in charges if _covers(finding.location, each.stack)]
    return None


def _concerns(finding: Finding, usage: Usage, statements: Statements) -> bool:
    loader, location = usage.loader, finding.location
    related = (each.location for each in finding.related)
    return (
        any(_covers(each, [loader.place]) for each in (location, *related))
        or _covers(location, loader.starters)
        or any(_covers(location, charge.stack) for charge in usage.charges)
        or any(_covers(location, stack) for build in usage.setup.builds for stack in build)
        or statements.scope_at(first_place(location))
        in map(statements.scope_at, _methods(loader.parts))
    )


def _methods(parts: Parts) -> list[Place]:
    return [place for place in (parts.entry, parts.constructor) if place]


def _covers(location: Location, places: Iterable[Place]) -> bool:
    return any(place.is_in(location) for place in places)
