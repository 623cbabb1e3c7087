"""Keeps the samples of a read-only map writable, as torch crashes on writing to one."""

import libcst as cst

from loaderlint import Context, Kind, Patch, Span, syntax

from ..._copies import parts_to_copy
from ..._reasons import forbid
from ..._sample_index import is_one_position

_NOT_WRITABLE = "needs an array that can be written to"


def copy_samples(
    ctx: Context, patch: Patch, load: cst.Call, reads: list[cst.CSTNode], stores: list[cst.CSTNode]
) -> bool:
    """Copy each part that other code may write to. False if there is none."""
    aliasing = ctx.aliasing
    stored = [value for each in stores if (value := syntax.assigned_value(each))]
    forbid(next(aliasing.escapes(load, ignored=stored), None), _NOT_WRITABLE)
    other = next((each for each in stores if not _stores_array(ctx, each)), None)
    forbid(other, "may store something that is no array")
    parts = {part: use for use in reads for part in parts_to_copy(ctx, use, ignored=stored)}
    for part, use in parts.items():
        if type(part) is not cst.Subscript or not _is_ours(ctx, use):
            forbid(next(aliasing.escapes(part, ignored=stored), part), _NOT_WRITABLE)
        end = syntax.span(part).end
        patch.replace(Span(end, end), '.copy("K")')
    return bool(parts)


def conversion_of(ctx: Context, load: cst.Call, stores: list[cst.CSTNode]) -> cst.Call | None:
    """`torch.from_numpy(load)`, if that is all that the attribute is ever given."""
    value = syntax.assigned_value(stores[0]) if len(stores) == 1 else None
    if type(value) is cst.Call and [each.value for each in value.args] == [load]:
        return value if ctx.library_name(value) == "torch.from_numpy" else None
    return None


def convert_samples(ctx: Context, patch: Patch, reads: list[cst.CSTNode]) -> list[str]:
    """A tensor cannot be read-only, so each sample becomes one in place of the whole."""
    conditions = []
    for use in reads:
        above = syntax.parent(use)
        if type(above) is cst.Subscript and _is_ours(ctx, use):
            parts = [each.slice for each in above.slice]
            for index in (each.value for each in parts if type(each) is cst.Index):
                if not is_one_position(ctx, index):
                    conditions.append(f"{syntax.quote(index)} is an integer")
            start, end = syntax.span(above)
            patch.replace(Span(start, start), f"{patch.library('torch', use)}.as_tensor(")
            patch.replace(Span(end, end), '.copy("K"))')
        elif not is_measured(use):
            forbid(use, "needs a tensor, which cannot be read-only")
    return conditions


def is_measured(use: cst.CSTNode) -> bool:
    above = syntax.parent(use)
    call = syntax.parent(above) if type(above) is cst.Arg else None
    return type(call) is cst.Call and syntax.dotted(call.func) == "len"


def _stores_array(ctx: Context, store: cst.CSTNode) -> bool:
    value = syntax.assigned_value(store)
    is_mapped = value is not None and syntax.last_name(value).startswith("_MappedFile")
    return is_mapped or ctx.value(value or store).surely(Kind.ARRAY, Kind.NONE)


def _is_ours(ctx: Context, use: cst.CSTNode) -> bool:
    """Whether it can be edited: it is in this file, and no unknown object's attribute."""
    is_sure = type(use) is cst.Attribute and all(e.instance_of for e in ctx.value(use.value))
    return is_sure and ctx.is_here(use)
