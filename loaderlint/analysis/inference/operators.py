"""The values of literals, arithmetic and tests."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable
from typing import Any

import libcst as cst

from loaderlint.analysis.inference.evaluator import Evaluator
from loaderlint.analysis.inference.values import UNKNOWN, Frame, Kind, Value, Values, constant, just

_FOLDED: dict[str, Callable[[Any, Any], object]] = {
    "Add": operator.add,
    "Subtract": operator.sub,
    "Multiply": operator.mul,
    "FloorDivide": operator.floordiv,
    "Divide": operator.truediv,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "LessThan": operator.lt,
    "LessThanEqual": operator.le,
    "GreaterThan": operator.gt,
    "GreaterThanEqual": operator.ge,
}
_DOMINANT = (Kind.FRAME, Kind.SERIES, Kind.TENSOR, Kind.ARRAY, Kind.PATH)
_NUMBERS = (Kind.BOOL, Kind.INT, Kind.FLOAT)
_BOOL = just(Value(Kind.BOOL))


def evaluate(node: cst.CSTNode, frame: Frame | None, values: Evaluator) -> Values:
    """The values of a literal or an operation, with constants folded."""
    match node:
        case cst.Integer() | cst.Float() | cst.SimpleString() | cst.ConcatenatedString():
            return _literal(node)
        case cst.FormattedString():
            return _formatted(node, frame, values)
        case cst.BinaryOperation():
            left, right = values.of(node.left, frame), values.of(node.right, frame)
            return arithmetic(node, left, right, frame)
        case cst.UnaryOperation():
            return _unary(node, values.of(node.expression, frame))
        case cst.BooleanOperation():
            left = values.of(node.left, frame)
            decisive = isinstance(node.operator, cst.Or)
            if left.truth is decisive:
                return left
            right = values.of(node.right, frame)
            if left.truth is not None:
                return right
            return Values.union([(v for v in left if just(v).truth in (None, decisive)), right])
        case cst.Comparison(comparisons=[cst.ComparisonTarget(cst.In() | cst.NotIn())]):
            return _BOOL
        case cst.Comparison(comparisons=[comparison]):
            left, right = values.of(node.left, frame), values.of(comparison.comparator, frame)
            return _compared(node, comparison.operator, left, right)
    return UNKNOWN


def may_be_constant(node: cst.CSTNode, values: Evaluator) -> bool:
    """False where the spelling shows that working the value out would give no constant."""
    if type(node) is cst.Comparison:
        how, right = type(node.comparisons[0].operator), node.comparisons[0].comparator
        if how.__name__ not in _FOLDED:
            return how in (cst.Is, cst.IsNot)
        return may_be_constant(node.left, values) and may_be_constant(right, values)
    if type(node) is cst.BooleanOperation:
        return may_be_constant(node.left, values) or may_be_constant(node.right, values)
    if type(node) is cst.BinaryOperation:
        is_folded = type(node.operator).__name__ in _FOLDED
        return (
            is_folded and may_be_constant(node.left, values) and may_be_constant(node.right, values)
        )
    if type(node) is cst.UnaryOperation:
        return may_be_constant(node.expression, values)
    if type(node) is cst.Call:
        return values.library_name(node) in ("", "getattr", "os.path.join")
    if type(node) is cst.Subscript:
        return may_be_constant(node.value, values)
    return type(node) is not cst.Attribute or node.attr.value not in ("shape", "ndim", "dtype")


def arithmetic(
    node: cst.BinaryOperation | cst.AugAssign, left: Values, right: Values, frame: Frame | None
) -> Values:
    """The result of a binary operator, or of an augmented assignment, on these values."""
    name = type(node.operator).__name__.removesuffix("Assign")
    if type(node) is cst.BinaryOperation and name in _FOLDED:
        a, b = left.constant, right.constant
        are_numbers = isinstance(a, int | float) and isinstance(b, int | float)
        if are_numbers or (isinstance(a, str) and isinstance(b, str) and name == "Add"):
            try:
                return constant(_FOLDED[name](a, b))
            except ArithmeticError:
                return UNKNOWN
    kinds = [_result_kind(name, a.kind, b.kind) for a in left for b in right]
    # An array gives way to a tensor or a Series, and a list that is added to an array.
    may_give_way = Kind.ARRAY in kinds or (Kind.LIST in kinds and name == "Add")
    if may_give_way and (left.may_be(Kind.UNKNOWN) or right.may_be(Kind.UNKNOWN)):
        kinds.append(Kind.UNKNOWN)
    return Values(
        UNKNOWN[0] if kind is Kind.UNKNOWN else Value(kind, node, frame)
        for kind in dict.fromkeys(kinds)
    )


def _result_kind(name: str, left: Kind, right: Kind) -> Kind:
    if left is Kind.STRING and name == "Modulo":
        return left
    for kind in _DOMINANT:
        if kind in (left, right):
            return kind
    if left in _NUMBERS and right in _NUMBERS:
        return Kind.FLOAT if name == "Divide" or Kind.FLOAT in (left, right) else Kind.INT
    for kind in (Kind.STRING, Kind.LIST, Kind.TUPLE, Kind.SET, Kind.DATASET):
        if kind in (left, right):
            return kind
    return Kind.UNKNOWN


def _literal(node: cst.Integer | cst.Float | cst.SimpleString | cst.ConcatenatedString) -> Values:
    if isinstance(node, cst.Integer) and len(node.value) < 19 and node.value.isdecimal():
        return constant(int(node.value))
    if isinstance(node, cst.SimpleString) and "\\" not in node.value and "b" not in node.prefix:
        return constant(node.raw_value)
    try:
        with warnings.catch_warnings(action="ignore"):
            literal = node.evaluated_value
    except (SyntaxError, ValueError):
        return UNKNOWN
    return just(Value(Kind.STRING, node)) if literal is None else constant(literal)


def _formatted(node: cst.FormattedString, frame: Frame | None, values: Evaluator) -> Values:
    pieces = []
    for part in node.parts:
        piece: object = getattr(part, "value", None)
        if isinstance(part, cst.FormattedStringExpression):
            is_plain = not (part.conversion or part.format_spec or part.equal)
            piece = values.of(part.expression, frame).constant if is_plain else None
        if piece is None:
            return just(Value(Kind.STRING, node, frame))
        pieces.append(str(piece))
    return constant("".join(pieces))


def _unary(node: cst.UnaryOperation, operand: Values) -> Values:
    if isinstance(node.operator, cst.Not):
        return _BOOL if operand.truth is None else constant(not operand.truth)
    number = operand.constant
    if isinstance(node.operator, cst.Minus) and isinstance(number, int | float):
        return constant(-number)
    return Values(Value(each.kind, node) if each.kind > Kind.NONE else each for each in operand)


def _compared(node: cst.Comparison, how: cst.BaseCompOp, left: Values, right: Values) -> Values:
    if isinstance(how, (cst.Is, cst.IsNot)) and right.surely(Kind.NONE):
        is_none = left.surely(Kind.NONE)
        if is_none or (left and not left.may_be(Kind.NONE, Kind.UNKNOWN)):
            return constant(is_none == isinstance(how, cst.Is))
    name = type(how).__name__
    if name not in _FOLDED:
        return _BOOL
    if left.constant is not None and right.constant is not None:
        try:
            return constant(_FOLDED[name](left.constant, right.constant))
        except TypeError:
            return UNKNOWN
    for kind in _DOMINANT[:-1]:
        if left.seems(kind) or right.seems(kind):
            return just(Value(kind, node))
    return _BOOL if left.known and right.known else UNKNOWN
