"""The fix for element loops. `vectorize` is its only way in."""

import libcst as cst

from loaderlint import Context, Fix, bindings, syntax

from .._withheld import WithheldError, require
from .gather import gather
from .gather_if_array import gather_if_array
from .stores import Stores


def vectorize(ctx: Context, loop: syntax.Loop) -> Fix | None:
    try:
        if not isinstance(loop, cst.While):
            _require_own_variables(loop)
        if isinstance(loop, cst.For) and any(
            map(syntax.is_target, syntax.walk(loop, cst.Subscript))
        ):
            return Stores(ctx, loop).fix()
        return gather(ctx, loop)
    except WithheldError:
        return gather_if_array(ctx, loop)


def _require_own_variables(loop: syntax.Loop) -> None:
    """Nothing outside the loop may see a variable that it binds."""
    for target in filter(syntax.is_target, syntax.walk(loop, cst.Name)):
        require(type(bindings.defining_scope(target)) is not cst.Module)
        for use in bindings.occurrences(target):
            is_read = not syntax.is_target(use) or type(syntax.parent(use)) is cst.AugAssign
            if is_read and not syntax.contains(loop, use):
                require(target not in bindings.reaching(use))
