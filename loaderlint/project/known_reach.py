"""What each file's datasets reach, kept between runs with the lookups that it rests on.

Even a file with no pipeline code has to ask whether a dataset reaches it. In a large package the
answer takes hundreds of files to find, and few edits change it.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from loaderlint.project.lookups import Bindings, Trace, binding

if TYPE_CHECKING:
    from loaderlint.project.project import Project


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

    def get(self, key: str) -> tuple[Any, Trace] | None:
        """The answer, if it still holds, as JSON gives it back."""
        if key not in self.rows:
            return None
        answer, digests, lookups = json.loads(self.rows[key])
        edited = [path for path, digest in digests.items() if self._digest(path) != digest]
        if not all(self._holds(path, lookups[path]) for path in edited):
            return None
        if edited:
            # Otherwise every later run would have to read them again.
            self._store(key, answer, lookups)
        self._project.depend_on_files(lookups)
        trace = Trace()
        trace.known = {path: each for path, each in lookups.items() if each is not None}
        trace.read = lookups.keys() - trace.known.keys()
        return answer, trace

    def put(self, key: str, answer: object, trace: Trace) -> None:
        self._store(key, answer, trace.lookups(self._project))

    def _store(self, key: str, answer: object, lookups: dict[str, Bindings | None]) -> None:
        digests = {path: self._digest(path) for path in lookups}
        self.rows[key] = json.dumps([answer, digests, lookups])
        self.is_changed = True

    def _holds(self, path: str, bindings: Bindings | None) -> bool:
        if bindings is None or (module := self._project.module(path)) is None:
            return False
        return all(binding(module, name) == old for name, old in bindings.items())

    def _digest(self, path: str) -> str:
        entry = self._project.index.entries.get(path)
        return entry.digest if entry else ""
