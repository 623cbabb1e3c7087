"""Python loops that handle an array's elements, or a sequence's tokens, one at a time."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.loop_passes import (
    LoopPasses,
    Passes,
    headers,
    is_named_like_a_picture,
    sources,
)
from loaderlint.analysis.loop_work import LoopWork, accesses, element_access, varies
from loaderlint.analysis.syntax import Loop
from loaderlint.analysis.values import Frame, Kind

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

STACKERS = frozenset(
    {"numpy.stack", "numpy.array", "numpy.asarray", "numpy.vstack", "torch.stack", "torch.tensor"}
)
_VECTORS = re.compile(r"emb|vec|glove|w2v|table|codebook")
_ORDERINGS = (cst.LessThan, cst.LessThanEqual, cst.GreaterThan, cst.GreaterThanEqual)


class Work(Enum):
    FILL = auto()
    PIXELS = auto()
    """`getpixel` or `putpixel`."""
    COMPUTE = auto()
    GATHER = auto()
    DRAW = auto()
    """A random number decides what becomes of each element."""
    COUNT = auto()
    SEARCH = auto()


class ElementLoop(NamedTuple):
    work: Work
    subject: cst.CSTNode
    """The array or sequence whose elements it handles."""
    is_certain: bool
    """False where the passes may well be few, or the elements large."""
    is_random: bool = False
    is_carried: bool = False
    """A pass reads what an earlier one wrote."""


class _Sign(NamedTuple):
    work: Work
    subject: cst.CSTNode
    at: cst.CSTNode
    is_clear: bool


class ElementLoops:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.passes = LoopPasses(facts)
        self._work = LoopWork(facts)

    def of(self, loop: Loop, frame: Frame | None) -> ElementLoop | None:
        """What the loop, with those inside it, does to each element. None for any other loop."""
        signs = list(self._signs(loop, frame))
        if not signs:
            return None
        own = self.passes.of(loop, frame)
        if own is Passes.OBJECTS or (own is Passes.FEW and not _only_holds_a_loop(loop)):
            return None
        rated = [(self._passes_at(sign, loop, frame), sign) for sign in signs]
        rated = [(passes, sign) for passes, sign in rated if passes > Passes.FEW]
        if not rated or not self._work.is_light(loop, frame):
            return None
        certain = [sign for passes, sign in rated if sign.is_clear and passes > Passes.MODEST]
        doubtful = [sign for passes, sign in rated if sign.is_clear or passes > Passes.MODEST]
        if not doubtful:
            return None
        sign = (certain or doubtful)[0]
        calls = syntax.walk_own(getattr(loop, "body", loop), cst.Call)
        is_random = any(self._work.draws(call, frame) for call in calls)
        return ElementLoop(sign.work, sign.subject, bool(certain), is_random, _is_carried(loop))

    def _passes_at(self, sign: _Sign, loop: Loop, frame: Frame | None) -> Passes:
        around = [each for each in syntax.enclosing_loops(sign.at) if syntax.contains(loop, each)]
        found = [self.passes.of(each, frame) for each in around or [loop]]
        if Passes.OBJECTS in found:
            return Passes.OBJECTS
        return Passes.MANY if sum(each > Passes.FEW for each in found) > 1 else max(found)

    def _signs(self, loop: Loop, frame: Frame | None) -> Iterator[_Sign]:
        calls = syntax.walk_own(loop, cst.Call)
        for call in calls:
            if syntax.last_name(call) in ("getpixel", "putpixel") and varies(call, loop):
                yield _Sign(Work.PIXELS, syntax.receiver(call) or call, call, True)
        moving = [each for each in accesses(loop) if _moves(each, loop)]
        for store in filter(syntax.is_target, moving):
            yield from self._store_signs(store, loop, frame)
        if not (listed := headers(loop)):
            return
        sequence = next(sources(listed[0].iter), listed[0].iter)
        yield from self._draw_signs(loop, calls, sequence, frame)
        yield from self._read_signs(loop, moving, frame)
        yield from self._scan_signs(loop, sequence)

    def _store_signs(
        self, store: cst.Subscript, loop: Loop, frame: Frame | None
    ) -> Iterator[_Sign]:
        array, parts = element_access(store, loop)
        found = self._facts.values.of(array, frame).known
        value = syntax.assigned_value(store) or getattr(syntax.parent(store), "value", store)
        depth = sum(syntax.contains(loop, each) for each in syntax.enclosing_loops(store))
        if found.may_be(Kind.DICT, Kind.FRAME) or _is_reset(array, store, loop):
            return
        if self._facts.arrays.seems_array(array, frame):
            is_span = any(type(part) is cst.Slice and varies(part, loop) for part in parts)
            # `for label in labels: target[label] = 1` is mostly a handful of passes.
            is_scatter = depth == 1 and not _counts(loop) and syntax.last_name(value) != "tensor"
            is_small = self._is_surely_small(array, parts, frame)
            is_long = depth > 1 or self.passes.of(loop, frame) is Passes.MANY
            if is_small or is_long or not is_named_like_a_picture(array):
                is_clear = is_long or (is_small and not is_scatter)
                yield _Sign(Work.FILL, array, store, is_clear and not is_span)
        elif depth > 1 and (len(parts) > 1 or _is_number(value)) and _is_numeric(value):
            yield _Sign(Work.FILL, array, store, _is_number(value) or _counts(loop))
        elif _counts(loop) and type(value) is cst.BinaryOperation and _is_numeric(value):
            if not found.seems(Kind.LIST):
                yield _Sign(Work.FILL, array, store, self.passes.of(loop, frame) is Passes.MANY)

    def _is_surely_small(
        self, array: cst.CSTNode, parts: list[cst.BaseSlice], frame: Frame | None
    ) -> bool:
        """Whether one access is known to be an element or a row, not a channel or a frame."""
        if is_named_like_a_picture(array):
            parts = [part for part in parts if type(part) is cst.Index]
        return len(parts) > 1 or self._facts.arrays.layout(array, frame).rank is not None

    def _draw_signs(
        self, loop: Loop, calls: list[cst.Call], sequence: cst.CSTNode, frame: Frame | None
    ) -> Iterator[_Sign]:
        for call in calls:
            if syntax.last_name(call) in ("random", "rand", "uniform") and _is_compared(call):
                if syntax.enclosing_loops(call)[:1] == [loop] and self._work.draws(call, frame):
                    is_long = self.passes.of(loop, frame) is Passes.MANY
                    yield _Sign(Work.DRAW, sequence, call, is_long)

    def _read_signs(
        self, loop: Loop, moving: list[cst.Subscript], frame: Frame | None
    ) -> Iterator[_Sign]:
        arrays = self._facts.arrays
        reads: list[tuple[cst.CSTNode, cst.CSTNode]] = [
            (each, element_access(each, loop)[0]) for each in moving if not syntax.is_target(each)
        ]
        for header in headers(loop):
            names = syntax.walk(header.target, cst.Name)
            for whole, item in zip(list(sources(header.iter))[::-1], names[::-1], strict=False):
                uses = (n for n in syntax.walk(loop, cst.Name) if item in bindings.reaching(n))
                reads += [(use, whole) for use in uses if use is not item]
        is_stacked = self._is_stacked(loop, frame)
        for read, array in reads:
            is_gather = is_stacked and type(read) is cst.Subscript and _is_collected(read)
            if not (is_gather or _is_computed_on(read)) or _is_reset(array, read, loop):
                continue
            if arrays.seems_array(array, frame):
                rank = arrays.layout(array, frame).rank
                parts = element_access(read, loop)[1] if isinstance(read, cst.Subscript) else []
                is_small = self._is_surely_small(array, parts, frame)
                is_small |= self.passes.of(loop, frame) is Passes.MANY
                if (not parts and (rank or 0) > 2) or (
                    not is_small and is_named_like_a_picture(array)
                ):
                    continue
                is_span = any(varies(each, loop) for each in syntax.walk(read, cst.Slice))
                is_clear = is_small and not is_span
                yield _Sign(Work.GATHER if is_gather else Work.COMPUTE, array, read, is_clear)
            elif is_gather and _VECTORS.search(syntax.last_name(array).lower()):
                yield _Sign(Work.GATHER, array, read, self.passes.of(loop, frame) is Passes.MANY)

    def _scan_signs(self, loop: Loop, sequence: cst.CSTNode) -> Iterator[_Sign]:
        match loop:
            case (
                cst.ListComp(elt=cst.Comparison() as test)
                | cst.GeneratorExp(elt=cst.Comparison() as test)
            ):
                call = consumer(loop)
                is_summed = call is not None and syntax.dotted(call.func) == "sum"
                if is_summed and _is_number(test.comparisons[0].comparator):
                    yield _Sign(Work.COUNT, sequence, test, False)
            case cst.For(body=cst.IndentedBlock([cst.If(cst.Comparison(_, [how])) as branch])):
                is_ordered = isinstance(how.operator, _ORDERINGS) and not branch.orelse
                is_stored = bool(self._facts.classes.self_attribute(sequence))
                if is_ordered and is_stored and type(syntax.exit_of(branch.body)) is cst.Break:
                    yield _Sign(Work.SEARCH, sequence, branch, False)

    def _is_stacked(self, loop: Loop, frame: Frame | None) -> bool:
        """Whether the list that the loop builds is then made into an array."""
        lists: list[cst.CSTNode] = [loop, *syntax.targets_of(loop)]
        for call in syntax.walk_own(loop, cst.Call) if type(loop) is cst.For else ():
            if syntax.last_name(call) == "append" and (on := syntax.receiver(call)):
                lists.append(on)
        uses = (
            use
            for each in lists
            for use in (bindings.occurrences(each) if type(each) is cst.Name else [each])
        )
        calls = filter(None, map(consumer, uses))
        return any(self._facts.values.library_name(call) in STACKERS for call in calls)


def consumer(node: cst.CSTNode) -> cst.Call | None:
    arg = syntax.parent(node)
    call = syntax.parent(arg) if type(arg) is cst.Arg else None
    return call if isinstance(call, cst.Call) else None


def _moves(access: cst.Subscript, loop: Loop) -> bool:
    """Whether the passes index different places."""
    return any(varies(part, loop) for part in element_access(access, loop)[1])


def _is_reset(array: cst.CSTNode, at: cst.CSTNode, loop: Loop) -> bool:
    """Whether the array is a new one at each pass of the innermost loop."""
    around = syntax.enclosing_loops(at)
    return varies(array, around[0] if around else loop)


def _counts(loop: Loop) -> bool:
    """Whether the loop has a running position, as with `range` and `enumerate`."""
    names = [syntax.last_name(header.iter) for header in headers(loop)]
    counters = ("range", "enumerate", "ndindex", "product")
    return not names or any(name.endswith(counters) for name in names)


def _only_holds_a_loop(loop: Loop) -> bool:
    body = loop.body.body if isinstance(loop, cst.For) else []
    return len(body) == 1 and type(body[0]) is cst.For


def _is_number(node: cst.CSTNode) -> bool:
    return type(node) in (cst.Integer, cst.Float)


def _is_numeric(value: cst.CSTNode) -> bool:
    return not syntax.walk(value, cst.SimpleString, cst.FormattedString, cst.List, cst.Dict)


def _is_compared(call: cst.Call) -> bool:
    names = [each for each in syntax.targets_of(call) if type(each) is cst.Name]
    uses = [call, *(use for name in names for use in bindings.occurrences(name))]
    return any(type(syntax.parent(use)) in (cst.Comparison, cst.ComparisonTarget) for use in uses)


def _is_collected(read: cst.CSTNode) -> bool:
    call = consumer(read)
    is_appended = call is not None and syntax.last_name(call) == "append"
    return is_appended or type(syntax.parent(read)) is cst.ListComp


def _is_computed_on(read: cst.CSTNode) -> bool:
    """Whether the element itself goes into arithmetic, rather than into a position."""
    positions = (cst.Index, cst.Slice, cst.FormattedString)
    if any(type(above) in positions for _, above in syntax.lineage(read)):
        return False
    above = syntax.parent(read)
    if (call := consumer(read)) and syntax.last_name(call) in ("int", "float", "abs"):
        above = syntax.parent(call)
    if isinstance(above, cst.BinaryOperation):
        return _is_numeric(above)
    return type(above) is cst.AugAssign or type(syntax.parent(above or read)) is cst.IfExp


def _is_carried(loop: Loop) -> bool:
    moving = [each for each in accesses(loop) if _moves(each, loop)]
    for store in filter(syntax.is_target, moving):
        array, parts = element_access(store, loop)
        for read in moving:
            other, places = element_access(read, loop)
            if not syntax.is_target(read) and syntax.same(array, other):
                pairs = zip(parts, places, strict=False)
                if any(varies(b, loop) and not syntax.same(a, b) for a, b in pairs):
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
