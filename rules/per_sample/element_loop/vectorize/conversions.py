"""Converts a lane as storing its elements one by one did: to the same values, or the same error.

Storing a Python number checks that it fits, and so does storing a NumPy scalar among signed
integers. Storing a whole array checks nothing.
"""

from loaderlint import EXACT_AS_FLOAT, Interval, Kind, require

from .lanes import Lane, Space
from .script import FLOAT_OVERFLOW, NP, TORCH, Script

_FLOAT32 = Interval(-3e38, 3e38)


def stored(lane: Lane, target: Lane, space: Space, script: Script) -> str:
    """Code for what is assigned to `target`, the lane of the places that the loop stores into."""
    if not lane.axes:
        return _fixed(lane, target, script)
    if lane.guess:
        return _guessed(lane, target, script)
    lane = lane._replace(rank=0) if lane.is_widened else lane
    if target.family is Kind.TENSOR:
        return _into_tensor(lane, target, space, script)
    is_python = lane.is_weak or (lane.family is Kind.TENSOR and lane.rank == 0)
    if lane.raw and lane.picks:
        return lane.converted(Kind.ARRAY, target.dtype_text)
    if lane.raw and not (lane.text and lane.is_truncated and "int" in target.dtype):
        return lane.raw
    if not (lane.is_truncated and "int" in target.dtype):
        lane.exact()
    is_same = lane.dtype_key and lane.dtype_key == target.dtype_key and not lane.is_mixed
    is_checked = is_python or (lane.rank in (0, None) and not target.dtype.startswith("uint"))
    if is_same or not is_checked or _fits(lane, target, is_python):
        return lane.in_numpy().text
    if not is_python and not target.dtype:
        script.assume(f"{target.subject} is a float or an unsigned integer")
        return lane.text
    return _listed(lane.ranked(0, script), space, script)


def _listed(lane: Lane, space: Space, script: Script) -> str:
    """The lane as Python's numbers. An empty list has lost its other dimensions."""
    script.needs_guard |= lane.is_widened or not space.is_flat
    return f"{lane.atom}.tolist()"


def _fits(lane: Lane, target: Lane, is_python: bool) -> bool:
    """Whether no value is refused, or rounded twice on its way through a Python float."""
    if target.dtype in ("bool", "float64") or lane.dtype == "bool":
        return True
    if "float" in target.dtype:
        return not is_python or "float" in lane.dtype or lane.bounds.within(EXACT_AS_FLOAT)
    if lane.is_truncated:
        return target.dtype == "int64"
    is_known = target.dtype and lane.dtype
    return lane.bounds.within(Interval.of_dtype(target.dtype) if is_known else Interval(0, 127))


def _fixed(lane: Lane, target: Lane, script: Script) -> str:
    if lane.family is Kind.UNKNOWN:
        script.assume(f"{lane.subject} is a Python number")
    if lane.is_weak or lane.family is Kind.UNKNOWN:
        # It raises for a number that the dtype cannot hold, even if there is no element.
        is_float = "float" in target.dtype and (lane.dtype == "float64" or lane.is_exact)
        is_taken = is_float and (target.family is Kind.ARRAY or lane.bounds.within(_FLOAT32))
        script.needs_guard |= not is_taken and not _fits_as_integer(lane, target)
        return lane.text
    reason = f"{lane.subject} is converted in another way when it is stored in many places"
    require(lane.family is target.family, reason)
    if target.family is Kind.TENSOR:
        return (
            lane.text if lane.dtype == target.dtype != "" else lane.in_torch(target.dtype_text).text
        )
    is_same = lane.dtype_key and lane.dtype_key == target.dtype_key
    require(
        lane.rank or is_same or target.dtype[:4] == "uint" or _fits(lane, target, False), reason
    )
    return lane.text


def _fits_as_integer(lane: Lane, target: Lane) -> bool:
    known = "int" in target.dtype
    return lane.bounds.within(Interval.of_dtype(target.dtype) if known else Interval(-1, 127))


def _guessed(lane: Lane, target: Lane, script: Script) -> str:
    """A copy from a sequence of unknown type."""
    is_tensor = target.family is Kind.TENSOR
    kinds, items = "list or tensor" if is_tensor else lane.guessed_kinds, "numbers"
    if target.dtype == "int64":
        items = "signed integers"
    elif "float" not in target.dtype and target.dtype != "bool":
        # Only a list's numbers are checked against a narrow dtype, as the loop checked them.
        require(is_tensor or not lane.is_view, f"the dtype of {lane.guess} is not known")
        require(not lane.picks, f"items of {lane.guess} that no pass reads may not fit the dtype")
        kinds = kinds if is_tensor else "list"
    if is_tensor and (lane.rank or lane.is_view):
        kinds = "tensor"
    script.assume(f"{lane.guess} is a {kinds} of {items}", about=lane.guess)
    if is_tensor and "int" not in target.dtype and kinds != "tensor":
        script.changes.append(FLOAT_OVERFLOW)
    if is_tensor or lane.picks:
        return lane.converted(target.family, target.dtype_text)
    return lane.raw


def _into_tensor(lane: Lane, target: Lane, space: Space, script: Script) -> str:
    if lane.family is Kind.TENSOR and not lane.is_weak:
        # Through a slice torch converts a tensor's dtype, and through an index array it does not.
        is_same = lane.dtype == target.dtype != "" or (
            lane.dtype_key and lane.dtype_key == target.dtype_key
        )
        return lane.text if target.is_view or is_same else lane.in_torch(target.dtype_text).text
    is_number = not lane.text or "int" in lane.dtype or lane.dtype == "float64"
    require(
        (lane.is_weak or is_number) and not lane.rank,
        f"torch does not take {lane.subject} as it is",
    )
    may_narrow = target.dtype in ("", "float32") or not (lane.dtype or "int" in target.dtype)
    if may_narrow and "int" not in lane.dtype and not lane.bounds.within(_FLOAT32):
        script.changes.append(FLOAT_OVERFLOW)
    is_float = "float" in target.dtype or target.dtype == "bool"
    if lane.raw and not lane.is_truncated:
        # Integers go straight to the tensor's dtype, and not through a float64.
        if lane.dtype == "int64" and is_float and not lane.bounds.within(EXACT_AS_FLOAT):
            return f"{lane.converted(Kind.TENSOR, f'{TORCH}.long')}.to({target.dtype_text})"
        return lane.converted(Kind.TENSOR, target.dtype_text)
    if not lane.is_truncated:
        lane.exact()
    if is_float or _fits(lane, target, True):
        is_same = lane.family is Kind.TENSOR and (target.is_view or lane.dtype == target.dtype)
        return lane.text if is_same else lane.in_torch(target.dtype_text).text
    return f"{TORCH}.as_tensor({_listed(lane, space, script)}, dtype={target.dtype_text})"


def as_python_numbers(lane: Lane, dtype: str, space: Space, script: Script) -> Lane:
    """`int(...)` or `float(...)` of each element, for a `dtype` of int64 or float64."""
    if dtype == "int64" and "int" not in lane.dtype and lane.dtype != "bool":
        if not lane.bounds.within(EXACT_AS_FLOAT):
            return _truncated(lane, space, script)
        lane = lane._replace(bounds=Interval(*map(int, lane.bounds)))
    if lane.is_weak:
        lane.exact()
    return lane.cast(dtype).in_numpy()._replace(is_weak=True, is_mixed=False, dtype_key=None)


def _truncated(lane: Lane, space: Space, script: Script) -> Lane:
    """Through Python's floats, so that NaN raises as `int` does."""
    listed = _listed(lane, space, script)
    result = lane.derived(f"{NP}.array({listed}, dtype={NP}.int64)", "int64")
    return result._replace(
        family=Kind.ARRAY,
        is_weak=True,
        bounds=Interval(),
        raw=f"list(map(int, {listed}))" if space.is_flat else "",
        is_mixed=False,
        is_truncated=True,
        untruncated="" if lane.dtype else lane.subject,
    )
