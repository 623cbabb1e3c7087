"""The fix for element loops. `vectorize` is its only way in.

A rewrite gives the loop's values, dtype and strides, and raises wherever the loop raised. What it
needs of a type that the source does not prove becomes a condition, which makes the fix measured.
"""

from collections.abc import Sequence

import libcst as cst

from loaderlint import Context, Fix, Route, Withheld, attempt, bindings, require, syntax

from .gather import gather
from .script import Script
from .stores import Stores

_MOST_VARIABLES = 64


def vectorize(ctx: Context, loop: syntax.Loop, routes: Sequence[Route]) -> Fix:
    """The loop's fix. Raises `Withheld` if there is none."""
    require(not isinstance(loop, cst.While), "only `for` loops and comprehensions are rewritten")
    _require_own_variables(loop)
    script = _rewritten(ctx, loop)
    sites = [site for route in routes for site in _sites(route)]
    # The rewrite raises before it stores, so a handler would find the array in another state.
    if handler := ctx.handlers.catching(loop, sites, far=script.writes_shared_memory):
        owner = syntax.enclosing_function(handler)
        where = f" in `{syntax.function_name(owner)}`" if owner else ""
        raise Withheld(f"an error in the loop may be caught{where}, after some passes have run")
    if ctx.arrays.may_get_index_lists(loop):
        script.assume("the dataset is given one index at a time")
    if not script.conditions and not script.changes:
        with ctx.values.without_callers():
            alone = attempt(_rewritten, ctx, loop)
        if isinstance(alone, Withheld) or alone.fix() != script.fix():
            script.changes.append("relies on what the project's calls pass")
    return script.fix()


def _rewritten(ctx: Context, loop: syntax.Loop) -> Script:
    if isinstance(loop, cst.For) and any(map(syntax.is_target, syntax.walk(loop, cst.Subscript))):
        return Stores(ctx, loop).rewritten()
    return gather(ctx, loop)


def _sites(route: Route | None) -> list[cst.CSTNode]:
    return [route.site, *_sites(route.caller)] if route and route.site else []


def _require_own_variables(loop: syntax.Loop) -> None:
    """Nothing outside the loop may see a variable that it binds."""
    targets = list(filter(syntax.is_target, syntax.walk(loop, cst.Name)))
    require(len(targets) <= _MOST_VARIABLES, "the loop has too many variables")
    for target in targets:
        scope = bindings.defining_scope(target)
        is_local = scope is syntax.scope_of(target) or type(scope) in syntax.COMPREHENSIONS
        reason = f"`{target.value}` is used after the loop"
        require(is_local and type(scope) is not cst.Module, reason)
        for use in bindings.occurrences(target):
            is_read = not syntax.is_target(use) or type(syntax.parent(use)) is cst.AugAssign
            if is_read and not syntax.contains(loop, use):
                require(target not in bindings.reaching(use), reason)
