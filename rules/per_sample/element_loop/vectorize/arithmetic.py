"""Combines lanes so that each element is computed in the type that the loop computed it in."""

from loaderlint import EXACT_AS_FLOAT, INT64, Interval, Kind, Number, require

from .lanes import Lane
from .script import FLOAT_OVERFLOW, NP, TORCH, Script, operand

COMPARISONS = {
    "Equal": "==",
    "NotEqual": "!=",
    "LessThan": "<",
    "LessThanEqual": "<=",
    "GreaterThan": ">",
    "GreaterThanEqual": ">=",
}
_DIVISIONS = ("/", "//", "%")
_BITWISE = ("&", "|", "^")
_WIDE = ("int64", "float64")
_BYTE = Interval(0, 255)


def combined(left: Lane, sign: str, right: Lane, script: Script, subject: str) -> Lane:
    """`left <sign> right`, of which at least one varies. `subject` names the result."""
    is_test = sign in COMPARISONS.values()
    for each in (left, right):
        require(is_test or not each.is_mixed, f"{each.subject} is not of one type in all passes")
        require(sign not in _BITWISE or "float" not in each.dtype, f"{each.subject} is a float")
        # An operation that the dtype lacks raises even if there is no element.
        may_lack = each.dtype == "bool" or (not each.dtype and sign in _BITWISE)
        script.needs_guard |= may_lack and not (is_test or each.is_weak)
    left, right = aligned(
        _typed(left, sign, right, script), _typed(right, sign, left, script), script
    )
    if left.is_weak and right.is_weak:
        result = _as_python(left.in_numpy(), sign, right.in_numpy(), script, subject)
    else:
        result = _as_library(left, sign, right, script, subject)
    if is_test:
        result = result.derived(result.text, "bool")._replace(bounds=Interval(0, 1), is_mixed=False)
    return result._replace(subject=subject)


def joined(text: str, dtype: str, *operands: Lane) -> Lane:
    """The result of an element-wise operation on lanes that are aligned and of one library."""
    first = min(operands, key=lambda each: (not each.axes, each.is_weak))
    return first.derived(text, dtype)._replace(
        axes=frozenset(axis for each in operands for axis in each.axes),
        is_weak=all(each.is_weak for each in operands),
        bounds=Interval.of_dtype(dtype),
        is_widened=False,
    )


def aligned(left: Lane, right: Lane, script: Script) -> tuple[Lane, Lane]:
    """Broadcasting aligns the last dimensions, but the passes are the first."""
    if not left.axes:
        return aligned(right, left, script)[::-1]
    if (left.rank_key and left.rank_key == right.rank_key) or (right.rank == 0 and not right.axes):
        return left, right
    if left.rank is None and right.rank is None:
        script.assume(f"{left.subject} and {right.subject} have the same shape")
        return left, right
    left = left.ranked(right.rank or 0, script)
    right = right.ranked(left.rank or 0, script)
    if (left.rank, right.rank) == (0, 1):
        return left.widened(), right
    if (left.rank, right.rank) == (1, 0) and right.axes:
        return left, right.widened()
    is_below = not right.axes and (right.rank or 0) <= (left.rank or 0)
    require(
        left.rank == right.rank or is_below, f"{left.subject} and {right.subject} differ in rank"
    )
    return left, right


def with_dtype(lane: Lane, kind: str, script: Script) -> Lane:
    """The lane, on the condition that it holds `integers` or `floats` if its dtype is not known."""
    if not lane.dtype:
        script.assume(f"{lane.subject} is {'an integer' if kind == 'int' else 'a float'}")
    return lane


def _typed(lane: Lane, sign: str, other: Lane, script: Script) -> Lane:
    """Settles what a fixed value of unknown type must be."""
    if lane.family is not Kind.UNKNOWN:
        return lane
    dtype, noun = "", "a Python number"
    if other.is_weak and (sign in ("//", "%", *_BITWISE) or script.wants_integers):
        dtype, noun = "int64", "an integer"
    elif other.is_weak and sign not in COMPARISONS.values():
        dtype, noun = "float64", "a Python float"
    script.assume(f"{lane.subject} is {noun}")
    return lane._replace(family=Kind.FLOAT, dtype=dtype, rank=0, is_weak=True)


def _as_python(left: Lane, sign: str, right: Lane, script: Script, subject: str) -> Lane:
    """Python's own numbers: integers never overflow, booleans add, and a zero divisor raises."""
    is_test = sign in COMPARISONS.values()
    if not is_test and not (sign in _BITWISE and left.dtype == right.dtype):
        left, right = (
            e.cast("int64") if e.axes and e.dtype == "bool" else e for e in (left, right)
        )
    are_integers = {left.dtype, right.dtype} <= {"bool", "int64"}
    for each, other in ((left, right), (right, left)):
        # Sums and products are right modulo 2**64, so only their result has to fit.
        if not (are_integers and sign in "+-*" and (each.axes or not each.bounds.is_finite)):
            if each.axes or not (is_test or other.dtype == "float64"):
                each.exact()
        is_rounded = (sign == "/" and are_integers) or (
            is_test and not are_integers and not abs(other.bounds).high < 2**53
        )
        if is_rounded and each.dtype == "int64" and (each.axes or other.dtype):
            reason = f"{each.subject} may be an integer that no float holds exactly"
            require(each.bounds.within(EXACT_AS_FLOAT), reason)
        is_one_type = each.dtype or is_test or (other.dtype == "float64" and sign != "**")
        require(is_one_type, f"{each.subject} may be an integer or a float")
    if is_test:
        return joined(_text(left, sign, right), "bool", left, right)
    if sign in _DIVISIONS:
        require(not right.bounds.may_be_zero, f"{right.subject} may be zero, where the loop raises")
    result = Number(left.dtype, left.bounds).combined(sign, Number(right.dtype, right.bounds))
    require(result and result.dtype, f"{subject} is not of one type in all passes")
    assert result is not None
    text = _text(left, sign, right)
    if sign == "**" and result.dtype == "float64":
        is_defined = not left.bounds.may_be_zero or right.bounds.low >= 0
        require(is_defined, f"{left.subject} may be zero, where the loop raises")
        if not result.bounds.is_finite:
            script.changes.append(FLOAT_OVERFLOW)
        text = _power(left, right)
    return joined(text, result.dtype, left, right)._replace(bounds=result.bounds)


def _as_library(left: Lane, sign: str, right: Lane, script: Script, subject: str) -> Lane:
    """NumPy's or torch's arithmetic, in which a Python number takes on the other's dtype."""
    strong, other = (right, left) if left.is_weak else (left, right)
    is_test = sign in COMPARISONS.values()
    is_tensor = strong.family is Kind.TENSOR
    rounds = f"{subject} may round differently on a whole array"
    if is_tensor and sign in ("//", "%"):
        for each in (left, right):
            require("int" in (with_dtype(each, "int", script).dtype or "int"), rounds)
    dtype = _result_dtype(strong, sign, other)
    if not is_tensor and strong.rank != 1 and (other.is_weak or not (left.axes and right.axes)):
        is_alike = strong.dtype in _WIDE or ("int" in strong.dtype and (is_test or dtype in _WIDE))
        if not is_alike and not (other.dtype == strong.dtype and not other.is_weak):
            script.needs_numpy_2()
    if not other.is_weak:
        require(left.family is right.family, f"{subject} mixes an array with a tensor")
        if is_tensor:
            _require_like_promotion(left, right, script, subject)
    elif other.axes:
        # torch divides a number by a tensor through the reciprocal.
        require(not (is_tensor and sign == "/" and other is left), rounds)
        adopted = _adopted(other, sign, strong, script)
        left, right = (adopted, right) if other is left else (left, adopted)
    elif other.dtype != "float64" and "float" not in strong.dtype:
        # It raises for a number that the dtype cannot hold, even if there is no element.
        fits = other.bounds.within(Interval.of_dtype(strong.dtype) if strong.dtype else _BYTE)
        script.needs_guard |= not fits and not is_test
    text = _text(left, sign, right)
    if sign == "**" and not (right.text == "2" and ("int" in left.dtype or is_tensor)):
        require((left.family, left.dtype, left.rank) == (Kind.ARRAY, "float64", 0), rounds)
        text = _power(left, right)
    result = joined(text, dtype, left, right)
    if dtype == "float64" and not is_tensor:
        result = result._replace(
            bounds=left.bounds.combined(sign, right.bounds, are_integers=False)
        )
    is_kept = other.dtype_key == strong.dtype_key or (other.is_weak and other.dtype == "int64")
    return result._replace(
        is_weak=False,
        rank_key=strong.rank_key if other.rank == 0 or other.rank_key == strong.rank_key else None,
        dtype_key=strong.dtype_key if is_kept and sign != "/" else None,
        dtype_text=strong.dtype_text if is_kept and sign != "/" else "",
    )


def _require_like_promotion(left: Lane, right: Lane, script: Script, subject: str) -> None:
    """A 0-d tensor gives way to one that has dimensions, and each pass's element was 0-d."""
    if left.dtype and right.dtype:
        is_alike = left.axes and right.axes and not (left.is_widened or right.is_widened)
        is_alike = is_alike and "float16" not in (left.dtype, right.dtype)
        require(left.dtype == right.dtype or is_alike, f"{subject} mixes tensors of two dtypes")
    elif not left.dtype_key or left.dtype_key != right.dtype_key:
        script.assume(f"{left.subject} and {right.subject} have the same dtype")


def _adopted(numbers: Lane, sign: str, strong: Lane, script: Script) -> Lane:
    """A lane of Python numbers, in the dtype that each of them took on beside the other operand."""
    numbers = numbers.exact().in_numpy()
    dtype, is_tensor = strong.dtype, strong.family is Kind.TENSOR
    reason = f"{numbers.subject} would not take on the dtype of {strong.subject}"
    if "float" in (dtype or "float") and numbers.dtype == "int64":
        require(numbers.bounds.within(EXACT_AS_FLOAT), reason)
    if not dtype:
        require(strong.dtype_text and (strong.axes or not is_tensor), reason)
        script.assume(f"{strong.subject} is a float32 or float64")
        if is_tensor:
            return numbers.in_torch(strong.dtype_text)
        return numbers.derived(f"{numbers.atom}.astype({strong.dtype_text})", "")
    if is_tensor:
        is_whole = dtype == numbers.dtype == "int64" and sign != "/"
        require(is_whole or dtype in ("float32", "float64"), reason)
        return numbers.in_torch(f"{TORCH}.{dtype}")._replace(dtype=dtype)
    if "float" in dtype:
        return numbers if dtype == "float64" else numbers.cast(dtype)
    if numbers.dtype != "int64" or dtype == "bool" or sign in COMPARISONS.values():
        return numbers
    require(numbers.bounds.within(Interval.of_dtype(dtype)), reason)
    return numbers.cast(dtype)


def _result_dtype(strong: Lane, sign: str, other: Lane) -> str:
    """Empty where it is not known."""
    dtype, is_tensor = strong.dtype, strong.family is Kind.TENSOR
    default = "float32" if is_tensor else "float64"
    if not other.is_weak and other.dtype != dtype:
        dtypes = {dtype, other.dtype}
        if "float64" in dtypes and "" not in dtypes:
            return "float64"
        is_whole = "int64" in dtypes and dtypes <= {"int64", "int32", "int16", "int8", "uint8"}
        return ("int64" if sign != "/" else default) if is_whole else ""
    if "float" in dtype or not dtype:
        return dtype
    if sign == "/" or other.dtype == "float64":
        return default
    if dtype == "bool":
        return "int64" if other.dtype == "int64" else "bool" * (sign in (*_BITWISE, "+", "*"))
    return dtype if other.dtype else ""


def _power(base: Lane, exponent: Lane) -> str:
    """`**` on an array takes short cuts that round differently from a number's `pow`."""
    for each in (base, exponent):
        is_small = each.dtype != "int64" or each.bounds.within(INT64)
        require(is_small, f"{each.subject} may not fit in 64 bits, as Python's integers need not")
    return f"{NP}.float_power({base.text}, {exponent.text})"


def _text(left: Lane, sign: str, right: Lane) -> str:
    return f"{operand(left.text, sign, True)} {sign} {operand(right.text, sign, False)}"
