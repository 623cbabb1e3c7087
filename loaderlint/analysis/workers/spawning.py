"""Whether a loader's workers are forked or spawned."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from loaderlint import models
from loaderlint.analysis import syntax
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind, Value
from loaderlint.analysis.syntax import module_of
from loaderlint.source.module import Module

_LAUNCHERS = models.pattern(lambda each: each.launchers)


def start_method(
    values: Inference, chains: CallChains, loader: Value, configured: str | None
) -> str | None:
    """`fork`, `spawn` or `forkserver`: from the source, else from the settings."""
    context = values.objects.argument(loader, "multiprocessing_context")
    if not context.surely(Kind.NONE):
        methods = {_method_of(values, each) for each in context}
        return methods.pop() if len(methods) == 1 else None
    assert loader.node is not None
    places = chains.on_stacks(loader.node, Use.of(loader).calls)
    modules = list(dict.fromkeys(map(module_of, places)))
    chosen = {
        None if _is_optional(call) else _method_given_to(values, call, None)
        for module in modules
        for call in _calls_named(module, "set_start_method")
    }
    if chosen:
        return chosen.pop() if len(chosen) == 1 else None
    functions = set(map(syntax.enclosing_function, places))
    launched = (each for module in modules for each in _launched(values, module))
    # A process that was spawned spawns its own children too.
    return "spawn" if any(each.owner in functions for each in launched) else configured


def _method_of(values: Inference, context: Value) -> str | None:
    """The start method that a `multiprocessing_context` stands for."""
    if context.short_name == "get_context" and context.call:
        return _method_given_to(values, context.call, context.frame)
    return context.literal if isinstance(context.literal, str) else None


def _method_given_to(values: Inference, call: cst.Call, frame: Frame | None) -> str | None:
    given = syntax.argument(call, "method", 0)
    method = values.of(given, frame).constant if given else None
    return method if isinstance(method, str) else None


def _launched(values: Inference, module: Module) -> Iterator[Value]:
    """The functions that the file always runs in spawned processes."""
    for call in _calls_named(module, "spawn"):
        function = syntax.argument(call, "fn", 0)
        if function and _LAUNCHERS.match(values.library_name(call)) and not _is_optional(call):
            yield from values.of(function).of(Kind.FUNCTION)


def _calls_named(module: Module, name: str) -> Iterator[cst.Call]:
    for block in module.gated([name]):
        for node in module.parse(block).all(cst.Call):
            if syntax.last_name(node) == name:
                yield node


def _is_optional(call: cst.Call) -> bool:
    """Whether the call is behind a condition, other than the usual guards."""
    tests = (syntax.text(test) for test, _ in syntax.conditions(call))
    return any("__name__" not in test and "get_start_method" not in test for test in tests)
