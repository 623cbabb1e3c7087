"""Symbolic sizes: keys that are equal for two integers or lengths only if those are equal."""

from __future__ import annotations

from collections.abc import Hashable

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference.evaluator import Evaluator
from loaderlint.analysis.inference.layouts import Layouts, dimensions
from loaderlint.analysis.inference.uses import Uses
from loaderlint.analysis.inference.values import Kind

_FIXED_LENGTH = (Kind.ARRAY, Kind.TENSOR, Kind.STRING, Kind.TUPLE, Kind.RANGE)
_CONVERSIONS = models.member_names(lambda each: each.operation == "convert")
_OF_ONE_TYPE = {"copy", "clone", "deepcopy"} | models.words(
    lambda each: each.operation == "allocate" and each.shape == "same"
)
_HARMLESS_METHODS = models.common_methods() - models.member_names(lambda each: each.changes)
_DEEPEST = 8


class Sizes:
    """Gives each size a key, so that two can be proven equal without knowing them.

    `at` is the statement before which a size is wanted, if not where its node stands.
    """

    def __init__(self, values: Evaluator, uses: Uses, layouts: Layouts) -> None:
        self._values = values
        self._uses = uses
        self._layouts = layouts
        self._effects: dict[cst.CSTNode, list[cst.CSTNode]] = {}

    def size(self, node: cst.CSTNode, at: cst.CSTNode | None = None, depth: int = 0) -> Hashable:
        """The key of an integer expression."""
        if type(node) is cst.Integer:
            return node.evaluated_value
        if depth < _DEEPEST:
            if found := measured(node):
                is_here = syntax.contains(node, found[0])
                return self.extent(*found, at if is_here else None, depth + 1)
            value = _sure_origin(node)
            if value and (type(value) is not cst.Call or measured(value)):
                return self.size(value, None, depth + 1)
        return self.identity(node, at)

    def limits(self, node: cst.CSTNode, at: cst.CSTNode | None = None) -> tuple[Hashable, ...]:
        """The sizes that an integer is known not to exceed: its own, and those in a `min`."""
        parts = [node]
        for each in parts:
            parts += [part for part in self.smallest_of(each) if part not in parts]
        return tuple(self.size(e, at if syntax.contains(node, e) else None) for e in parts)

    def smallest_of(self, node: cst.CSTNode) -> list[cst.BaseExpression]:
        """`a` and `b` in `min(a, b)`."""
        call = _sure_origin(node) or node
        if isinstance(call, cst.Call) and self._values.library_name(call) == "min":
            given = syntax.positional(call)
            return given if 1 < len(given) == len(call.args) else []
        return []

    def extent(
        self, array: cst.CSTNode, axis: int, at: cst.CSTNode | None = None, depth: int = 0
    ) -> Hashable:
        """The key of one axis of an array, or of a sequence's length."""
        made = _sure_origin(array)
        is_fixed = self._values.of(array).surely(*_FIXED_LENGTH)
        if self._uses.is_reshaped_in_place(array):
            return array, axis
        if isinstance(made, cst.Call) and depth < _DEEPEST:
            if is_fixed or self._state(syntax.statement_of(made), True) == self._state(at or array):
                listed, model = self._shaped_by(made)
                if model is not None:
                    return self.extent(model, axis, None, depth + 1)
                if axis < len(listed):
                    return self.size(listed[axis], None, depth + 1)
        return self.identity(array, at), axis, is_fixed or self._state(at or array)

    def length(self, array: cst.CSTNode, axis: int) -> int | None:
        """The length of an axis, where it is proven to be one number."""
        if isinstance(extent := self.extent(array, axis), int):
            return extent
        layout = self._layouts.of(array, None)
        is_sure = layout.is_proven and not self._uses.is_reshaped_in_place(array)
        return layout.shape[axis] if is_sure and axis < len(layout.shape) else None

    def model(self, array: cst.CSTNode, at: cst.CSTNode | None = None, depth: int = 0) -> Hashable:
        """A key that is equal for two arrays only if they have one dtype and rank."""
        made = _sure_origin(array)
        if isinstance(made, cst.Call) and depth < _DEEPEST:
            is_plain = len(made.args) == bool(self._values.library_name(made))
            if is_plain and syntax.last_name(made) in _OF_ONE_TYPE:
                if like := self._shaped_by(made)[1]:
                    return self.model(like, None, depth + 1)
        return self.identity(array, at)

    def identity(self, node: cst.CSTNode, at: cst.CSTNode | None = None) -> Hashable:
        """A key that is equal for two expressions only if they give the same object or number."""
        calls = {syntax.last_name(call) for call in syntax.walk(node, cst.Call)}
        if calls - {"len", "min", "max"}:
            return node
        names, here = syntax.walk(node, cst.Name), syntax.order(at or node)
        variables = tuple(
            tuple((each, syntax.order(each) < here) for each in bindings.reaching(name))
            for name in names
        )
        scope = syntax.scope_of(node)
        is_local = not syntax.walk(node, cst.Attribute, cst.Subscript, cst.Call) and all(
            bindings.defining_scope(name) is scope for name in names
        )
        if is_local and syntax.enclosing_function(node) and not syntax.walk(scope, cst.Nonlocal):
            state = None
        else:
            state = self._state(at or node)
        return syntax.dotted(node) or "".join(syntax.text(node).split()), variables, state

    def _shaped_by(
        self, made: cst.Call
    ) -> tuple[list[cst.BaseExpression], cst.BaseExpression | None]:
        """The sizes that a call is given, or the array whose shape it takes."""
        model = models.function(name := self._values.library_name(made))
        if model.operation == "allocate" and model.shape == "given":
            listed = dimensions(made, model)
            if len(listed) != 1 or type(syntax.parent(listed[0])) is cst.Element:
                return listed, None
            may_be_shape = self._values.of(listed[0]).may_be(Kind.TUPLE, Kind.LIST)
            return ([] if may_be_shape else listed), shaped(listed[0])
        if any(syntax.argument(made, each) for each in ("shape", "ndmin")):
            return [], None
        if model.shape == "same":
            return [], next(iter(syntax.positional(made)), None)
        on = syntax.receiver(made)
        if on and not name and syntax.last_name(made) in _CONVERSIONS:
            if not any(each.owner for each in self._values.of(on)):
                return [], on
        return [], None

    def _state(self, node: cst.CSTNode, is_after: bool = False) -> Hashable:
        """A key that differs between two places if a list or attribute may change between them."""
        function = syntax.enclosing_function(node)
        if function is None:
            return node
        if function not in self._effects:
            kinds = (cst.Call, cst.Del, cst.AugAssign, cst.Yield, cst.Attribute, cst.Subscript)
            nodes: list[cst.CSTNode] = syntax.walk(function, *kinds)
            self._effects[function] = list(filter(self._is_effect, nodes))
        effects = self._effects[function]
        here = syntax.order_after(node) if is_after else syntax.order(node)
        earlier = sum(_takes_effect(each) <= here for each in effects)
        loops = syntax.enclosing_loops(node)
        repeated = (e for e in loops if any(syntax.contains(e, effect) for effect in effects))
        return function, earlier, next(repeated, None)

    def _is_effect(self, node: cst.CSTNode) -> bool:
        values = self._values
        if isinstance(node, cst.Call):
            if name := values.library_name(node):
                return not (models.library(name).is_pure or models.function(name).memory)
            is_method = syntax.receiver(node) and syntax.last_name(node) in _HARMLESS_METHODS
            return not is_method or values.of(node.func).may_be(Kind.FUNCTION)
        if isinstance(node, cst.Subscript):
            return syntax.is_target(node) and not values.of(node.value).surely(*_FIXED_LENGTH)
        if isinstance(node, cst.AugAssign):
            return type(node.target) is not cst.Subscript or self._is_effect(node.target)
        return type(node) is not cst.Attribute or syntax.is_target(node)


def _takes_effect(node: cst.CSTNode) -> tuple[int, int]:
    return syntax.order_after(syntax.statement_of(node) if syntax.is_target(node) else node)


def _sure_origin(node: cst.CSTNode) -> cst.BaseExpression | None:
    """The expression that a variable was given, in the same pass of any loop around both."""
    value = bindings.origin_of(node)
    if value is None or type(node) is not cst.Name:
        return None
    function = syntax.enclosing_function(value)
    if function is None:
        return value if type(value) is cst.Integer else None
    is_sure = function is syntax.enclosing_function(node) and not syntax.walk(
        function, cst.Nonlocal, cst.Global
    )
    return value if is_sure and bindings.is_always_bound(node, bindings.reaching(node)) else None


def measured(node: cst.CSTNode) -> tuple[cst.BaseExpression, int] | None:
    """The array and axis whose length an expression is.

    `(a, 1)` for `a.shape[1]`, `a.size(1)` and the `w` of `h, w = a.shape`; `(a, 0)` for `len(a)`.
    """
    match node:
        case cst.Call(func=cst.Name("len"), args=[cst.Arg(value=whole)]):
            return whole, 0
        case cst.Call(cst.Attribute(whole, cst.Name("size")), [cst.Arg(cst.Integer() as axis)]):
            return whole, axis.evaluated_value
        case cst.Subscript(shape, [cst.SubscriptElement(cst.Index(cst.Integer() as axis))]):
            array = shaped(shape)
            return (array, axis.evaluated_value) if array else None
    targets = bindings.reaching(node) if type(node) is cst.Name else []
    element = syntax.parent(targets[0]) if len(targets) == 1 else None
    names = syntax.parent(element) if type(element) is cst.Element else None
    if isinstance(names, (cst.Tuple, cst.List)) and not syntax.walk(names, cst.StarredElement):
        value = syntax.assigned_value(names)
        match value:
            case cst.Subscript(shape, [cst.SubscriptElement(cst.Slice(None, _, None))]):
                value = shape
        if value and (array := shaped(value)):
            return array, next(n for n, each in enumerate(names.elements) if each is element)
    return None


def shaped(shape: cst.CSTNode) -> cst.BaseExpression | None:
    """The array whose shape an expression is: `a` in `a.shape`, `a.size()` and `np.shape(a)`."""
    match shape:
        case cst.Attribute(whole, cst.Name("shape")):
            return whole
        case cst.Call(cst.Attribute(whole, cst.Name("size")), []):
            return whole
        case cst.Call(cst.Attribute(_, cst.Name("shape")), [cst.Arg(whole)]):
            return whole
    return None
