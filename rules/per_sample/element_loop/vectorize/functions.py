"""The array forms of `min`, `max`, `abs`, and NumPy's and torch's element-wise functions."""

from loaderlint import Interval, Kind, require

from .arithmetic import joined
from .lanes import Lane
from .script import NP, Script, library_of

_EXACT = ("abs", "sqrt", "floor", "ceil", "sign", "isnan")
_LIMITING = ("minimum", "maximum", "clip", "clamp")
_APPROXIMATE = ("exp", "log", "log1p", "log2", "log10", "sin", "cos", "tanh", "square")
_BYTE = Interval(0, 255)


def applied(name: str, lanes: list[Lane], script: Script, subject: str) -> Lane:
    """A function of one lane, and perhaps of fixed numbers."""
    first, *others = lanes
    package, _, function = name.rpartition(".")
    reason = f"{subject} has no array form"
    require(first.axes and not first.is_mixed, reason)
    script.needs_guard |= first.dtype == "bool"
    if name == "abs":
        require(not others, reason)
        first = first.exact().cast("int64") if first.is_weak and first.dtype == "bool" else first
        bounds = abs(first.bounds) if first.is_weak or "float" in first.dtype else first.bounds
        return first.exact().derived(f"abs({first.text})")._replace(bounds=bounds)
    first = first.exact().in_numpy() if first.is_weak else first
    is_approximate = package == "numpy" and function in _APPROXIMATE
    is_limiting = function in _LIMITING and all(e.is_weak and not e.axes for e in others)
    require(is_limiting or ((function in _EXACT or is_approximate) and not others), reason)
    require(
        library_of(first.family) == library_of(Kind.TENSOR if package == "torch" else Kind.ARRAY),
        reason,
    )
    if is_approximate and function != "square":
        script.changes.append(f"`{function}` may round its last digit in another way")
    if is_limiting and first.family is Kind.ARRAY and first.dtype not in ("int64", "float64"):
        script.needs_numpy_2()
    arguments = ", ".join(each.text for each in (first, *others))
    text = f"{library_of(first.family)}.{function}({arguments})"
    dtype = first.dtype * ("float" in first.dtype)
    if (function in _APPROXIMATE[:-1] or function == "sqrt") and package == "numpy":
        dtype = "float64" if first.dtype == "int64" else dtype
    dtype = "bool" if function == "isnan" else dtype
    return first.derived(text, dtype)._replace(is_weak=False, bounds=Interval.of_dtype(dtype))


def extreme(name: str, first: Lane, second: Lane, script: Script, subject: str) -> Lane:
    """Python's `min` or `max`. It gives the first operand unless the second is beyond it.

    So NaN wins only from the first place, and the result has the type of whichever wins.
    """
    reason = f"{subject} is not of one type in all passes"
    varying, other = (first, second) if first.axes else (second, first)
    is_uniform = first.dtype == second.dtype != "" and first.is_weak == second.is_weak
    is_uniform &= first.is_weak or first.family is second.family
    if not is_uniform:
        held = Interval.of_dtype(varying.dtype) if "int" in varying.dtype else _BYTE
        if varying.dtype in ("float32", "float64"):
            held = Interval(-(2**24), 2**24)
        fits = other.dtype == "int64" and other.bounds.within(held) and varying.dtype != "bool"
        require(other.is_weak and not other.axes and fits, reason)
        if not varying.dtype:
            script.assume(f"{varying.subject} is not a boolean or an int8")
    first, second = (each.exact().in_numpy() for each in (first, second))
    pick = min if name == "min" else max
    if "int" in varying.dtype:
        text = f"{NP}.{name}imum({first.text}, {second.text})"
        bounds = Interval(*map(pick, zip(first.bounds, second.bounds, strict=True)))
    else:
        a, b = (script.define(e.text, "values")[0] if e.axes else e.atom for e in (first, second))
        text = f"{NP}.where({b} {'<' if name == 'min' else '>'} {a}, {b}, {a})"
        bounds = Interval.spanning((*first.bounds, *second.bounds))
    lane = joined(text, varying.dtype, first, second)
    if varying.family is Kind.TENSOR and not varying.is_weak:
        lane = lane.in_torch()
    is_mixed = first.is_mixed or second.is_mixed or not is_uniform
    return lane._replace(bounds=bounds, is_mixed=is_mixed)
