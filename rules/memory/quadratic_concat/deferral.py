"""Whether a growing array's join can move below its loop: it is reached, and unseen until then."""

import libcst as cst

from loaderlint import Context, bindings, require, syntax

from ..._reasons import forbid
from . import first_pass
from .growth import Growth

_BY_NAME = ("locals", "globals", "eval", "exec")
_OPTIONS = ("dim", "axis", "ignore_index", "sort", "join", "copy", "dtype", "format")


def require_deferrable(ctx: Context, growth: Growth) -> None:
    """Withhold the fix unless one join after the loop can do the work of all."""
    join, quoted = growth.join, syntax.quote(growth.target)
    require(growth.loops, "the pieces are added by a hook, not by a loop")
    require(ctx.library_name(join), "it uses `append`, whose rules are not those of `concat`")
    is_appended = len(growth.parts) == 2 and syntax.same(growth.parts[0], growth.target)
    require(is_appended, f"the join does not add one piece to the end of {quoted}")
    is_plain = type(syntax.parent(growth.parts[1])) is not cst.StarredElement
    require(is_plain and len(growth.statement.targets) == 1, "the join is not a plain assignment")
    loop = growth.loops[-1]
    require(not loop.orelse, "the loop has an `else`")
    exits = [*syntax.walk_own(loop, cst.Return), *syntax.walk_own(loop, cst.Yield)]
    forbid(exits, "leaves the loop before the pieces would be joined")
    is_in_try = any(isinstance(a, (cst.Try, cst.TryStar)) for _, a in syntax.lineage(join))
    is_caught = is_in_try or ctx.handlers.catching(join)
    require(not is_caught, "errors are caught around the join, which would raise them later")
    for option in join.args[2 if syntax.last_name(join) == "append" else 1 :]:
        names = syntax.walk(option, cst.Name)
        varies = any(syntax.contains(loop, e) for name in names for e in bindings.reaching(name))
        is_known = not option.star and (not option.keyword or option.keyword.value in _OPTIONS)
        is_steady = is_known and not varies and not syntax.walk(option, cst.Call)
        require(is_steady, f"{syntax.quote(option.value)} may mean something else in one join")
    handled = [growth.parts[0], growth.target, *growth.starts, *first_pass.emptiness_tests(growth)]
    uses = syntax.find_same(growth.target, loop)
    others = (use for use in uses if not any(syntax.contains(each, use) for each in handled))
    forbid(others, f"needs {quoted} while it grows")
    forbid(_indirect_use(ctx, growth), f"may look at {quoted} while it grows")


def _indirect_use(ctx: Context, growth: Growth) -> cst.CSTNode | None:
    """A function that sees the variable, or a use of the object that holds the array."""
    loop, target, root = growth.loops[-1], growth.target, syntax.root_name(growth.target)
    if root is None:
        return target
    calls = syntax.walk(loop, cst.Call)
    if reflective := [each for each in calls if ctx.library_name(each) in _BY_NAME]:
        return reflective[0]
    uses = bindings.occurrences(root)
    others = [each for each in uses if syntax.scope_of(each) is not syntax.scope_of(root)]
    if type(target) is cst.Name:
        is_own = bindings.defining_scope(root) is syntax.scope_of(root)
        return next(iter(others), None if is_own else root)
    inside = (each for each in uses if syntax.contains(loop, each) or each in others)
    aliases = (each for each in uses if syntax.targets_of(each))
    return next((e for e in (*inside, *aliases) if not _is_elsewhere(ctx, e, target)), None)


def _is_elsewhere(ctx: Context, use: cst.CSTNode, target: cst.CSTNode) -> bool:
    """Whether this use of the holder leads to the array itself, or to other plain data."""
    path = [target]
    while isinstance(path[0], (cst.Attribute, cst.Subscript)):
        path.insert(0, path[0].value)
    for step in path[1:]:
        above = syntax.parent(use)
        if above is None or type(above) is not type(step):
            return False
        if not syntax.same(above, step):
            return _is_other_member(ctx, above, step)
        use = above
    return syntax.enclosing_function(use) is syntax.enclosing_function(target)


def _is_other_member(ctx: Context, member: cst.CSTNode, step: cst.CSTNode) -> bool:
    """Whether it is another key or attribute than `step`, and no method that uses that."""
    if type(member) is cst.Subscript and type(step) is cst.Subscript:
        keys = [syntax.single_index(each) for each in (member, step)]
        constants = {ctx.value(each).constant if each else None for each in keys}
        return len(constants - {None}) == 2
    cls, name = syntax.enclosing_class(member), ctx.classes.self_attribute(member)
    if cls and name:
        family = (cls, *ctx.classes.subclasses(cls))
        methods = [method for each in family if (method := ctx.classes.method(each, name))]
        reached = (r.function for each in family for r in ctx.reach.from_method(each, name))
        return not methods or not any(
            syntax.attributes_named(each, syntax.last_name(step)) for each in (*methods, *reached)
        )
    return not syntax.is_callee(member)
