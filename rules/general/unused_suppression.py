from collections.abc import Iterator

from loaderlint import Context, Finding, Fix, Rule, Severity, suggestion


class UnusedSuppression(Rule):
    """A suppression comment that hides nothing.

    ## What it reports

    A `loaderlint: ignore` or `ignore-file` comment, or a loaderlint code in a `noqa` comment, for
    a rule that ran and found nothing there, or that does not exist. Comments for rules that are
    switched off are left alone.

    ## Why

    It would hide the next fault on that line, and a mistyped one does not do what was meant.

    ## Example

    ```python
    for batch in loader:  # loaderlint: ignore[LL101]
        step(batch)
    ```

    ## Remedy

    ```python
    for batch in loader:
        step(batch)
    ```

    ## Fix safety

    Safe: the fix removes the entry, or the comment if nothing is left of it. A name that no rule
    has gets no fix, since it may be mistyped or belong to a plugin that is not installed here.

    ## When to ignore it

    Where a finding depends on a data file that only some machines have.
    """

    code = "LL002"
    name = "unused-suppression"
    gate = ()
    reads = "suppressions"

    def check(self, ctx: Context) -> Iterator[Finding]:
        for unused in ctx.unused_suppressions:
            if unused.unknown:
                typed = unused.unknown[0]
                hint = suggestion(typed, unused.known).strip()
                message = f"There is no rule `{typed}`, so suppressing it hides nothing"
                yield ctx.finding(unused.span, message, severity=Severity.NOTE, help=hint)
                continue
            listed = f" of {', '.join(unused.entries)}" if unused.entries else ""
            yield ctx.finding(
                unused.span,
                f"This suppression{listed} hides nothing",
                severity=Severity.NOTE,
                fix=Fix("Remove it", (unused.removal,), is_safe=True),
            )
