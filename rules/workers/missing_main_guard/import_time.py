"""The passes over a loader that importing a file starts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import (
    Block,
    Context,
    Frame,
    Module,
    Value,
    syntax,
)

_ASSIGNED = re.compile(r"^[ \t]*+([\w, ]++)=(?!=)", re.MULTILINE)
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
        if module is None or not _has_loader_word(module.document.text):
            return
        for block in _unguarded_runs(module):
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


def _unguarded_runs(module: Module) -> Iterator[Block]:
    """The top-level statements whose text suggests that they may iterate a loader."""
    unguarded = [
        block
        for block in module.plain_statements
        if not _MAIN_GUARD.match(block.text) and ("for" in block.text or "(" in block.text)
    ]
    names: set[str] = set()

    def is_about_loaders(block: Block) -> bool:
        return _has_loader_word(block.text) or bool(names and not names.isdisjoint(block.words))

    # A block counts once, but may be about loaders by a name that is bound below it.
    counted = set()
    for block in module.statements * 2 if unguarded else ():
        if block not in counted and is_about_loaders(block):
            counted.add(block)
            assigned = " ".join(_ASSIGNED.findall(block.text)) if block.kind == "other" else ""
            names |= {block.name, *re.findall(r"\w+", assigned)}
    for block in unguarded:
        if is_about_loaders(block):
            likely = (each for each in block.words if each in names or _RUNS.search(each))
            runs = any(each.islower() and f"{each}(" in block.text for each in likely)
            if runs or block.words & {"for", "iter"}:
                yield block


def _has_loader_word(text: str) -> bool:
    return "oader" in text or "num_workers" in text


def _may_lead_to_pass(call: cst.Call) -> bool:
    """Functions, and methods that are named for a run."""
    if syntax.receiver(call) is None:
        return not syntax.last_name(call)[:1].isupper()
    return bool(_RUNS.search(syntax.last_name(call)))
