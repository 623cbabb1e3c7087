"""The passes over a loader that importing a file starts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import (
    Context,
    Frame,
    Value,
    syntax,
)

_RUNS = re.compile(r"train|fit|run|main|eval.|test|valid|predict")
_MAIN_GUARD = re.compile(r"if\b[^:]*\b__name__\b")
_DEEPEST_CALL = 3


class ImportTimePass(NamedTuple):
    node: cst.CSTNode
    """The iterable at module level, or the call there that leads to the pass."""
    loader: Value


class ImportTimePasses:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def passes_at_import(self, path: str) -> Iterator[ImportTimePass]:
        """The passes over loaders that importing the file would start."""
        module = self._ctx.project.module(path)
        if module is None:
            return
        for block in module.plain_statements:
            may_run = block.has("for") or "(" in block.text
            if _MAIN_GUARD.match(block.text) or not may_run:
                continue
            if not self._ctx.loaders.may_be_used_by(module, block):
                continue
            for statement in module.parse(block).statements:
                for node, loader in self._passes_in(statement, None, 0):
                    tests = (test for test, _ in syntax.conditions(node))
                    if not any("__name__" in syntax.text(test) for test in tests):
                        yield ImportTimePass(node, loader)

    def _passes_in(
        self, region: cst.CSTNode, frame: Frame | None, depth: int
    ) -> Iterator[tuple[cst.CSTNode, Value]]:
        calls = syntax.walk_own(region, cst.Call)
        iterables = [
            *(each.iter for each in syntax.walk_own(region, cst.For)),
            *(each.iter for each in syntax.walk_own(region, cst.CompFor)),
            *(call for call in calls if syntax.last_name(call) == "iter"),
        ]
        for iterable in iterables:
            for loader in self._ctx.loaders.iterated_by(iterable, frame):
                yield iterable, loader
        for call in calls if depth < _DEEPEST_CALL else ():
            if not _may_lead_to_pass(call):
                continue
            for callee in self._ctx.calls.likely_callees(call, frame):
                name = syntax.function_name(callee.function)
                if name not in ("forward", "__init__") and not syntax.is_generator(callee.function):
                    inner = self._passes_in(callee.function, callee, depth + 1)
                    yield from ((call, loader) for _, loader in inner)


def _may_lead_to_pass(call: cst.Call) -> bool:
    """Functions, and methods that are named for a run."""
    if syntax.receiver(call) is None:
        return not syntax.last_name(call)[:1].isupper()
    return bool(_RUNS.search(syntax.last_name(call)))
