"""Judges each fix: first its data, then its speed alone, then among the others."""

from collections.abc import Iterable, Sequence

from loaderlint.engine.session import Session
from loaderlint.project.discovery import display_path
from loaderlint.report.terminal import counted, place
from loaderlint.runtime import program_files
from loaderlint.runtime.hardware import Hardware
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.recording import Ending, Recording
from loaderlint.runtime.timing import Duel
from loaderlint.runtime.trials import ProgramError, Trials
from loaderlint.runtime.validation import candidates as patches
from loaderlint.runtime.validation.data_check import DataCheck, Version, rule_failed
from loaderlint.runtime.validation.results import FixResult, Measurement, Validation, Verdict
from loaderlint.runtime.validation.survey import survey
from loaderlint.runtime.wording import at
from loaderlint.source.errors import UnwritableError
from loaderlint.source.writing import write_atomically

_STILL_LISTING = "the runs never got past the list: try a larger --max-batches"


def validate(session: Session, trials: Trials, batches: int | None = None) -> Validation:
    first = trials.first_run(batches)
    validation = Validation(trials.launcher.program.typed, Hardware.of(first), output=first.output)
    trials.progress("Checking the files that the program loads")
    findings, errors = program_files.program_findings(session, first.files)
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
        _Judge(session, trials, validation, first, may_extend=batches is None).judge()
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
    def __init__(
        self,
        session: Session,
        trials: Trials,
        validation: Validation,
        first: Recording,
        *,
        may_extend: bool,
    ) -> None:
        self._trials = trials
        self._validation = validation
        candidates = [each.candidate for each in validation.fixes]
        self._measurements = {_version([each]): each.alone for each in validation.fixes}
        self._survey = survey(trials, first, candidates, may_extend=may_extend)
        self._data = DataCheck(session, trials, candidates, self._survey.compared)

    def judge(self) -> None:
        reached = self._find_reached()
        for result in reached:
            self._data.check(result.alone)
            self._data.check_fully(result.alone)
        sound = [result for result in reached if not result.alone.ruling]
        self._time({((), _version([result])): result.alone.duel for result in sound})
        for result in sound:
            if result.candidate.name in self._survey.spared and not result.alone.reason:
                result.alone.reason = "it saves a whole pass, which counts for less in a longer run"
        self._try_among_others(sound)
        self._combine(sound)
        self._validation.notes += self._data.notes
        alone = (result.alone for result in self._validation.fixes)
        is_missed = any(each.ruling is Verdict.NOT_REACHED and not each.loaders for each in alone)
        if is_missed and self._survey.recording.ending is Ending.STOPPED:
            self._validation.notes += _undrawn(self._survey.recording)
        if any(result.alone.data for result in reached) or self._data.self_difference:
            self._validation.is_deterministic = not self._data.self_difference
        if difference := self._data.self_difference:
            self._validation.notes.append(
                f"The program is nondeterministic: between two seeded runs, {difference}."
                " Seed its own generators, and its batches can be compared."
            )

    def _find_reached(self) -> list[FixResult]:
        validation, found = self._validation, self._survey
        recording = found.recording
        validation.timed_batches = min(found.timed, recording.drawn)
        validation.compared_batches = min(found.compared, recording.drawn)
        if not recording.is_complete:
            return validation.fixes
        reason = "this code never ran"
        if recording.ending is Ending.STOPPED:
            reason = f"this code did not run in the first {recording.drawn} batches"
        for result in validation.fixes:
            if not recording.has_reached(result.candidate.name):
                result.alone.rule(Verdict.NOT_REACHED, reason)
            elif result.candidate.name in found.cut_short:
                result.alone.rule(Verdict.INCONCLUSIVE, _STILL_LISTING)
        return [result for result in validation.fixes if not result.alone.ruling]

    def _measurement(self, results: Sequence[FixResult]) -> Measurement:
        """With its data checked."""
        version = _version(results)
        if version not in self._measurements:
            self._measurements[version] = Measurement(tuple(each.candidate for each in results))
            self._data.check(self._measurements[version])
        return self._measurements[version]

    def _fully_checked(self, results: Sequence[FixResult]) -> Measurement:
        measurement = self._measurement(results)
        self._data.check_fully(measurement)
        if not (measurement.data or measurement.ruling):
            measurement.rule(Verdict.INCONCLUSIVE, measurement.reason)
        return measurement

    def _time(self, duels: dict[tuple[Version, Version], Duel]) -> None:
        plans = {
            version: Plan(
                batches=self._survey.timed_for(version), sources=self._data.sources[version]
            )
            for sides in duels
            for version in sides
        }
        for version, recording in self._trials.time(plans, duels).items():
            if not version:
                raise ProgramError(recording)
            rule_failed(self._measurements[version], recording)

    def _try_among_others(self, sound: list[FixResult]) -> None:
        """A fix can hide behind another fault: leave it out of all the fixes, and compare."""
        harmless = (Verdict.NO_GAIN, Verdict.INCONCLUSIVE)
        pool = [r for r in sound if r.alone.data and (r.gains or r.alone.verdict in harmless)]
        pool = [result for result in pool if not result.lacks_evidence]
        doubtful = [result for result in pool if not result.is_recommended]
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
        if recommended[1:] and self._fully_checked(recommended).ruling:
            self._keep_compatible(recommended)
        gaining = [result for result in sound if result.gains]
        if gaining[1:]:
            combined = self._validation.combined = self._fully_checked(gaining)
            if not combined.ruling:
                self._time({((), _version(gaining)): combined.duel})

    def _keep_compatible(self, recommended: list[FixResult]) -> None:
        """Whatever `--apply` writes has been run as a whole."""
        kept = recommended[:1]
        for result in recommended[1:]:
            together = self._fully_checked([*kept, result])
            if together.ruling:
                result.conflict = together
            else:
                kept.append(result)


def _version(results: Iterable[FixResult]) -> Version:
    return tuple(result.candidate.name for result in results)


def _undrawn(recording: Recording) -> list[str]:
    places = dict.fromkeys(
        at(loader.place)
        for trace in recording.traces
        for loader in trace.loaders
        if not loader.starters
    )
    advice = "Raise --max-batches, or validate a function that returns it."
    return [f"The runs ended before the loader at {each} was used. {advice}" for each in places]
