"""The fixes to be measured, and the program's files with some of them applied."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from loaderlint.engine.finding import Finding, Fix
from loaderlint.engine.session import Session
from loaderlint.runtime.notebook_rows import running_row
from loaderlint.runtime.notebook_source import runnable_text
from loaderlint.runtime.validation.version import Version
from loaderlint.source.document import Document
from loaderlint.source.edits import shift

Watches = dict[str, dict[str, tuple[int, list[int]]]]


class Candidate(NamedTuple):
    """A fix that is to be measured."""

    name: str
    """Unique in a validation."""
    finding: Finding
    fix: Fix
    document: Document


class CompositionError(Exception):
    """Some fixes cannot be applied, or not together."""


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
    return {os.path.realpath(each.path): runnable_text(each) for each in documents}


def version_of(documents: Iterable[Document]) -> Version:
    return Version(sources_of(documents))


def watch_findings(candidates: Collection[Candidate]) -> Watches:
    """For the program as written."""
    watches: Watches = defaultdict(dict)
    for name, finding, _, document in candidates:
        row = running_row(document, finding.location.span.start)
        watches[os.path.realpath(document.path)][name] = (row, [])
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
            changed.update(range(running_row(fixed, first), running_row(fixed, last) + 1))
    start = finding.location.span.start
    start = next((edit.start for edit in fix.edits if edit.start <= start < edit.end), start)
    row = running_row(fixed, shift(start, fix.edits))
    return {os.path.realpath(document.path): {name: (row, sorted(changed))}}
