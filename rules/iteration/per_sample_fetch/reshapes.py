"""The call that reshapes a whole batch as a method reshapes one sample."""

from collections.abc import Callable


def batch_axes(listed: str) -> list[int]:
    """A sample's axes as those of a batch. Empty unless all are literal."""
    axes = [each.strip() for each in listed.split(",")]
    if not all(each.removeprefix("-").isdigit() for each in axes):
        return []
    return [axis + (axis >= 0) for axis in map(int, axes)]


def _permuted(listed: str) -> str:
    axes = batch_axes(listed)
    return f".permute(0, {', '.join(map(str, axes))}).contiguous()" if axes else ""


def _reshaped(listed: str) -> str:
    # One argument that is not a number may be a whole shape, or a dtype.
    is_sizes = "," in listed or batch_axes(listed)
    return f".reshape(len(index), {listed})" if is_sizes and not set(listed) & set("()[]") else ""


RESHAPES: dict[str, Callable[[str], str]] = {
    "unsqueeze": lambda listed: "".join(f".unsqueeze({axis})" for axis in batch_axes(listed)),
    "flatten": lambda listed: "" if listed else ".reshape(len(index), -1)",
    "permute": _permuted,
    "reshape": _reshaped,
    "view": _reshaped,
}
"""From a method's arguments to the code that follows the batch; empty if there is none."""
