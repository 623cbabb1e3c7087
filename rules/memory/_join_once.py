"""The fix that collects an array's pieces in a list, and joins them after the loop."""

import re
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, bindings, syntax
from loaderlint.analysis import carriers
from loaderlint.analysis.growth import Growth, spelled_like

from .. import _moved_code

_KEEP_SHAPE = frozenset({"cat", "concat", "concatenate"})
_MAY_RETURN_SELF = frozenset({"to", "float", "long", "double", "data", "contiguous", "flatten"})
_EMPTY = re.compile(r"None|\[\]|[\w.]+\((?:0|\[\]|\(0,?\))?(?:, dtype=[\w.]+)?\)")
_EMPTINESS = {
    True: r"X is None|X == None|len\(X\) (?:==|<=) 0|X\.(?:size|numel\(\)|shape\[0\]) == 0|X\.empty"
    r"|not len\(X\)|not X\.size",
    False: r"X is not None|X != None|len\(X\)(?: (?:>|!=) 0)?|X\.size(?: (?:>|!=) 0)?|not X\.empty",
}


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
            if package == "numpy":
                text = f"{patch.library('numpy', loop, alias='np')}.array({text})"
            else:
                text += ".clone()" if package == "torch" else ".copy()"
        return f"{parts}.append({text})"

    choice = _first_pass(growth)
    has_first_pass = bool(growth.starts) or growth.statement.value is not growth.join
    if has_first_pass and not (choice and _starts_empty(growth)):
        return None
    handled: list[cst.CSTNode] = [growth.statement, *growth.starts]
    if choice is None:
        patch.replace(growth.statement, added(growth.parts[1]))
    elif _is_collapsible(growth, choice):
        handled.append(choice.test)
        if isinstance(choice.holder, cst.If):
            patch.replace_statement(choice.holder, added(growth.parts[1]))
        else:
            patch.replace(growth.statement, added(growth.parts[1]))
    elif isinstance(choice.holder, cst.If):
        patch.replace(growth.statement, added(growth.parts[1]))
        patch.replace(choice.start, added(choice.piece))
        if (is_empty := _tests_emptiness(choice.test, target)) is not None:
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
        flat = f"[{numpy}.ravel(part) for part in {parts}]"
        call = f"{numpy}.concatenate({f'{parts}, axis={syntax.text(axis)}' if axis else flat})"
        keeps_shape = axis is not None
    else:
        call = _moved_code.rewritten(patch, join, {join.args[0].value: parts})
        keeps_shape = syntax.last_name(join) in _KEEP_SHAPE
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


class _FirstPass(NamedTuple):
    """`if test: a = piece`, beside the join."""

    holder: cst.If | cst.IfExp
    test: cst.BaseExpression
    start: cst.CSTNode
    piece: cst.BaseExpression


def _first_pass(growth: Growth) -> _FirstPass | None:
    value = growth.statement.value
    if type(value) is cst.IfExp and not growth.starts:
        if growth.join is value.body or growth.join is value.orelse:
            other = value.orelse if growth.join is value.body else value.body
            return _FirstPass(value, value.test, other, other)
    if value is not growth.join or len(growth.starts) != 1:
        return None
    start = syntax.parent(syntax.parent(growth.starts[0]) or value)
    for test, _ in syntax.conditions(growth.starts[0])[:1]:
        holder = syntax.parent(test)
        if type(holder) is cst.If and type(start) is cst.Assign and len(start.targets) == 1:
            is_once = not syntax.walk(test, cst.ComparisonTarget) or _counts_once(growth, test)
            return _FirstPass(holder, test, start, start.value) if is_once else None
    return None


def _counts_once(growth: Growth, test: cst.BaseExpression) -> bool:
    """An inner loop's counter returns to zero, and so starts the array again."""
    inner = [loop.target for loop in growth.loops[:-1] if isinstance(loop, cst.For)]
    targets = (each for name in syntax.walk(test, cst.Name) for each in bindings.reaching(name))
    return not any(syntax.contains(counter, each) for each in targets for counter in inner)


def _starts_empty(growth: Growth) -> bool:
    """Whether the loop finds the array unset or empty, so that its first piece replaces nothing."""
    loop = growth.loops[-1]
    scope = syntax.scope_of(loop)
    region = loop if type(scope) is cst.Module else scope
    stores = [each for each in spelled_like(growth.target, region) if syntax.is_target(each)]
    if type(growth.target) is cst.Name:
        stores = [*bindings.bindings_in(scope, growth.target.value)]
    before = bindings.visible_at(loop, [each for each in stores if not syntax.contains(loop, each)])
    if not before:
        return type(growth.target) is cst.Name and not syntax.enclosing_loops(loop)
    values = [syntax.assigned_value(each) for each in before]
    is_each_time = all(syntax.enclosing_loops(e) == syntax.enclosing_loops(loop) for e in before)
    return is_each_time and all(value and _EMPTY.fullmatch(syntax.text(value)) for value in values)


def _is_collapsible(growth: Growth, choice: _FirstPass) -> bool:
    """Whether both branches do nothing but add the same piece."""
    holder = choice.holder
    if isinstance(holder, cst.If):
        branches = [holder.body, getattr(holder.orelse, "body", holder)]
        is_lone = all(type(each) is cst.IndentedBlock and len(each.body) == 1 for each in branches)
        is_pair = len(syntax.walk(holder, cst.Assign)) == 2 and type(holder.orelse) is cst.Else
        if not (is_lone and is_pair and syntax.statement_of(holder) is holder):
            return False
    return syntax.same(choice.piece, growth.parts[1])


def _tests_emptiness(test: cst.BaseExpression, target: str) -> bool | None:
    """True for a test that holds while the array is empty, False for the opposite."""
    for answer, pattern in _EMPTINESS.items():
        if re.fullmatch(pattern.replace("X", re.escape(target)), syntax.text(test)):
            return answer
    return None


def _viewed(piece: cst.CSTNode) -> cst.Name | None:
    """The variable whose memory the piece may share."""
    while isinstance(piece, (cst.Call, cst.Attribute, cst.Subscript)):
        inner = syntax.receiver(piece) if isinstance(piece, cst.Call) else piece.value
        is_view = syntax.last_name(piece) in _MAY_RETURN_SELF or carriers.keeps_memory(piece, piece)
        if inner is None or not is_view:
            return None
        piece = inner
    return piece if type(piece) is cst.Name else None


def _is_reused(piece: cst.CSTNode, loop: cst.CSTNode) -> bool:
    """A buffer from outside the loop may be filled anew on each pass."""
    name = _viewed(piece)
    if name is None or any(syntax.contains(loop, each) for each in bindings.reaching(name)):
        return False
    return any(map(carriers.is_changed_in_place, spelled_like(name, loop)))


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
