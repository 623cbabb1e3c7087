"""Finds out how far a run must go to exercise each fix."""

from collections.abc import Collection
from typing import NamedTuple

from loaderlint.runtime.candidates import Candidate, sources_of, watch_findings
from loaderlint.runtime.probe.plan import BATCH, START, Plan
from loaderlint.runtime.recording import Ending, Recording, Trace
from loaderlint.runtime.trials import IDLE_SECONDS, MOST_BATCHES, Trials

_EXTRA_SECONDS = 4.0
_EXTRA_BATCHES = 4 * MOST_BATCHES
_BATCHES_PAST = 6


class Survey(NamedTuple):
    timed: int
    """Where timed runs stop."""
    compared: int
    """Where runs whose data is compared stop. It takes in a second pass, if one is near."""
    recording: Recording


def survey(
    trials: Trials, first: Recording, candidates: Collection[Candidate], *, may_extend: bool
) -> Survey:
    """Run the program as written, on past the first run's end while something is yet to be seen."""
    trials.progress("Looking for the code that the fixes change")
    least = min(trace.drawn for trace in first.traces)
    is_whole = first.ending is Ending.FINISHED
    if is_whole:
        least = first.drawn + 1
    is_fixed = is_whole or not may_extend
    plan = Plan(
        batches=least if is_fixed else least + _EXTRA_BATCHES,
        sources=sources_of({candidate.document for candidate in candidates}),
        watches=watch_findings(candidates),
    )
    if is_fixed:
        return Survey(least, least, trials.run_original(plan))
    search = _Search(least, [candidate.name for candidate in candidates])
    recording = trials.run_original(plan, search.observe)
    return Survey(*search.windows(recording), recording)


class _Search:
    def __init__(self, least: int, names: list[str]) -> None:
        self._least = least
        self._names = names

    def observe(self, recording: Recording, quiet: float) -> bool:
        traces = recording.traces
        if len(traces) < recording.ranks or min(t.drawn for t in traces) < self._least:
            return False
        trace = traces[0]
        ends = [wait.end for wait in trace.waits if wait.kind == BATCH]
        if ends[-1] - ends[self._least - 1] + quiet > _EXTRA_SECONDS or quiet > IDLE_SECONDS:
            return True
        firsts, seconds = _pass_starts(trace)
        return (
            all(map(recording.has_reached, self._names))
            and len(firsts) == len(trace.loaders)
            and bool(seconds)
            and trace.drawn >= self._wanted(recording)[1]
        )

    def windows(self, recording: Recording) -> tuple[int, int]:
        if not recording.drawn:
            return self._least, self._least
        is_whole = recording.ending is Ending.FINISHED
        most = recording.drawn + 1 if is_whole else min(t.drawn for t in recording.traces)
        timed, compared = (max(self._least, min(each, most)) for each in self._wanted(recording))
        return timed, most if is_whole else compared

    def _wanted(self, recording: Recording) -> tuple[int, int]:
        firsts, seconds = _pass_starts(recording.traces[0])
        latest = max([*firsts, *recording.fired.values()], default=0)
        timed = max(self._least, latest + _BATCHES_PAST)
        return timed, max(timed, min(seconds, default=0) + _BATCHES_PAST)


def _pass_starts(trace: Trace) -> tuple[list[int], list[int]]:
    """How many batches had been drawn when each loader began its first pass, and its second."""
    starts: dict[int, list[int]] = {}
    drawn = 0
    for wait in trace.waits:
        drawn += wait.kind == BATCH
        if wait.kind == START:
            starts.setdefault(wait.loader, []).append(drawn)
    return [each[0] for each in starts.values()], [each[1] for each in starts.values() if each[1:]]
