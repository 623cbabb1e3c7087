"""Whether the pieces of a growing array may differ in dtype, and how to tell them apart."""

import libcst as cst

from loaderlint import Context, Kind, Patch, bindings, models, syntax

from ... import _moved_code
from .growth import Growth

_CASTS = {"astype"} | models.member_names(
    lambda each: each.shape == "same" and models.dtype(each.dtype)
)


def dtype_key(ctx: Context, patch: Patch, growth: Growth, *, over_batches: bool) -> str:
    """The code for the dtype of `part`, unless all pieces have the same one.

    Promotion is not associative: integers that pass through float32 on their way to float64 are
    rounded, and a column of them that passes through floats on its way to objects stays floats.
    """
    piece, package = growth.parts[1], ctx.library_name(growth.join).partition(".")[0]
    found = ctx.value(piece)
    if package == "pandas":
        axis = syntax.argument(growth.join, "axis")
        if axis and ctx.value(axis).constant in (1, "columns"):
            return ""
        pandas = patch.library("pandas", piece, alias="pd")
        frame = "part" if found.surely(Kind.FRAME) else f"{pandas}.DataFrame(part)"
        return f"{frame}.dtypes.to_dict()"
    layout = ctx.arrays.layout(piece)
    if (layout.dtype and layout.is_proven) or _is_uniform(ctx, piece, growth, over_batches):
        return ""
    if package == "numpy" and not found.surely(Kind.ARRAY):
        return f"{patch.library('numpy', piece, alias='np')}.asarray(part).dtype"
    return "part.dtype"


def _is_uniform(ctx: Context, piece: cst.CSTNode, growth: Growth, over_batches: bool) -> bool:
    """Whether it is cast, or is one expression over a batch or over arrays that stay the same."""
    loop, seen, pending = growth.loops[-1], set(), [piece]
    while pending:
        node = pending.pop()
        if type(node) is cst.Call and syntax.receiver(node) and syntax.last_name(node) in _CASTS:
            continue
        if syntax.walk(node, cst.IfExp):
            return False
        calls = syntax.walk(node, cst.Call)
        if not over_batches and not all(
            ctx.library_name(each).startswith(("numpy.", "torch."))
            or syntax.last_name(each) in models.common_methods()
            for each in calls
        ):
            return False
        if any(map(ctx.files.read_by, calls)):
            return False
        for name in _moved_code.variables(node):
            targets = [each for each in bindings.reaching(name) if syntax.contains(loop, each)]
            if len(targets) > 1:
                return False
            value = syntax.assigned_value(targets[0]) if targets else None
            if value is not None and value not in seen:
                seen.add(value)
                pending.append(value)
            elif value is None and not over_batches and not _is_plain(ctx, name, bool(targets)):
                return False
    return True


def _is_plain(ctx: Context, name: cst.Name, varies: bool) -> bool:
    """Whether it is a counter, a row of an array, or no container of arrays."""
    found, above = ctx.value(name), syntax.parent(name)
    if varies:
        return found.surely(Kind.INT) or all(each.name == "[]" and each.source for each in found)
    while type(above) is cst.Attribute:
        found, above = ctx.value(above), syntax.parent(above)
    is_item = type(above) is cst.Subscript and syntax.single_index(above) is not None
    return not is_item or found.surely(Kind.ARRAY, Kind.TENSOR)
