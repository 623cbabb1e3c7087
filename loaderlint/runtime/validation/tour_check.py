"""Compares some fixes with the original beyond the first batches: in a tour of every loader."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

from loaderlint.runtime.recording import Ending, Recording, Trace
from loaderlint.runtime.trials import Trials, failure
from loaderlint.runtime.validation import corrections, differences
from loaderlint.runtime.validation.candidates import Candidate
from loaderlint.runtime.validation.comparison import Data
from loaderlint.runtime.validation.corrections import Side
from loaderlint.runtime.validation.coverage import Coverage, caller_of, coverage_of, place_of
from loaderlint.runtime.validation.differences import Allowance
from loaderlint.runtime.validation.outline import Outline
from loaderlint.runtime.validation.reach import Reach
from loaderlint.runtime.validation.results import OUT_OF_TIME, Measurement, Verdict
from loaderlint.runtime.validation.touring import Reference, Tours, fails_alike
from loaderlint.runtime.visits import Visit
from loaderlint.runtime.wording import at

# These change which samples are drawn, or when, and no sample's random values.
_KEEP_RANDOM_VALUES = ("LL101", "LL102", "LL103", "LL104", "LL401", "LL402", "LL404", "LL407")
_STOPS_MUTATION = "LL407"
_PREALLOCATES = re.compile(r"\b(?:new_)?empty(?:_like)?\(")


_Key = tuple[int, str]


class _Pair(NamedTuple):
    rank: int
    before: Side
    after: Side | None
    is_touched: bool

    @property
    def key(self) -> _Key:
        return self.rank, self.before.visit.key

    @property
    def name(self) -> str:
        place = place_of(self.before.visit)
        loader = f"the loader at {at(place)}" if place.path else "the loader"
        return loader + (f" on rank {self.rank}" if self.rank else "")


class TourCheck:
    def __init__(
        self, trials: Trials, outline: Outline, candidates: Collection[Candidate], plain: Recording
    ) -> None:
        self.self_difference = ""
        """How the program was seen to differ from itself."""
        self._trials = trials
        self._reaches = {each.name: Reach(outline, each) for each in candidates}
        inspects = any(each.fix.resamples or each.fix.corrects_data for each in candidates)
        self._tours = Tours(trials, outline, self._reaches.values(), plain, inspects=inspects)
        self._outline = outline
        self._drawing_files = {os.path.realpath(f.path) for stack in plain.stacks for f in stack}
        self._repeats: dict[bool, Recording] = {}

    @cached_property
    def _reference(self) -> Reference:
        self._trials.progress("Taking the program through all its loaders")
        return self._tours.reference()

    @cached_property
    def _unabridged(self) -> Reference:
        return self._tours.unabridged()

    @property
    def notes(self) -> list[str]:
        if not (trouble := self._reference.trouble) or not self._reference.recording.drawn:
            return []
        outcome = (
            "so less of it was shortened"
            if self._reference.recording.is_complete
            else "but only after it had used every loader"
        )
        return [f"The program failed when its epochs were shortened ({trouble[0]}), {outcome}."]

    def check(self, measurement: Measurement, sources: dict[str, str]) -> None:
        reference = self._reference
        codes = " + ".join(each.finding.code for each in measurement.candidates)
        self._trials.progress(f"Comparing every loader: {codes}")
        if not self._judge(measurement, sources, reference):
            self._judge(measurement, sources, self._unabridged)
        if measurement.ruling and measurement.data is not Data.DIFFERENT:
            measurement.data = None
        # They may quote the program's errors.
        hide = self._trials.launcher.program.secrets.hide
        measurement.reason = hide(measurement.reason)
        measurement.loaders = [c._replace(missing=hide(c.missing)) for c in measurement.loaders]

    def _judge(
        self, measurement: Measurement, sources: dict[str, str], reference: Reference
    ) -> bool:
        """False if abridging may be to blame for what was found, which is then left unsaid."""
        chosen = measurement.candidates
        is_exact = not any(each.fix.resamples for each in chosen)
        before = reference.recording
        if not before.drawn and before.ending is not Ending.TIMED_OUT:
            why = f"when its loaders were to be compared, the program as written {failure(before)}"
            measurement.rule(Verdict.INCONCLUSIVE, why, before.output)
            return True
        after = self._tours.follow(reference, sources, is_exact=is_exact)
        has_failed = not after.is_complete and not self._fails_too(
            reference, after, is_exact=is_exact
        )
        if has_failed and not is_exact and (role := _abridged_role(after)):
            # The fix may count batches in a way that an abridged pass belies.
            after = self._tours.in_full(reference, sources, role)
            has_failed = not after.is_complete
        self._trials.reserve(2 * after.seconds)
        if Ending.TIMED_OUT in (before.ending, after.ending):
            measurement.rule(Verdict.INCONCLUSIVE, OUT_OF_TIME)
            return True
        pairs = list(self._pairs(reference, after, chosen))
        harmed = _harmed(pairs, chosen, {})
        repeated = self._repeated(reference) if harmed else {}
        erratic = {key: found for key, pair in repeated.items() if (found := _difference(pair))}
        if (
            reference.tour.is_abridged
            and harmed
            and all(self._is_suspect(p, erratic) for p, _ in harmed)
        ):
            return False
        for pair, found in _harmed(pairs, chosen, repeated) if erratic else harmed:
            if not (is_exact and pair.key in erratic):
                measurement.data = Data.DIFFERENT
                measurement.rule(Verdict.BROKEN, f"for {pair.name}, {found}")
                return True
        if has_failed:
            measurement.rule(Verdict.BROKEN, _how_it_failed(after, pairs), after.output)
            return True
        if is_exact and (blurred := next((pair for pair, _ in harmed if pair.is_touched), None)):
            self.self_difference = f"for {blurred.name}, {erratic[blurred.key]}"
            measurement.data = None
            return True
        if not is_exact and any(map(_difference, pairs)):
            measurement.data = Data.RESAMPLED
        self._account(measurement, reference, after, pairs)
        return True

    def _is_suspect(self, pair: _Pair, erratic: Collection[_Key]) -> bool:
        """Its data may be an array that an abridged pass has left half filled."""
        visit = pair.before.visit
        paths = self._drawing_files | {os.path.realpath(frame.path) for frame in visit.stack}
        texts = (self._outline.texts.get(path, "") for path in paths)
        return bool(visit.built_after) and (
            pair.key in erratic or any(map(_PREALLOCATES.search, texts))
        )

    def _account(
        self, measurement: Measurement, reference: Reference, after: Recording, pairs: list[_Pair]
    ) -> None:
        chosen = measurement.candidates
        has_skipped = any(trace.itinerary.has_skipped_rounds for trace in after.traces)
        is_whole_run = after.ending is Ending.FINISHED and not has_skipped
        is_exact = not any(each.fix.resamples for each in chosen)
        stacks = {pair.before.visit.stack for pair in pairs}
        measurement.loaders = [
            coverage_of(
                pair.before.visit,
                pair.after and pair.after.visit,
                is_exact=is_exact,
                is_whole_run=is_whole_run,
            )._replace(
                caller=caller_of(pair.before.visit, stacks),
                rank=pair.rank,
                is_touched=pair.is_touched,
                is_needed=pair.is_touched,
            )
            for pair in pairs
            if pair.after or is_exact or pair.before.visit.is_first_of_role
        ]
        unseen = (each for c in chosen for each in self._unseen(c, reference.recording))
        measurement.loaders += dict.fromkeys(unseen)
        if missing := [each for each in measurement.loaders if each.is_needed and each.missing]:
            names = ", ".join(dict.fromkeys(each.name for each in missing))
            measurement.rule(Verdict.NOT_REACHED, f"it was not compared at {names}")
        elif len(chosen) == 1 and chosen[0].fix.corrects_data:
            for pair in pairs:
                code = chosen[0].finding.code
                if pair.after and (found := corrections.evidence(code, pair.before, pair.after)):
                    measurement.evidence = f"for {pair.name}, {found}"
                    break

    def _unseen(self, candidate: Candidate, recording: Recording) -> Iterator[Coverage]:
        reach = self._reaches[candidate.name]
        unreached = reach.unreached(recording)
        for place in unreached:
            why = "the program did not get to this line, which builds or changes a loader"
            yield Coverage(place, missing=why)
        for place in (each for each in reach.turned_off(recording) if each not in unreached):
            # Only a measured fix rests on the data that a run has shown.
            why = "this command does not build it: give the options that do"
            yield Coverage(place, missing=why, is_needed=candidate.fix.is_measured)

    def _pairs(
        self, reference: Reference, after: Recording, chosen: Sequence[Candidate]
    ) -> Iterator[_Pair]:
        before = reference.recording
        for number, old in enumerate(before.traces):
            new = after.traces[number] if after.traces[number:] else Trace()
            visits = reference.required(old.itinerary)
            touched = {v.key for c in chosen for v in self._reaches[c.name].touched(visits)}
            for visit in visits:
                other = new.itinerary.visits.get(visit.key)
                sides = _side(before, old, visit), _side(after, new, other) if other else None
                yield _Pair(old.rank, *sides, visit.key in touched)

    def _repeated(self, reference: Reference) -> dict[_Key, _Pair]:
        """The program against itself. It costs a run, so it is for when something differs."""
        is_abridged = reference.tour.is_abridged
        if is_abridged not in self._repeats:
            self._repeats[is_abridged] = self._tours.follow(reference, {}, is_exact=True)
        pairs = self._pairs(reference, self._repeats[is_abridged], ())
        return {pair.key: pair for pair in pairs}

    def _fails_too(self, reference: Reference, after: Recording, *, is_exact: bool) -> bool:
        """Whether the program as written fails in the same way, at the same point."""
        before = reference.recording
        if is_exact:
            return fails_alike(before, after) and after.drawn >= before.drawn
        if before.ending is Ending.STOPPED and after.ending is Ending.CRASHED:
            before = self._tours.to_the_end(reference, 2 * after.seconds + before.seconds)
        return fails_alike(before, after)


def _side(recording: Recording, trace: Trace, visit: Visit) -> Side:
    streamed = differences.streamed(recording, visit)
    return Side(visit, streamed, trace.itinerary.passes_of(visit.role))


def _harmed(
    pairs: list[_Pair], chosen: Sequence[Candidate], repeated: dict[_Key, _Pair]
) -> list[tuple[_Pair, str]]:
    """The loaders whose data has changed in a way that these fixes do not mean to, and how."""
    codes = {each.finding.code for each in chosen if each.fix.resamples}
    if not codes:
        return [(pair, found) for pair in pairs if (found := _difference(pair))]
    allowance = Allowance(not codes.issubset(_KEEP_RANDOM_VALUES), _STOPS_MUTATION in codes)
    harmed = []
    for pair in pairs:
        again = repeated[pair.key].after if pair.key in repeated else None
        erratic = differences.erratic_fields(pair.before.visit, again.visit) if again else ()
        if found := _damage(pair, allowance._replace(erratic=frozenset(erratic))):
            harmed.append((pair, found))
    return harmed


def _difference(pair: _Pair) -> str:
    return (
        next(differences.differences(pair.before.visit, pair.after.visit), "") if pair.after else ""
    )


def _damage(pair: _Pair, allowance: Allowance) -> str:
    if not pair.after:
        return ""
    before, after = pair.before.visit, pair.after.visit
    if change := next(differences.kind_changes(before, after), ""):
        return change
    is_same_data = pair.is_touched and before.random_state == after.random_state
    if before.built_after and not is_same_data:
        # Its data may rightly follow from the new draw.
        return ""
    if before.is_stream:
        streamed = pair.before.streamed, pair.after.streamed
        return next(differences.stream_damage(before, after, *streamed, allowance), "")
    return next(differences.damage(before, after, allowance), "")


def _abridged_role(recording: Recording) -> str:
    """Of the loader that the program last drew from before it crashed, if batches were left out."""
    visit = next((trace.itinerary.latest for trace in recording.traces), None)
    if recording.ending is not Ending.CRASHED or not visit:
        return ""
    last = visit.real_passes[-1]
    return visit.role if last.batches and last.batches[-1].position >= last.handed else ""


def _how_it_failed(recording: Recording, pairs: list[_Pair]) -> str:
    text = f"the program {failure(recording)}"
    latest = [trace.itinerary.latest for trace in recording.traces]
    for pair in pairs:
        if pair.after and any(pair.after.visit is each for each in latest):
            batches = pair.after.visit.passes[-1].batches
            if batches and batches[-1].size < batches[0].size:
                return f"{text} after the short last batch of {pair.name}"
    return text
