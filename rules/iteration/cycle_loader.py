import re
from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Fix, Kind, Patch, Rule, Span, Values, syntax

from ._endless import endless_batches

_IMPORT = re.compile(
    r"(\Afrom itertools import cycle\n|\nfrom itertools import cycle$)"
    r"|^from itertools import (?:(cycle, )|[\w, ]*(, cycle)(?=,|$))",
    re.MULTILINE,
)


class CycleLoader(Rule):
    """`itertools.cycle` keeps every batch of a loader, and replays them.

    ## What it reports

    `itertools.cycle(loader)`, also around `iter`, `enumerate` or `zip`, and `map(cycle, loaders)`.

    It stays silent on a function of your own called `cycle`, on cycling a list of loaders or
    iterators, and on cycling a few batches cut out with `islice`.

    ## Why

    `cycle` runs through its argument once and saves what it yields. The whole epoch stays in
    memory, and every later pass has the order and the augmentations of the first.

    ## Example

    ```python
    from itertools import cycle

    from torch.utils.data import DataLoader


    def train(model, dataset, steps):
        batches = cycle(DataLoader(dataset, batch_size=64, shuffle=True))
        for _ in range(steps):
            model.update(next(batches))
    ```

    ## Remedy

    Start a new pass whenever one ends. With a `DistributedSampler`, call `set_epoch` before each.

    ```python
    from torch.utils.data import DataLoader


    def endless(loader):
        while True:
            yield from loader


    def train(model, dataset, steps):
        batches = endless(DataLoader(dataset, batch_size=64, shuffle=True))
        for _ in range(steps):
            model.update(next(batches))
    ```

    ## Fix safety

    Unsafe: from the second pass on, the batches are loaded again, shuffled and augmented anew.
    That takes longer than replaying them. The fix is withheld where the argument is an iterator,
    which cannot be started again.

    ## When to ignore it

    Where a small dataset is meant to be cached as it is. `cycle(list(loader))` says so.
    """

    code = "LL102"
    name = "cycle-loader"
    gate = ("cycle",)

    def check(self, ctx: Context) -> Iterator[Finding]:
        for call in ctx.nodes(cst.Call):
            match syntax.positional(call):
                case [iterable] if _is_cycle(ctx, call.func):
                    loaders = ctx.batches.whole_pass(iterable)
                    name = syntax.quote(iterable)
                case [function, iterable] if syntax.dotted(call.func) == "map":
                    if not _is_cycle(ctx, function):
                        continue
                    loaders = ctx.containers.elements(ctx.value(iterable)).of(Kind.LOADER) or None
                    name = f"each of {syntax.quote(iterable)}"
                case _:
                    continue
            if loaders is None:
                continue
            is_ordered = bool(loaders) and all(ctx.loaders.shuffles(v) is False for v in loaders)
            frozen = "augmentations" if is_ordered else "order and augmentations"
            fix = _restart(ctx, call, loaders)
            remedy = "start a new pass whenever one ends"
            yield ctx.finding(
                call,
                f"`cycle` keeps every batch of {name} in memory, and repeats the first pass's "
                + (frozen if fix else f"{frozen}; {remedy}"),
                help=f"{remedy.capitalize()}: `while True: yield from loader`.",
                related=[(loader.call, "loader built here") for loader in loaders[:1]],
                fix=fix,
            )


def _is_cycle(ctx: Context, function: cst.BaseExpression) -> bool:
    return type(function) is not cst.Call and ctx.library_name(function) == "itertools.cycle"


def _restart(ctx: Context, call: cst.Call, loaders: Values) -> Fix | None:
    patch = ctx.patch()
    given = call.args[0].value
    if len(call.args) > 1:
        patch.replace(given, endless_batches(patch, call))
    else:
        loader = ctx.batches.loader_in(given)
        if loader is None or (loader is not given and patch.comments(syntax.span(given))):
            return None
        patch.replace(call.func, endless_batches(patch, call))
        if loader is not given:
            patch.replace(given, syntax.text(loader))
    _drop_import(ctx, patch)
    return patch.fix(
        "Draw from a generator that restarts the loader when it is exhausted",
        safe=False,
        resamples=True,
        corrects_data=not loaders or any(ctx.loaders.shuffles(v) is not False for v in loaders),
    )


def _drop_import(ctx: Context, patch: Patch) -> None:
    """Where the call that is being fixed is the only use of `cycle`."""
    text = ctx.document.text
    found = _IMPORT.search(text)
    if found and len(re.findall(r"\bcycle\b", text)) == 2:
        patch.replace(Span(*found.span(found.lastindex or 0)), "")
