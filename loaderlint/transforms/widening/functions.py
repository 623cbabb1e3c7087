"""The array forms of Python's numeric functions, and of NumPy's and torch's element-wise ones."""

from loaderlint.analysis.inference.intervals import EXACT_AS_FLOAT, INT64, Interval
from loaderlint.analysis.inference.values import Kind
from loaderlint.transforms.code import NUMPY, Global, operator
from loaderlint.transforms.widening.arithmetic import joined
from loaderlint.transforms.widening.conversions import listed
from loaderlint.transforms.widening.plan import Plan
from loaderlint.transforms.widening.vectors import BYTE, Vector, library_of
from loaderlint.transforms.withholding import require

_EXACT = ("abs", "sqrt", "floor", "ceil", "sign", "isnan")
_LIMITING = ("minimum", "maximum", "clip", "clamp")
_APPROXIMATE = ("exp", "log", "log1p", "log2", "log10", "sin", "cos", "tanh")


def signed(name: str, value: Vector, plan: Plan) -> Vector:
    """`neg` or `abs`. An array's integers wrap around, and so keep their bounds."""
    plan.needs_guard |= value.uniform().dtype == "bool"
    value = value.cast("int64") if value.is_weak and value.dtype == "bool" else value
    if name == "abs":
        code, bounds = Global("abs")(value.exact().code), abs(value.bounds)
    else:
        code, bounds = operator("-", value.code), -value.bounds
    is_known = value.is_weak or "float" in value.dtype
    return value.derived(code)._replace(bounds=bounds if is_known else value.bounds)


def as_python_numbers(name: str, value: Vector, plan: Plan) -> Vector:
    """`int`, `float`, `math.sqrt` or `.item` of each element."""
    dtype = "int64" if name == "int" else "float64"
    if name == ".item":
        require(not value.is_weak and not value.is_mixed, f"{value.subject} may have no `item`")
        dtype = "int64" if value.holds("int", plan) else "bool" if value.dtype == "bool" else dtype
        value = value if value.dtype else value.cast(dtype)._replace(bounds=INT64)
    if dtype == "int64" and "int" not in value.dtype and value.dtype != "bool":
        if not value.bounds.within(EXACT_AS_FLOAT):
            return _truncated(value, plan)
        value = value._replace(bounds=Interval(*map(int, value.bounds)))
    value = value.exact().cast(dtype).in_numpy()
    value = value._replace(is_weak=True, is_mixed=False, dtype_key=None)
    if name != "math.sqrt":
        return value
    require(value.bounds.low >= 0, f"{value.subject} may be negative, where the loop raises")
    bounds = Interval(*(end**0.5 for end in value.bounds))
    return value.derived(NUMPY.sqrt(value.code))._replace(bounds=bounds)


def _truncated(value: Vector, plan: Plan) -> Vector:
    """`int(...)` by way of Python's floats, so that NaN raises as it did."""
    floats = listed(value, plan)
    raw = Global("list")(Global("map")(Global("int"), floats)) if plan.domain.is_flat else None
    found = value.derived(NUMPY.array(floats, dtype=NUMPY.int64), "int64")
    found = found._replace(kind=Kind.ARRAY, is_weak=True, bounds=Interval(), is_mixed=False)
    return found._replace(raw=raw, is_truncated=True, untruncated=value.subject * (not value.dtype))


def applied(name: str, values: list[Vector], plan: Plan, subject: str) -> Vector:
    """A library's function of one vector, and perhaps of invariant numbers."""
    first, *others = values
    package, _, function = name.rpartition(".")
    plan.needs_guard |= first.uniform().dtype == "bool"
    first = first.exact().in_numpy() if first.is_weak else first
    is_approximate = package == "numpy" and function in _APPROXIMATE
    is_unary = function in _EXACT or is_approximate or name == "numpy.square"
    is_limiting = function in _LIMITING and all(e.is_weak and not e.inductions for e in others)
    is_known = first.inductions and (is_limiting or (is_unary and not others))
    require(is_known and library_of(first.kind) == Global(package), f"{subject} has no array form")
    if is_approximate:
        plan.changes.append(f"`{function}` may round its last digit in another way")
    if is_limiting and first.kind is Kind.ARRAY and first.dtype not in ("int64", "float64"):
        plan.need_numpy_2()
    code = getattr(Global(package), function)(*(each.code for each in (first, *others)))
    dtype = "bool" if function == "isnan" else first.dtype * ("float" in first.dtype)
    if (is_approximate or name == "numpy.sqrt") and first.dtype == "int64":
        dtype = "float64"
    return first.derived(code, dtype)._replace(is_weak=False, bounds=Interval.of_dtype(dtype))


def extreme(name: str, first: Vector, second: Vector, plan: Plan, subject: str) -> Vector:
    """Python's `min` or `max`. It gives the first operand unless the second is beyond it.

    So NaN wins only from the first place, and the result has the type of whichever wins.
    """
    varying, other = (first, second) if first.inductions else (second, first)
    is_uniform = first.dtype == second.dtype != "" and first.is_weak == second.is_weak
    is_uniform &= first.is_weak or first.kind is second.kind
    if not is_uniform:
        held = Interval.of_dtype(varying.dtype) if "int" in varying.dtype else BYTE
        if varying.dtype in ("float32", "float64"):
            held = Interval(-(2**24), 2**24)
        fits = other.dtype == "int64" and other.bounds.within(held) and varying.dtype != "bool"
        reason = f"{subject} is not of one type in all passes"
        require(other.is_weak and not other.inductions and fits, reason)
        if not varying.dtype:
            plan.assume(f"{varying.subject} is not a boolean or an int8")
    first, second = (each.exact().in_numpy() for each in (first, second))
    if "int" in varying.dtype:
        function, pick = (NUMPY.minimum, min) if name == "min" else (NUMPY.maximum, max)
        code = function(first.code, second.code)
        bounds = Interval(*map(pick, first.bounds, second.bounds))
    else:
        a, b = (plan.define(e.code, "values") if e.inductions else e.code for e in (first, second))
        code = NUMPY.where(operator("<" if name == "min" else ">", b, a), b, a)
        bounds = Interval.spanning((*first.bounds, *second.bounds))
    result = joined(code, varying.dtype, first, second)
    if varying.kind is Kind.TENSOR and not varying.is_weak:
        result = result.in_torch()
    is_mixed = first.is_mixed or second.is_mixed or not is_uniform
    return result._replace(bounds=bounds, is_mixed=is_mixed)
