"""The fix for LL401: call `set_epoch` in the epoch loop."""

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, Value, Values, bindings, syntax
from loaderlint.provisional import STOCK_SAMPLER, FrozenShuffle


def set_epoch(ctx: Context, frozen: FrozenShuffle) -> Fix | None:
    loop = frozen.epochs.loop if frozen.epochs else None
    if not (type(loop) is cst.For and ctx.is_here(loop) and type(loop.body) is cst.IndentedBlock):
        return None
    counter, holder = _counter(ctx, loop), _loader_in(ctx, loop, frozen)
    if counter is None or holder is None:
        return None
    is_rebound = any(
        syntax.is_target(each) and each is not counter and syntax.same(each, part)
        for part in (*syntax.walk(holder, cst.Name), *syntax.walk(holder, cst.Attribute))
        for each in syntax.walk(loop, type(part))
    )
    is_inside = syntax.contains(loop, holder)
    if is_rebound and not (is_inside and _has_own_line(holder) and _is_steady(counter, loop)):
        return None
    anchor = holder if is_rebound else loop.body.body[0]
    patch = ctx.patch()
    name = counter.value
    if name == "_":
        if any(not syntax.is_target(each) for each in bindings.occurrences(counter)):
            return None
        name = patch.fresh_name("epoch", loop)
        patch.replace(counter, name)
    spelled, candidates = _sampler_of(ctx, holder, frozen, loop)
    if spelled is None:
        return None
    patch.insert_before(anchor, _call(patch, spelled, name, candidates, frozen.sampler, loop))
    message = f"Call `{spelled}.set_epoch({name})` in the epoch loop"
    return patch.fix(message, safe=False, resamples=True, corrects_data=True)


def _call(
    patch: Patch, spelled: str, counter: str, candidates: Values, sampler: Value, loop: cst.For
) -> str:
    call = f"{spelled}.set_epoch({counter})"
    if all(each.node is sampler.node for each in candidates) and len(candidates) == 1:
        return call
    if sampler.name == STOCK_SAMPLER:
        return f"if isinstance({spelled}, {patch.library(STOCK_SAMPLER, loop)}):\n    {call}"
    return f'if hasattr({spelled}, "set_epoch"):\n    {call}'


def _counter(ctx: Context, loop: cst.For) -> cst.Name | None:
    target: cst.CSTNode = loop.target
    if type(target) is cst.Tuple and ctx.library_name(loop.iter) == "enumerate":
        target = target.elements[0].value
    elif (
        not ctx.value(loop.iter).seems(Kind.RANGE)
        and ctx.library_name(loop.iter) != "itertools.count"
    ):
        return None
    return target if type(target) is cst.Name else None


def _loader_in(ctx: Context, loop: cst.For, frozen: FrozenShuffle) -> cst.CSTNode | None:
    """A way to name the loader that is valid in the loop."""
    spelled = [
        use.node
        for use in ctx.workers.passes.trail(frozen.loader).uses
        if not use.keys and ctx.is_here(use.node) and not syntax.walk(use.node, cst.Call)
        if type(use.node) in (cst.Name, cst.Attribute, cst.Subscript)
        if ctx.value(use.node).surely(Kind.LOADER)
    ]
    scope = syntax.scope_of(loop)
    inside = [e for e in spelled if syntax.contains(loop, e) and syntax.scope_of(e) is scope]
    inside = [each for each in inside if not _is_comprehended(each)]
    if inside:
        return min(inside, key=syntax.order)
    return next((each for each in spelled if _is_visible(ctx, each, loop, frozen)), None)


def _is_comprehended(node: cst.CSTNode) -> bool:
    scopes = map(bindings.defining_scope, syntax.walk(node, cst.Name))
    return any(type(scope) in syntax.COMPREHENSIONS for scope in scopes)


def _is_visible(ctx: Context, node: cst.CSTNode, loop: cst.For, frozen: FrozenShuffle) -> bool:
    """Whether the `self.loader` or global that a callee iterates means the same in the loop."""
    scope = syntax.scope_of(loop)
    if not frozen.epochs or syntax.scope_of(node) is not syntax.scope_of(frozen.epochs.chain[0]):
        return False
    if syntax.conditions(node) or any(map(syntax.is_target, _namesakes(node))):
        return False
    if type(node) is cst.Name:
        is_global = type(bindings.defining_scope(node)) is cst.Module
        return is_global and (
            type(scope) is cst.Module or not bindings.bindings_in(scope, node.value)
        )
    is_method = type(scope) is cst.FunctionDef and syntax.owner_class(scope) is not None
    return (
        is_method
        and syntax.dotted(node) == f"self.{ctx.classes.self_attribute(node)}"
        and syntax.enclosing_class(node) is syntax.enclosing_class(loop)
    )


def _namesakes(node: cst.CSTNode) -> list[cst.CSTNode]:
    function = syntax.enclosing_function(node)
    return (
        [e for e in syntax.walk(function, type(node)) if syntax.same(e, node)] if function else []
    )


def _sampler_of(
    ctx: Context, holder: cst.CSTNode, frozen: FrozenShuffle, loop: cst.For
) -> tuple[str | None, Values]:
    """How to spell the sampler, and all that this may be."""
    call, loaders = frozen.loader.call, ctx.value(holder)
    candidates = Values.union(ctx.loaders.argument(each, "sampler") for each in loaders)
    if not any(each.node is frozen.sampler.node for each in candidates):
        return None, candidates
    given = syntax.argument(call, "sampler") if call else None
    if type(given) is cst.Name and len(loaders) == 1 and ctx.is_here(given):
        scope = syntax.scope_of(loop)
        is_final = bindings.reaching(given) == bindings.bindings_in(scope, given.value)
        is_before = syntax.order(given) < syntax.order(loop)
        if syntax.scope_of(given) is scope and is_final and is_before:
            return given.value, candidates
    return f"{syntax.text(holder)}.sampler", candidates


def _has_own_line(node: cst.CSTNode) -> bool:
    """Whether a statement can go right above the one that holds the node."""
    return type(syntax.statement_of(node)) in (cst.For, cst.SimpleStatementLine)


def _is_steady(counter: cst.Name, loop: cst.For) -> bool:
    others = (each for each in syntax.walk(loop.body, cst.Name) if each.value == counter.value)
    return counter.value == "_" or not any(map(syntax.is_target, others))
