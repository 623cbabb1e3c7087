"""Range analysis: whether an expression is surely a Python number, and how large it may be."""

from __future__ import annotations

from collections.abc import Iterable

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference.evaluator import Evaluator
from loaderlint.analysis.inference.intervals import PYTHON_DTYPES, Interval, Number
from loaderlint.analysis.inference.layouts import Layouts
from loaderlint.analysis.inference.sizes import Sizes, measured
from loaderlint.analysis.inference.values import Frame, Kind, Value

OPERATORS = {
    "Add": "+",
    "Subtract": "-",
    "Multiply": "*",
    "Divide": "/",
    "FloorDivide": "//",
    "Modulo": "%",
    "Power": "**",
    "BitAnd": "&",
    "BitOr": "|",
    "BitXor": "^",
}
_SIZE = Interval(0, 2**31)
_COUNTS = ("ord", ".index", ".count")
_DEEPEST = 40


class Numbers:
    """Infers the type and bounds of Python numbers."""

    def __init__(self, values: Evaluator, layouts: Layouts, sizes: Sizes) -> None:
        self._values = values
        self._layouts = layouts
        self._sizes = sizes
        self._known: dict[tuple[cst.CSTNode, Frame | None, bool], Number | None] = {}
        self._depth = 0

    def of(self, node: cst.CSTNode, frame: Frame | None = None) -> Number | None:
        """None unless it is surely a Python number."""
        key = (node, frame, self._values.stays_in_frames)
        if key not in self._known:
            # A variable that is computed from itself finds this, and so has no bounds.
            self._known[key] = None
            if self._depth < _DEEPEST:
                self._depth += 1
                self._known[key] = self._spelled(node, frame) or self._inferred(node, frame)
                self._depth -= 1
        return self._known[key]

    def among(self, values: Iterable[Value]) -> Number | None:
        """What any one of these values is."""
        return _either(map(self._of_value, values))

    def _inferred(self, node: cst.CSTNode, frame: Frame | None) -> Number | None:
        return self.among(self._values.of(node, frame))

    def _of_value(self, value: Value) -> Number | None:
        if (dtype := PYTHON_DTYPES.get(value.kind)) is None:
            return None
        if isinstance(value.literal, int | float):
            return Number(dtype, Interval.spanning([value.literal]))
        if value.node and (found := self._spelled(value.node, value.frame)):
            return found
        is_power = type(getattr(value.node, "operator", None)) in (cst.Power, cst.PowerAssign)
        if is_power or (value.name.startswith("math.") and value.kind is Kind.FLOAT):
            return Number(dtype) if value.model.dtype else None
        source = value.source
        is_measure = any(e and e.model.operation == "measure" for e in (value, source))
        if is_measure or value.name in _COUNTS:
            return Number(dtype, _SIZE)
        if source and source.kind is Kind.RANGE and source.call:
            return Number(dtype, self.counted(syntax.positional(source.call), source.frame))
        if source and value.name == ".item":
            return Number(dtype, Interval.of_dtype(self._layouts.of_value(source).dtype))
        return Number(dtype, Interval.of_dtype("bool") if dtype == "bool" else Interval())

    def counted(self, arguments: Iterable[cst.CSTNode], frame: Frame | None = None) -> Interval:
        """The values of `range(*arguments)`."""
        found = [self.of(each, frame) for each in arguments]
        given = [each.bounds if each else Interval() for each in found] or [Interval()]
        start, stop = given[:2] if given[1:] else (Interval(0, 0), given[0])
        if not given[2:] or given[2].low > 0:
            return Interval(start.low, max(stop.high - 1, start.low))
        return Interval(min(start.low, stop.low + 1), max(start.high, stop.high))

    def _spelled(self, node: cst.CSTNode, frame: Frame | None) -> Number | None:
        if axis := measured(node):
            length = self._sizes.length(*axis)
            return Number("int64", _SIZE if length is None else Interval(length, length))
        match node:
            case cst.Name() if syntax.enclosing_function(node):
                return self._variable(node, frame)
            case cst.BinaryOperation(left, how, right) if type(how).__name__ in OPERATORS:
                a, b = self.of(left, frame), self.of(right, frame)
                return a.combined(OPERATORS[type(how).__name__], b) if a and b else None
            case cst.UnaryOperation(cst.Minus(), operand) if inner := self.of(operand, frame):
                return Number(inner.dtype.replace("bool", "int64"), -inner.bounds)
            case cst.IfExp(_, body, orelse):
                return _either(self.of(each, frame) for each in (body, orelse))
            case cst.Call() if len(given := syntax.positional(node)) == len(node.args):
                return self._called(self._values.library_name(node), given, frame)
        return None

    def _variable(self, name: cst.Name, frame: Frame | None) -> Number | None:
        targets = bindings.reaching(name)
        if any(syntax.scope_of(each) is not syntax.scope_of(name) for each in targets):
            return None
        return _either(self._assigned(each, frame) for each in targets)

    def _assigned(self, target: cst.Name, frame: Frame | None) -> Number | None:
        if is_sample_index(target):
            return Number("int64", Interval(-_SIZE.high, _SIZE.high))
        if (value := syntax.assigned_value(target)) is not None:
            return self.of(value, frame)
        return self.among(self._values.assigned(target, frame))

    def _called(
        self, name: str, given: list[cst.BaseExpression], frame: Frame | None
    ) -> Number | None:
        if name == "random.random":
            return Number("float64", Interval(0, 1))
        if name not in ("int", "float", "abs", "min", "max", "random.randint", "random.randrange"):
            return None
        known = [found for each in given if (found := self.of(each, frame))]
        if not given or len(known) < len(given):
            return None
        first = known[0]
        if name == "abs":
            return Number(first.dtype.replace("bool", "int64"), abs(first.bounds))
        if name == "float":
            return Number("float64", first.bounds)
        if name == "int":
            ends = (int(end) if abs(end) < 2**200 else end for end in first.bounds)
            return Number("int64", Interval(*ends))
        if name == "random.randrange":
            return Number("int64", self.counted(given, frame))
        any_one = _either(known)
        if name == "random.randint" or not any_one or any_one.dtype != "int64":
            return any_one
        pick = min if name == "min" else max
        return Number("int64", Interval(*map(pick, zip(*(e.bounds for e in known), strict=True))))


def is_sample_index(target: cst.CSTNode) -> bool:
    """Whether this is the parameter of `__getitem__`."""
    function = syntax.enclosing_function(target)
    if function is None or syntax.function_name(function) != "__getitem__":
        return False
    return any(each.name is target for each in syntax.parameters(function)[1:2])


def _either(numbers: Iterable[Number | None]) -> Number | None:
    known = []
    for each in numbers:
        if each is None:
            return None
        known.append(each)
    dtypes = {each.dtype for each in known}
    ends = [end for each in known for end in each.bounds]
    return Number(dtypes.pop() * (not dtypes), Interval.spanning(ends)) if known else None
