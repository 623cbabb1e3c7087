"""Keeps a project's index, and each file's findings with everything they depended on."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache, cached_property, partial
from typing import Any

from loaderlint.engine.background import Background
from loaderlint.engine.finding import Finding, Fix, Location, Related, Severity
from loaderlint.engine.store import Store
from loaderlint.project.import_table import Entry, Stored
from loaderlint.project.index import ProjectIndex, digest_of
from loaderlint.project.known_reach import KnownReach
from loaderlint.project.known_searches import KnownSearches, Searches
from loaderlint.project.project import Consulted, Project, requirements_of, size_of
from loaderlint.project.stamps import stamps_below
from loaderlint.source.document import Position
from loaderlint.source.edits import Span

# In bytes: some 1,500 files. A smaller project is listed too quickly to be worth a process.
_LARGE_INDEX = 500_000
# With fewer, the table of imports is made again about as quickly as it is read.
_FILES_WORTH_A_TABLE = 1000
# Reading a few files again next time is quicker than writing a large index now.
_FILES_PER_UNSAVED_CHANGE = 500

Meanwhile = Callable[[Mapping[str, Entry]], None]
"""Work to do while a large project's files are listed. It is given the index as it last was."""


def load_index(
    root: str, store: Store | None, fingerprint: str, meanwhile: Meanwhile | None = None
) -> ProjectIndex:
    is_large = meanwhile and store and store.size("index") > _LARGE_INDEX
    with Background(partial(stamps_below, root), is_worth_it=bool(is_large)) as listing:
        stored: dict[str, Entry] = {}
        shape, table = "", {}
        kept = store.read("index") if store else None
        if kept and kept["fingerprint"] == fingerprint:
            shape, table = kept["shape"], kept["table"]
            stored = {path: Entry(*row) for path, row in kept["entries"].items()}
        if meanwhile and is_large:
            meanwhile(stored)
        stamps = listing.result()
    index = ProjectIndex.build(root, stamps, Stored(stored, table))
    stale = [path for path, entry in index.entries.items() if stored.get(path) is not entry]
    if stored and len(stored) == len(index.entries):
        if all(path in stored and stored[path][2:] == index.entries[path][2:] for path in stale):
            index.shape = shape
    changes = len(stale) + abs(len(stored) - len(index.entries))
    if store and changes > len(stored) // _FILES_PER_UNSAVED_CHANGE:
        table = index.table_to_store() if len(index.entries) >= _FILES_WORTH_A_TABLE else {}
        content = {"shape": index.shape, "entries": index.entries, "table": table}
        store.write("index", {"fingerprint": fingerprint, **content})
    return index


@contextmanager
def keeping_lookups(project: Project, store: Store, fingerprint: str) -> Iterator[None]:
    """Meanwhile, what datasets reach and which files lack a word come from the store, if valid."""
    key = f"{fingerprint} {project.index.shape}"

    def read(name: str, nothing: Any) -> Any:
        kept = store.read(name)
        return kept["content"] if kept and kept["key"] == key else nothing

    reach = project.known_reach = KnownReach(project, partial(read, "reach", {}))
    words = project.known_searches = KnownSearches(
        project.index.entries, lambda: Searches(*read("searches", ({}, {})))
    )
    try:
        yield
    finally:
        project.known_reach = project.known_searches = None
    if reach.is_changed and not project.has_moved_on:
        store.write("reach", {"key": key, "content": reach.rows})
    if words.is_changed and not project.has_moved_on:
        store.write("searches", {"key": key, "content": words.dump()})


class ResultCache:
    """A result holds while the project's files, their imports, and what it read are unchanged.

    Fixes are kept without their edits: what is written is always worked out afresh.
    """

    def __init__(self, store: Store, index: ProjectIndex, fingerprint: str) -> None:
        self._store = store
        self._entries = index.entries
        self._key = f"{fingerprint} {index.shape}"
        self._is_changed = False
        self._requirements = cache(lambda folder: requirements_of(folder, index.root)[1])

    def get(self, path: str, settings_key: str) -> list[Finding] | None:
        match self._results.get(path):
            case [kept, files, digest, dict(sizes), dict(required), list(findings)] if (
                kept == settings_key
                and self._digest(files) == digest
                and all(size_of(each) == size for each, size in sizes.items())
                and all(self._requirements(each) == known for each, known in required.items())
            ):
                return [_finding(*row) for row in findings]
        return None

    def put(
        self, path: str, settings_key: str, consulted: Consulted, findings: list[Finding]
    ) -> None:
        files = None if consulted.files is None else sorted(consulted.files)
        rows = [f._replace(fix=f.fix._replace(edits=())) if f.fix else f for f in findings]
        outside = consulted.sizes, consulted.requirements
        self._results[path] = [settings_key, files, self._digest(files), *outside, rows]
        self._is_changed = True

    def save(self) -> None:
        if self._is_changed:
            self._store.write("results", {"key": self._key, "results": self._results})

    @cached_property
    def _results(self) -> dict[str, Any]:
        match self._store.read("results"):
            case {"key": key, "results": dict(results)} if key == self._key:
                return results
        return {}

    @cached_property
    def _digest_of_all(self) -> str:
        return self._digest(list(self._entries))

    def _digest(self, paths: list[str] | None) -> str:
        if paths is None:
            return self._digest_of_all
        entries = filter(None, map(self._entries.get, paths))
        return digest_of(" ".join(entry.digest for entry in entries).encode())


def _finding(*row: Any) -> Finding:
    code, name, severity, message, location, statement, remedy, related, fix, withheld = row
    return Finding(
        code,
        name,
        Severity(severity),
        message,
        _location(*location),
        Span(*statement),
        remedy,
        tuple(Related(label, _location(*place)) for label, place in related),
        fix and Fix(fix[0], (), fix[2], tuple(fix[3]), *fix[4:]),
        withheld,
    )


def _location(*row: Any) -> Location:
    path, span, start, end, lines = row
    return Location(path, Span(*span), Position(*start), Position(*end), tuple(lines))
