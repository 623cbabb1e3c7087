"""The fix for LL101."""

import re

import libcst as cst

from loaderlint import (
    Context,
    FirstDraw,
    Fix,
    Patch,
    Repetition,
    Span,
    Values,
    bindings,
    guards,
    syntax,
)

from ._endless import endless_batches

_NEXT_BATCH = '''
def next_batch(loader, _passes={weak_dict}()):
    """Continue the loader's current pass, or start a new one when it has ended."""
    for batch in _passes.get(loader, ()):
        return batch
    _passes[loader] = iter(loader)
    return next(_passes[loader])
'''


def keep_iterator(
    ctx: Context, draw: FirstDraw, repetition: Repetition, loaders: Values, *, corrects_data: bool
) -> Fix | None:
    if not isinstance(draw.start, cst.Call) or draw.wrappers not in (["iter"], ["__iter__"]):
        return None
    if any(type(each) is cst.Attribute for each in syntax.targets_of(draw.start)):
        return None
    patch = ctx.patch()
    if patch.comments(syntax.span(draw.node)):
        return None
    if loop := _outermost_steady_loop(ctx, draw, repetition, loaders):
        message = _start_above(patch, draw, loop)
    elif loaders and not any(
        _is_changed_in(ctx, r, draw, loaders) for r in _regions(draw, repetition)
    ):
        if not _is_one_of_few(draw) or any(len(take.args) > 1 for take in draw.takes):
            return None
        message = _keep_for_each_loader(patch, draw)
    else:
        return None
    return patch.fix(message, safe=False, resamples=True, corrects_data=corrects_data)


def _start_above(patch: Patch, draw: FirstDraw, loop: cst.CSTNode) -> str:
    stem = re.sub(r"_?(?:data_?)?(?:loaders?|queue|dl)$", "", syntax.last_name(draw.iterable))
    stream = f"{endless_batches(patch, loop)}({_operand(draw.iterable)})"
    name = patch.fresh_name(
        f"{stem}_batches".lstrip("_").replace("batches_batches", "stream"), loop
    )
    patch.insert_before(loop, f"{name} = {stream}")
    for take in draw.takes:
        default = "".join(f", {syntax.text(arg.value)}" for arg in take.args[1:])
        patch.replace(take, f"next({name}{default})")
    _drop_assignment(patch, draw)
    return f"Draw from `{name}`, one iterator that restarts when the loader is exhausted"


def _keep_for_each_loader(patch: Patch, draw: FirstDraw) -> str:
    weak_dict = patch.library("weakref.WeakKeyDictionary", draw.start)
    helper = patch.helper("next_batch", _NEXT_BATCH.format(weak_dict=weak_dict), draw.start)
    for take in draw.takes:
        patch.replace(take, f"{helper}({_operand(draw.iterable)})")
    _drop_assignment(patch, draw)
    return f"Draw with `{helper}`, which keeps one iterator for each loader and restarts it"


def _operand(iterable: cst.BaseExpression) -> str:
    return syntax.dotted(iterable) or syntax.text(iterable)


def _drop_assignment(patch: Patch, draw: FirstDraw) -> None:
    """Remove `it = iter(loader)`, whose uses have been replaced."""
    assignment = syntax.parent(draw.start)
    if draw.is_inline or assignment is None:
        return
    line = syntax.parent(assignment)
    if type(assignment) is cst.Assign and isinstance(line, cst.SimpleStatementLine):
        if len(line.body) == 1:
            patch.remove_statement(line)
        elif assignment is line.body[0]:
            patch.replace(Span(syntax.span(assignment).start, syntax.span(line.body[1]).start), "")
        else:
            patch.replace(draw.start, "None")
    else:
        patch.replace(draw.start, "None")


def _outermost_steady_loop(
    ctx: Context, draw: FirstDraw, repetition: Repetition, loaders: Values
) -> cst.CSTNode | None:
    """The outermost loop above which the loader exists, and throughout which it stays the same."""
    loops = [] if repetition.calls else syntax.enclosing_loops(draw.start)
    chosen = None
    for loop in loops:
        # The new line goes above a whole statement; of `with x: [...]` that would be too early.
        is_statement = syntax.statement_of(loop) is loop
        if not is_statement and type(syntax.statement_of(loop)) is not cst.SimpleStatementLine:
            break
        if not _exists_before(draw.iterable, loop) or _is_rebound_in(ctx, loop, draw.iterable):
            break
        if _is_changed_in(ctx, loop, draw, loaders):
            break
        chosen = loop
    if chosen is None or not syntax.contains(chosen, repetition.cause):
        return None
    is_in_lambda = type(syntax.enclosing_function(chosen)) is cst.Lambda
    is_inside_pass = (
        syntax.statement_of(chosen) is not chosen
        and chosen is not loops[-1]
        and (syntax.statement_of(loops[loops.index(chosen) + 1]) is syntax.statement_of(chosen))
    )
    return None if is_in_lambda or is_inside_pass else chosen


def _exists_before(iterable: cst.BaseExpression, loop: cst.CSTNode) -> bool:
    """A guard inside the loop may be what keeps a missing loader from being touched."""
    if not syntax.conditions(iterable, loop) and not syntax.early_exits(iterable, loop):
        return True
    return type(iterable) is cst.Name and bindings.is_always_bound(
        loop, bindings.reaching(iterable)
    )


def _is_rebound_in(ctx: Context, loop: cst.CSTNode, iterable: cst.BaseExpression) -> bool:
    """By an assignment in the loop, or by another function that the loop may call."""
    for name in syntax.walk(iterable, cst.Name):
        scope = bindings.defining_scope(name)
        for target in (each for each in bindings.occurrences(name) if syntax.is_target(each)):
            if syntax.contains(loop, target) or syntax.scope_of(target) is not scope:
                return True
    for part in (*syntax.walk(iterable, cst.Attribute), *syntax.walk(iterable, cst.Subscript)):
        stores = [each for each in syntax.walk(loop, type(part)) if syntax.is_target(each)]
        if any(syntax.last_name(each) == syntax.last_name(part) for each in stores):
            return True
        if isinstance(part, cst.Attribute) and _is_set_by_a_method_in(ctx, loop, part):
            return True
    return False


def _is_set_by_a_method_in(ctx: Context, loop: cst.CSTNode, attribute: cst.Attribute) -> bool:
    classes = filter(None, (each.instance_of for each in ctx.value(attribute.value)))
    stores = (store for cls in classes for store in ctx.classes.stores(cls, attribute.attr.value))
    setters = {syntax.enclosing_function(store) for store in stores if not guards.is_lazy(store)}
    if all(setter and syntax.function_name(setter) == "__init__" for setter in setters):
        return False
    return any(route.function in setters for route in ctx.reach.from_region(loop))


def _regions(draw: FirstDraw, repetition: Repetition) -> list[cst.CSTNode]:
    """What runs between two draws, as far as it is known."""
    functions = (syntax.enclosing_function(node) for node in (draw.start, *repetition.calls[:-1]))
    is_direct = not repetition.calls and not isinstance(repetition.cause, cst.FunctionDef)
    outer = [repetition.cause, *syntax.enclosing_loops(repetition.cause)][-1]
    return [outer] if is_direct else [outer, *filter(None, functions)]


def _is_changed_in(ctx: Context, region: cst.CSTNode, draw: FirstDraw, loaders: Values) -> bool:
    """Whether the dataset or sampler may be altered there: a pass under way would miss that."""
    parts = {
        part.node
        for loader in loaders
        for argument in ("dataset", "sampler", "batch_sampler")
        for whole in ctx.loaders.argument(loader, argument)
        for part in (whole, *ctx.datasets.unwrapped(Values([whole])))
        if part.node
    }

    def is_part(node: cst.BaseExpression) -> bool:
        if syntax.last_name(node) in ("dataset", "sampler", "batch_sampler"):
            return True
        if syntax.same(node, draw.iterable):
            return True
        if parts and any(each.node in parts for each in ctx.value(node)):
            return True
        return isinstance(node, (cst.Attribute, cst.Subscript)) and is_part(node.value)

    def may_reach_parts(call: cst.Call) -> bool:
        """Spares following every method of the model and the optimizer."""
        on = syntax.receiver(call)
        if on is None or ctx.classes.is_self(on):
            return True
        root = syntax.root_name(draw.iterable)
        given = (each for each in (on, *(arg.value for arg in call.args)) if syntax.dotted(each))
        return any(syntax.dotted(each) in (root and root.value, *names) for each in given)

    names = {syntax.dotted(target) for part in parts for target in syntax.targets_of(part)}
    calls = filter(may_reach_parts, syntax.walk_own(region, cst.Call))
    for inner in (region, *(frame.function for call in calls for frame in ctx.calls.callees(call))):
        accesses: list[cst.Attribute | cst.Subscript] = [
            *syntax.walk(inner, cst.Attribute),
            *syntax.walk(inner, cst.Subscript),
        ]
        for node in accesses:
            is_called = getattr(syntax.parent(node), "func", None) is node
            if is_called and syntax.last_name(node) == "set_epoch":
                return True
            is_written = syntax.is_target(node) or type(syntax.parent(node)) is cst.Del
            is_change = is_written or (is_called and _may_mutate(node))
            if is_change and syntax.dotted(node.value) and is_part(node.value):
                return True
    return False


def _may_mutate(method: cst.CSTNode) -> bool:
    name = syntax.last_name(method)
    return not name.startswith(("__", "get", "num", "size", "decode", "inverse", "keys", "items"))


def _is_one_of_few(draw: FirstDraw) -> bool:
    """An iterator kept for each of a list of loaders would keep all their workers alive."""
    for loop in filter(None, map(syntax.loop_header, syntax.enclosing_loops(draw.start))):
        if any(syntax.same(name, draw.iterable) for name in syntax.walk(loop.target, cst.Name)):
            return False
    indices = (syntax.single_index(each) for each in syntax.walk(draw.iterable, cst.Subscript))
    return all(isinstance(index, (cst.SimpleString, cst.Integer)) for index in indices)
