"""Whether two arrays in one function may share memory."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.aliasing import operations
from loaderlint.analysis.aliasing.operations import ARRAYS
from loaderlint.analysis.aliasing.sources import SCALARS, Memory, Sources
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.flow import Extent, Flow
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Value


class Overlap(Enum):
    """Whether two arrays share memory."""

    NONE = auto()
    UNKNOWN = auto()
    """Both come from outside the function, and nothing in sight links them."""
    LIKELY = auto()


class Overlaps:
    """Compares the allocations behind two arrays, and looks at who else has been given them."""

    def __init__(self, values: Inference, dataflow: Dataflow, sources: Sources) -> None:
        self._values = values
        self._dataflow = dataflow
        self._sources = sources

    def overlap(self, array: cst.CSTNode, other: cst.CSTNode, at: cst.CSTNode) -> Overlap:
        """Whether an array shares memory with another, or with its items, in statement `at`."""
        ours, theirs = self._roots(array), self._roots(other, is_nested=True)
        if ours & theirs:
            return Overlap.LIKELY
        is_outside = [any(isinstance(each, str) for each in roots) for roots in (ours, theirs)]
        for roots, is_reachable in zip((theirs, ours), is_outside, strict=True):
            if is_reachable and any(self._has_escaped(each, at) for each in roots):
                return Overlap.LIKELY
        if not all(is_outside):
            return Overlap.NONE
        first, second = ({*map(self._allocation, self._values.of(e))} for e in (array, other))
        if (first & second) - {None}:
            return Overlap.LIKELY
        return Overlap.UNKNOWN if None in first | second else Overlap.NONE

    def is_private(self, array: cst.CSTNode, at: cst.CSTNode) -> bool:
        """Whether only this call of the function can see the array's memory so far."""
        return not any(isinstance(e, str) or self._has_escaped(e, at) for e in self._roots(array))

    def may_overlap_itself(self, array: cst.CSTNode) -> bool:
        """Whether several of its elements may be one place in memory, as after `expand`."""
        made = (each.node for value in self._values.of(array) for each in _lineage(value))
        calls = (each for each in (*self._sources.of(array), *made) if type(each) is cst.Call)
        return any(
            model.operation == "broadcast"
            for call in calls
            for model in (self._values.model(call), operations.array_model(call))
        )

    def _roots(self, node: cst.CSTNode, *, is_nested: bool = False) -> set[cst.CSTNode | str]:
        """The expressions that may have allocated its memory, and names for what is outside."""
        return {
            each if memory is Memory.NEW else syntax.dotted(each) or str(id(each))
            for each, memory in self._sources.of(node, is_nested=is_nested).items()
            if memory is not Memory.NONE
        }

    def _has_escaped(self, root: cst.CSTNode | str, at: cst.CSTNode) -> bool:
        """Whether project code, an attribute or a container has been given the memory by then."""
        function = syntax.enclosing_function(at)
        if isinstance(root, str) or function is None:
            return False
        end = syntax.order_after([at, *syntax.enclosing_loops(at)][-1])
        transfer = operations.may_alias(self._values, through_unknown=True)
        flow = self._dataflow.follow([Use(root)], transfer, Extent.FUNCTION)
        return bool(flow.unfinished) or any(
            syntax.enclosing_function(use.node) is not function or self._is_kept(use, flow)
            for use in flow.uses
            if syntax.contains(function, use.node) and not syntax.contains(at, use.node)
            if syntax.order(use.node) < end
        )

    def _is_kept(self, use: Use, flow: Flow) -> bool:
        values, above = self._values, syntax.parent(use.node)
        if (call := use.given_to) and (name := values.library_name(call)):
            return name == "setattr"
        if type(above) is cst.AugAssign and above.value is use.node:
            return not values.of(above.target).surely(*ARRAYS, *SCALARS)
        targets = syntax.targets_of(use.node)
        is_copied = targets and all(
            type(each) is cst.Subscript and values.of(each.value).surely(*ARRAYS)
            for each in targets
        )
        return use in flow.escapes and type(above) is not cst.Return and not is_copied

    def _allocation(self, array: Value) -> cst.CSTNode | None:
        """The expression, anywhere in the project, that made its memory, if that is known."""
        for each in _lineage(array):
            if each.kind not in ARRAYS:
                break
            if each.node and self._sources.step(each.node) == (Memory.NEW, []):
                return each.node
        return None


def _lineage(value: Value | None) -> Iterator[Value]:
    while value:
        yield value
        value = value.source
