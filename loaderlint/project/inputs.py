"""Records what a check asks about its project, so that the cache can tell when to check again."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from loaderlint.project.import_graph import ImportGraph
from loaderlint.project.index import digest_of

Query = tuple[str, ...]
"""A kind of question and its arguments, such as `("file", path)`. `Inputs._answer` lists them."""

UNCACHEABLE: Query = ("uncacheable",)
"""Recorded for a result that depends on more than can be listed."""

# Past this many, depending on all that imports join to them is cheaper than listing the files.
MOST_LISTED_FILES = 100


class Inputs:
    """All that analyses may know of a project, besides the text of its files."""

    def __init__(self, graph: ImportGraph) -> None:
        self.graph = graph
        """For the engine. What is asked of it directly is not recorded."""
        self._asked: set[Query] = set()
        self._size = cache(_size_of)
        self._requirements = cache(self._read_requirements)
        self._digest = cache(lambda query: digest_of(ascii(self._answer(query)).encode()))

    def has(self, path: str) -> bool:
        """Whether it is one of the project's files. Its content counts as read."""
        self._asked.add(("file", path))
        return path in self.graph.entries

    def resolve(self, importer: str, dotted: str) -> str | None:
        """The file that one of a file's imports means, or the folder of a namespace package."""
        self._asked.add(("file", importer))
        return self.graph.resolve(importer, dotted)

    def imported_by(self, path: str) -> set[str]:
        """The project's files and folders that this file imports."""
        self._asked.add(("file", path))
        return set(self.graph.imports(path).values())

    def submodule(self, package: str, name: str) -> str | None:
        """The file or folder of `package.name`, whether or not anything imports it."""
        if package.endswith(".py") and not package.endswith("__init__.py"):
            return None
        self._asked.add(("submodule", package, name))
        return self.graph.submodule(package, name)

    def dependents(self, path: str) -> Sequence[str]:
        """A file, then those that import it, directly or not: nearest first."""
        found = self.graph.dependents(path)
        self._asked.add(("dependents" if len(found) <= MOST_LISTED_FILES else "component", path))
        return found

    def dataset_dependents(self, path: str) -> list[str]:
        """Those of the `dependents` that may define datasets or transforms."""
        entries = self.graph.entries
        return [each for each in self.dependents(path) if entries[each].may_define_datasets]

    def loader_builders(self, path: str) -> list[str]:
        """The nearest files that may build a loader, among a file and what it imports."""
        self._asked.add(("builders", path))
        return self.graph.loader_builders(path)

    def importing(self, pattern: str) -> list[str]:
        """The files with an import that a regular expression is found in."""
        self._asked.add(("importing", pattern))
        return self._importing(pattern)

    def has_more_files_than(self, count: int) -> bool:
        """Whether the project is too large for a search of all of it."""
        self._asked.add(("more than", str(count)))
        return len(self.graph.entries) > count

    def all_files(self) -> list[str]:
        """Every file. Adding any file then has the check run again."""
        return self.importing("")

    def file_size(self, path: str) -> int | None:
        """The size of a data file, if it is there."""
        self._asked.add(("size", path))
        return self._size(path)

    def requirements(self, folder: str) -> dict[str, str]:
        """The text of each requirement file that governs a folder."""
        self._asked.add(("requirements", folder))
        return self._requirements(folder)

    @contextmanager
    def recording(self) -> Iterator[set[Query]]:
        """Collect what is asked meanwhile. It counts for an outer recording too."""
        outer, self._asked = self._asked, set()
        asked = self._asked
        try:
            yield asked
        finally:
            self._asked = outer
            local = [query for query in asked if query[0] in ("file", "dependents", "component")]
            if len(local) > MOST_LISTED_FILES:
                asked.difference_update(local)
                asked.update(("component", self.graph.component(q[1])[0]) for q in local)
            self.depend_on(asked)

    def depend_on(self, queries: Iterable[Query]) -> None:
        """Count an earlier recording for the current one."""
        self._asked.update(queries)

    def digest(self, queries: Iterable[Query]) -> str:
        """A digest of today's answers. While it stays the same, so do the findings."""
        return digest_of("".join(map(self._digest, queries)).encode())

    def _answer(self, query: Query) -> object:
        graph = self.graph
        match query:
            case "file", path:
                return path in graph.entries and (graph.entries[path].digest, graph.imports(path))
            case "component", path:
                members = graph.component(path)
                if path != members[0]:
                    return self._digest(("component", members[0]))
                return [(each, self._digest(("file", each))) for each in members]
            case "dependents", path:
                files = (each for each in graph.dependents(path) if each in graph.entries)
                return [(each, graph.entries[each].may_define_datasets) for each in files]
            case "builders", path:
                return graph.loader_builders(path)
            case "submodule", package, name:
                return graph.submodule(package, name)
            case "importing", pattern:
                return self._importing(pattern)
            case "more than", count:
                return len(graph.entries) > int(count)
            case "size", path:
                return self._size(path)
            case "requirements", folder:
                return self._requirements(folder)
        raise ValueError(query)

    def _importing(self, pattern: str) -> list[str]:
        search = re.compile(pattern).search
        return [path for path, entry in self.graph.entries.items() if search(entry.imports)]

    def _read_requirements(self, folder: str) -> dict[str, str]:
        from loaderlint.project.requirements import requirement_files

        return requirement_files(folder, self.graph.root)


def _size_of(path: str) -> int | None:
    try:
        return os.path.getsize(path) if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None
