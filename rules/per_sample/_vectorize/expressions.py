"""Rewrites an expression of one pass as an expression for all passes."""

from functools import partial, reduce

import libcst as cst

from loaderlint import Context, Kind, syntax

from .._withheld import WithheldError, require
from .arithmetic import COMPARISONS, OPERATORS, aligned, combined, joined, promoted
from .lanes import Lane, Space
from .nest import Axis, Item, Nest
from .reads import Reads
from .script import NP, Script, library_of

_EXACT = ("abs", "sqrt", "floor", "ceil", "sign", "isnan", "minimum", "maximum", "clip", "clamp")
_NUMPY_ONLY = ("exp", "log", "log1p", "log2", "log10", "sin", "cos", "tanh", "square")


class Expressions:
    def __init__(self, ctx: Context, nest: Nest, script: Script) -> None:
        self._ctx, self._nest, self._script = ctx, nest, script
        self.reads = Reads(ctx, nest, script, self.position, partial(self.lane, rank=0))

    def lane(self, node: cst.BaseExpression, space: Space, rank: int | None) -> Lane:
        """`rank` is that of the whole value. The parts of a scalar are scalars."""
        lane = self._lane(node, space, rank)
        if rank == 0:
            require(not lane.rank)
            return lane._replace(rank=0)
        return lane

    def position(self, node: cst.BaseExpression, space: Space) -> Lane:
        """An index. It is made int64 anyway, so a conversion around it is dropped."""
        self.reads.check_is_current(node)
        inner = self._nest.resolved(node)
        is_converted = False
        while self._nest.axes_of(inner) and isinstance(inner, cst.Call):
            if syntax.dotted(inner.func) == "int" and len(inner.args) == 1:
                inner, is_converted = inner.args[0].value, True
            elif syntax.last_name(inner) in ("item", "long") and not inner.args:
                inner, is_converted = syntax.receiver(inner) or inner.func, True
            else:
                break
        lane = self._lane(inner, space, 0)
        require(not lane.rank)
        self._script.assume(lane.rank == 0 and (is_converted or lane.dtype))
        is_mask = lane.dtype == "bool" or (lane.dtype, lane.family) == ("uint8", Kind.TENSOR)
        require(is_converted or not is_mask)
        return lane

    def test(self, node: cst.BaseExpression, space: Space) -> Lane:
        """A lane of booleans."""
        self.reads.check_is_current(node)
        match node := self._nest.resolved(node):
            case cst.UnaryOperation(cst.Not(), operand):
                inner = self.test(operand, space)
                return inner.derived(f"~{inner.atom}")
            case cst.BooleanOperation(left, operator, right):
                if not all(map(self._nest.axes_of, (left, right))) or self._guards(left, right):
                    return self.reads.listed(node, space, dtype="bool")
                sign = "&" if isinstance(operator, cst.And) else "|"
                return _logical(sign, [self.test(left, space), self.test(right, space)])
        lane = self.lane(node, space, 0)
        return lane if lane.dtype == "bool" else lane.derived(f"{lane.atom} != 0", "bool")

    def _guards(self, left: cst.BaseExpression, right: cst.BaseExpression) -> bool:
        """Whether the left side of an `and` may keep the right from reading out of bounds."""

        def reads(node: cst.BaseExpression) -> list[cst.Subscript]:
            parts = self._nest.expanded(node)
            found = (read for part in parts for read in syntax.walk(part, cst.Subscript))
            return [read for read in found if self._nest.axes_of(read)]

        def moving(read: cst.Subscript) -> tuple[str, list[object]]:
            array, parts = self.reads.indexing.access(read)
            places = [p if isinstance(p, Axis) or self._nest.axes_of(p) else None for p in parts]
            return self._nest.spell(array), list(places)

        # The first operand of a plain comparison is read in every pass.
        always = [] if syntax.walk(left, cst.BooleanOperation) else list(map(moving, reads(left)))
        return not all(self.reads.is_in_bounds(e) or moving(e) in always for e in reads(right))

    def _lane(self, node: cst.BaseExpression, space: Space, rank: int | None) -> Lane:
        if not self._nest.axes_of(node):
            return self.reads.constant(node)
        if type(node) is cst.Name:
            self.reads.check_is_current(node)
        node = self._nest.resolved(node)
        meaning = self._nest.variable(node)
        if isinstance(meaning, Axis):
            return space.counters[meaning]
        if isinstance(meaning, Item) or isinstance(node, cst.Subscript):
            return self.reads.element(node, space, rank)
        match node:
            case cst.BinaryOperation(left, operator, right) if type(operator).__name__ in OPERATORS:
                sides = self.lane(left, space, rank), self.lane(right, space, rank)
                sign = OPERATORS[type(operator).__name__]
                return combined(sides[0], sign, sides[1], self._script, rank)
            case cst.UnaryOperation(cst.Minus(), operand):
                inner = self.lane(operand, space, rank)
                require(inner.dtype != "bool")
                return inner.derived(f"-{inner.atom}")
            case cst.Comparison():
                return self._compared(node, space, rank)
            case cst.IfExp(test, body, orelse) if self._nest.axes_of(test):
                yes, no = self.lane(body, space, 0), self.lane(orelse, space, 0)
                require(yes.is_weak and no.is_weak and not (yes.axes or no.axes))
                require(yes.dtype == no.dtype)
                mask = self.test(test, space).in_numpy()
                text = f"{NP}.where({mask.text}, {yes.text}, {no.text})"
                return mask.derived(text, yes.dtype)._replace(is_weak=True)
            case cst.Call():
                return self._called(node, space, rank)
        raise WithheldError

    def _compared(self, node: cst.Comparison, space: Space, rank: int | None) -> Lane:
        operands = [node.left, *(each.comparator for each in node.comparisons)]
        signs = [COMPARISONS.get(type(each.operator).__name__) for each in node.comparisons]
        is_text = any(self._ctx.value(each).may_be(Kind.STRING, Kind.NONE) for each in operands)
        if None in signs or is_text:
            return self._contained(node, space) or self.reads.listed(node, space, dtype="bool")
        lanes = [self.lane(each, space, rank) for each in operands]
        pairs = list(zip(lanes, filter(None, signs), lanes[1:], strict=False))
        require(all(a.axes or b.axes for a, _, b in pairs))
        return _logical("&", [combined(a, sign, b, self._script, rank) for a, sign, b in pairs])

    def _contained(self, node: cst.Comparison, space: Space) -> Lane | None:
        """`x in [0, 2]`, or in a list of integers."""
        how, among = node.comparisons[0].operator, node.comparisons[0].comparator
        layout = self._ctx.arrays.layout(among)
        is_listed = (layout.kind, layout.dtype, layout.rank) == (Kind.LIST, "int64", 1)
        is_counter = isinstance(self._nest.variable(node.left), Axis)
        if not isinstance(how, (cst.In, cst.NotIn)) or node.comparisons[1:]:
            return None
        if self._nest.axes_of(among) or not (is_listed or (is_counter and layout.is_array)):
            return None
        lane = self.lane(node.left, space, 0).in_numpy()
        negation = "~" if isinstance(how, cst.NotIn) else ""
        members = self.reads.constant(among).text
        return lane.derived(f"{negation}{NP}.isin({lane.text}, {members})", "bool")

    def _called(self, call: cst.Call, space: Space, rank: int | None) -> Lane:
        name, given = self._ctx.library_name(call), syntax.positional(call)
        package, _, function = name.rpartition(".")
        on = syntax.receiver(call)
        require(len(given) == len(call.args))
        if name in ("int", "float", "math.sqrt") and len(given) == 1:
            is_text = self._ctx.value(given[0]).may_be(Kind.STRING)
            if not is_text:
                lane = self.lane(given[0], space, 0).cast("int64" if name == "int" else "float64")
                lane = lane.in_numpy()._replace(is_weak=True)
                return lane.derived(f"{NP}.sqrt({lane.text})") if package else lane
        if on and not name and not given and syntax.last_name(call) == "item":
            return _as_python_numbers(self.lane(on, space, 0))
        if name == "abs" and len(given) == 1:
            lane = self.lane(given[0], space, rank)
            return lane.derived(f"abs({lane.text})")
        if name in ("min", "max") and len(given) == 2:
            return self._extreme(name, [self.lane(each, space, 0) for each in given])
        if package in ("numpy", "torch") and given:
            require(function in _EXACT or (package == "numpy" and function in _NUMPY_ONLY))
            first, *others = (self.lane(each, space, rank) for each in given)
            require(first.axes and not any(each.axes or each.rank for each in others))
            require(library_of(first.family).strip("\1") == package)
            self._script.assume(function in _EXACT and "float" in first.dtype and not others)
            arguments = ", ".join(each.text for each in (first, *others))
            text = f"{library_of(first.family)}.{function}({arguments})"
            dtype = "bool" if function == "isnan" else first.dtype * ("float" in first.dtype)
            return first.derived(text, dtype)._replace(is_weak=False)
        if (returned := self._nest.inlined(call)) is not None:
            self._script.assume()
            if isinstance(returned, cst.Subscript) and self.reads.is_array(returned.value):
                return self.lane(returned, space, rank)
        return self.reads.looked_up(call, space, rank)

    def _extreme(self, name: str, lanes: list[Lane]) -> Lane:
        """Python's `min` keeps one operand, and so its type; NaN is passed on only by position."""
        left, right = promoted(*aligned(lanes[0], lanes[1], self._script, 0), self._script)
        varying = left if left.axes else right
        if Kind.TENSOR in (left.family, right.family):
            require(not (left.axes and right.axes))
        self._script.assume(all(each.is_weak and each.dtype == "int64" for each in lanes))
        other = right if left.axes else left
        if varying.family is Kind.TENSOR:
            text = f"{varying.atom}.clamp({'max' if name == 'min' else 'min'}={other.text})"
        else:
            text = f"{NP}.{name}imum({left.text}, {right.text})"
        lane = joined(text, left.dtype if left.dtype == right.dtype else "", left, right)
        return lane._replace(is_mixed=lane.is_mixed or lanes[0].is_weak != lanes[1].is_weak)


def _logical(sign: str, lanes: list[Lane]) -> Lane:
    def both(left: Lane, right: Lane) -> Lane:
        if left.family is not right.family:
            left, right = left.in_numpy(), right.in_numpy()
        return joined(f"{left.atom} {sign} {right.atom}", "bool", left, right)

    return reduce(both, lanes)


def _as_python_numbers(lane: Lane) -> Lane:
    if lane.dtype:
        wide = "float64" if "float" in lane.dtype else "int64" if "int" in lane.dtype else "bool"
        return lane.cast(wide).in_numpy()._replace(is_weak=True)
    widened = lane.derived(f"{NP}.array({lane.atom}.tolist())")
    return widened._replace(family=Kind.ARRAY, is_weak=True)
