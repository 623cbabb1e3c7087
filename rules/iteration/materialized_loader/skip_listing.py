"""The fix for LL103: count, index or iterate the loader itself."""

import libcst as cst

from loaderlint import Context, Fix, Kind, Value, Values, Withheld, require, syntax

from ..._builtins import require_builtins
from .._interference import is_changed_in
from .._listings import Listing, Purpose


def skip_listing(ctx: Context, listing: Listing, loaders: Values) -> Fix:
    """Replace the list with the loader, its `len` or its first batch."""
    iterable, use = listing.iterable, listing.use
    require(listing.purpose is not Purpose.FEW, "only the first batch can be taken directly")
    require(use or not syntax.targets_of(listing.node), "the list is kept in a variable")
    inner = ctx.passes.wrapped(iterable)
    if listing.purpose is Purpose.COUNT and inner and len(inner) == 1:
        iterable = inner[0]
    loader = ctx.passes.loader_in(iterable)
    if loader is None:
        raise Withheld(f"{syntax.quote(iterable)} is an iterator, not the loader itself")
    require(
        not ctx.handlers.catching(listing.node),
        "an error in loading any of the batches is caught",
    )
    _require_plain_elements(listing)
    name, only_if = syntax.text(loader), []
    if listing.purpose is Purpose.ONE_PASS:
        _require_undisturbed_pass(ctx, listing, loader, loaders)
        old, new, effect = listing.node, name, "loads each batch when its turn comes"
    elif listing.purpose is Purpose.FIRST and type(use) is cst.Subscript:
        is_repeated = syntax.enclosing_loops(use) or ctx.loops.per_step(use)
        require(not is_repeated, "`next(iter(...))` would still start a pass each time round")
        require_builtins("next iter", use)
        old, new = use, f"next(iter({name}))"
        effect = "raises `StopIteration` if there is no batch, loads only the first"
    elif listing.purpose is Purpose.COUNT and use and syntax.last_name(use) in ("len", "sum"):
        require(type(syntax.parent(use)) is not cst.Expr, "the pass is made for its own sake")
        require_builtins("len", use)
        answers = [_length_is_exact(ctx, each, syntax.quote(loader)) for each in loaders]
        if not all(answers) or ctx.value(loader).may_be(Kind.UNKNOWN):
            only_if.append(f"{syntax.quote(loader)} samples a map-style dataset as torch does")
        old, new, effect = use, f"len({name})", "loads nothing"
    else:
        raise Withheld("the list goes through another call first")
    patch = ctx.patch()
    require(not patch.comments(syntax.span(old)), "a comment inside the expression would be lost")
    patch.replace(old, new)
    message = f"Use `{' '.join(new.split())}`, which {effect} and so shifts later random draws"
    return patch.fix(message, safe=False, only_if=only_if, resamples=True)


def _require_plain_elements(listing: Listing) -> None:
    """Withhold the fix if a comprehension does more than collect the batches."""
    clause = syntax.parent(listing.iterable)
    whole = syntax.parent(clause) if type(clause) is cst.CompFor else None
    if isinstance(whole, (cst.ListComp, cst.GeneratorExp)):
        element = syntax.quote(whole.elt)
        acts = syntax.walk(whole.elt, cst.Call, cst.NamedExpr)
        require(not acts, f"{element} would no longer run")
        is_same = listing.purpose is Purpose.COUNT or type(whole.elt) is cst.Name
        require(is_same, f"the list holds {element}, not the batch itself")


def _length_is_exact(ctx: Context, loader: Value, name: str) -> bool:
    """Whether the source shows that `len` counts the batches. A class's own may only estimate."""
    batching = ctx.batching
    require(not batching.is_sampled_once(loader), f"the sampler of {name} has no length")
    samplers = batching.samplers(loader)
    for cls in filter(None, (batching.own_iterator(loader), *samplers.classes)):
        require(
            not ctx.classes.defines(cls, "__iter__"),
            f"`{cls.name.value}` may yield another number of batches than `len` of {name} says",
        )
    for dataset in ctx.loaders.datasets(loader).of(Kind.OBJECT):
        require(dataset.instance_of, f"what `{dataset.short_name}` returns may have no length")
    is_stock = all(each.instance_of or each.name.startswith("torch.") for each in samplers)
    return bool(batching.is_indexed(loader)) and is_stock


def _require_undisturbed_pass(
    ctx: Context, listing: Listing, loader: cst.BaseExpression, loaders: Values
) -> None:
    """Withhold the fix if the loop uses or changes the loader, of which the list is a snapshot."""
    statement, name = syntax.statement_of(listing.node), syntax.quote(loader)
    others = (each for each in syntax.walk(statement, type(loader)) if each is not loader)
    require(not any(syntax.same(each, loader) for each in others), f"the loop uses {name} too")
    require(
        not is_changed_in(ctx, statement, loader, loaders),
        f"the loop may change the data of {name}, of which the list is a snapshot",
    )
    generators = (each for each in syntax.ancestors(listing.node) if type(each) is cst.GeneratorExp)
    is_lazy = any(type(syntax.parent(each)) is not cst.Arg for each in generators)
    require(
        not is_lazy and not syntax.walk_own(statement, cst.Yield),
        "the batches are handed on one by one, and the data may change meanwhile",
    )
    require(
        not any(e.call and ctx.workers.persist(e) and ctx.passes.over(e)[:1] for e in loaders),
        f"persistent workers serve one pass at a time, and {name} has another",
    )
