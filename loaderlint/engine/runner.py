"""Checks and fixes many files: from the cache where it holds, and on all cores where it pays."""

import contextlib
import gc
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from importlib import import_module
from itertools import chain, count
from typing import Literal, NamedTuple

from loaderlint.engine.cache import ResultCache, keeping_lookups
from loaderlint.engine.errors import collecting_failure
from loaderlint.engine.finding import FileResult, Finding
from loaderlint.engine.fixing import is_fixable
from loaderlint.engine.session import Session
from loaderlint.project.discovery import display_path
from loaderlint.project.import_table import Entry
from loaderlint.project.project import Consulted
from loaderlint.project.stamps import stamp_of
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError
from loaderlint.source.module import Module

Fixes = Literal["none", "safe", "all"]

_FILES_PER_WORKER = 60
_NODES_WORTH_FREEING = 300_000
_TRIMS_PER_COLLECTION = 16
_trims = count(1)
_JOBS_VARIABLE = "LOADERLINT_JOBS"


class Change(NamedTuple):
    """A fixed file, not yet written."""

    before: bytes
    after: bytes
    applied: list[Finding]
    remaining: FileResult


class Outcome(NamedTuple):
    path: str
    result: FileResult
    """For the file as it was read."""
    change: Change | None = None
    consulted: Consulted | None = None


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
    if len(paths) < _FILES_PER_WORKER and _cores() > 1:
        session.meanwhile = partial(_prepare_to_parse, paths)
    caches = _Caches(session)
    outcomes: dict[str, Outcome] = {}
    for path in paths:
        findings = caches.get(path)
        if findings is None or _has_work(findings, fixes):
            continue
        if not (needs_edits and any(finding.fix for finding in findings)):
            outcomes[path] = Outcome(path, FileResult(findings, []))
            on_progress()
    stale = [path for path in paths if path not in outcomes]
    # A larger run works the reach out once for many files, and maybe in other processes.
    with _keeping_lookups(session, stale if len(stale) < _FILES_PER_WORKER else []):
        for outcome in _compute(session, stale, fixes):
            outcomes[outcome.path] = outcome
            caches.put(outcome)
            on_progress()
    caches.save()
    return [outcomes[path] for path in paths]


def fix_document(session: Session, document: Document, result: FileResult, fixes: Fixes) -> Outcome:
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


@contextlib.contextmanager
def _keeping_lookups(session: Session, paths: Sequence[str]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for project in set(map(session.project_of, paths)):
            if store := session.store(project.root):
                stack.enter_context(
                    keeping_lookups(project, store, session.catalogue().fingerprint)
                )
        yield


def _prepare_to_parse(paths: Sequence[str], stored: Mapping[str, Entry]) -> None:
    """Import the analyses now, if an edited file is all but sure to need them."""
    for path in paths:
        known = stored.get(path)
        if known and known.stamp and known.stamp == stamp_of(path, time.time_ns()):
            continue
        # Whatever is wrong with the file is reported when it is checked.
        with contextlib.suppress(Exception):
            text = Document.read(path).masked
            if "DataLoader(" in text or "__getitem__(" in text:
                _import_analyses()
                return


def _import_analyses() -> None:
    import_module("loaderlint.api")


def _has_work(findings: Sequence[Finding], fixes: Fixes) -> bool:
    return fixes != "none" and any(is_fixable(f, unsafe=fixes == "all") for f in findings)


def _compute(session: Session, paths: Sequence[str], fixes: Fixes) -> Iterator[Outcome]:
    jobs = min(_cores(), len(paths) // _FILES_PER_WORKER) if hasattr(os, "fork") else 1
    chunks, closing = [paths], set()
    if len(paths) >= 2 * _FILES_PER_WORKER:
        from loaderlint.engine.schedule import batches_of

        batches = batches_of(session, paths, jobs)
        chunks = [batch.paths for batch in batches]
        closing = {batch.paths[-1] for batch in batches[:-1] if batch.is_closed}
    work = partial(_process, session, fixes, closing)
    # Trees hold no cycles worth finding; scanning them would take a third of the run.
    was_collecting = gc.isenabled()
    gc.disable()
    try:
        if jobs > 1:
            from loaderlint.engine.parallel import map_in_workers

            if any(session.project_of(path).index.has_pipeline_words(path) for path in paths):
                # Once here, rather than in each worker.
                _import_analyses()
            yield from map_in_workers(work, chunks, jobs, _lost)
        else:
            yield from map(work, chain(*chunks))
    finally:
        if was_collecting:
            gc.enable()


def _process(session: Session, fixes: Fixes, closing: set[str], path: str) -> Outcome:
    errors: list[str] = []
    with collecting_failure(path, errors):
        try:
            result, consulted = session.check_path(path)
            if _has_work(result.findings, fixes):
                return fix_document(session, Document.read(path), result, fixes)
            return Outcome(path, result, consulted=consulted)
        except UnreadableError as error:
            return Outcome(path, session.unreadable(path, str(error)))
        finally:
            _free_memory(session, is_closing=path in closing)
    return Outcome(path, FileResult([], errors))


def _free_memory(session: Session, *, is_closing: bool) -> None:
    # Freeing trees takes longer than fresh memory does, so it waits until many are held.
    if is_closing and Module.nodes_held > _NODES_WORTH_FREEING:
        session.close()
    # Trimming cuts nearly all cycles by hand, so a collection seldom has much to find.
    if session.trim() and next(_trims) % _TRIMS_PER_COLLECTION == 0:
        gc.collect()


def _lost(path: str) -> Outcome:
    return Outcome(path, FileResult([], [f"{display_path(path)}: the process checking it died"]))


def _cores() -> int:
    if (given := os.environ.get(_JOBS_VARIABLE, "")).isdecimal():
        return int(given)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Caches:
    """One result cache for each project in the run."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self._by_root: dict[str, ResultCache | None] = {}

    def get(self, path: str) -> list[Finding] | None:
        # Faults in the settings have to show here, before any worker starts.
        self._session.rules_for(path)
        cache = self._cache(path)
        return cache.get(path, self._key(path)) if cache else None

    def put(self, outcome: Outcome) -> None:
        path = outcome.path
        if outcome.consulted and (cache := self._cache(path)):
            cache.put(path, self._key(path), outcome.consulted, outcome.result.findings)

    def save(self) -> None:
        for cache in filter(None, self._by_root.values()):
            cache.save()

    def _key(self, path: str) -> str:
        return self._session.settings_for(path).cache_key(self._session.rules_for(path))

    def _cache(self, path: str) -> ResultCache | None:
        project = self._session.project_of(path)
        if project.root not in self._by_root:
            # Built here even without a cache, so that forked workers share it.
            index, store = project.index, self._session.store(project.root)
            fingerprint = self._session.catalogue().fingerprint
            self._by_root[project.root] = ResultCache(store, index, fingerprint) if store else None
        return self._by_root[project.root]
