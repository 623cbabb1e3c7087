"""Combines lanes so that each element is computed in the dtype that the loop computed it in."""

from loaderlint import Kind

from .._withheld import require
from .lanes import Lane
from .script import NP, TORCH, Script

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
COMPARISONS = {
    "Equal": "==",
    "NotEqual": "!=",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
}
_WIDE = ("int64", "float64")


def combined(left: Lane, operator: str, right: Lane, script: Script, rank: int | None) -> Lane:
    """`rank` is that of the value that the result is a part of."""
    left, right = aligned(left, right, script, rank)
    is_test = operator in COMPARISONS.values()
    if operator in ("+", "-", "*", "/", "//", "%", "**"):
        # Python adds booleans as numbers, and arrays of them do not.
        require(not any(each.is_weak and each.dtype == "bool" for each in (left, right)))
        script.assume(not any(each.is_weak and not each.dtype for each in (left, right)))
    require(is_test or not (left.is_mixed or right.is_mixed))
    is_strong_tensor = left.family is Kind.TENSOR and not left.is_weak
    if operator == "**" and not (right.text == "2" and ("int" in left.dtype or is_strong_tensor)):
        return _power(*promoted(left, right, script))
    if operator == "/" and left.axes and left.is_weak:
        # torch divides a number by a tensor through the reciprocal.
        require(right.family is not Kind.TENSOR or right.is_weak)
    if operator in ("//", "%") and Kind.TENSOR in (left.family, right.family):
        script.assume("int" in left.dtype and "int" in right.dtype)
    left, right = promoted(left, right, script)
    dtype = "bool" if is_test else _result_dtype(left, operator, right)
    if not is_test and Kind.ARRAY in (left.family, right.family):
        # NumPy 1 widened a small integer scalar, but not an array of them.
        script.assume(dtype in _WIDE or "float" in dtype)
    text = f"{_operand(left, operator, True)} {operator} {_operand(right, operator, False)}"
    return joined(text, dtype, left, right)


def _power(base: Lane, exponent: Lane) -> Lane:
    """`**` on an array takes short cuts that round differently from a number's `pow`."""
    require(base.is_weak or (base.family, base.dtype) == (Kind.ARRAY, "float64"))
    require(exponent.is_weak is not False)
    return joined(f"{NP}.float_power({base.text}, {exponent.text})", "float64", base, exponent)


def joined(text: str, dtype: str, *operands: Lane) -> Lane:
    """The result of an element-wise operation on lanes that are aligned and promoted."""
    varying = [each for each in operands if each.axes]
    axes = frozenset(axis for each in operands for axis in each.axes)
    weakness = {each.is_weak for each in operands if each.axes or each.is_weak is not None}
    is_weak = False if False in weakness else None if None in weakness else True
    return varying[0].derived(text, dtype)._replace(axes=axes, is_weak=is_weak)


def aligned(left: Lane, right: Lane, script: Script, rank: int | None) -> tuple[Lane, Lane]:
    """Broadcasting aligns the last dimensions, but the passes are the first."""
    if not left.axes:
        return aligned(right, left, script, rank)[::-1]
    if right.axes and left.origin and left.origin == right.origin:
        return left, right
    if right.axes:
        require(left.rank is not None and right.rank is not None)
        if (left.rank, right.rank) == (1, 0):
            return left, right.widened()
    elif right.rank is None:
        script.assume()
        require(rank is None or left.rank in (None, rank))
        return left, right
    if (left.rank, right.rank) == (0, 1):
        return left.widened(), right
    script.assume(left.rank is not None or right.rank == 0)
    is_below = not right.axes and (left.rank is None or (right.rank or 0) <= left.rank)
    require(left.rank == right.rank or is_below)
    return left, right


def promoted(left: Lane, right: Lane, script: Script) -> tuple[Lane, Lane]:
    """Brings both into one library, and a lane of Python numbers to the other's dtype."""
    if not left.axes or (right.axes and right.is_weak and not left.is_weak):
        return promoted(right, left, script)[::-1]
    left, right = (each.in_numpy() if each.is_weak else each for each in (left, right))
    if not right.axes and right.family not in (Kind.ARRAY, Kind.TENSOR):
        return left, right
    if left.is_weak and right.is_weak is False:
        if right.family is Kind.TENSOR:
            require(right.axes and right.dtype in ("float32", "float64"))
            return left.in_torch(f"{TORCH}.{right.dtype}")._replace(dtype=right.dtype), right
        require(right.dtype in (*_WIDE, "float32"))
        return (left.cast("float32") if right.dtype == "float32" else left), right
    if left.family is not right.family:
        require(None in (left.is_weak, right.is_weak))
        return left.in_torch(), right.in_torch()
    if left.family is Kind.TENSOR and left.dtype != right.dtype and left.dtype and right.dtype:
        # A 0-d tensor gives way to one that has dimensions.
        require(left.rank == right.rank and right.axes)
    script.assume(left.dtype and right.dtype)
    return left, right


def _result_dtype(left: Lane, operator: str, right: Lane) -> str:
    lanes = [each for each in (left, right) if each.family in (Kind.ARRAY, Kind.TENSOR)]
    dtypes = {each.dtype for each in lanes}
    if dtypes == set(_WIDE):
        return "float64"
    dtype = dtypes.pop() if len(dtypes) == 1 else ""
    if "float" in dtype or not dtype:
        return dtype
    if operator == "/" or "float64" in (left.dtype, right.dtype):
        return "float32" if lanes[0].family is Kind.TENSOR else "float64"
    return dtype if left.dtype and right.dtype and dtype != "bool" else ""


def _operand(lane: Lane, operator: str, is_left: bool) -> str:
    """In parentheses, unless it is plain that it needs none."""
    inner = _outermost_operators(lane.text)
    if operator in COMPARISONS.values():
        return lane.text if inner and inner <= {*"+-*/%", "//", "**"} else lane.atom
    tighter = {*"*/%", "//", "**"} if operator in "+-" else {"**"}
    level = {*"+-"} if operator in "+-" else {*"*/%", "//"}
    is_simple = operator in (*"+-*/%", "//") and inner <= tighter | (level if is_left else set())
    return lane.text if inner and is_simple else lane.atom


def _outermost_operators(text: str) -> set[str]:
    depth, outline = 0, ""
    for character in text:
        depth += (character in "([{") - (character in ")]}")
        outline += character if depth == 0 else "_"
    words = outline.split()
    return set(words[1::2]) if len(words) % 2 else {"?"}
