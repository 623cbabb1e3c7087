"""Runs the program with some fixes, and compares its batches and memory with the original's."""

from dataclasses import replace
from functools import cached_property

from loaderlint.engine.session import Session
from loaderlint.runtime import candidates as patches
from loaderlint.runtime.candidates import CompositionError
from loaderlint.runtime.comparison import Data, compare, dataset_difference, first_difference
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.processes import Footprint
from loaderlint.runtime.recording import Ending, Recording
from loaderlint.runtime.results import Measurement, Verdict
from loaderlint.runtime.trials import Trials, failure

Version = tuple[str, ...]
"""The names of the candidates that are applied."""

_OUT_OF_TIME = "--timeout came before it could be run"


class DataCheck:
    def __init__(self, session: Session, trials: Trials, batches: int) -> None:
        self.sources: dict[Version, dict[str, str]] = {(): {}}
        self.self_difference = ""
        """How the program was seen to differ from itself."""
        self._session = session
        self._trials = trials
        self._plan = Plan(batches=batches, digests=True)

    def check(self, measurement: Measurement) -> None:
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
            measurement.rule(Verdict.INCONCLUSIVE, _OUT_OF_TIME)
        elif not recording.is_complete:
            rule_failed(measurement, recording)
        else:
            self._compare(measurement, recording, sources)
        if measurement.ruling:
            return
        if watches and not recording.has_reached(chosen[0].name):
            measurement.data = None
            measurement.rule(Verdict.NOT_REACHED, "the code that the fix adds did not run")
            return
        self._weigh(measurement, plan, recording)
        corrects = all(each.fix.corrects_data for each in chosen)
        measurement.duel.decides = bool(measurement.data) and not (
            corrects or measurement.is_leaner
        )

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

    @cached_property
    def _datasets(self) -> Recording:
        return self._describe_datasets({})

    def _describe_datasets(self, sources: dict[str, str]) -> Recording:
        """A run that goes only as far as the first batch of the last loader."""
        loaders = [batch.loader for batch in self._reference.traces[0].batches]
        batches = max(map(loaders.index, set(loaders)), default=0) + 1
        return self._trials.run(Plan(batches=batches, sources=sources, fingerprints=True))

    def _compare(
        self, measurement: Measurement, recording: Recording, sources: dict[str, str]
    ) -> None:
        if first_difference(self._reference, recording) and not self._repeat.is_complete:
            measurement.rule(Verdict.INCONCLUSIVE, _OUT_OF_TIME)
            return
        measurement.data, reason = compare(
            self._reference,
            recording,
            may_resample=any(each.fix.resamples for each in measurement.candidates),
            is_deterministic=not self.self_difference,
        )
        is_single = len(measurement.candidates) == 1
        if measurement.data is Data.RESAMPLED and is_single and not self.self_difference:
            if reason := dataset_difference(self._datasets, self._describe_datasets(sources)):
                measurement.data = Data.DIFFERENT
        if measurement.data is Data.DIFFERENT:
            measurement.rule(Verdict.BROKEN, reason)
        elif measurement.data is None:
            measurement.reason = "its batches cannot be compared: the program is nondeterministic"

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
