"""Whole passes that are collected or counted, and what the result is used for."""

from __future__ import annotations

from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.batches.batches import Batches
from loaderlint.analysis.batches.batching import Batching
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Value
from loaderlint.analysis.syntax import module_of

_ITERATING = models.words(lambda each: each.iterates == "once")


class Purpose(Enum):
    COUNT = auto()
    FIRST = auto()
    FEW = auto()
    """To pick one batch, or a slice."""
    ONE_PASS = auto()


class Listing(NamedTuple):
    node: cst.BaseExpression
    iterable: cst.BaseExpression
    purpose: Purpose | None
    """None where the list is kept, passed on or gone through several times."""
    use: cst.BaseExpression | None = None
    """The expression around it that serves the purpose: `len(...)` or `...[0]`."""


class Listings:
    def __init__(self, values: Inference, batches: Batches, batching: Batching) -> None:
        self._values = values
        self._classes = values.classes
        self._batches = batches
        self._batching = batching

    def at(self, node: cst.BaseExpression) -> Listing | None:
        """For `list(x)`, `[*x]`, `[b for b in x]` and `sum(1 for _ in x)`, whatever `x` is."""
        if type(node) is cst.Call and syntax.last_name(node) not in ("list", "tuple", "sum"):
            return None
        match node:
            case cst.Call(func=cst.Name(value="list" | "tuple"), args=[cst.Arg(star="") as arg]):
                if isinstance(arg.value, cst.GeneratorExp):
                    return self._comprehension(node, arg.value)
                return self._listing(node, arg.value) if self._is_builtin(node) else None
            case cst.List(elements=[cst.StarredElement(value=iterable)]):
                return None if syntax.is_target(node) else self._listing(node, iterable)
            case cst.ListComp():
                return self._comprehension(node, node)
            case cst.Call(
                func=cst.Name(value="sum"),
                args=[cst.Arg(value=cst.GeneratorExp() | cst.ListComp() as ones)],
            ) if getattr(ones.elt, "value", None) == "1" and _is_unfiltered(ones):
                return Listing(node, ones.for_in.iter, Purpose.COUNT, node)
        return None

    def lacks_length(self, loader: Value) -> bool:
        """Whether it is known that `len(loader)` cannot count its batches."""
        batching, defines = self._batching, self._classes.defines
        classes = filter(None, (each.instance_of for each in (loader, *batching.samplers(loader))))
        return batching.is_indexed(loader) is False or any(
            defines(cls, "__iter__")
            and not defines(cls, "__len__")
            and not defines(cls, "gatherer")
            for cls in classes
        )

    def is_deliberate(self, listing: Listing) -> bool:
        """In a test of the loader, or as the way out where `len` has failed."""
        for _, above in syntax.lineage(listing.node):
            if type(above) in (cst.Assert, cst.ExceptHandler):
                return True
            if type(above) is cst.Call and syntax.last_name(above).startswith("assert"):
                return True
        guards = (*syntax.conditions(listing.node), *syntax.early_exits(listing.node))
        words = ("__len__", "Iterable", "Sized", "has_len")
        mentioned = list(filter(module_of(listing.node).holds, words))
        is_guarded = any(word in syntax.text(test) for test, _ in guards for word in mentioned)
        return is_guarded or self._batches.is_in_test(listing.node)

    def _is_builtin(self, call: cst.Call) -> bool:
        return self._values.library_name(call) == syntax.last_name(call)

    def _comprehension(
        self, node: cst.BaseExpression, each: cst.ListComp | cst.GeneratorExp
    ) -> Listing | None:
        if not _is_unfiltered(each):
            return None
        is_copy = _names(each.elt) is not None and _names(each.elt) == _names(each.for_in.target)
        if is_copy or self._purpose(node, node) is Purpose.COUNT:
            return self._listing(node, each.for_in.iter)
        return None

    def _listing(self, node: cst.BaseExpression, iterable: cst.BaseExpression) -> Listing:
        match syntax.targets_of(node):
            case []:
                use = syntax.parent(node)
                use = syntax.parent(use) if type(use) is cst.Arg else use
                around = use if isinstance(use, cst.BaseExpression) else None
                return Listing(node, iterable, self._purpose(node, node), around)
            case [cst.Name() as target]:
                return Listing(node, iterable, self._purpose_of_variable(target, node))
        return Listing(node, iterable, None)

    def _purpose_of_variable(self, target: cst.Name, listing: cst.CSTNode) -> Purpose | None:
        purposes = [
            self._purpose(use, listing)
            for use in bindings.occurrences(target)
            if not syntax.is_target(use) and target in bindings.reaching(use)
        ]
        if None in purposes or purposes.count(Purpose.ONE_PASS) > 1:
            return None
        return next((each for each in reversed(Purpose) if each in purposes), None)

    def _purpose(self, use: cst.CSTNode, listing: cst.CSTNode) -> Purpose | None:
        """What this mention of the list does with it."""
        if syntax.enclosing_function(use) is not syntax.enclosing_function(listing):
            return None
        repeats = [
            loop for loop in syntax.enclosing_loops(use) if not syntax.contains(loop, listing)
        ]
        above = syntax.parent(use)
        if type(above) is cst.Arg and type(call := syntax.parent(above)) is cst.Call:
            name = syntax.last_name(call)
            if name == "len":
                return Purpose.COUNT
            if name == "choice" and not repeats:
                return Purpose.FEW
            if name == "next" and type(use) is cst.Call and use is not listing and not repeats:
                return Purpose.FEW
            return self._purpose(call, listing) if name in _ITERATING else None
        if type(above) is cst.For or type(above) is cst.CompFor:
            return Purpose.ONE_PASS if above.iter is use and not repeats else None
        if type(above) is not cst.Subscript or syntax.is_target(above):
            return None
        index = syntax.single_index(above)
        if repeats:
            header = syntax.loop_header(repeats[0]) if len(repeats) == 1 else None
            if not (header and index and syntax.same(header.target, index)):
                return None
            return Purpose.ONE_PASS if syntax.last_name(header.iter).endswith("range") else None
        if index is None and not getattr(above.slice[0].slice, "upper", None):
            return None
        return Purpose.FIRST if getattr(index, "value", None) == "0" else Purpose.FEW


def _is_unfiltered(each: cst.ListComp | cst.GeneratorExp) -> bool:
    return not (each.for_in.ifs or each.for_in.inner_for_in)


def _names(node: cst.CSTNode) -> list[str] | None:
    """The names in `a` or `(a, b)`."""
    parts = [each.value for each in getattr(node, "elements", ())] or [node]
    names = [part.value for part in parts if type(part) is cst.Name]
    return names if len(names) == len(parts) else None
