"""Resolves imported and module-level names across the project's files."""

from __future__ import annotations

import builtins

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference.evaluator import Evaluator
from loaderlint.analysis.inference.values import (
    NOTHING,
    UNKNOWN,
    Kind,
    Value,
    Values,
    from_library,
    just,
)
from loaderlint.analysis.syntax import module_of
from loaderlint.project.import_graph import ALWAYS_LIBRARIES
from loaderlint.project.project import Project
from loaderlint.source.imports import Import
from loaderlint.source.module import Module


class Names:
    """Resolves a name to a project definition, or to a library's dotted name."""

    def __init__(self, values: Evaluator, project: Project) -> None:
        self._values = values
        self._project = project
        self._open: set[tuple[str, str]] = set()
        self._lacking: set[tuple[str, str]] = set()
        """Where this lookup has been in vain. Star imports may lead to a file in many ways."""
        self._libraries: dict[tuple[Module, str], Values] = {}
        self._library_names: dict[tuple[Module, str], str] = {}

    def library_name(self, node: cst.CSTNode, depth: int = 0) -> str:
        """`numpy.load` for `np.load`; empty for what is not a library's."""
        spelled = syntax.dotted(node)
        if not spelled or (root := syntax.root_name(node)) is None or depth > 3:
            return ""
        module = module_of(root)
        scope = bindings.defining_scope(root)
        is_imported = type(scope) is cst.Module and root.value in module.imports
        if type(scope) is cst.Module and not is_imported and _is_defined(module, root.value):
            return ""
        if is_imported or not (targets := bindings.reaching(root)):
            return self._library_name(module, spelled, 0)
        alias = syntax.assigned_value(targets[0]) if len(targets) == 1 else None
        base = self.library_name(alias, depth + 1) if alias else ""
        return models.canonical(base + spelled[len(root.value) :]) if base else ""

    def unbound(self, module: Module, name: str) -> Values:
        """A name that the file never assigns: an import or a builtin."""
        if known := self._libraries.get((module, name)):
            return known
        found = self.imported(module, name)
        if not found and (predefined := _predefined(name)):
            found = from_library(predefined)
        if not self._open and found.surely(Kind.LIBRARY):
            self._libraries[module, name] = found
        return found or UNKNOWN

    def _library_name(self, module: Module, spelled: str, depth: int) -> str:
        """Follows re-exports through the project's files by their text alone."""
        key = (module, spelled)
        if key not in self._library_names:
            self._library_names[key] = ""
            found = self._exported(module, spelled, depth)
            root, dot, rest = spelled.partition(".")
            if found is None and (known := _predefined(root)):
                found = known + dot + rest
            self._library_names[key] = models.canonical(found or "")
        return self._library_names[key]

    def _exported(self, module: Module, spelled: str, depth: int) -> str | None:
        """None where the module has no such name; empty where it is the project's own."""
        root, dot, rest = spelled.partition(".")
        if depth > 4:
            return None
        if _is_defined(module, root) and root not in module.imports:
            return ""
        for statement in module.imports.get(root, ())[-1:]:
            full = statement.target + dot + rest
            if not (path := self._origin(module, statement)):
                return full
            origin = self._project.module(path)
            inside = full[len(statement.module) :].lstrip(".")
            return (self._exported(origin, inside, depth + 1) if origin else None) or ""
        for star in reversed(module.imports.get("*", ())):
            if path := self._origin(module, star):
                origin = self._project.module(path)
                if origin and (found := self._exported(origin, spelled, depth + 1)) is not None:
                    return found
            elif models.is_star_export(star.module, root):
                return f"{star.module}.{spelled}"
        return None

    def _origin(self, module: Module, statement: Import) -> str | None:
        """The project file or folder that an import loads."""
        if statement.module.partition(".")[0] in ALWAYS_LIBRARIES:
            return None
        return self._project.index.resolve(module.path, statement.module)

    def lookup(self, module: Module, name: str) -> Values:
        """A module-level name, as another file sees it. Empty if the module has none."""
        if (module.path, name) in self._open:
            return NOTHING
        if not self._open:
            self._lacking.clear()
        self._open.add((module.path, name))
        try:
            targets = bindings.final(bindings.global_bindings(module, name))
            imported = self.imported(module, name) if name in module.imports or not targets else ()
        finally:
            self._open.remove((module.path, name))
        found = Values.union([imported, *map(self._values.assigned, targets)])
        return self._values.unless_replaced(found, targets[0]) if targets else found

    def member(self, path: str, name: str) -> Values:
        """`name` in a project module or package."""
        module = self._project.module(path)
        if module and (found := self.lookup(module, name)):
            return found
        submodule = self._project.index.submodule(path, name)
        return just(Value(Kind.MODULE, name=submodule)) if submodule else NOTHING

    def imported(self, module: Module, name: str) -> Values:
        """What a module's imports bind to a name."""
        if name in module.imports:
            return Values.union([self._target(module, each) for each in module.imports[name]])
        for star in reversed(module.imports.get("*", ())):
            if path := self._project.index.resolve(module.path, star.module):
                if self._open and (path, name) in self._lacking:
                    continue
                if (origin := self._project.module(path)) and (found := self.lookup(origin, name)):
                    return found
                self._lacking.add((path, name))
            elif models.is_star_export(star.module, name):
                return from_library(f"{star.module}.{name}")
        return NOTHING

    def _target(self, module: Module, statement: Import) -> Values:
        path = self._origin(module, statement)
        is_whole_module = f"{statement.module}.".startswith(f"{statement.target}.")
        if path and is_whole_module:
            top = self._project.index.resolve(module.path, statement.target)
            return just(Value(Kind.MODULE, name=top)) if top else from_library(statement.target)
        if path and (found := self.member(path, statement.target.rpartition(".")[2])):
            return found
        return from_library(statement.target)


def _is_defined(module: Module, name: str) -> bool:
    return name in module.definitions and any(block.name for block in module.definitions[name])


def _predefined(name: str) -> str:
    is_builtin = not name.startswith("_") and (hasattr(builtins, name) or name == "xrange")
    return models.usual_meaning(name) or (name if is_builtin else "")
