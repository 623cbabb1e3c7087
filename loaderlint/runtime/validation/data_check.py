"""Runs the program with some fixes, and compares its batches and memory with the original's."""

from collections.abc import Collection
from dataclasses import replace
from functools import cached_property

from loaderlint.engine.session import Session
from loaderlint.runtime import program_files
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.processes import Footprint
from loaderlint.runtime.recording import Ending, Recording
from loaderlint.runtime.trials import Trials, failure
from loaderlint.runtime.validation import candidates as patches
from loaderlint.runtime.validation.candidates import Candidate, CompositionError
from loaderlint.runtime.validation.comparison import Data, compare, first_difference
from loaderlint.runtime.validation.outline import Outline
from loaderlint.runtime.validation.results import OUT_OF_TIME, Measurement, Verdict
from loaderlint.runtime.validation.tour_check import TourCheck

Version = tuple[str, ...]
"""The names of the candidates that are applied."""

_NONDETERMINISTIC = "its batches cannot be compared: the program is nondeterministic"


class DataCheck:
    def __init__(
        self, session: Session, trials: Trials, candidates: Collection[Candidate], batches: int
    ) -> None:
        self.sources: dict[Version, dict[str, str]] = {(): {}}
        self.self_difference = ""
        """How the program was seen to differ from itself."""
        self._session = session
        self._trials = trials
        self._plan = Plan(batches=batches, digests=True)
        self._candidates = candidates
        self._toured: set[Version] = set()

    @property
    def notes(self) -> list[str]:
        return self._tours.notes if self._toured else []

    def check(self, measurement: Measurement) -> None:
        """Compare the first batches, of the program as it is."""
        chosen = measurement.candidates
        try:
            documents = patches.fixed_documents(self._session, chosen)
        except CompositionError as error:
            measurement.rule(Verdict.BROKEN, str(error))
            return
        sources = patches.sources_of(documents.values())
        self.sources[tuple(each.name for each in chosen)] = sources
        watches = {} if chosen[1:] else patches.watch_fix(chosen[0], *documents.values())
        plan = replace(self._plan, sources=sources, watches=watches)
        self._trials.progress(f"Comparing batches: {' + '.join(c.finding.code for c in chosen)}")
        recording = self._trials.run(plan) if self._reference.is_complete else self._reference
        if recording.ending is Ending.TIMED_OUT:
            measurement.rule(Verdict.INCONCLUSIVE, OUT_OF_TIME)
        elif not recording.is_complete:
            rule_failed(measurement, recording)
        else:
            self._compare(measurement, recording)
        if measurement.ruling:
            return
        if watches and not recording.has_reached(chosen[0].name):
            measurement.data = None
            measurement.rule(Verdict.NOT_REACHED, "the code that the fix adds did not run")
            return
        self._weigh(measurement, plan, recording)

    def check_fully(self, measurement: Measurement) -> None:
        """After `check`, compare every loader. Only what has passed this may be written."""
        version = tuple(each.name for each in measurement.candidates)
        if version not in self._toured and measurement.data and not measurement.ruling:
            self._toured.add(version)
            self._tours.check(measurement, self.sources[version])
            if not (measurement.data or measurement.ruling):
                self.self_difference = self.self_difference or self._tours.self_difference
                measurement.reason = _NONDETERMINISTIC
        is_settled = measurement.evidence or measurement.is_leaner
        measurement.duel.decides = bool(measurement.data) and not is_settled

    @cached_property
    def _tours(self) -> TourCheck:
        plain = self._reference
        files = {*program_files.with_imports(self._session, plain.files), *plain.files}
        return TourCheck(self._trials, Outline(files), self._candidates, plain)

    @cached_property
    def _reference(self) -> Recording:
        return self._trials.run_original(self._plan)

    @cached_property
    def _repeat(self) -> Recording:
        """It costs a run, so it is made only when something seems to differ."""
        again = self._trials.run_original(self._plan)
        if again.is_complete:
            self.self_difference = first_difference(self._reference, again)
        return again

    def _compare(self, measurement: Measurement, recording: Recording) -> None:
        if first_difference(self._reference, recording) and not self._repeat.is_complete:
            measurement.rule(Verdict.INCONCLUSIVE, OUT_OF_TIME)
            return
        measurement.data, reason = compare(
            self._reference,
            recording,
            may_resample=any(each.fix.resamples for each in measurement.candidates),
            is_deterministic=not self.self_difference,
        )
        if measurement.data is Data.DIFFERENT:
            measurement.rule(Verdict.BROKEN, reason)
        elif measurement.data is None:
            measurement.reason = _NONDETERMINISTIC

    def _weigh(self, measurement: Measurement, plan: Plan, recording: Recording) -> None:
        """Memory varies with what workers have in hand, so a saving must be seen twice."""
        before, after = self._reference.footprint, recording.footprint
        measurement.footprints = before, after
        if measurement.is_leaner and self._repeat.is_complete:
            before = Footprint(*map(min, before, self._repeat.footprint))
            after = Footprint(*map(max, after, self._trials.run(plan).footprint))
            measurement.footprints = before, after


def rule_failed(measurement: Measurement, recording: Recording) -> None:
    measurement.rule(Verdict.BROKEN, f"the program {failure(recording)}", recording.output)
