"""Decides whether a loop handles an array's elements, or a sequence's tokens, one at a time."""

from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, syntax

from .accesses import carried_reads, carries_a_variable, loops_around
from .cost import Cost
from .evidence import Evidence, Sign, Work
from .trip_counts import TripCounts, Trips


class ElementLoop(NamedTuple):
    """What a loop does to each element of `subject`."""

    work: Work
    subject: cst.CSTNode
    is_certain: bool
    """False where the passes may well be few, or the elements large."""
    is_random: bool
    is_carried: bool
    """A pass reads what an earlier one wrote."""


def element_loop(ctx: Context, loop: syntax.Loop, frame: Frame | None) -> ElementLoop | None:
    """What the loop, with those inside it, does to each element. None for any other loop."""
    counts, cost = TripCounts(ctx, frame), Cost(ctx, loop, frame)
    signs = list(Evidence(ctx, loop, frame, counts, cost).signs())
    if not signs or _is_fallback(loop):
        return None
    own = counts.of(loop)
    if own is Trips.NOT_ELEMENTS or (own is Trips.FEW and not _only_holds_a_loop(loop)):
        return None
    rated = [(trips, each) for each in signs if (trips := _trips(each, loop, counts)) > Trips.FEW]
    certain = [sign for trips, sign in rated if sign.is_clear and trips > Trips.MODEST]
    doubtful = [sign for trips, sign in rated if sign.is_clear or trips > Trips.MODEST]
    if not doubtful or not cost.is_light():
        return None
    carried = list(carried_reads(loop))
    # No array operation follows a chain in which each result says where to read next.
    if any(type(syntax.parent(read)) is cst.Index for read in carried):
        return None
    work, subject, *_ = (certain or doubtful)[0]
    is_random = any(map(cost.draws, syntax.walk_own(getattr(loop, "body", loop), cst.Call)))
    is_carried = bool(carried) or carries_a_variable(loop)
    return ElementLoop(work, subject, bool(certain), is_random, is_carried)


def _trips(sign: Sign, loop: syntax.Loop, counts: TripCounts) -> Trips:
    """How often the nest runs the code that gave this sign."""
    found = [counts.of(each) for each in loops_around(sign.at, loop) or [loop]]
    if Trips.NOT_ELEMENTS in found:
        return Trips.NOT_ELEMENTS
    return Trips.MANY if sum(each > Trips.FEW for each in found) > 1 else max(found)


def _is_fallback(loop: syntax.Loop) -> bool:
    """Whether it stands in for an array operation: `a[ids] if isinstance(a, Tensor) else ...`."""
    failed = (test for test, holds in syntax.conditions(loop) if not holds)
    choices = (test for test in failed if type(syntax.parent(test)) is cst.IfExp)
    return any(syntax.last_name(test) in ("isinstance", "is_tensor") for test in choices)


def _only_holds_a_loop(loop: syntax.Loop) -> bool:
    body = loop.body.body if isinstance(loop, cst.For) else []
    return len(body) == 1 and type(body[0]) is cst.For
