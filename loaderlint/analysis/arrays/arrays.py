"""What is known of an array or tensor: its library, dtype, rank and sizes."""

from __future__ import annotations

from collections.abc import Container, Hashable
from typing import TYPE_CHECKING

import libcst as cst

from loaderlint.analysis.arrays.array_lists import ArrayLists
from loaderlint.analysis.arrays.element_loops import ElementLoops
from loaderlint.analysis.arrays.frame_lookups import FrameLookups
from loaderlint.analysis.arrays.layouts import ALLOCATORS, LIKES, Layout, Layouts, dimensions
from loaderlint.analysis.arrays.loop_passes import origin_of
from loaderlint.analysis.language import bindings, syntax
from loaderlint.analysis.language.values import Frame, Kind

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

ARRAYS = (Kind.ARRAY, Kind.TENSOR)
_COPIES = frozenset({".copy", ".clone", ".astype", "numpy.array", "numpy.copy", "copy.deepcopy"})
_RESIZING = frozenset({"append", "extend", "insert", "pop", "remove", "clear", "resize", "resize_"})
_ARRAY_ATTRIBUTES = frozenset({"shape", "dtype", "ndim", "astype", "reshape"})
_VIEWS = frozenset({"view", "reshape", "ravel", "numpy", "squeeze", "unsqueeze", "transpose"})
_DEEPEST_SIZE = 8


class Arrays:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._layouts = Layouts(facts)
        self.loops = ElementLoops(facts)
        self.lists = ArrayLists(facts, self._layouts)
        self.lookups = FrameLookups(facts)

    def layout(self, node: cst.CSTNode, frame: Frame | None = None) -> Layout:
        """The library, dtype and rank that all of an expression's known values agree on."""
        layout = self._layouts.of(node, frame)
        if layout.kind is Kind.UNKNOWN and type(origin := origin_of(node)) is cst.Call:
            if syntax.last_name(origin) == "clone":
                layout = Layout(Kind.TENSOR)
            elif syntax.last_name(origin) == "copy" and self.seems_array(node, frame):
                layout = Layout(Kind.ARRAY)
        if layout.rank is None:
            return layout._replace(rank=self._rank_by_use(node))
        return layout

    def seems_array(self, node: cst.CSTNode, frame: Frame | None = None) -> bool:
        """Whether it is an array or tensor, by its values or else by how it is used."""
        found = self._facts.values.of(node, frame).known
        if any(each.kind is not Kind.OBJECT for each in found):
            return found.may_be(*ARRAYS) and not found.may_be(Kind.HDF5)
        if syntax.last_name(origin_of(node) or node) == "clone":
            return True
        return any(map(self._is_array_use, self._uses(node)))

    def has_dimensions(self, node: cst.CSTNode, frame: Frame | None = None) -> bool:
        """Whether something shows that it is an array, and not a single element of one."""
        found = self._facts.values.of(node, frame).of(*ARRAYS)
        if any(map(self._layouts.has_dimensions, found)):
            return True
        return any(_shaped(syntax.parent(use) or use) is use for use in self._uses(node))

    def is_fresh(self, node: cst.CSTNode) -> bool:
        """Whether it is a variable whose memory was allocated for it, and so is no one's view."""
        made = [syntax.assigned_value(each) for each in _reaching(node)]
        return bool(made) and all(
            value is not None
            and type(value) in (cst.Call, cst.BinaryOperation)
            and all(
                each.name in _COPIES
                or each.short_name in (*ALLOCATORS, *LIKES)
                or type(each.node) is cst.BinaryOperation
                for each in self._facts.values.of(value)
            )
            for value in made
        )

    def size(self, node: cst.CSTNode, depth: int = 0) -> Hashable:
        """A key that is equal for two integer expressions only if they are equal."""
        if type(node) is cst.Integer:
            return node.evaluated_value
        if depth < _DEEPEST_SIZE:
            if measured := self.measured(node):
                return self.extent(*measured, depth + 1)
            value = origin_of(node)
            if value and (type(value) is not cst.Call or self.measured(value)):
                return self.size(value, depth + 1)
        return self._identity(node)

    def limits(self, node: cst.CSTNode) -> tuple[Hashable, ...]:
        """The sizes that an integer is known not to exceed: its own, and those in a `min`."""
        smallest_of = _arguments_of("min", node)
        return self.size(node), *(size for each in smallest_of for size in self.limits(each))

    def is_size(self, node: cst.CSTNode, known: Container[Hashable] = ()) -> bool:
        """Whether an integer is surely not negative, given some sizes that are not."""
        if (
            type(node) is cst.Integer
            or self.measured(origin_of(node) or node)
            or self.size(node) in known
        ):
            return True
        if smallest_of := _arguments_of("min", node):
            return all(self.is_size(each, known) for each in smallest_of)
        literal = self._facts.values.of(node).constant
        return isinstance(literal, int) and literal >= 0

    def may_share_memory(self, first: cst.CSTNode, second: cst.CSTNode) -> bool:
        """Whether one is written as a view of the other, or both as views of a third."""
        return bool(_viewed(first) & _viewed(second))

    def extent(self, array: cst.CSTNode, axis: int, depth: int = 0) -> Hashable:
        """The `size` of one axis of an array, or of a sequence."""
        made = origin_of(array)
        if any(syntax.last_name(syntax.parent(u) or u) in _RESIZING for u in self._uses(array)):
            return array, axis
        if isinstance(made, cst.Call) and depth < _DEEPEST_SIZE:
            package, _, name = self._facts.values.library_name(made).rpartition(".")
            is_allocated = package in ("numpy", "torch") and name in ALLOCATORS
            listed = dimensions(made, package, name) if is_allocated else []
            model = _shaped(listed[0]) if len(listed) == 1 else None
            if name in LIKES or syntax.last_name(made) in ("copy", "clone", "deepcopy"):
                is_reshaped = syntax.argument(made, "shape") is not None
                copied = [*syntax.positional(made), syntax.receiver(made)][0]
                model = None if is_reshaped else copied
            if model is not None:
                return self.extent(model, axis, depth + 1)
            if axis < len(listed):
                return self.size(listed[axis], depth + 1)
        return self._identity(array), axis

    def measured(self, node: cst.CSTNode) -> tuple[cst.BaseExpression, int] | None:
        """`(a, 1)` for `a.shape[1]`, `a.size(1)` and the `w` of `h, w = a.shape`; also `len(a)`."""
        match node:
            case cst.Call(func=cst.Name("len"), args=[cst.Arg(value=whole)]):
                return whole, 0
            case cst.Call(cst.Attribute(whole, cst.Name("size")), [cst.Arg(cst.Integer() as axis)]):
                return whole, axis.evaluated_value
            case cst.Subscript(shape, [cst.SubscriptElement(cst.Index(cst.Integer() as axis))]):
                shaped = _shaped(shape)
                return (shaped, axis.evaluated_value) if shaped else None
        targets = _reaching(node)
        element = syntax.parent(targets[0]) if len(targets) == 1 else None
        names = syntax.parent(element) if type(element) is cst.Element else None
        if isinstance(names, (cst.Tuple, cst.List)) and not syntax.walk(names, cst.StarredElement):
            value = syntax.assigned_value(names)
            match value:
                case cst.Subscript(shape, [cst.SubscriptElement(cst.Slice(None, _, None))]):
                    value = shape
            if value and (shaped := _shaped(value)):
                return shaped, next(n for n, each in enumerate(names.elements) if each is element)
        return None

    def _identity(self, node: cst.CSTNode) -> Hashable:
        variables = tuple(tuple(bindings.reaching(name)) for name in syntax.walk(node, cst.Name))
        scope = syntax.scope_of(node)
        is_reassigned = any(
            syntax.is_target(each) and syntax.scope_of(each) is scope
            for read in syntax.walk(node, cst.Attribute)
            for each in syntax.attributes_named(read, read.attr.value)
        )
        calls = {syntax.last_name(call) for call in syntax.walk(node, cst.Call)}
        if is_reassigned or calls - {"len", "min", "max"}:
            return node
        return syntax.dotted(node) or "".join(syntax.text(node).split()), variables

    def _uses(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The other reads of the same variable or `self` attribute."""
        if type(node) is cst.Name and syntax.enclosing_function(node):
            targets = bindings.reaching(node)
            if targets and syntax.enclosing_function(targets[0]):
                return [n for n in bindings.occurrences(node) if bindings.reaching(n) == targets]
        cls = syntax.enclosing_class(node)
        if cls and (name := self._facts.classes.self_attribute(node)):
            return list(self._facts.classes.accesses(cls, name))
        return []

    def _is_array_use(self, use: cst.CSTNode) -> bool:
        match above := syntax.parent(use):
            case cst.Attribute(attr=cst.Name(name)):
                return name in _ARRAY_ATTRIBUTES
            case cst.Subscript(slice=[_, _, *_]):
                return True
            case cst.Arg():
                name = syntax.last_name(syntax.parent(above) or above)
                return name in (*LIKES, "from_numpy", "ndenumerate")
        return False

    def _rank_by_use(self, node: cst.CSTNode) -> int | None:
        """`h, w = a.shape` would raise for any other rank."""
        for use in self._uses(node):
            shape = syntax.parent(use)
            if shape and _shaped(shape) is use:
                for names in syntax.targets_of(shape):
                    if isinstance(names, cst.Tuple) and not syntax.walk(names, cst.StarredElement):
                        return len(names.elements)
        return None


def _reaching(node: cst.CSTNode) -> list[cst.Name]:
    return bindings.reaching(node) if type(node) is cst.Name else []


def _arguments_of(builtin: str, node: cst.CSTNode) -> list[cst.BaseExpression]:
    call = origin_of(node) or node
    is_it = isinstance(call, cst.Call) and syntax.dotted(call.func) == builtin
    return syntax.positional(call) if isinstance(call, cst.Call) and is_it and call.args[1:] else []


def _viewed(node: cst.CSTNode, depth: int = 0) -> set[str]:
    """The variables and attributes whose memory the expression may be."""
    behind: list[cst.CSTNode | None] = [syntax.assigned_value(each) for each in _reaching(node)]
    match node:
        case cst.Subscript(whole) | cst.Attribute(whole, cst.Name("T" | "data" | "flat")):
            behind = [whole] if syntax.dotted(whole) != "self" else []
        case cst.Call(cst.Attribute(_, cst.Name("asarray" | "as_tensor" | "from_numpy")), [first]):
            behind = [first.value]
        case cst.Call(cst.Attribute(whole, cst.Name(method))) if method in _VIEWS:
            behind = [whole]
    further = (_viewed(each, depth + 1) for each in behind if each and depth < _DEEPEST_SIZE)
    return {syntax.dotted(node)}.union(*further) - {""}


def _shaped(shape: cst.CSTNode) -> cst.BaseExpression | None:
    """`a` in `a.shape`, `a.size()` and `np.shape(a)`."""
    match shape:
        case cst.Attribute(whole, cst.Name("shape")):
            return whole
        case cst.Call(cst.Attribute(whole, cst.Name("size")), []):
            return whole
        case cst.Call(cst.Attribute(_, cst.Name("shape")), [cst.Arg(whole)]):
            return whole
    return None
