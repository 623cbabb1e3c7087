import re
from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Kind, Rule, Severity, Withheld, attempt, syntax

from .growth import Growths
from .join_once import join_once

_JOINS = ("cat(", "catenate(", "stack(", "append(")
_NO_MODEL = r"\A(?!\s*(?:@.*\s*)*def\sforward(?:_features)?\()"
# With the name of a join, this rules out most blocks before the slow pattern below.
_ASSIGNS = r"=(?:\s*\(\s*)?.*"
# The lines of a loop or a hook, up to any one of them.
_REPEATED = (
    r"(\x20*+[\x20\t]*+)(?:for|async\sfor|while|def\s\w+_(?:step|end))\b"
    r"(?:.*+\n(?=\1[\x20\t)\]]|[\x20\t]*+[#\r\n]))*?"
)
# `a = ...cat(... a`, where the call may go on over several lines.
_SELF_JOIN = (
    r"(?=.*(?:cat|stack|append|\(\x20*$)).*?\b(\w++)(?:\[[^\n=]*\])?\s*=(?!=)(?:\s*\(\s*)?.*?"
    r"(?:\b\2\._?append\(|(?:cat|concatenate|stack|append)\((?:.|(?<=[,(\[\x20])\r?\n)*?"
    r"\b\2(?:\[[^\n=]*\])?\s*[,)\]])"
)
# Before strings and comments are blanked, either may hide the rest of the statement or the loop.
_MAY_JOIN = (
    r"(?:[^\n=]*+=(?:\s*+\(\x20*+[#\n]|(?:[^\n(]*+\()+?"
    r"(?:(?<=cat\()|(?<=catenate\()|(?<=stack\()|(?<=append\()))|.*\"\"\"|.*''')"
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
    gate = tuple(
        rf"*{join} ?\n{_REPEATED}{_MAY_JOIN} ~{_NO_MODEL} ~{_ASSIGNS}{re.escape(join)}"
        f" ~(?m)^{_REPEATED}{_SELF_JOIN}"
        for join in _JOINS
    )

    def check(self, ctx: Context) -> Iterator[Finding]:
        for statement in ctx.nodes(cst.Assign):
            growth = Growths(ctx).by(statement)
            driver = growth and Growths(ctx).driver(growth)
            if not (growth and driver):
                continue
            cause, unit = driver
            fix = attempt(join_once, ctx, growth, over_batches=unit == "batch")
            remedy = "collect the pieces in a list and join them once"
            # One sample's boxes or words may be a handful.
            may_be_few = unit == "pass" and _is_over_items(ctx, cause)
            yield ctx.finding(
                growth.join,
                f"All of {syntax.quote(growth.target)} is copied for every {unit}, so the time"
                " grows with the square of their number"
                + (f"; {remedy}" if isinstance(fix, Withheld) else ""),
                severity=Severity.NOTE if may_be_few else Severity.WARNING,
                help=f"{remedy.capitalize()}.",
                related=[(cause, "repeated here")],
                fix=fix,
            )


def _is_over_items(ctx: Context, loop: cst.CSTNode) -> bool:
    """Whether a per-sample loop runs over a collection, rather than counting."""
    if (
        not isinstance(loop, cst.For)
        or syntax.enclosing_function(loop) not in ctx.sample_functions()
    ):
        return False
    return not ctx.value(loop.iter).may_be(Kind.RANGE)
