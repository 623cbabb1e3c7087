"""What checking a buffer gave, as diagnostics, code actions and hovers."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from lsprotocol import types
from pygls.uris import from_fs_path

from loaderlint.engine.errors import collecting_failure
from loaderlint.engine.finding import Finding, Severity
from loaderlint.engine.fixing import Fixed
from loaderlint.engine.loading import load_rules
from loaderlint.engine.silencing import silencing_edits
from loaderlint.engine.suppression import UNUSED, named_rules
from loaderlint.report import rule_pages
from loaderlint.server.buffer import Buffer
from loaderlint.source.edits import Span

NAME = "loaderlint"
QUICK_FIX = types.CodeActionKind.QuickFix.value
FIX_ALL = f"{types.CodeActionKind.SourceFixAll.value}.{NAME}"

_SEVERITIES = {
    Severity.ERROR: types.DiagnosticSeverity.Error,
    Severity.WARNING: types.DiagnosticSeverity.Warning,
    Severity.NOTE: types.DiagnosticSeverity.Information,
}


@dataclass
class Review:
    """The result of checking one buffer."""

    buffer: Buffer
    findings: Sequence[Finding] = ()
    failures: Sequence[str] = ()
    """Why the check is incomplete, such as a mistake in the settings."""
    fix_all: Callable[[], Fixed] | None = None
    fix_failures: list[str] = field(default_factory=list)
    """What went wrong in working out code actions, and has not been told yet."""

    def diagnostics(self) -> list[types.Diagnostic]:
        failures, shown = list(self.failures), []
        for finding in self.findings:
            with collecting_failure(self.buffer.path, failures):
                shown.append(self._diagnostic(finding))
        top = types.Range(types.Position(0, 0), types.Position(0, 0))
        failed = [
            types.Diagnostic(top, message, types.DiagnosticSeverity.Error, source=NAME)
            for message in failures
        ]
        return [*failed, *shown]

    def actions(self, within: types.Range, only: Sequence[str] | None) -> list[types.CodeAction]:
        def is_wanted(kind: str) -> bool:
            return not only or any(f"{kind}.".startswith(f"{each}.") or not each for each in only)

        actions: list[types.CodeAction] = []
        if is_wanted(QUICK_FIX):
            for finding in self.findings:
                # By line, since a terminal editor's cursor is often at the start of one.
                place = self._range(finding)
                if place.start.line <= within.end.line and within.start.line <= place.end.line:
                    with collecting_failure(self.buffer.path, self.fix_failures):
                        actions += self._quick_fixes(finding)
        if is_wanted(FIX_ALL) and self._all_fixes:
            edit = types.WorkspaceEdit({self.buffer.uri: self._all_fixes})
            actions.append(types.CodeAction(f"{NAME}: fix all", FIX_ALL, edit=edit))
        return actions

    def hover(self, position: types.Position) -> types.Hover | None:
        """The pages of the rules that are reported here, or named here in a suppression."""
        if self.fix_all is None:
            return None
        named = [(self.buffer.range_of(at), key) for at, key in named_rules(self.buffer.document)]
        places = [*named, *((self._range(finding), finding.code) for finding in self.findings)]
        keys = {key.lower() for place, key in places if place.start <= position <= place.end}
        pages = [
            rule_pages.page(rule)
            for rule in load_rules().values()
            if keys & {rule.code.lower(), rule.name}
        ]
        if not pages:
            return None
        return types.Hover(types.MarkupContent(types.MarkupKind.Markdown, "\n".join(pages)))

    @cached_property
    def _all_fixes(self) -> list[types.TextEdit]:
        with collecting_failure(self.buffer.path, self.fix_failures):
            if self.fix_all and (fixed := self.fix_all()):
                self.fix_failures += (e for e in fixed.remaining.errors if e not in self.failures)
                return self.buffer.text_edits_to(fixed.document) if fixed.applied else []
        return []

    def _quick_fixes(self, finding: Finding) -> Iterator[types.CodeAction]:
        choices = []
        if (fix := finding.fix) and not fix.is_measured:
            label = finding.code if fix.is_safe else f"{finding.code}, unsafe"
            choices.append((f"{fix.message} ({label})", list(fix.edits), fix.is_safe))
        if comment := silencing_edits(self.buffer.document, [finding]):
            choices.append((f"Ignore {finding.code} here", comment, False))
        for title, edits, is_preferred in choices:
            yield types.CodeAction(
                title,
                QUICK_FIX,
                diagnostics=[self._diagnostic(finding)],
                is_preferred=is_preferred,
                edit=types.WorkspaceEdit({self.buffer.uri: self.buffer.text_edits(edits)}),
            )

    def _diagnostic(self, finding: Finding) -> types.Diagnostic:
        buffer = self.buffer
        related = [
            types.DiagnosticRelatedInformation(
                types.Location(buffer.uri, buffer.range_of(place.span))
                if place.path == buffer.path
                else types.Location(from_fs_path(place.path) or "", buffer.range_at(place)),
                label,
            )
            for label, place in finding.related
        ]
        return types.Diagnostic(
            self._range(finding),
            "\n\n".join(filter(None, (finding.message, finding.help, _why_no_action(finding)))),
            _SEVERITIES[finding.severity],
            code=finding.code,
            source=NAME,
            tags=[types.DiagnosticTag.Unnecessary] if finding.code == UNUSED else None,
            related_information=related,
        )

    def _range(self, finding: Finding) -> types.Range:
        """Of a reported loop only the header is underlined."""
        start, end = finding.location.span
        return self.buffer.range_of(Span(start, min(end, finding.statement.end)))


def _why_no_action(finding: Finding) -> str:
    """What stands in for a quick fix. A measured one is never offered as an edit."""
    if finding.fix and finding.fix.is_measured:
        return f"Measured fix: {finding.fix.message}. `loaderlint validate --apply` can write it."
    return f"No fix: {finding.fix_withheld}" if finding.fix_withheld else ""
