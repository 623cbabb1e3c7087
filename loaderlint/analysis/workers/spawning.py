"""Whether a loader's workers are forked or spawned."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.batches.passes import Passes
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind, Value
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.analysis.syntax import module_of
from loaderlint.source.module import Module

_LAUNCHERS = ("torch.multiprocessing.spawn", "torch.multiprocessing.spawn.spawn")


class Spawning:
    def __init__(self, values: Inference, loaders: Loaders, passes: Passes) -> None:
        self._values = values
        self._loaders = loaders
        self._passes = passes

    def start_method(self, loader: Value, configured: str | None) -> str | None:
        """`fork`, `spawn` or `forkserver`: from the source, else from the settings."""
        context = self._loaders.argument(loader, "multiprocessing_context")
        if not context.surely(Kind.NONE):
            methods = {self._method_of(each) for each in context}
            return methods.pop() if len(methods) == 1 else None
        assert loader.node is not None
        chains = self._passes.chains(loader.node, Use.of(loader).calls)
        places = [node for chain in chains for node in chain]
        modules = list(dict.fromkeys(map(module_of, places)))
        chosen = {
            None if _is_optional(call) else self._first_argument(call, None)
            for module in modules
            for call in _calls_named(module, "set_start_method")
        }
        if chosen:
            return chosen.pop() if len(chosen) == 1 else None
        functions = set(map(syntax.enclosing_function, places))
        launched = (each for module in modules for each in self._launched(module))
        # A process that was spawned spawns its own children too.
        return "spawn" if any(each.owner in functions for each in launched) else configured

    def _method_of(self, context: Value) -> str | None:
        if context.short_name == "get_context" and context.call:
            return self._first_argument(context.call, context.frame)
        return context.literal if isinstance(context.literal, str) else None

    def _first_argument(self, call: cst.Call, frame: Frame | None) -> str | None:
        given = syntax.argument(call, "method", 0)
        method = self._values.of(given, frame).constant if given else None
        return method if isinstance(method, str) else None

    def _launched(self, module: Module) -> Iterator[Value]:
        """The functions that `torch.multiprocessing.spawn` runs."""
        for call in _calls_named(module, "spawn"):
            if self._values.library_name(call) in _LAUNCHERS:
                if function := syntax.argument(call, "fn", 0):
                    is_direct = not _is_optional(call)
                    yield from (self._values.of(function).of(Kind.FUNCTION) if is_direct else ())


def _calls_named(module: Module, name: str) -> Iterator[cst.Call]:
    for block in module.gated([name]):
        for node in module.parse(block).all(cst.Call):
            if syntax.last_name(node) == name:
                yield node


def _is_optional(call: cst.Call) -> bool:
    tests = (syntax.text(test) for test, _ in syntax.conditions(call))
    return any("__name__" not in test and "get_start_method" not in test for test in tests)
