"""The fix that collects an array's pieces in a list, and joins them after the loop."""

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, bindings, syntax
from loaderlint.provisional import Growth, carriers, spelled_like

from .. import _moved_code
from . import _first_pass

_KEEP_SHAPE = frozenset({"cat", "concat", "concatenate"})


def join_once(ctx: Context, growth: Growth, *, holds_batches: bool) -> Fix | None:
    if not growth.loops or len(growth.parts) != 2 or not _can_wait(ctx, growth):
        return None
    patch = ctx.patch()
    loop, target = growth.loops[-1], syntax.text(growth.target)
    stem = syntax.last_name(growth.target).removesuffix("_list")
    parts = patch.fresh_name(f"{stem}_parts", near=loop)

    def added(piece: cst.BaseExpression) -> str:
        text = syntax.text(piece)
        if _is_reused(piece, loop) or (holds_batches and _is_part_of_batch(piece, loop)):
            package = ctx.library_name(growth.join).partition(".")[0]
            if package == "numpy" and not ctx.value(piece).seems(Kind.ARRAY):
                text = f"{patch.library('numpy', loop, alias='np')}.asarray({text})"
            text += ".clone()" if package == "torch" else ".copy()"
        return f"{parts}.append({text})"

    choice = _first_pass.of(growth)
    has_first_pass = bool(growth.starts) or growth.statement.value is not growth.join
    if has_first_pass and not (choice and _first_pass.starts_empty(growth)):
        return None
    handled: list[cst.CSTNode] = [growth.statement, *growth.starts]
    if choice is None:
        patch.replace(growth.statement, added(growth.parts[1]))
    elif (lines := _first_pass.collapsed(growth, choice)) is not None:
        handled.append(choice.test)
        new: dict[cst.CSTNode, str] = {growth.statement: added(growth.parts[1])}
        code = "\n".join(_moved_code.rewritten(patch, line, new) for line in lines)
        patch.replace_statement(choice.holder, code)
    elif isinstance(choice.holder, cst.If):
        patch.replace(growth.statement, added(growth.parts[1]))
        patch.replace(choice.start, added(choice.piece))
        if (is_empty := _first_pass.tests_emptiness(choice.test, target)) is not None:
            handled.append(choice.test)
            patch.replace(choice.test, f"not {parts}" if is_empty else parts)
    else:
        return None
    uses = spelled_like(growth.target, loop)
    if not all(any(syntax.contains(each, use) for each in handled) for use in uses):
        return None
    patch.insert_before(loop, f"{parts} = [{'' if choice else target}]")
    patch.insert_after(loop, _joined(ctx, patch, growth, parts, starts_empty=choice is not None))
    return patch.fix("Collect the pieces and join them once", safe=False)


def _joined(ctx: Context, patch: Patch, growth: Growth, parts: str, *, starts_empty: bool) -> str:
    join, target = growth.join, syntax.text(growth.target)
    if ctx.library_name(join) == "numpy.append":
        numpy = patch.library("numpy", join, alias="np")
        axis = syntax.argument(join, "axis", 2)
        # With `axis=None` a Python number would take on the array's dtype, which `append` widens.
        is_array = all(map(ctx.arrays.has_dimensions, growth.parts))
        flat = f"{parts}, axis=None" if is_array else f"[{numpy}.ravel(p) for p in {parts}]"
        call = f"{numpy}.concatenate({f'{parts}, axis={syntax.text(axis)}' if axis else flat})"
        keeps_shape = axis is not None
    else:
        call = _moved_code.rewritten(patch, join, {join.args[0].value: parts})
        keeps_shape = syntax.last_name(join) in _KEEP_SHAPE
    if not (keeps_shape or starts_empty):
        return f"if len({parts}) > 1:\n    {target} = {call}"
    if not keeps_shape:
        call += f" if len({parts}) > 1 else {parts}[0]"
    return f"if {parts}:\n    {target} = {call}" if starts_empty else f"{target} = {call}"


def _can_wait(ctx: Context, growth: Growth) -> bool:
    """Whether the join can move below the loop: it is reached, and means the same there."""
    loop, join = growth.loops[-1], growth.join
    if not ctx.library_name(join) or not syntax.same(growth.parts[0], growth.target):
        return False
    if len(growth.statement.targets) > 1 or loop.orelse:
        return False
    if [*syntax.walk_own(loop, cst.Return), *syntax.walk_own(loop, cst.Yield)]:
        return False
    if any(type(above) is cst.Try for _, above in syntax.lineage(growth.statement)):
        return False
    options = join.args[2 if syntax.last_name(join) == "append" else 1 :]
    names = (name for arg in options for name in syntax.walk(arg, cst.Name))
    if any(syntax.contains(loop, each) for name in names for each in bindings.reaching(name)):
        return False
    root = syntax.root_name(growth.target)
    if root is None or type(growth.target) is not cst.Name:
        # Whatever is handed the object may look at the array.
        uses = spelled_like(root, loop) if root else []
        return all(_is_plain_read(ctx, use) for use in uses)
    scope = syntax.scope_of(root)
    is_own = bindings.defining_scope(root) is scope
    return is_own and not any(
        syntax.scope_of(use) is not scope and bindings.defining_scope(use) is scope
        for use in bindings.occurrences(root)
    )


def _is_plain_read(ctx: Context, use: cst.CSTNode) -> bool:
    above = syntax.parent(use)
    if type(above) is cst.Attribute:
        return not ctx.value(above).may_be(Kind.FUNCTION)
    return type(above) is cst.Subscript


def _viewed(piece: cst.CSTNode) -> cst.Name | None:
    """The variable whose memory the piece may share."""
    while isinstance(piece, (cst.Call, cst.Attribute, cst.Subscript)):
        inner = syntax.receiver(piece) if isinstance(piece, cst.Call) else piece.value
        if inner is None or not carriers.may_keep_memory(inner, piece):
            return None
        piece = inner
    return piece if type(piece) is cst.Name else None


def _is_reused(piece: cst.CSTNode, loop: cst.CSTNode) -> bool:
    """Whether it is written to after the join, as a buffer from outside the loop may be."""
    if (name := _viewed(piece)) is None:
        return False
    uses = spelled_like(name, loop)
    if any(syntax.contains(loop, each) for each in bindings.reaching(name)):
        uses = [each for each in uses if syntax.order(each) > syntax.order(name)]
    return any(map(carriers.is_changed_in_place, uses))


def _is_part_of_batch(piece: cst.CSTNode, loop: cst.CSTNode, depth: int = 0) -> bool:
    name = _viewed(piece)
    for target in bindings.reaching(name) if name and depth < 5 else ():
        assignment = next((a for a in syntax.ancestors(target) if type(a) is cst.Assign), None)
        value = syntax.assigned_value(target) or getattr(assignment, "value", None)
        if syntax.contains(loop, target):
            if value is None or type(value) in (*syntax.COMPREHENSIONS, cst.Dict):
                return True
            if _is_part_of_batch(value, loop, depth + 1):
                return True
    return False
