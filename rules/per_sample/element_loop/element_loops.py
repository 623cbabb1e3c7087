"""Python loops that handle an array's elements, or a sequence's tokens, one at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, bindings, syntax

from .loop_passes import LoopPasses, Passes
from .loop_signs import LoopSigns, Sign, Work, moving_accesses
from .loop_work import LoopWork, element_access, varies


class ElementLoop(NamedTuple):
    work: Work
    subject: cst.CSTNode
    """The array or sequence whose elements it handles."""
    is_certain: bool
    """False where the passes may well be few, or the elements large."""
    is_random: bool = False
    is_carried: bool = False
    """A pass reads what an earlier one wrote."""


class ElementLoops:
    def __init__(self, ctx: Context) -> None:
        self.passes = LoopPasses(ctx)
        self._work = LoopWork(ctx)
        self._signs = LoopSigns(ctx, self.passes, self._work)

    def of(self, loop: syntax.Loop, frame: Frame | None) -> ElementLoop | None:
        """What the loop, with those inside it, does to each element. None for any other loop."""
        signs = list(self._signs.of(loop, frame))
        if not signs or _is_fallback(loop):
            return None
        own = self.passes.of(loop, frame)
        if own is Passes.OBJECTS or (own is Passes.FEW and not _only_holds_a_loop(loop)):
            return None
        rated = [(self._passes_at(sign, loop, frame), sign) for sign in signs]
        rated = [(passes, sign) for passes, sign in rated if passes > Passes.FEW]
        certain = [sign for passes, sign in rated if sign.is_clear and passes > Passes.MODEST]
        doubtful = [sign for passes, sign in rated if sign.is_clear or passes > Passes.MODEST]
        if not doubtful or not self._work.is_light(loop, frame):
            return None
        # No array operation follows a chain in which each result says where to read next.
        if any(type(syntax.parent(read)) is cst.Index for read in _carried_reads(loop)):
            return None
        sign = (certain or doubtful)[0]
        calls = syntax.walk_own(getattr(loop, "body", loop), cst.Call)
        is_random = any(self._work.draws(call, frame) for call in calls)
        return ElementLoop(sign.work, sign.subject, bool(certain), is_random, _is_carried(loop))

    def _passes_at(self, sign: Sign, loop: syntax.Loop, frame: Frame | None) -> Passes:
        around = [each for each in syntax.enclosing_loops(sign.at) if syntax.contains(loop, each)]
        found = [self.passes.of(each, frame) for each in around or [loop]]
        if Passes.OBJECTS in found:
            return Passes.OBJECTS
        return Passes.MANY if sum(each > Passes.FEW for each in found) > 1 else max(found)


def _is_fallback(loop: syntax.Loop) -> bool:
    """It stands in for an array operation: `a[ids] if isinstance(a, Tensor) else ...`."""
    return any(
        not holds
        and type(syntax.parent(test)) is cst.IfExp
        and syntax.last_name(test) in ("isinstance", "is_tensor")
        for test, holds in syntax.conditions(loop)
    )


def _only_holds_a_loop(loop: syntax.Loop) -> bool:
    body = loop.body.body if isinstance(loop, cst.For) else []
    return len(body) == 1 and type(body[0]) is cst.For


def _carried_reads(loop: syntax.Loop) -> Iterator[cst.Subscript]:
    """Reads of an array at another place than the one that the same pass writes."""
    moving = moving_accesses(loop)
    for store in filter(syntax.is_target, moving):
        array, parts = element_access(store, loop)
        for read in moving:
            other, places = element_access(read, loop)
            if not syntax.is_target(read) and syntax.same(array, other):
                pairs = zip(parts, places, strict=False)
                if any(varies(b, loop) and not syntax.same(a, b) for a, b in pairs):
                    yield read


def _is_carried(loop: syntax.Loop) -> bool:
    if any(_carried_reads(loop)):
        return True
    for name in filter(syntax.is_target, syntax.walk_own(loop, cst.Name)):
        above = syntax.parent(name)
        value = above.value if isinstance(above, cst.AugAssign) else syntax.assigned_value(name)
        if value is not None and varies(value, loop):
            reads = [name] if type(above) is cst.AugAssign else syntax.walk(value, cst.Name)
            seen = (t for n in reads if n.value == name.value for t in bindings.reaching(n))
            if any(not syntax.contains(loop, each) for each in seen):
                return True
    return False
