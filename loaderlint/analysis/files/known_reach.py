"""What each file's datasets reach, kept between runs with the lookups that it rests on.

Even a file with no pipeline code has to ask whether a dataset reaches it. In a large package the
answer takes hundreds of files to find, and few edits change it.
"""

from __future__ import annotations

import json
from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from loaderlint.analysis.files.lookups import Bindings, Trace, binding

if TYPE_CHECKING:
    from loaderlint.analysis.files.project import Project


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
        answer, lookups = json.loads(self.rows[key])
        if not all(self._holds(path, *lookup) for path, lookup in lookups.items()):
            return None
        self._project.depend_on_files(lookups)
        trace = Trace()
        trace.known = {path: each for path, (_, each) in lookups.items() if each is not None}
        trace.read = lookups.keys() - trace.known.keys()
        return answer, trace

    def put(self, key: str, answer: object, trace: Trace) -> None:
        found = trace.lookups(self._project)
        lookups = {path: (self._digest(path), bindings) for path, bindings in found.items()}
        self.rows[key] = json.dumps([answer, lookups])
        self.is_changed = True

    def _holds(self, path: str, digest: str, bindings: Bindings | None) -> bool:
        if self._digest(path) == digest:
            return True
        if bindings is None or (module := self._project.module(path)) is None:
            return False
        return all(binding(module, name) == old for name, old in bindings.items())

    def _digest(self, path: str) -> str:
        entry = self._project.index.entries.get(path)
        return entry.digest if entry else ""
