"""Where `check` gets its code, and where changed code goes: files, or the standard streams."""

import os
import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property

from loaderlint.cli.printing import tell
from loaderlint.cli.progress import progress_bar
from loaderlint.engine import runner
from loaderlint.engine.errors import collecting_failure
from loaderlint.engine.finding import FileResult, Finding
from loaderlint.engine.runner import Fixes, Outcome
from loaderlint.engine.session import Session
from loaderlint.engine.targets import find_targets, is_forced_out
from loaderlint.project.discovery import display_path
from loaderlint.report.summary import Tally
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError, UnwritableError
from loaderlint.source.writing import write_atomically


class Source(ABC):
    """The code that one `check` is about."""

    def __init__(self, session: Session, paths: Sequence[str], quiet: bool) -> None:
        self.session = session
        self.quiet = quiet
        self.errors: list[str] = []
        """They make the run exit 2."""
        self._paths = paths

    @property
    def folder(self) -> str:
        """The folder whose settings govern the run as a whole: output and fixing."""
        paths = map(os.path.abspath, self._paths)
        try:
            return os.path.commonpath(
                [p if os.path.isdir(p) else os.path.dirname(p) for p in paths]
            )
        except ValueError:
            return os.getcwd()

    @abstractmethod
    def check(self, fixes: Fixes) -> list[Outcome]: ...

    @abstractmethod
    def read(self, path: str) -> Document: ...

    @abstractmethod
    def _write(self, outcome: Outcome) -> None: ...

    def settle(self, outcomes: list[Outcome], *, write: bool) -> tuple[list[Finding], Tally]:
        """Write the changes if asked to. Returns the findings that are left, and what was fixed."""
        findings: list[Finding] = []
        tally = Tally()
        for outcome in outcomes:
            result = outcome.result
            try:
                if write:
                    self._write(outcome)
                if change := outcome.change:
                    tally.add(result.findings, change.applied, change.remaining.findings)
                    result = change.remaining
            except UnwritableError as error:
                self.errors.append(f"{display_path(outcome.path)}: not changed: {error}")
            findings += result.findings
            self.errors += result.errors
        return findings, tally


class Files(Source):
    """Files and folders on disk."""

    def check(self, fixes: Fixes) -> list[Outcome]:
        session = self.session
        targets = find_targets(session, self._paths)
        for path in targets.missing:
            is_special = os.path.exists(path)
            cause = "it is not a regular file" if is_special else "there is no such file or folder"
            self.errors.append(f"{path}: {cause}")
        if not targets.files:
            # A mistyped selector is worth reporting even so.
            session.settings_in(self.folder).rules(session.catalogue())
            if not (self.quiet or self.errors):
                tell("there are no Python files or notebooks to check")
        with progress_bar(len(targets.files), is_wanted=not self.quiet) as advance:
            outcomes = runner.run(session, targets.files, fixes, advance, needs_edits=False)
        for path, cause in targets.unreadable.items():
            outcomes.append(Outcome(path, session.unreadable(path, cause)))
        return outcomes

    def read(self, path: str) -> Document:
        return Document.read(path)

    def _write(self, outcome: Outcome) -> None:
        if change := outcome.change:
            write_atomically(outcome.path, change.after, expected=change.before)


class StandardInput(Source):
    """One file's code on standard input. Its changed code goes to standard output."""

    def __init__(
        self, session: Session, name: str | None, ignored: Sequence[str], quiet: bool
    ) -> None:
        self._path = os.path.abspath(name or "-")
        super().__init__(session, [self._path], quiet)
        for path in ignored:
            if path != "-" and os.path.abspath(path) != self._path:
                tell(f"{path}: not checked, since the code comes from standard input")

    def check(self, fixes: Fixes) -> list[Outcome]:
        session, path = self.session, self._path
        if is_forced_out(session, path):
            return [Outcome(path, FileResult([], []))]
        # A traceback would exit 1, and an editor would take no output for the fixed source.
        errors: list[str] = []
        with collecting_failure(path, errors):
            try:
                document = self.read(path)
                result = session.check_document(document)
            except UnreadableError as error:
                return [Outcome(path, session.unreadable(path, str(error)))]
            return [runner.fix_document(session, document, result, fixes)]
        return [Outcome(path, FileResult([], errors))]

    def read(self, path: str) -> Document:
        return Document(path, self._data)

    def _write(self, outcome: Outcome) -> None:
        # An editor replaces its buffer with this, so it is written even if nothing changed.
        sys.stdout.buffer.write(outcome.change.after if outcome.change else self._data)
        sys.stdout.buffer.flush()

    @cached_property
    def _data(self) -> bytes:
        return sys.stdin.buffer.read() if sys.stdin else b""
