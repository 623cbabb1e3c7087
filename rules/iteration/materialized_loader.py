from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Fix, Kind, Rule, Values, syntax
from loaderlint.provisional import Listing, Purpose

from ._gates import LISTS_A_LOADER, PICKS_FROM_ANY_LIST

_EFFECTS = {
    Purpose.COUNT: ("only to count them", "use `len` of the loader"),
    Purpose.FIRST: ("only to take the first", "take one batch from an iterator"),
    Purpose.FEW: ("only to pick from them", "take what is needed with `itertools.islice`"),
    Purpose.ONE_PASS: ("and held in memory before the first is used", "iterate over the loader"),
}


class MaterializedLoader(Rule):
    """A whole loader is listed, only to be counted, indexed or gone through once.

    ## What it reports

    `len(list(loader))`, `sum(1 for _ in loader)`, `list(loader)[0]`, and a list of all the batches
    that is only iterated once.

    It stays silent on counting a loader that has no `len`, on a list that is kept or used for
    several epochs, and on tests of a loader.

    ## Why

    Listing a loader reads, decodes and augments the whole dataset, and holds all of it in memory
    at once. A loader knows its length, and gives its first batch without loading the others.

    ## Example

    ```python
    from torch.utils.data import DataLoader


    def steps_for(dataset, epochs):
        loader = DataLoader(dataset, batch_size=64)
        return epochs * len(list(loader))
    ```

    ## Remedy

    ```python
    from torch.utils.data import DataLoader


    def steps_for(dataset, epochs):
        loader = DataLoader(dataset, batch_size=64)
        return epochs * len(loader)
    ```

    ## Fix safety

    Unsafe: the pass that is spared drew random numbers, so a seeded run shuffles differently
    afterwards, and a dataset that the source does not show may have no length. A count becomes
    `len(loader)`, and a loop runs over the loader itself. `list(loader)[0]` becomes
    `next(iter(loader))`, but not in a loop, where that would be LL101.

    ## When to ignore it

    Where the loader streams from a dataset of unknown length, or where loading is done beforehand
    to keep it out of a timing.
    """

    code = "LL103"
    name = "materialized-loader"
    gate = (*LISTS_A_LOADER, *PICKS_FROM_ANY_LIST)

    def check(self, ctx: Context) -> Iterator[Finding]:
        listings = ctx.batches.listings
        for node in ctx.nodes(cst.Call, cst.List, cst.ListComp):
            listing = listings.at(node)
            if listing is None or listing.purpose is None:
                continue
            loaders = ctx.batches.whole_pass(listing.iterable)
            if loaders is None or listings.is_deliberate(listing):
                continue
            if listing.purpose is Purpose.COUNT and False in map(listings.has_length, loaders):
                continue
            effect, remedy = _EFFECTS[listing.purpose]
            message = f"All the batches of {syntax.quote(listing.iterable)} are loaded {effect}"
            fix = _fix(ctx, listing, loaders)
            yield ctx.finding(
                node,
                message if fix else f"{message}; {remedy}",
                help=f"{remedy[0].upper()}{remedy[1:]}.",
                related=[(loader.call, "loader built here") for loader in loaders[:1]],
                fix=fix,
            )


def _fix(ctx: Context, listing: Listing, loaders: Values) -> Fix | None:
    iterable, use = listing.iterable, listing.use
    inner = ctx.batches.wrapped(iterable)
    if listing.purpose is Purpose.COUNT and inner and len(inner) == 1:
        iterable = inner[0]
    loader = ctx.batches.loader_in(iterable)
    if loader is None or (use is None and syntax.targets_of(listing.node)):
        return None
    name = syntax.text(loader)
    if listing.purpose is Purpose.COUNT and use and syntax.last_name(use) in ("len", "sum"):
        # What some library call returns, such as a DataPipe, may well have no length.
        if any(ctx.loaders.datasets(each).may_be(Kind.OBJECT) for each in loaders):
            return None
        old, new = use, f"len({name})"
    elif listing.purpose is Purpose.FIRST and use:
        if syntax.enclosing_loops(use) or ctx.loops.per_step(use):
            return None
        old, new = use, f"next(iter({name}))"
    elif listing.purpose is Purpose.ONE_PASS and not _is_drawn_from_meanwhile(listing, loader):
        old, new = listing.node, name
    else:
        return None
    patch = ctx.patch()
    if patch.comments(syntax.span(old)):
        return None
    patch.replace(old, new)
    return patch.fix(f"Use `{' '.join(new.split())}`", safe=False, resamples=True)


def _is_drawn_from_meanwhile(listing: Listing, loader: cst.BaseExpression) -> bool:
    """The list may be a snapshot, taken because the loop uses or changes the loader."""
    statement = syntax.statement_of(listing.node)
    return any(
        each is not loader and syntax.same(each, loader)
        for each in syntax.walk(statement, type(loader))
    )
