"""Alias analysis: whether two arrays may share memory. What is not known to copy may be a view."""

from __future__ import annotations

from collections.abc import Iterator
from enum import Enum, auto

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference import library
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.layouts import ALLOCATORS, LIKES
from loaderlint.analysis.inference.values import Kind, Value

_ARRAYS = (Kind.ARRAY, Kind.TENSOR)
_SCALARS = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING, Kind.NONE, Kind.RANGE, Kind.LIBRARY)
_ALLOCATING = library.names(
    """array tensor copy clone arange linspace eye stack vstack hstack concatenate cat pad tile
    rand randn randint randperm random normal uniform permutation rand_like randn_like where
    loadtxt fromfile imread imdecode"""
) | {*ALLOCATORS, *LIKES}
_ALLOCATING_METHODS = library.names(
    "copy clone astype tolist item new_zeros new_ones new_full mean std sum min max"
)
_MEASURES = library.names("shape dtype ndim size device")
_OVERLAPPING = library.names(
    "expand expand_as as_strided unfold broadcast_to sliding_window_view meshgrid"
)
_Root = cst.CSTNode | str
"""An expression that allocates, or the name of something from outside the function."""


class Overlap(Enum):
    NONE = auto()
    UNKNOWN = auto()
    """Both come from outside the function, and nothing in sight links them."""
    LIKELY = auto()


class Overlaps:
    def __init__(self, values: Inference) -> None:
        self._values = values
        self._classes = values.classes

    def overlap(self, array: cst.CSTNode, other: cst.CSTNode, at: cst.CSTNode) -> Overlap:
        """Whether an array shares memory with another, or with its items, in statement `at`."""
        ours, theirs = self._roots(array), self._roots(other, is_part=True)
        if ours & theirs:
            return Overlap.LIKELY
        is_outside = [any(isinstance(each, str) for each in roots) for roots in (ours, theirs)]
        if not any(is_outside):
            return Overlap.NONE
        escaped = {each for each in self._escaped(at) if not isinstance(each, str)}
        if (ours & escaped and is_outside[1]) or (theirs & escaped and is_outside[0]):
            return Overlap.LIKELY
        if not all(is_outside):
            return Overlap.NONE
        first, second = self._allocations(array), self._allocations(other)
        if (first & second) - {None}:
            return Overlap.LIKELY
        return Overlap.UNKNOWN if None in first | second else Overlap.NONE

    def is_private(self, array: cst.CSTNode, at: cst.CSTNode) -> bool:
        """Whether only this call of the function can see the array's memory so far."""
        roots = self._roots(array)
        return not any(isinstance(each, str) for each in roots) and not roots & self._escaped(at)

    def may_overlap_itself(self, array: cst.CSTNode) -> bool:
        """Whether several of its elements may be one place in memory, as after `expand`."""
        names = {syntax.last_name(node) for node, _ in self._sources(array, False)}
        for value in self._values.of(array):
            names.update(each.short_name for each in _lineage(value))
        return bool(names & _OVERLAPPING)

    def _roots(self, node: cst.CSTNode, *, is_part: bool = False) -> set[_Root]:
        return {root for _, root in self._sources(node, is_part) if root is not None}

    def _sources(
        self, start: cst.CSTNode, is_part: bool
    ) -> Iterator[tuple[cst.CSTNode, _Root | None]]:
        """Each expression that it may be a view of. A part of a shallow copy is no copy."""
        pending = [(start, is_part)]
        seen = set(pending)
        while pending:
            node, is_part = pending.pop()
            root, behind = self._step(node, is_part)
            yield node, root
            is_part |= type(node) not in (cst.Name, cst.IfExp)
            new = {(each, is_part) for each in behind} - seen
            seen |= new
            pending += new

    def _step(self, node: cst.CSTNode, is_part: bool) -> tuple[_Root | None, list[cst.CSTNode]]:
        """The memory that an expression brings of its own, and those whose memory it may be."""
        values = self._values
        match node:
            case cst.Name() if syntax.is_target(node):
                return self._bound(node)
            case cst.Name():
                if values.of(node).surely(*_SCALARS):
                    return None, []
                is_local = bindings.defining_scope(node) is syntax.scope_of(node)
                is_own = is_local and not any(map(_is_repointed, bindings.occurrences(node)))
                return (None if is_own else node.value), [*bindings.reaching(node)]
            case cst.Attribute(attr=cst.Name(name)) if name in _MEASURES:
                return None, []
            case cst.Attribute() if self._classes.self_attribute(node):
                return syntax.dotted(node), []
            case cst.Attribute(whole) | cst.Subscript(whole):
                return None, [whole]
            case cst.IfExp(_, body, orelse):
                return None, [body, orelse]
            case cst.Call() if self._allocates(node, is_part):
                return node, []
            case cst.Call(function, args):
                is_library = values.library_name(node).startswith(("numpy.", "torch."))
                is_view_method = values.of(function).surely(Kind.METHOD) and values.of(
                    syntax.receiver(node) or function
                ).surely(*_ARRAYS)
                if is_view_method:
                    return node, [function]
                given = [arg.value for arg in args]
                return (node if is_library else f"{id(node)}()"), [function, *given]
            case cst.BinaryOperation() | cst.Comparison() | cst.UnaryOperation(cst.Minus()):
                if not values.of(node).may_be(Kind.LIST, Kind.TUPLE):
                    return node, []
        # A container may be given anything later.
        names = syntax.walk(node, cst.Name)
        is_container = type(node) in (cst.List, cst.Dict, *syntax.COMPREHENSIONS)
        held = [above if _is_self(above := syntax.parent(e) or e) else e for e in names]
        return (f"{id(node)}[]" if is_container else None), held

    def _bound(self, target: cst.Name) -> tuple[_Root | None, list[cst.CSTNode]]:
        node: cst.CSTNode = target
        while (value := syntax.assigned_value(node)) is None:
            match above := syntax.parent(node):
                case cst.AugAssign():
                    return None, [*bindings.reaching(target)]
                case cst.For() | cst.CompFor():
                    return None, [above.iter]
                case cst.Element() | cst.StarredElement():
                    node = syntax.parent(above) or above
                case _:
                    return target.value, []
        is_unpacked = node is not target and not self._values.of(value).surely(*_ARRAYS)
        return (target.value if is_unpacked else None), [value]

    def _allocates(self, call: cst.Call, is_part: bool) -> bool:
        values, name = self._values, syntax.last_name(call)
        if any(arg.star == "**" for arg in call.args) or any(
            syntax.argument(call, keyword) for keyword in ("copy", "out", "mmap_mode")
        ):
            return False
        if dotted := values.library_name(call):
            if dotted.startswith(("numpy.", "torch.", "cv2.")):
                return name in _ALLOCATING or (dotted == "numpy.load" and len(call.args) == 1)
            return dotted in ("copy.deepcopy", "random.sample", "range", "len", "int", "float")
        on = syntax.receiver(call)
        if on is None or name not in _ALLOCATING_METHODS:
            return False
        found = values.of(on)
        is_shallow = name == "copy" and is_part and not found.surely(*_ARRAYS)
        return not is_shallow and not any(each.owner for each in found)

    def _escaped(self, at: cst.CSTNode) -> set[_Root]:
        """The memory that other code, an attribute or a container has been given by then."""
        function = syntax.enclosing_function(at)
        end = syntax.order_after([at, *syntax.enclosing_loops(at)][-1])
        given: list[cst.CSTNode] = []
        kinds = (cst.Call, cst.Assign, cst.AnnAssign, cst.AugAssign, cst.Yield, cst.Name)
        for node in syntax.walk(function, *kinds) if function else ():
            if syntax.order(node) < end and not syntax.contains(at, node):
                given += self._given_away(node, function)
        return {root for each in given for root in self._roots(each, is_part=True)}

    def _given_away(self, node: cst.CSTNode, function: cst.CSTNode | None) -> list[cst.CSTNode]:
        values = self._values
        if isinstance(node, cst.Call):
            name = values.library_name(node)
            is_keeping = not name or name == "setattr"
            return [arg.value for arg in node.args] if is_keeping else []
        if isinstance(node, cst.Name):
            if syntax.enclosing_function(node) is not function:
                return [node]
            is_global = syntax.is_target(node) and bindings.defining_scope(node) is not function
            is_kept = is_global and type(syntax.parent(node)) is cst.AssignTarget
            return [node] if is_kept else []
        value = getattr(node, "value", None)
        if value is None or isinstance(node, cst.Yield):
            return [value] if value else []
        stores = [e for e in syntax.walk(node, cst.Attribute, cst.Subscript) if syntax.is_target(e)]
        holders = [each.value if type(each) is cst.Subscript else each for each in stores]
        holders += [node.target] if isinstance(node, cst.AugAssign) else []
        is_kept = any(type(each) is cst.Attribute for each in stores) or not all(
            values.of(each).surely(*_ARRAYS, *_SCALARS) for each in holders
        )
        return [value] if is_kept else []

    def _allocations(self, array: cst.CSTNode) -> set[cst.CSTNode | None]:
        """The calls, anywhere in the project, that made its memory. None for one not known."""

        def allocation(value: Value) -> cst.CSTNode | None:
            for each in _lineage(value):
                if each.kind not in _ARRAYS:
                    break
                if type(each.node) is cst.BinaryOperation or (
                    each.call and self._allocates(each.call, False)
                ):
                    return each.node
            return None

        return set(map(allocation, self._values.of(array)))


def _lineage(value: Value | None) -> Iterator[Value]:
    while value:
        yield value
        value = value.source


def _is_self(node: cst.CSTNode) -> bool:
    return type(node) is cst.Attribute and syntax.dotted(node.value) == "self"


def _is_repointed(use: cst.Name) -> bool:
    """`x.set_(y)` and `x.data = y` give a tensor other memory."""
    above = syntax.parent(use)
    return type(above) is cst.Attribute and (above.attr.value == "set_" or syntax.is_target(above))
