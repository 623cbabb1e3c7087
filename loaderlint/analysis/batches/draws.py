"""Places that start a pass over something, only to take its first item."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.frequency.repetition import ends_at_once
from loaderlint.analysis.inference.inference import Inference

_STARTERS = models.words(lambda each: each.iterates in ("once", "partly"))


class FirstDraw(NamedTuple):
    iterable: cst.BaseExpression
    start: cst.Call | cst.For
    """`iter(iterable)`, or a `for` loop that ends in its first pass."""
    takes: tuple[cst.Call, ...]
    """The `next(...)` or `.next()` calls on it."""

    @property
    def node(self) -> cst.Call | cst.For:
        """What to point at: the whole expression where it is one."""
        return self.takes[0] if self.is_inline else self.start

    @property
    def is_inline(self) -> bool:
        return bool(self.takes) and syntax.contains(self.takes[0], self.start)

    @property
    def wrappers(self) -> list[str]:
        """The names of the calls around the iterable, from the inside out to `start`."""
        around = (e for e in syntax.ancestors(self.iterable) if syntax.contains(self.start, e))
        return [syntax.last_name(each) for each in around if type(each) is cst.Call]


class Draws:
    def __init__(self, values: Inference) -> None:
        self._values = values
        self._classes = values.classes

    def first_draw(self, node: cst.CSTNode) -> FirstDraw | None:
        """If this starts an iterator that is dropped after one item, or a fixed few."""
        if isinstance(node, cst.For):
            if ends_at_once(node) and not syntax.walk_own(node, cst.Continue) and not node.orelse:
                return FirstDraw(self.unwrapped(node.iter), node, ())
            return None
        if not isinstance(node, cst.Call) or (iterable := self.started(node)) is None:
            return None
        iterable = self.unwrapped(iterable)
        if take := self._take(node):
            return FirstDraw(iterable, node, (take,))
        takes = self._takes_by_name(node)
        return FirstDraw(iterable, node, takes) if takes else None

    def started(self, call: cst.Call) -> cst.BaseExpression | None:
        if syntax.last_name(call) == "__iter__" and not call.args:
            return syntax.receiver(call)
        name = syntax.last_name(call)
        if name not in _STARTERS or not (given := syntax.positional(call)):
            return None
        is_library = self._values.library_name(call).rpartition(".")[2] == name
        return given[0] if is_library and (name != "iter" or len(given) == 1) else None

    def unwrapped(self, iterable: cst.BaseExpression) -> cst.BaseExpression:
        if type(iterable) is cst.Call and (inner := self.started(iterable)):
            return self.unwrapped(inner)
        return iterable

    def _take(self, iterator: cst.CSTNode) -> cst.Call | None:
        above = syntax.parent(iterator)
        call = syntax.parent(above) if above else None
        if type(call) is not cst.Call:
            return None
        if type(above) is cst.Attribute and call.func is above and not call.args:
            return call if above.attr.value in ("next", "__next__") else None
        is_first = bool(call.args) and call.args[0] is above
        return call if is_first and self._values.library_name(call) == "next" else None

    def _takes_by_name(self, start: cst.Call) -> tuple[cst.Call, ...]:
        """For `it = iter(x)`: its uses, if all are `next(it)` in the same pass of the same loop."""
        targets = syntax.targets_of(start)
        if len(targets) == 1 and type(targets[0]) is cst.Attribute:
            return self._takes_by_attribute(targets[0])
        if len(targets) != 1 or type(target := targets[0]) is not cst.Name:
            return ()
        takes = []
        for use in bindings.occurrences(target):
            reaching = [] if syntax.is_target(use) else bindings.reaching(use)
            if target in reaching:
                take = self._take(use)
                is_beside = syntax.enclosing_loops(use) == syntax.enclosing_loops(start)
                if not (take and is_beside and syntax.scope_of(use) is syntax.scope_of(start)):
                    return ()
                # A refill after the end of a pass is no second source of the iterator.
                if any(each is not target and not _is_in_handler(each) for each in reaching):
                    return ()
                takes.append(take)
        return tuple(takes)

    def _takes_by_attribute(self, target: cst.Attribute) -> tuple[cst.Call, ...]:
        """For `self.it = iter(x)` in a loop whose other work cannot go on drawing from it."""
        loops = syntax.enclosing_loops(target)
        cls = syntax.enclosing_class(target)
        named = self._classes.accesses(cls, target.attr.value) if cls and loops else []
        uses = [each for each in named if not syntax.is_target(each)]
        takes = [self._take(each) for each in uses if syntax.enclosing_loops(each) == loops]
        return tuple(filter(None, takes)) if len(takes) == len(uses) and all(takes) else ()


def _is_in_handler(node: cst.CSTNode) -> bool:
    return any(type(above) is cst.ExceptHandler for _, above in syntax.lineage(node))
