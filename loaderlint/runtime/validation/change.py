"""Judges a change made by hand: the working tree against a git revision."""

import contextlib
import os
import re
from dataclasses import replace

from loaderlint.engine.errors import UsageError
from loaderlint.project.discovery import display_path
from loaderlint.runtime.hardware import Hardware
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.recording import Ending, Recording
from loaderlint.runtime.timing import Duel
from loaderlint.runtime.trials import ProgramError, Trials, failure
from loaderlint.runtime.validation import leaks
from loaderlint.runtime.validation.batches import Comparer, Data
from loaderlint.runtime.validation.comparison import Comparison, Subject, Tried
from loaderlint.runtime.validation.coverage import place_of
from loaderlint.runtime.validation.custom_loaders import with_custom_loaders
from loaderlint.runtime.validation.outline import Outline
from loaderlint.runtime.validation.reach import Reach
from loaderlint.runtime.validation.resampling import UNDECIDED
from loaderlint.runtime.validation.results import (
    OUT_OF_TIME,
    Against,
    Measurement,
    Validation,
    Verdict,
)
from loaderlint.runtime.validation.revision import Revision
from loaderlint.runtime.validation.survey import Survey, first_survey
from loaderlint.runtime.validation.tours import Route, Tours
from loaderlint.runtime.validation.values import Values
from loaderlint.runtime.validation.version import Version
from loaderlint.runtime.visits import Visit
from loaderlint.runtime.wording import at
from loaderlint.source.errors import UnreadableError

# Nothing is known of a rewrite, so it gets more time for whole epochs than a fix: and more again
# where only a whole epoch can show that it holds the same samples.
_THOROUGHNESS, _LAST_THOROUGHNESS = 3, 20
_ENVIRONMENT = re.compile("environ|putenv|dotenv")
_NO_LOADER = (
    "drew no batch that could be observed. Batches are seen when they come from a DataLoader, or"
    " from a class or generator function with `loader` or `batches` in its name"
)


def against_of(revision: Revision) -> Against:
    return Against(revision.name, revision.commit, revision.paths)


class Change:
    """The measurement of the working tree against one revision."""

    def __init__(
        self,
        revision: Revision,
        trials: Trials,
        *,
        batches: int | None,
        tolerance: float,
        may_resample: bool,
    ) -> None:
        self._revision, self._trials = revision, trials
        self._batches, self._may_resample = batches, may_resample
        scratch = trials.launcher.scratch
        self._comparer = Comparer(Values(scratch.values), tolerance, is_rewrite=True)
        self._notes: list[str] = []
        self._leaked: list[str] = []
        before = self._runnable(Version(files=revision.export(scratch.new_private_folder())))
        self._before, self._after = with_custom_loaders(
            before, Version(), revision.paths, revision.scripts()
        )

    def validate(self) -> Validation:
        survey = self._first_survey()
        first = survey.recording
        validation = Validation(self._trials.launcher.program.typed, Hardware.of(first))
        validation.against, validation.output = against_of(self._revision), first.output
        validation.change = measurement = self._measure(validation, survey)
        if self._leaked and not measurement.ruling:
            measurement.data = None
            why = (
                f"the run of {self._revision.name} opened the working tree's"
                f" {display_path(self._leaked[0])}, as native code does when it is given an"
                " absolute path. Use a relative one, or --protection overlay"
            )
            measurement.rule(Verdict.INCONCLUSIVE, why)
        validation.notes += self._notes
        return validation.concluded(self._trials)

    def _runnable(self, version: Version) -> Version:
        """The command must find its script in the revision too, also if that was renamed since."""
        files, program = dict(version.files), self._trials.launcher.program
        for word in program.argv:
            path = os.path.realpath(word.rpartition(":")[0] if ".py:" in word else word)
            if path in self._revision.renamed:
                files[path] = files[self._revision.renamed[path]]
            elif files.get(path, path) is None and path.endswith((".py", ".ipynb")):
                raise UsageError(
                    f"{display_path(path)} does not exist in {self._revision.name}, so the command"
                    " cannot run there. If it was renamed, tell git with `git add`. If it only"
                    " drives the code to compare, commit it or have git ignore it"
                )
        version, sources = replace(version, files=files), {}
        for path in program.sources.keys() & files.keys():
            with contextlib.suppress(OSError, UnreadableError):
                sources[path] = version.text_of(path)
        return replace(version, sources=sources)

    def _first_survey(self) -> Survey:
        """Untracked files are part of the change, unless the revision cannot run without them."""
        data = self._revision.untracked_data
        try:
            survey = self._survey()
            if survey.recording.drawn or not data:
                return survey
        except ProgramError as error:
            if not data or error.recording.ending is not Ending.CRASHED:
                raise
        files = {path: each for path, each in self._before.files.items() if path not in set(data)}
        self._before = replace(self._before, files=files)
        self._notes.append(
            f"{self._revision.name} does not run without the untracked files, such as"
            f" {display_path(data[0])}, so both versions saw those that are not Python."
            " To save that run, have git ignore your data."
        )
        return self._survey()

    def _survey(self) -> Survey:
        isolation = self._trials.launcher.isolation
        settings = [path for path in self._before.files if not path.endswith((".py", ".ipynb"))]
        try:
            with leaks.watching(settings if isolation and isolation.is_mirrored else ()) as opened:
                survey = first_survey(self._trials, self._before, self._batches)
        except ProgramError as error:
            raise ProgramError(error.recording, f"as it is in {self._revision.name}") from None
        self._leaked = opened
        return survey

    def _measure(
        self, validation: Validation, survey: Survey, *, is_retry: bool = False
    ) -> Measurement:
        measurement = Measurement()
        if not survey.recording.drawn:
            measurement.rule(
                Verdict.NOT_REACHED, f"in {self._revision.name} the program {_NO_LOADER}"
            )
            return measurement
        self._trials.progress("Running the working tree")
        # As far as the revision went, so that it shows the same loops.
        is_whole = survey.recording.ending is Ending.FINISHED
        plan = Plan(batches=survey.recording.drawn + is_whole, digests=True)
        plain = self._trials.introduce(self._after.running(plan), is_fresh=self._sets_variables())
        if not (plain.is_complete and plain.drawn):
            _rule_failed(measurement, plain)
            return measurement
        for thoroughness in (_THOROUGHNESS, _LAST_THOROUGHNESS):
            comparison, subject = self._comparison(survey.recording, plain, thoroughness)
            tried = comparison.tour(subject)
            if not is_retry and self._set_aside(tried):
                survey = self._survey() if self._before.set_up_loaders else survey
                return self._measure(validation, survey, is_retry=True)
            measurement = Measurement()
            comparison.judge(measurement, subject, tried)
            if not (self._may_resample and measurement.reason.endswith(UNDECIDED.text)):
                break
        validation.take_in(comparison.reference.recording, comparison.notes)
        if measurement.data or comparison.self_difference:
            validation.is_deterministic = not comparison.self_difference
        if measurement.data is Data.IDENTICAL and not self._has_loaded_change(tried):
            self._notes.append(
                "The program imported none of the changed files. Does it use an installed copy?"
            )
        if not measurement.ruling:
            validation.timed_batches = survey.timed
            self._time(measurement, survey.timed, tried)
        return measurement

    def _has_loaded_change(self, tried: Tried) -> bool:
        """Or may have, as a file that is not Python is read unseen."""
        loaded = set(map(os.path.realpath, tried.reference.recording.files | tried.after.files))
        return any(path in loaded or not path.endswith(".py") for path in self._revision.paths)

    def _sets_variables(self) -> bool:
        """Whether the new code may configure torch before importing it, which a fork would miss."""
        texts = Outline(self._revision.paths, self._after).texts.values()
        return any(map(_ENVIRONMENT.search, texts))

    def _comparison(
        self, before: Recording, after: Recording, thoroughness: int
    ) -> tuple[Comparison, Subject]:
        routes, reaches = [], []
        for version, plain in ((self._before, before), (self._after, after)):
            outline = Outline(plain.files, version)
            rows = version.custom_loaders
            custom = {s.name for s in outline.statements if s.row in rows.get(s.path, ())}
            reaches.append(Reach(outline, custom=custom))
            routes.append(Route.of(version, outline, reaches[-1:], plain))
        tours = Tours(
            self._trials, routes[0], reaches[:1], before, inspects=True, thoroughness=thoroughness
        )
        subject = Subject(
            "the working tree",
            replace(routes[1], watches={}),
            reaches[:1],
            may_resample=self._may_resample,
        )
        return Comparison(self._trials, tours, self._comparer, before), subject

    def _set_aside(self, tried: Tried) -> bool:
        """A loader that only one version uses may prepare data, so is left whole and untimed."""
        matched = [pair for pair in tried.pairs if pair.after and pair.before.visit.passes]
        if not matched:
            return False
        earlier = tried.pairs[: tried.pairs.index(matched[0])]
        old = _lines(
            [pair.before.visit for pair in earlier], [pair.before.visit for pair in matched]
        )
        new = _lines(tried.surplus, [pair.shown for pair in matched])
        self._before = replace(self._before, set_up_loaders=old)
        self._after = replace(self._after, set_up_loaders=new)
        self._notes += (
            f"The loader at {at(place_of(visit))} is new, and was taken for set-up."
            for visit in tried.surplus
            if new
        )
        return bool(old or new)

    def _time(self, measurement: Measurement, batches: int, tried: Tried) -> None:
        """With another batch size, the versions are timed over the same number of samples."""
        counts = [batches, batches]
        first = tried.pairs[0]
        if measurement.data is Data.RESAMPLED and first.after:
            was, now = (side.visit.batches[0][1].size for side in (first.before, first.after))
            counts[1] = max(1, round(batches * was / now)) if was and now else batches
        versions = self._before, self._after
        plans = {v: v.running(Plan(batches=n)) for v, n in zip(versions, counts, strict=True)}
        measurement.duel = Duel(decides=bool(measurement.data), memory_decides=False)
        failed = self._trials.time(plans, {versions: measurement.duel})
        if self._before in failed:
            raise ProgramError(failed[self._before], f"as it is in {self._revision.name}")
        if self._after in failed:
            _rule_failed(measurement, failed[self._after])


def _lines(visits: list[Visit], matched: list[Visit]) -> frozenset[str]:
    """Those of the lines that build these loaders which build none of the matched ones."""
    places = {place_of(each) for each in visits} - {place_of(each) for each in matched}
    return frozenset(f"{path}:{row}" for path, row in places if path)


def _rule_failed(measurement: Measurement, recording: Recording) -> None:
    has_begun = any(trace.waits for trace in recording.processes.values())
    if recording.ending is Ending.TIMED_OUT:
        measurement.rule(Verdict.INCONCLUSIVE, OUT_OF_TIME)
    elif recording.ending is not Ending.CRASHED and not has_begun:
        measurement.rule(Verdict.NOT_REACHED, f"the working tree {_NO_LOADER}")
    else:
        measurement.rule(Verdict.BROKEN, f"the program {failure(recording)}", recording.output)
