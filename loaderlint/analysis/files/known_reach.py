"""What each file's datasets reach, kept between runs with the lookups that it rests on.

Even a file with no pipeline code has to ask whether a dataset reaches it. In a large package the
answer takes hundreds of files to find, and few edits change it.
"""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loaderlint.analysis.files.module import Module
    from loaderlint.analysis.files.project import Project

Reached = dict[str, set[int]]
"""The starts of top-level blocks, by their file."""


class Trace:
    """The lookups behind one answer."""

    __slots__ = ("misses", "parts", "read")

    def __init__(self) -> None:
        self.read: set[str] = set()
        """Files of which any change may matter."""
        self.misses: list[tuple[str, str]] = []
        """A file and a name that it does not bind. Nothing else in that file matters."""
        self.parts: list[Trace] = []

    def lookups(self) -> dict[str, list[str] | None]:
        """For each file the names that it missed, or None if it was read."""
        missed = defaultdict(set)
        read: set[str] = set()
        seen, pending = {self}, [self]
        while pending:
            trace = pending.pop()
            read |= trace.read
            for path, name in trace.misses:
                missed[path].add(name)
            pending += set(trace.parts) - seen
            seen.update(trace.parts)
        return {path: sorted(names) for path, names in missed.items()} | dict.fromkeys(read)


def may_bind(module: Module, name: str) -> bool:
    return module.has_star_import or (module.holds(name) and name in module.names)


class KnownReach:
    """The rows must come from a project with the same files and imports."""

    def __init__(self, project: Project, read_rows: Callable[[], dict[str, str]]) -> None:
        self._project = project
        self._read_rows = read_rows
        self.is_changed = False

    @cached_property
    def rows(self) -> dict[str, str]:
        """Each is a text of its own, so that only those asked for are decoded."""
        return self._read_rows()

    def get(self, key: str) -> Reached | None:
        if key not in self.rows:
            return None
        reached, lookups = json.loads(self.rows[key])
        if not all(self._holds(path, *lookup) for path, lookup in lookups.items()):
            return None
        self._project.depend_on_files(lookups)
        return {path: set(starts) for path, starts in reached.items()}

    def put(self, key: str, reached: Reached, trace: Trace) -> None:
        lookups = {path: (self._digest(path), names) for path, names in trace.lookups().items()}
        self.rows[key] = json.dumps([reached, lookups], default=sorted)
        self.is_changed = True

    def _holds(self, path: str, digest: str, missed: list[str] | None) -> bool:
        if self._digest(path) == digest:
            return True
        if missed is None or (module := self._project.module(path)) is None:
            return False
        return not any(may_bind(module, name) for name in missed)

    def _digest(self, path: str) -> str:
        entry = self._project.index.entries.get(path)
        return entry.digest if entry else ""
