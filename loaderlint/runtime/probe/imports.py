"""Runs a function as soon as the program has imported a module, without importing it."""

from __future__ import annotations

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from typing import Any


def after_import(name: str, action: Callable[[Any], object]) -> None:
    if name in sys.modules:
        action(sys.modules[name])
    else:
        _WATCHER.actions.setdefault(name, []).append(action)
        _WATCHER.go_first()


class _Watcher:
    def __init__(self) -> None:
        self.actions: dict[str, list[Callable[[Any], object]]] = {}
        self._finding: set[str] = set()

    def go_first(self) -> None:
        """A finder in front of this one, such as Comet's for torch, would hide the import."""
        if sys.meta_path[0] is not self:
            sys.meta_path[:] = [self, *(each for each in sys.meta_path if each is not self)]

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        self.go_first()
        # Some finders start the search again, and so come back here.
        if name not in self.actions or name in self._finding:
            return None
        self._finding.add(name)
        try:
            finders = (each for each in sys.meta_path[1:] if hasattr(each, "find_spec"))
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._finding.remove(name)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            self._follow(name, spec.loader)
        return spec

    def _follow(self, name: str, loader: Any) -> None:
        execute = loader.exec_module

        def execute_then_act(module: Any) -> None:
            execute(module)
            if module.__name__ == name:
                self.go_first()
                for action in self.actions[name]:
                    action(module)

        loader.exec_module = execute_then_act


_WATCHER = _Watcher()
