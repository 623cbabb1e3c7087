"""LL302: an array is joined to itself at every pass."""

from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Kind, Rule, Severity, attempt, models, syntax

from .growth import find_growth, find_repeater
from .join_once import join_once

_HOOKS = {hook for each in models.libraries().values() for hook in each.step_hooks.split()}
# Most hooks have one of two words in their names, and a model's `forward` is not reported.
_OTHER_HOOKS = sorted(e for e in _HOOKS - {"forward"} if "_step" not in e and "_batch_" not in e)
_REPEATERS = ("for", "while", "*_step", "*_batch_", *_OTHER_HOOKS)
_JOINERS = sorted(models.function_words(lambda each: each.operation == "join") - {"append"})
_JOINS = (
    *(e for e in _JOINERS if "stack" not in e),
    "*stack",
    "*numpy.append",
    "*append ignore_index",
)


class QuadraticConcat(Rule):
    """An array is joined to itself at every pass, which copies all of it each time.

    ## What it reports

    `a = torch.cat([a, x])` and its NumPy and pandas spellings (`np.append`, `np.vstack`,
    `pd.concat`), where `a` keeps growing in a loop over a loader or over files, in a hook such as
    `validation_step`, or in a dataset. Over one sample's items, which may be few, it is a note.

    It stays silent on bounded windows and capped lengths, on loops of eight passes or fewer, in
    a module's `forward` or `forward_features`, and where each pass needs the array so far, as
    decoding does.

    ## Why

    A join allocates a new array and copies both parts into it. With `n` pieces the first is copied
    `n` times, so the time grows with the square of `n`, and each join briefly needs twice the
    memory.

    ## Example

    ```python
    import torch


    def predict(model, loader):
        outputs = torch.empty(0)
        for x, _ in loader:
            outputs = torch.cat([outputs, model(x)])
        return outputs
    ```

    ## Remedy

    Collect the pieces in a list, and join them once. Copy a piece that is part of a batch, or the
    list will hold on to the loader's shared memory.

    ```python
    import torch


    def predict(model, loader):
        outputs = []
        for x, _ in loader:
            outputs.append(model(x))
        return torch.cat(outputs)
    ```

    ## Fix safety

    Unsafe: the result is the same, but it exists only once the loop has ended. Each piece is copied
    as it is collected, unless the source shows that nothing else can write to its memory. Pieces
    that may differ in dtype, as those from files do, are joined in runs of one dtype, so that they
    are converted as before.

    The fix is withheld where the loop can be left without reaching the join, where errors are
    caught, where other code may look at the array meanwhile, and where pieces are put in front.

    ## When to ignore it

    Where the pieces are few, or so small that the copying does not show.
    """

    code = "LL302"
    name = "quadratic-concat"
    gate = ("pandas", *(f"{repeater} {join}" for repeater in _REPEATERS for join in _JOINS))

    def check(self, ctx: Context) -> Iterator[Finding]:
        for statement in dict.fromkeys([*ctx.nodes(cst.Assign), *_beside_frames(ctx)]):
            growth = find_growth(ctx, statement)
            if not (growth and (found := find_repeater(ctx, growth))):
                continue
            repeater, unit = found
            # One sample's boxes or words may be a handful.
            may_be_few = unit == "pass" and _is_over_items(ctx, repeater)
            yield ctx.finding(
                growth.join,
                f"All of {syntax.quote(growth.target)} is copied for every {unit}, so the time"
                " grows with the square of their number",
                severity=Severity.NOTE if may_be_few else Severity.WARNING,
                remedy="collect the pieces in a list and join them once",
                related=[(repeater, "repeated here")],
                fix=attempt(join_once, ctx, growth, over_batches=unit == "batch"),
            )


def _beside_frames(ctx: Context) -> list[cst.Assign]:
    """The assignments near an `append`, which may be a frame's only where pandas is used."""
    module = ctx.project.module(ctx.document.path)
    blocks = module.gated(["*append"]) if module and module.gated(["pandas"]) else []
    return [each for block in blocks if module for each in module.parse(block).all(cst.Assign)]


def _is_over_items(ctx: Context, loop: cst.CSTNode) -> bool:
    """Whether a per-sample loop runs over a collection, rather than counting."""
    is_per_sample = syntax.enclosing_function(loop) in ctx.sample_functions()
    return is_per_sample and type(loop) is cst.For and not ctx.value(loop.iter).may_be(Kind.RANGE)
