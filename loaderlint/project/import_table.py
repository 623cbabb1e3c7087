"""Which files import a module of each name: the first step in finding a file's importers."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

Imports = dict[str, list[str]]
"""The files that import each dotted path."""


class Entry(NamedTuple):
    """What the index holds of one file."""

    stamp: int | None
    digest: str
    imports: str
    """Every dotted path that the file may import, each followed by a space."""
    has_pipeline_words: bool


class Stored(NamedTuple):
    """An index as an earlier run left it."""

    entries: Mapping[str, Entry]
    table: Mapping[str, str]
    """What `ImportTable.dump` gave for those entries, or nothing."""


class ImportTable:
    """A stored table spares a check of one file the imports of thousands of others."""

    def __init__(self, entries: Mapping[str, Entry], stored: Stored) -> None:
        self._entries = entries
        self._stored = stored
        self._restored: dict[str, Imports] = {}

    def of(self, name: str) -> Imports:
        if name not in self._stored.table:
            return self._whole.get(name, {})
        if name not in self._restored:
            found = self._restored[name] = self._changed.get(name, {})
            for dotted, numbers in json.loads(self._stored.table[name]).items():
                files = filter(None, map(self._unchanged.__getitem__, numbers))
                found.setdefault(dotted, []).extend(files)
        return self._restored[name]

    def dump(self, names: Iterable[str]) -> dict[str, str]:
        """Each name has a text of its own, so that only those asked for are decoded."""
        number_of = {path: number for number, path in enumerate(self._entries)}.__getitem__
        return {
            name: json.dumps({d: [*map(number_of, files)] for d, files in self.of(name).items()})
            for name in names
        }

    @cached_property
    def _whole(self) -> dict[str, Imports]:
        return self._grouped(self._entries)

    @cached_property
    def _unchanged(self) -> list[str | None]:
        """The stored files by their numbers, with None for each that has changed or gone."""
        now = self._entries.get
        return [
            path if now(path) is entry else None for path, entry in self._stored.entries.items()
        ]

    @cached_property
    def _changed(self) -> dict[str, Imports]:
        before = self._stored.entries.get
        return self._grouped(p for p, entry in self._entries.items() if before(p) is not entry)

    def _grouped(self, paths: Iterable[str]) -> dict[str, Imports]:
        found: dict[str, Imports] = defaultdict(dict)
        for path in paths:
            for dotted in self._entries[path].imports.split():
                name = dotted.rpartition(".")[2] or os.path.basename(package_of(path, dotted))
                found[name].setdefault(dotted, []).append(path)
        return found


def package_of(path: str, relative_import: str) -> str:
    for _ in range(len(relative_import) - len(relative_import.lstrip("."))):
        path = os.path.dirname(path)
    return path
