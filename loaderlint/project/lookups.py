"""Follows a name to its definitions by text alone, and records what each answer rests on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import TYPE_CHECKING

from loaderlint.project.index import ALWAYS_LIBRARIES

if TYPE_CHECKING:
    from loaderlint.project.project import Project
    from loaderlint.source.module import Module

_ATTRIBUTE = re.compile(r"\.\s*(\w+)")
_MOST_IMPORTS = 4

Bindings = dict[str, str]
"""The `binding` of some of a file's names."""


class Trace:
    """The lookups behind one answer."""

    __slots__ = ("asked", "known", "parts", "read")

    def __init__(self) -> None:
        self.read: set[str] = set()
        """Files of which any change may matter."""
        self.asked: list[tuple[str, str]] = []
        """A file and a name, of which only the `binding` matters."""
        self.known: dict[str, Bindings] = {}
        """The same for lookups that an earlier run made."""
        self.parts: list[Trace] = []

    def lookups(self, project: Project) -> dict[str, Bindings | None]:
        """What matters of each file; None if all of it does."""
        found: dict[str, Bindings] = defaultdict(dict)
        read: set[str] = set()
        asked: set[tuple[str, str]] = set()
        seen, pending = {self}, [self]
        while pending:
            trace = pending.pop()
            read |= trace.read
            asked.update(trace.asked)
            for path, bindings in trace.known.items():
                found[path].update(bindings)
            pending += set(trace.parts) - seen
            seen.update(trace.parts)
        for path, name in asked:
            if path not in read and (module := project.module(path)):
                found[path][name] = binding(module, name)
        return found | dict.fromkeys(read)

    def defining(
        self, project: Project, module: Module, name: str, code: str
    ) -> Iterator[tuple[Module, str]]:
        """The files that define it, each with its name there.

        For a module, the same for each member that `code` may ask of it.
        """
        # Breadth first, so that each name of each file is met once, by its shortest route.
        pending = [(module, name, 0)]
        seen = {(module, name)}
        for at, sought, depth in pending:
            self.asked.append((at.path, sought))
            if not _may_bind(at, sought):
                continue
            if sought in at.definitions:
                yield at, sought
            for step in _origins(project, at, sought, code) if depth < _MOST_IMPORTS else ():
                if step not in seen:
                    seen.add(step)
                    pending.append((*step, depth + 1))


def _origins(
    project: Project, module: Module, name: str, code: str
) -> Iterator[tuple[Module, str]]:
    """Where the file's imports may bring the name from, one step away."""
    for statement in (*module.imports.get(name, ()), *module.imports.get("*", ())):
        if statement.module.partition(".")[0] in ALWAYS_LIBRARIES:
            continue
        is_star = statement.name == "*"
        whole = statement.module if statement.module.startswith(statement.target) else None
        if not is_star and (found := _imported(project, module, whole or statement.target)):
            yield from ((found, word) for word in set(_ATTRIBUTE.findall(code)))
        elif not whole and (found := _imported(project, module, statement.module)):
            yield found, name if is_star else statement.target.rpartition(".")[2]


def binding(module: Module, name: str) -> str:
    """All that `Trace.defining` and `is_callable` can learn of a name in this file."""
    if not _may_bind(module, name):
        return ""
    statements = (*module.imports.get(name, ()), *module.imports.get("*", ()))
    imported = [(each.name, each.target, each.module) for each in statements]
    return f"{name in module.definitions:d}{is_callable(module, name):d}{imported}"


def is_callable(module: Module, name: str) -> bool:
    """Whether it may be a class whose instances can be called."""
    return any(block.has("__call__") for block in module.definitions.get(name, ()))


def _may_bind(module: Module, name: str) -> bool:
    return module.has_star_import or (module.holds(name) and name in module.names)


def _imported(project: Project, module: Module, dotted: str) -> Module | None:
    path = project.index.resolve(module.path, dotted)
    return project.module(path) if path else None
