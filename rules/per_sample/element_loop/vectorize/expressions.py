"""Rewrites an expression of one pass as an expression for all passes."""

from functools import reduce

import libcst as cst

from loaderlint import (
    EXACT_AS_FLOAT,
    INT64,
    OPERATORS,
    Context,
    Interval,
    Kind,
    Withheld,
    bindings,
    require,
    syntax,
)

from .arithmetic import COMPARISONS, combined, joined, with_dtype
from .conversions import as_python_numbers
from .functions import applied, extreme
from .lanes import Lane, Space
from .nest import Axis, Item, Nest
from .reads import Reads
from .script import NP, Script


class Expressions:
    def __init__(self, ctx: Context, nest: Nest, script: Script) -> None:
        self._ctx, self._nest, self._script = ctx, nest, script
        self.reads = Reads(ctx, nest, script, self.position, self.scalar)
        self._variables: dict[tuple[cst.CSTNode, object, bool], Lane] = {}

    def start_statement(self) -> None:
        """A store may have changed what the body's variables were computed from."""
        self._variables.clear()
        self._script.needs_guard = self._script.assumes_floats = False

    def lane(self, node: cst.BaseExpression, space: Space, *, is_tested: bool = False) -> Lane:
        """A lane to compute with. One that `is_tested` is only compared with integers."""
        lane = self._lane(node, space)
        if lane.guess:
            kinds = "NumPy array"
            if is_tested and not lane.is_view:
                kinds, lane = "flat list or NumPy array of numbers", lane._replace(rank=0)
            self._script.assume(f"{lane.guess} is a {kinds}", about=lane.guess)
            lane = lane.derived(lane.text)._replace(guess="", is_view=True)
        may_be_float = self._script.assumes_floats and not self._script.wants_integers
        if not lane.text and not lane.is_weak and may_be_float:
            self._script.assume(f"{lane.subject} is a Python float")
            lane = lane.derived(f"{NP}.asarray({lane.raw}){lane.picks}", "float64")
            lane = lane._replace(rank=0, is_weak=True)
        if lane.untruncated:
            self._script.assume(f"{lane.untruncated} is a single signed integer")
            lane = lane.derived(lane.text)._replace(bounds=INT64)
        self._script.require_short(lane.text)
        if not lane.text:
            raise Withheld(f"{lane.exact().subject} is not known to be of one type in all passes")
        return lane

    def scalar(self, node: cst.BaseExpression, space: Space, *, is_tested: bool = False) -> Lane:
        """A lane of single numbers."""
        lane = self.lane(node, space, is_tested=is_tested)
        if lane.family is not Kind.UNKNOWN:
            lane = lane.ranked(0, self._script)
        require(not lane.rank, f"{lane.subject} is not a single number")
        return lane

    def value(self, node: cst.BaseExpression, space: Space, *, may_list: bool) -> Lane:
        """A lane to store or to index with, which may be no more than a list.

        With `may_list`, Python's own arithmetic stays in a comprehension if it has no array form.
        """
        try:
            with self._script.trial():
                return self._value(node, space)
        except Withheld:
            if not self._can_list(node, space):
                raise
        if may_list:
            self.reads.check_indices_are_current(node)
            return self.reads.listed(node, space)
        self._script.assumes_floats = True
        return self._value(node, space)

    def _value(self, node: cst.BaseExpression, space: Space) -> Lane:
        lane = self._lane(node, space)
        # An index of which nothing is known is taken to be within 64 bits.
        is_index = self._script.wants_integers and not lane.bounds.is_finite
        is_checked_later = lane.raw or lane.is_truncated or is_index
        return lane if is_checked_later or not lane.axes else lane.exact()

    def position(self, node: cst.BaseExpression, space: Space) -> Lane:
        """An index."""
        with self._script.for_integers():
            lane = self.value(node, space, may_list=True)
        reason = f"{lane.subject} is not a single integer"
        require(not lane.rank and ("int" in lane.dtype or not lane.dtype), reason)
        is_tensor = lane.family is Kind.TENSOR and not lane.is_weak
        require(not is_tensor or lane.dtype != "uint8", f"torch takes {lane.subject} for a mask")
        require(lane.dtype or not lane.is_weak, reason)
        if lane.guess:
            condition = f"{lane.guess} is a flat {lane.guessed_kinds} of signed integers"
            self._script.assume(condition, about=lane.guess)
        elif not lane.dtype or lane.rank is None:
            self._script.assume(f"{lane.subject} is a single {'signed ' * is_tensor}integer")
        return lane

    def test(self, node: cst.BaseExpression, space: Space) -> Lane:
        """A lane of booleans."""
        try:
            with self._script.trial():
                return self._test(node, space)._replace(subject=syntax.quote(node))
        except Withheld:
            if not self._can_list(node, space):
                raise
        return self._listed_test(node, space)

    def _can_list(self, node: cst.BaseExpression, space: Space) -> bool:
        """A comprehension gains nothing where it would read arrays as the loop did."""
        self._variables.clear()
        return len(space.counters) == 1 and not self.reads.has_array_reads(node)

    def _listed_test(self, node: cst.BaseExpression, space: Space) -> Lane:
        self.reads.check_indices_are_current(node)
        return self.reads.listed(node, space, is_test=True)

    def _test(self, node: cst.BaseExpression, space: Space) -> Lane:
        self._script.spend()
        self.reads.check_is_current(node)
        match self._nest.resolved(node):
            case cst.UnaryOperation(cst.Not(), operand):
                inner = self.test(operand, space)
                return inner.derived(f"~{inner.atom}")
            case cst.BooleanOperation(left, operator, right):
                if not all(map(self._nest.axes_of, (left, right))) or self._guards(left, right):
                    return self._listed_test(node, space)
                sign = "&" if isinstance(operator, cst.And) else "|"
                return _logical(sign, [self.test(left, space), self.test(right, space)])
        lane = self.scalar(node, space).exact()
        if lane.dtype == "bool":
            return lane._replace(raw="", picks="")
        return lane.derived(f"{lane.atom} != 0", "bool")

    def _guards(self, left: cst.CSTNode, right: cst.CSTNode) -> bool:
        """Whether the left side of an `and` may keep the right from raising."""
        if not self.reads.may_raise(right):
            return False
        parts, indexing = self._nest.expanded(right), self.reads.indexing
        if any(syntax.walk(part, cst.Call, cst.BinaryOperation) for part in parts):
            return True

        def moving(node: cst.CSTNode) -> set[tuple[object, ...]]:
            found = (
                e for part in self._nest.expanded(node) for e in syntax.walk(part, cst.Subscript)
            )
            reads = [read for read in found if not indexing.is_in_bounds(read)]
            return {(self._nest.spell(read),) for read in reads}

        # The operands of a plain comparison are read in every pass.
        is_plain = not syntax.walk(left, cst.BooleanOperation, cst.IfExp)
        return not (is_plain and moving(right) <= moving(left))

    def _lane(self, node: cst.BaseExpression, space: Space) -> Lane:
        self._script.spend()
        if not self._nest.axes_of(node):
            return self.reads.constant(node)
        self.reads.check_is_current(node)
        if isinstance(node, cst.Name) and (value := self._nest.definition(node)):
            return self._variable(node, value, space)
        meaning, subject = self._nest.variable(node), syntax.quote(node)
        if isinstance(meaning, Axis):
            return space.counters[meaning]
        if isinstance(meaning, Item) or isinstance(node, cst.Subscript):
            return self.reads.element(node, space)
        match node:
            case cst.BinaryOperation(left, how, right) if sign := OPERATORS.get(type(how).__name__):
                sides = self.lane(left, space), self.lane(right, space)
                return combined(sides[0], sign, sides[1], self._script, subject)
            case cst.UnaryOperation(cst.Minus(), operand):
                inner = self.lane(operand, space)
                require(not inner.is_mixed, f"{inner.subject} is not of one type in all passes")
                self._script.needs_guard |= inner.dtype == "bool"
                if inner.is_weak:
                    inner = inner.cast("int64") if inner.dtype == "bool" else inner
                bounds = -inner.bounds if inner.is_weak or "float" in inner.dtype else inner.bounds
                return inner.derived(f"-{inner.atom}")._replace(bounds=bounds, subject=subject)
            case cst.Comparison():
                return self._compared(node, space)
            case cst.IfExp(test, body, orelse) if self._nest.axes_of(test):
                return self._chosen(test, [body, orelse], space)._replace(subject=subject)
            case cst.Call():
                return self._called(node, space)._replace(subject=subject)
        raise Withheld(f"{subject} has no array form")

    def _variable(self, name: cst.Name, value: cst.BaseExpression, space: Space) -> Lane:
        """A variable of the body is worked out once, and keeps its name if it is used again."""
        key = (value, space.tests, self._script.wants_integers)
        if key not in self._variables:
            lane = self._lane(value, space)
            if len(bindings.occurrences(name)) > 2:
                self._script.free_names.add(name.value)
                lane = self._named(lane, name.value)
            self._variables[key] = lane
        return self._variables[key]

    def _named(self, lane: Lane, name: str) -> Lane:
        """A lane that may be used twice without being computed twice."""
        if not lane.axes or not lane.text or lane.raw or lane.is_view or lane.twin:
            return lane
        return lane._replace(text=self._script.define(lane.text, name)[0])

    def _chosen(
        self, test: cst.BaseExpression, choices: list[cst.BaseExpression], space: Space
    ) -> Lane:
        yes, no = (self.lane(each, space).exact() for each in choices)
        is_simple = yes.is_weak and no.is_weak and yes.dtype == no.dtype != ""
        is_simple &= not (yes.axes or no.axes or any(map(self.reads.may_raise, choices)))
        require(is_simple, f"the choice on {syntax.quote(test)} is not between two like numbers")
        mask = self.test(test, space).in_numpy()
        lane = mask.derived(f"{NP}.where({mask.text}, {yes.text}, {no.text})", yes.dtype)
        return lane._replace(is_weak=True, bounds=Interval.spanning((*yes.bounds, *no.bounds)))

    def _compared(self, node: cst.Comparison, space: Space) -> Lane:
        operands = [node.left, *(each.comparator for each in node.comparisons)]
        signs = [COMPARISONS.get(type(each.operator).__name__) for each in node.comparisons]
        is_text = any(self._ctx.value(each).may_be(Kind.STRING, Kind.NONE) for each in operands)
        if None in signs or is_text or any(map(self.reads.may_raise, operands[2:])):
            return self._contained(node, space) or self._listed_test(node, space)
        is_with_literal = any(type(each) is cst.Integer for each in operands) and not operands[2:]
        lanes = [self.lane(each, space, is_tested=is_with_literal) for each in operands]
        lanes[1:-1] = (self._named(each, "values") for each in lanes[1:-1])
        pairs = list(zip(lanes, filter(None, signs), lanes[1:], strict=False))
        subject = syntax.quote(node)
        require(all(a.axes or b.axes for a, _, b in pairs), f"{subject} has no array form")
        if pairs[1:]:
            require(
                len({each.is_weak for each in lanes if each.axes}) < 2, f"{subject} mixes types"
            )
        return _logical("&", [combined(a, sign, b, self._script, subject) for a, sign, b in pairs])

    def _contained(self, node: cst.Comparison, space: Space) -> Lane | None:
        """`x in [0, 2]`, or in a list of integers."""
        how, among = node.comparisons[0].operator, node.comparisons[0].comparator
        if not isinstance(how, (cst.In, cst.NotIn)) or node.comparisons[1:]:
            return None
        item = None if self._nest.axes_of(among) else self.reads.operands.items(among)
        if not item or item.dtype != "int64" or not item.bounds.within(EXACT_AS_FLOAT):
            return None
        lane = self.scalar(node.left, space, is_tested=True).exact().in_numpy()
        if not lane.is_weak and not item.bounds.within(Interval(0, 127)):
            is_whole = "int" in (with_dtype(lane, "int", self._script).dtype or "int")
            require(is_whole, f"{lane.subject} is compared in its own precision")
        self.reads.require_fixed(among)
        negation = "~" if isinstance(how, cst.NotIn) else ""
        text = f"{negation}{NP}.isin({lane.text}, {self._nest.spell(among)})"
        return lane.derived(text, "bool")._replace(is_weak=True, bounds=Interval(0, 1))

    def _called(self, call: cst.Call, space: Space) -> Lane:
        name, given = self._ctx.library_name(call), syntax.positional(call)
        on, subject = syntax.receiver(call), syntax.quote(call)
        require(len(given) == len(call.args), f"{subject} has no array form")
        if name in ("int", "float", "math.sqrt") and len(given) == 1:
            return self._converted(call, name, given[0], space)
        if on and not name and not given and syntax.last_name(call) == "item":
            lane = self.scalar(on, space)
            require(not lane.is_weak and not lane.is_mixed, f"{lane.subject} may have no `item`")
            dtype = with_dtype(lane, "int", self._script).dtype or "int64"
            wide = "float64" if "float" in dtype else "int64" if "int" in dtype else "bool"
            if not lane.dtype:
                lane = lane.cast(dtype)._replace(bounds=Interval.of_dtype(dtype))
            return as_python_numbers(lane, wide, space, self._script)
        if name in ("min", "max") and len(given) == 2:
            first, second = (self.scalar(each, space) for each in given)
            return extreme(name, first, second, self._script, subject)
        if given and (name == "abs" or name.rpartition(".")[0] in ("numpy", "torch")):
            return applied(name, [self.lane(each, space) for each in given], self._script, subject)
        returned = self._nest.inlined(call)
        if returned is not None and self.reads.operands.is_array(returned.value):
            return self._lane(returned, space)
        return self.reads.looked_up(call, space)

    def _converted(
        self, call: cst.Call, name: str, given: cst.BaseExpression, space: Space
    ) -> Lane:
        """`int(...)`, `float(...)` or `math.sqrt(...)`."""
        if not self.reads.has_array_reads(given) and not self.reads.operands.number(given):
            # It may be text, or any other object that converts itself.
            return self.reads.listed(call, space)
        dtype = "int64" if name == "int" else "float64"
        lane = as_python_numbers(self.scalar(given, space), dtype, space, self._script)
        if name != "math.sqrt":
            return lane
        require(lane.bounds.low >= 0, f"{lane.subject} may be negative, where the loop raises")
        bounds = Interval(*(end**0.5 for end in lane.bounds))
        return lane.derived(f"{NP}.sqrt({lane.text})")._replace(bounds=bounds)


def _logical(sign: str, lanes: list[Lane]) -> Lane:
    def both(left: Lane, right: Lane) -> Lane:
        if left.family is not right.family:
            left, right = left.in_numpy(), right.in_numpy()
        return joined(f"{left.atom} {sign} {right.atom}", "bool", left, right)

    return reduce(both, lanes)
