"""Places that start a pass over something, only to take its first item."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.frequency.loops import ends_at_once
from loaderlint.analysis.inference.inference import Inference

_STARTERS = models.words(lambda each: each.iterates in ("once", "partly"))


class FirstDraw(NamedTuple):
    """An iterator that is dropped after one item, or a fixed few."""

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
        """Whether it is written as one expression, such as `next(iter(x))`."""
        return bool(self.takes) and syntax.contains(self.takes[0], self.start)

    @property
    def wrappers(self) -> list[str]:
        """The names of the calls around the iterable, from the inside out to `start`."""
        around = (e for e in syntax.ancestors(self.iterable) if syntax.contains(self.start, e))
        return [syntax.last_name(each) for each in around if type(each) is cst.Call]


def first_draw(values: Inference, node: cst.CSTNode) -> FirstDraw | None:
    """The draw, if this node starts an iterator that is dropped after one item or a fixed few."""
    if isinstance(node, cst.For):
        if ends_at_once(node) and not syntax.walk_own(node, cst.Continue) and not node.orelse:
            return FirstDraw(_unwrapped(values, node.iter), node, ())
        return None
    if not isinstance(node, cst.Call) or (iterable := _started(values, node)) is None:
        return None
    iterable = _unwrapped(values, iterable)
    if take := _take(values, node):
        return FirstDraw(iterable, node, (take,))
    takes = _takes_by_name(values, node)
    return FirstDraw(iterable, node, takes) if takes else None


def iterated_in(values: Inference, function: syntax.Function) -> list[cst.BaseExpression]:
    """What the function starts a pass over, by a `for` loop or a call such as `iter`."""
    found = [loop.iter for loop in syntax.walk_own(function, cst.For)]
    found += filter(None, (_started(values, each) for each in syntax.walk_own(function, cst.Call)))
    return [_unwrapped(values, each) for each in found]


def _started(values: Inference, call: cst.Call) -> cst.BaseExpression | None:
    """`x` in `iter(x)`, `x.__iter__()`, `enumerate(x)` and the like."""
    if syntax.last_name(call) == "__iter__" and not call.args:
        return syntax.receiver(call)
    name = syntax.last_name(call)
    if name not in _STARTERS or not (given := syntax.positional(call)):
        return None
    is_library = values.library_name(call).rpartition(".")[2] == name
    return given[0] if is_library and (name != "iter" or len(given) == 1) else None


def _unwrapped(values: Inference, iterable: cst.BaseExpression) -> cst.BaseExpression:
    """The iterable within any number of such calls."""
    if type(iterable) is cst.Call and (inner := _started(values, iterable)):
        return _unwrapped(values, inner)
    return iterable


def _take(values: Inference, iterator: cst.CSTNode) -> cst.Call | None:
    """The `next(iterator)` or `iterator.next()` around this expression."""
    above = syntax.parent(iterator)
    call = syntax.parent(above) if above else None
    if type(call) is not cst.Call:
        return None
    if type(above) is cst.Attribute and call.func is above and not call.args:
        return call if above.attr.value in ("next", "__next__") else None
    is_first = bool(call.args) and call.args[0] is above
    return call if is_first and values.library_name(call) == "next" else None


def _takes_by_name(values: Inference, start: cst.Call) -> tuple[cst.Call, ...]:
    """For `it = iter(x)`: its uses, if all are `next(it)` in the same pass of the same loop."""
    targets = syntax.targets_of(start)
    if len(targets) == 1 and type(targets[0]) is cst.Attribute:
        return _takes_by_attribute(values, targets[0])
    if len(targets) != 1 or type(target := targets[0]) is not cst.Name:
        return ()
    takes = []
    for use in bindings.reads_of(target):
        take = _take(values, use)
        is_beside = syntax.enclosing_loops(use) == syntax.enclosing_loops(start)
        if not (take and is_beside and syntax.scope_of(use) is syntax.scope_of(start)):
            return ()
        # A refill after the end of a pass is no second source of the iterator.
        if any(each is not target and not _is_in_handler(each) for each in bindings.reaching(use)):
            return ()
        takes.append(take)
    return tuple(takes)


def _takes_by_attribute(values: Inference, target: cst.Attribute) -> tuple[cst.Call, ...]:
    """For `self.it = iter(x)` in a loop whose other work cannot go on drawing from it."""
    loops = syntax.enclosing_loops(target)
    cls = syntax.enclosing_class(target)
    named = values.classes.accesses(cls, target.attr.value) if cls and loops else []
    uses = [each for each in named if not syntax.is_target(each)]
    takes = [_take(values, each) for each in uses if syntax.enclosing_loops(each) == loops]
    return tuple(filter(None, takes)) if len(takes) == len(uses) and all(takes) else ()


def _is_in_handler(node: cst.CSTNode) -> bool:
    return any(type(above) is cst.ExceptHandler for _, above in syntax.lineage(node))
