"""The findings in the files that a program loads, and the program with their fixes in it."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from loaderlint.engine import runner
from loaderlint.engine.finding import Finding, Fix
from loaderlint.engine.session import Session
from loaderlint.source.document import Document
from loaderlint.source.edits import shift

# These rules are about the source itself. Their fixes change nothing that runs.
_GENERAL_RULES = "LL0"
WHOLE_PASSES = "LL103"
"""The rule for passes whose batches are thrown away."""

Watches = dict[str, dict[str, tuple[int, list[int]]]]


class Candidate(NamedTuple):
    name: str
    """Unique in a validation."""
    finding: Finding
    fix: Fix
    document: Document


class CompositionError(Exception):
    """Some fixes cannot be applied, or not together."""


def program_findings(session: Session, loaded: Iterable[str]) -> tuple[list[Finding], list[str]]:
    """The findings in these files and in what they may import, and loaderlint's own errors."""
    results = [each.result for each in runner.run(session, with_imports(session, loaded))]
    findings = (finding for result in results for finding in result.findings)
    return (
        [finding for finding in findings if not finding.code.startswith(_GENERAL_RULES)],
        [error for result in results for error in result.errors],
    )


def with_imports(session: Session, loaded: Iterable[str]) -> list[str]:
    """A run that stops early has not loaded what is imported later."""
    pending = sorted(loaded)
    seen: dict[str, str] = {}
    while pending:
        path = pending.pop()
        if os.path.realpath(path) in seen or not os.path.isfile(path):
            continue
        seen[os.path.realpath(path)] = path
        index = session.project_of(path).index
        if entry := index.entries.get(path):
            pending += filter(None, (index.resolve(path, name) for name in entry.imports.split()))
    return sorted(
        path for path in seen.values() if not session.settings_for(path).excludes_above(path)
    )


def candidates_among(findings: Iterable[Finding]) -> list[Candidate]:
    documents: dict[str, Document] = {}
    candidates: list[Candidate] = []
    for finding in findings:
        if finding.fix:
            path = finding.location.path
            document = documents[path] = documents.get(path) or Document.read(path)
            candidates.append(Candidate(str(len(candidates)), finding, finding.fix, document))
    return candidates


def fixed_documents(session: Session, chosen: Iterable[Candidate]) -> dict[Document, Document]:
    """Each file that changes, and what it becomes."""
    by_document: dict[Document, list[Finding]] = defaultdict(list)
    for candidate in chosen:
        by_document[candidate.document].append(candidate.finding)
    documents = {}
    for document, findings in by_document.items():
        fixed = session.fix_only(document, findings)
        if fixed.remaining.errors:
            raise CompositionError("; ".join(fixed.remaining.errors))
        documents[document] = fixed.document
    return documents


def sources_of(documents: Iterable[Document]) -> dict[str, str]:
    return {os.path.realpath(each.path): each.text for each in documents}


def watch_findings(candidates: Collection[Candidate]) -> Watches:
    """For the program as written."""
    watches: Watches = defaultdict(dict)
    for name, finding, _, document in candidates:
        watches[os.path.realpath(document.path)][name] = (finding.location.start.row, [])
    return dict(watches)


def watch_fix(candidate: Candidate, fixed: Document) -> Watches:
    """For the program with this one fix."""
    name, finding, fix, document = candidate
    changed: set[int] = set()
    for edit in fix.edits:
        if edit.text.strip():
            start = shift(edit.start, (other for other in fix.edits if other is not edit))
            first = start + len(edit.text) - len(edit.text.lstrip())
            last = start + len(edit.text.rstrip())
            changed.update(range(fixed.position(first).row, fixed.position(last).row + 1))
    start = finding.location.span.start
    start = next((edit.start for edit in fix.edits if edit.start <= start < edit.end), start)
    row = fixed.position(shift(start, fix.edits)).row
    return {os.path.realpath(document.path): {name: (row, sorted(changed))}}
