"""Follows a name through imports to the blocks that define it, by text alone."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from loaderlint.project.import_graph import ALWAYS_LIBRARIES
from loaderlint.project.project import Project
from loaderlint.source.blocks import Block
from loaderlint.source.module import Module

_ATTRIBUTE = re.compile(r"\.\s*(\w+)")
_MOST_IMPORTS = 4


class Definition(NamedTuple):
    """A top-level block, and its file."""

    module: Module
    block: Block


def resolvable(module: Module, words: set[str]) -> set[str]:
    """Those of the words that the file may define or import."""
    return words if "*" in module.imports else words & module.names


def named_in(project: Project, definition: Definition) -> set[Definition]:
    """The definitions that a block names."""
    module, block = definition

    def find() -> set[Definition]:
        names = resolvable(module, block.words)
        return {
            each for name in names for each in definitions_of(project, module, name, block.text)
        }

    return project.remember(("named in", block), find)


def definitions_of(project: Project, module: Module, name: str, code: str) -> Iterator[Definition]:
    """What a name in `code` may stand for. For a module, each member that `code` may ask of it."""
    # Breadth first, so that each name of each file is met once, by its shortest route.
    pending = [(module, name, 0)]
    seen = {(module, name)}
    for at, sought, depth in pending:
        if not (at.has_star_import or (at.holds(sought) and sought in at.names)):
            continue
        yield from (Definition(at, block) for block in at.definitions.get(sought, ()))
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


def _imported(project: Project, module: Module, dotted: str) -> Module | None:
    path = project.index.resolve(module.path, dotted)
    return project.module(path) if path else None
