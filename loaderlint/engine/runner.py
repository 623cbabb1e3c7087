"""Checks and fixes many files: from the cache where it holds, and on all cores where it pays."""

import gc
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from itertools import chain
from typing import Literal, NamedTuple

from loaderlint.engine.errors import collecting_failure
from loaderlint.engine.finding import FileResult, Finding
from loaderlint.engine.fixing import is_fixable
from loaderlint.engine.schedule import batches_of
from loaderlint.engine.session import Session
from loaderlint.project.discovery import display_path
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError

Fixes = Literal["none", "safe", "all"]

_FILES_PER_WORKER = 60
_JOBS_VARIABLE = "LOADERLINT_JOBS"


class Change(NamedTuple):
    """A fixed file, not yet written."""

    before: bytes
    after: bytes
    applied: list[Finding]
    remaining: FileResult


class Outcome(NamedTuple):
    """What checking, and perhaps fixing, one file gave."""

    path: str
    result: FileResult
    """For the file as it was read."""
    change: Change | None = None
    cache_row: str | None = None


def run(
    session: Session,
    paths: Sequence[str],
    fixes: Fixes = "none",
    on_progress: Callable[[], None] = lambda: None,
    *,
    needs_edits: bool = True,
) -> list[Outcome]:
    """One outcome for each path, in order. No user's file is written.

    Unless it `needs_edits`, findings that are only to be reported may have fixes without them.
    """
    outcomes: dict[str, Outcome] = {}
    for path in paths:
        findings = session.cached_findings(path)
        if findings is None or _has_work(findings, fixes):
            continue
        if not (needs_edits and any(finding.fix for finding in findings)):
            outcomes[path] = Outcome(path, FileResult(findings, []))
            on_progress()
    stale = [path for path in paths if path not in outcomes]
    for outcome in _compute(session, stale, fixes):
        outcomes[outcome.path] = outcome
        if outcome.cache_row and (cache := session.cache_of(outcome.path)):
            cache.put(outcome.path, outcome.cache_row)
        on_progress()
    session.save_caches()
    return [outcomes[path] for path in paths]


def fix_document(session: Session, document: Document, result: FileResult, fixes: Fixes) -> Outcome:
    """Apply the allowed fixes among a document's findings. Nothing is written."""
    if not _has_work(result.findings, fixes):
        return Outcome(document.path, result)
    errors = list(result.errors)
    with collecting_failure(document.path, errors):
        fixed = session.fix_all(document, unsafe=fixes == "all")
        if not fixed.applied:
            return Outcome(document.path, fixed.remaining)
        change = Change(document.data, fixed.document.data, fixed.applied, fixed.remaining)
        return Outcome(document.path, result, change)
    return Outcome(document.path, FileResult(result.findings, errors))


def _has_work(findings: Sequence[Finding], fixes: Fixes) -> bool:
    return fixes != "none" and any(is_fixable(f, unsafe=fixes == "all") for f in findings)


def _compute(session: Session, paths: Sequence[str], fixes: Fixes) -> Iterator[Outcome]:
    jobs = min(_cores(), len(paths) // _FILES_PER_WORKER) if hasattr(os, "fork") else 1
    batches = (
        batches_of(session, paths, jobs or 1) if len(paths) > _FILES_PER_WORKER else [[*paths]]
    )
    work = partial(_process, session, fixes)
    # Scanning trees for cycles would take a third of the run. `Session.trim` collects instead.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        if jobs > 1:
            from loaderlint.engine.parallel import map_in_workers

            # Once here, rather than in each worker.
            import_module("loaderlint.api")
            yield from map_in_workers(work, batches, jobs, _lost)
        else:
            yield from map(work, chain(*batches))
    finally:
        if was_collecting:
            gc.enable()


def _process(session: Session, fixes: Fixes, path: str) -> Outcome:
    errors: list[str] = []
    with collecting_failure(path, errors):
        try:
            result, cache_row = session.check_path(path)
            if _has_work(result.findings, fixes):
                return fix_document(session, Document.read(path), result, fixes)
            return Outcome(path, result, cache_row=cache_row)
        except UnreadableError as error:
            return Outcome(path, session.unreadable(path, str(error)))
        finally:
            session.trim()
    return Outcome(path, FileResult([], errors))


def _lost(path: str) -> Outcome:
    return Outcome(path, FileResult([], [f"{display_path(path)}: the process checking it died"]))


def _cores() -> int:
    if (given := os.environ.get(_JOBS_VARIABLE, "")).isdecimal():
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
