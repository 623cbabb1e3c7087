"""Resolves imported and module-level names across the project's files."""

from __future__ import annotations

from typing import TYPE_CHECKING

from loaderlint.analysis import bindings, library
from loaderlint.analysis.index import ALWAYS_LIBRARIES
from loaderlint.analysis.module import Module
from loaderlint.analysis.values import NOTHING, Kind, Value, Values, just
from loaderlint.source.imports import Import

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

_STAR_EXPORTS = {
    "torch.utils.data": ("Loader", "Dataset", "Sampler", "Subset", "_split", "_worker_info"),
    "itertools": ("cycle", "islice", "chain", "count"),
    "tqdm": ("tqdm", "trange"),
}


class Names:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._project = facts.project
        self._open: set[tuple[str, str]] = set()

    def lookup(self, module: Module, name: str) -> Values:
        """A module-level name, as another file sees it. Empty if the module has none."""
        if (module.path, name) in self._open:
            return NOTHING
        self._open.add((module.path, name))
        try:
            targets = bindings.final(bindings.global_bindings(module, name))
            imported = self.imported(module, name) if name in module.imports or not targets else ()
        finally:
            self._open.remove((module.path, name))
        return Values.union([imported, *map(self._facts.values.assigned, targets)])

    def member(self, path: str, name: str) -> Values:
        """`name` in a project module or package."""
        module = self._project.module(path)
        if module and (found := self.lookup(module, name)):
            return found
        submodule = self._project.index.submodule(path, name)
        return just(Value(Kind.MODULE, name=submodule)) if submodule else NOTHING

    def imported(self, module: Module, name: str) -> Values:
        if name in module.imports:
            return Values.union(self._target(module, each) for each in module.imports[name])
        for star in reversed(module.imports.get("*", ())):
            if path := self._project.index.resolve(module.path, star.module):
                if (origin := self._project.module(path)) and (found := self.lookup(origin, name)):
                    return found
            elif name.endswith(_STAR_EXPORTS.get(star.module, ())):
                return _library(f"{star.module}.{name}")
        return NOTHING

    def _target(self, module: Module, statement: Import) -> Values:
        if statement.module.partition(".")[0] in ALWAYS_LIBRARIES:
            return _library(statement.target)
        resolve = self._project.index.resolve
        path = resolve(module.path, statement.module)
        is_whole_module = f"{statement.module}.".startswith(f"{statement.target}.")
        if path and is_whole_module:
            top = resolve(module.path, statement.target)
            return just(Value(Kind.MODULE, name=top)) if top else _library(statement.target)
        if path and (found := self.member(path, statement.target.rpartition(".")[2])):
            return found
        return _library(statement.target)


def _library(name: str) -> Values:
    return just(Value(Kind.LIBRARY, name=library.canonical(name)))
