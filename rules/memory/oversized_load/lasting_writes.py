"""Writes to preloaded data that are meant to last, and that a copy for each access would lose."""

from collections.abc import Iterable, Sequence

import libcst as cst

from loaderlint import Context, syntax

from ..._reasons import forbid
from ..._stored_data import sample_reads

_DISPLAYING = ("matplotlib.", "PIL.")


def require_no_lasting_write(
    ctx: Context, cls: cst.ClassDef, names: Iterable[str], uses: Sequence[cst.CSTNode]
) -> None:
    """Outside the code that makes samples, parts of the data may only be read or returned."""
    sampling = {read.node for name in names for read in sample_reads(ctx, cls, name)}
    stored = [
        value for use in uses if syntax.is_target(use) and (value := syntax.assigned_value(use))
    ]
    parts = (syntax.parent(use) for use in uses if use not in sampling)
    for part in (e for e in parts if type(e) is cst.Subscript and not syntax.is_target(e)):
        escapes = ctx.aliasing.escapes(part, ignored=stored)
        write = next((each for each in escapes if _may_write(ctx, each)), None)
        forbid(write, "may change the stored data in place")


def _may_write(ctx: Context, use: cst.CSTNode) -> bool:
    above = syntax.parent(use)
    if ctx.aliasing.is_write(use):
        return True
    if type(above) is cst.Arg and (call := syntax.parent(above)):
        name = ctx.library_name(call)
        if name.startswith("torch."):
            return _may_write(ctx, call)
        return not name.startswith(_DISPLAYING)
    if type(above) is cst.Element and (holder := syntax.parent(above)):
        return _may_write(ctx, holder)
    return type(above) not in (cst.Return, cst.Yield)
