from collections.abc import Iterator

from loaderlint import Context, Finding, Fix, Rule, Severity, Withheld, suggestion


class UnusedSuppression(Rule):
    """A suppression comment that hides nothing.

    ## What it reports

    A `loaderlint: ignore` or `ignore-file` comment, or a loaderlint code in a `noqa` comment, for
    a rule that ran and found nothing there, or whose code or name is mistyped.

    A comment that another machine may need is left alone:

    - its rule is switched off, or looks like that of a plugin that is not installed;
    - its rule is one that only `profile` reports, or its reason begins with `observed`;
    - its rule looked for a data file, whose presence or size may differ elsewhere;
    - this file, one that it imports or one that imports it has a syntax error, or imports
      something that is neither in the project nor a well-known library;
    - a script of the project cannot be read, or is tracked by git but not checked out.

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

    Safe: the fix removes the entry, or the comment if nothing is left of it. A mistyped name gets
    no fix, since only you know which rule was meant.

    ## When to ignore it

    Where a comment without a list is there for a plugin that only some machines have. Naming the
    plugin's rule in it is better.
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
                fix = Withheld(
                    f"`{typed}` may be a misspelling of a rule that has to be suppressed"
                )
                yield ctx.finding(unused.span, message, severity=Severity.NOTE, help=hint, fix=fix)
                continue
            listed = f" of {', '.join(unused.entries)}" if unused.entries else ""
            yield ctx.finding(
                unused.span,
                f"This suppression{listed} hides nothing",
                severity=Severity.NOTE,
                fix=Fix("Remove it", (unused.removal,), is_safe=True),
            )
