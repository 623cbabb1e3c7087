from collections.abc import Iterator
from functools import partial

import libcst as cst

from loaderlint import Context, Finding, Fix, Rule, Value, syntax

from .._listings import Purpose, is_deliberate, listing_at
from .._sites import attempt_at, report_at
from .skip_listing import skip_listing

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

    A helper in another file that says nothing of loaders is reported at the call that hands it one.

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

    Unsafe: loading draws random numbers, so a seeded run draws others afterwards. A count becomes
    `len(loader)`, which is measured where the source does not show a map-style dataset and one of
    torch's samplers. A loop runs over the loader itself, unless it changes the data or uses the
    loader meanwhile. `list(loader)[0]` becomes `next(iter(loader))`, but not in a loop, where that
    would be LL101; for an empty loader it raises `StopIteration` in place of `IndexError`. The fix
    is withheld where an error in loading would be caught.

    ## When to ignore it

    Where the loader streams from a dataset of unknown length, or where loading is done beforehand
    to keep it out of a timing.
    """

    code = "LL103"
    name = "materialized-loader"
    gate = ()
    reads = "loader code"

    def check(self, ctx: Context) -> Iterator[Finding]:
        for site in ctx.loader_sites(cst.Call, cst.List, cst.ListComp):
            listing = listing_at(ctx, site.node)
            if listing is None or listing.purpose is None:
                continue
            loaders = ctx.passes.whole_pass(listing.iterable, site.frame)
            if loaders is None or is_deliberate(listing):
                continue
            if listing.purpose is Purpose.COUNT and any(_lacks_length(ctx, e) for e in loaders):
                continue
            effect, remedy = _EFFECTS[listing.purpose]
            message = f"All the batches of {syntax.quote(listing.iterable)} are loaded {effect}"
            fix = attempt_at(site, partial(skip_listing, ctx, listing, loaders))
            yield from report_at(
                ctx,
                site,
                site.node,
                message if isinstance(fix, Fix) else f"{message}; {remedy}",
                help=f"{remedy[0].upper()}{remedy[1:]}.",
                related=[(loader.call, "loader built here") for loader in loaders[:1]],
                fix=fix,
            )


def _lacks_length(ctx: Context, loader: Value) -> bool:
    """Whether it is known that `len(loader)` cannot count its batches."""
    if (cls := ctx.batching.own_iterator(loader)) and not ctx.classes.defines(cls, "__len__"):
        return True
    return ctx.batching.is_indexed(loader) is False or ctx.batching.has_unsized_sampler(loader)
