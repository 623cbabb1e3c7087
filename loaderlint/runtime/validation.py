"""Judges each fix: first its data, then its speed alone, then among the others."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from loaderlint.engine.session import Session
from loaderlint.report.terminal import counted, place
from loaderlint.runtime import candidates as patches
from loaderlint.runtime.candidates import CompositionError
from loaderlint.runtime.comparison import Data, compare, first_difference
from loaderlint.runtime.hardware import Hardware
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.recording import Ending, Recording
from loaderlint.runtime.results import FixResult, Measurement, Validation, Verdict
from loaderlint.runtime.survey import Survey, survey
from loaderlint.runtime.timing import Duel
from loaderlint.runtime.trials import ProgramError, Trials, failure
from loaderlint.runtime.wording import at
from loaderlint.source.discovery import display_path
from loaderlint.source.errors import UnwritableError
from loaderlint.source.writing import write_atomically

Version = tuple[str, ...]
"""The names of the candidates that are applied."""

_OUT_OF_TIME = "--timeout came before it could be run"
_STILL_LISTING = "the runs end before the list is complete: raise --max-batches"


def validate(session: Session, trials: Trials, batches: int | None = None) -> Validation:
    first = trials.first_run(batches)
    validation = Validation(trials.launcher.program.typed, Hardware.of(first), output=first.output)
    trials.progress("Checking the files that the program loads")
    findings, errors = patches.program_findings(session, first.files)
    validation.notes += errors
    if unfixable := [finding for finding in findings if not finding.fix]:
        listed = ", ".join(f"{each.code} at {place(each.location)}" for each in unfixable[:5])
        validation.notes.append(
            f"{counted(len(unfixable), 'finding has', 'findings have')} no fix to measure"
            f" ({listed}{', ...' if unfixable[5:] else ''}): see `loaderlint check`."
        )
    candidates = patches.candidates_among(findings)
    validation.fixes = [FixResult(Measurement((each,))) for each in candidates]
    if not first.drawn:
        validation.notes.append("The program drew no batch from a DataLoader.")
        for result in validation.fixes:
            result.alone.rule(Verdict.NOT_REACHED, "no batch was drawn")
    elif candidates:
        _Judge(session, trials, validation).judge(first, may_extend=batches is None)
    if trials.is_out_of_time:
        validation.notes.append("--timeout came before every answer was clear.")
    validation.runs = trials.runs
    return validation


def apply_recommended(session: Session, validation: Validation) -> list[str]:
    """Write the recommended fixes. Returns what could not be written, and why."""
    chosen = [result for result in validation.fixes if result.is_recommended]
    errors = []
    for before, after in patches.fixed_documents(session, (r.candidate for r in chosen)).items():
        try:
            write_atomically(before.path, after.data, expected=before.data)
        except UnwritableError as error:
            errors.append(f"{display_path(before.path)}: not fixed: {error}")
            continue
        for result in chosen:
            result.is_applied |= result.candidate.document is before
    return errors


class _Judge:
    def __init__(self, session: Session, trials: Trials, validation: Validation) -> None:
        self._session = session
        self._trials = trials
        self._validation = validation
        self._candidates = {each.candidate.name: each.candidate for each in validation.fixes}
        self._measurements = {_version([each]): each.alone for each in validation.fixes}
        self._sources: dict[Version, dict[str, str]] = {(): {}}
        self._survey = Survey(0, 0, Recording())
        self._data_plan = Plan()
        self._reference = Recording()

    def judge(self, first: Recording, *, may_extend: bool) -> None:
        reached = self._find_reached(first, may_extend)
        if reached and self._take_reference():
            for result in reached:
                self._check_data(result.alone)
        else:
            for result in reached:
                result.alone.rule(Verdict.INCONCLUSIVE, _OUT_OF_TIME)
        sound = [result for result in reached if not result.alone.ruling]
        self._time({((), _version([result])): result.alone.duel for result in sound})
        self._try_among_others(sound)
        self._combine(sound)

    def _find_reached(self, first: Recording, may_extend: bool) -> list[FixResult]:
        validation = self._validation
        found = self._survey = survey(
            self._trials, first, self._candidates.values(), may_extend=may_extend
        )
        recording = found.recording
        validation.timed_batches = min(found.timed, recording.drawn)
        validation.compared_batches = min(found.compared, recording.drawn)
        resamples = any(each.fix.resamples for each in self._candidates.values())
        self._data_plan = Plan(batches=found.compared, digests=True, fingerprints=resamples)
        if not recording.is_complete:
            return validation.fixes
        reason = "this code never ran"
        if recording.ending is Ending.STOPPED:
            reason = f"this code did not run in the first {recording.drawn} batches"
            validation.notes += _undrawn(recording)
        for result in validation.fixes:
            if not recording.has_reached(result.candidate.name):
                result.alone.rule(Verdict.NOT_REACHED, reason)
            elif result.candidate.name in found.cut_short:
                result.alone.rule(Verdict.INCONCLUSIVE, _STILL_LISTING)
        return [result for result in validation.fixes if not result.alone.ruling]

    def _take_reference(self) -> bool:
        self._trials.progress("Recording the batches of the program as written")
        self._reference = self._trials.run_original(self._data_plan)
        again = self._trials.run_original(self._data_plan)
        if not (self._reference.is_complete and again.is_complete):
            return False
        self._reference.footprint = min(self._reference.footprint, again.footprint)
        difference = first_difference(self._reference, again)
        self._validation.is_deterministic = not difference
        if difference:
            self._validation.notes.append(
                f"The program is nondeterministic: between two seeded runs, {difference}."
                " Seed its own generators, and its batches can be compared."
            )
        return True

    def _check_data(self, measurement: Measurement) -> None:
        chosen = measurement.candidates
        self._trials.progress(
            f"Comparing batches with {' + '.join(c.finding.code for c in chosen)}"
        )
        try:
            documents = patches.fixed_documents(self._session, chosen)
        except CompositionError as error:
            return measurement.rule(Verdict.BROKEN, str(error))
        sources = patches.sources_of(documents.values())
        self._sources[tuple(each.name for each in chosen)] = sources
        watches = {} if chosen[1:] else patches.watch_fix(chosen[0], *documents.values())
        recording = self._trials.run(replace(self._data_plan, sources=sources, watches=watches))
        if recording.ending is Ending.TIMED_OUT:
            return measurement.rule(Verdict.INCONCLUSIVE, _OUT_OF_TIME)
        if not recording.is_complete:
            return _rule_failed(measurement, recording)
        data, reason = compare(
            self._reference,
            recording,
            may_resample=any(each.fix.resamples for each in chosen),
            is_deterministic=bool(self._validation.is_deterministic),
        )
        if data is not Data.DIFFERENT and watches and not recording.has_reached(chosen[0].name):
            return measurement.rule(Verdict.NOT_REACHED, "the code that the fix adds did not run")
        measurement.data = data
        measurement.footprints = self._reference.footprint, recording.footprint
        measurement.duel.decides = data is not None and not measurement.is_leaner
        if data is Data.DIFFERENT:
            measurement.rule(Verdict.BROKEN, reason)
        elif data is None:
            measurement.reason = "its batches cannot be compared: the program is nondeterministic"
        return None

    def _measurement(self, results: Sequence[FixResult]) -> Measurement:
        """With its data checked."""
        version = _version(results)
        if version not in self._measurements:
            self._measurements[version] = Measurement(tuple(each.candidate for each in results))
            self._check_data(self._measurements[version])
        return self._measurements[version]

    def _time(self, duels: dict[tuple[Version, Version], Duel]) -> None:
        plans = {
            version: Plan(batches=self._survey.timed_for(version), sources=self._sources[version])
            for sides in duels
            for version in sides
        }
        for version, recording in self._trials.time(plans, duels).items():
            if not version:
                raise ProgramError(recording)
            _rule_failed(self._measurements[version], recording)

    def _try_among_others(self, sound: list[FixResult]) -> None:
        """A fix can hide behind another fault: leave it out of all the fixes, and compare."""
        harmless = (Verdict.NO_GAIN, Verdict.INCONCLUSIVE)
        pool = [r for r in sound if r.alone.data and (r.gains or r.alone.verdict in harmless)]
        doubtful = [result for result in pool if not result.gains]
        if len(pool) < 2 or not doubtful or self._measurement(pool).ruling:
            return
        duels = {}
        for result in doubtful:
            others = [other for other in pool if other is not result]
            if not self._measurement(others).ruling:
                result.among_others = duels[_version(others), _version(pool)] = Duel()
        self._time(duels)

    def _combine(self, sound: list[FixResult]) -> None:
        recommended = [result for result in sound if result.is_recommended]
        if recommended[1:] and self._measurement(recommended).ruling:
            self._keep_compatible(recommended)
        gaining = [result for result in sound if result.gains]
        if gaining[1:]:
            combined = self._validation.combined = self._measurement(gaining)
            if not combined.ruling:
                self._time({((), _version(gaining)): combined.duel})

    def _keep_compatible(self, recommended: list[FixResult]) -> None:
        """Whatever `--apply` writes has been run as a whole."""
        kept = recommended[:1]
        for result in recommended[1:]:
            together = self._measurement([*kept, result])
            if together.ruling:
                result.conflict = together.reason
            else:
                kept.append(result)


def _version(results: Iterable[FixResult]) -> Version:
    return tuple(result.candidate.name for result in results)


def _rule_failed(measurement: Measurement, recording: Recording) -> None:
    what = "drew no batch" if recording.is_complete else failure(recording)
    measurement.rule(Verdict.BROKEN, f"the program {what}", recording.output)


def _undrawn(recording: Recording) -> list[str]:
    places = dict.fromkeys(
        at(loader.place)
        for trace in recording.traces
        for loader in trace.loaders
        if not loader.starters
    )
    advice = "Raise --max-batches, or validate a function that returns it."
    return [f"The runs ended before the loader at {each} was used. {advice}" for each in places]
