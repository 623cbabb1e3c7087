"""Reports a fault where it is written, or at the call that hands a general helper its loader."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import libcst as cst

from loaderlint import Context, Finding, Fix, Severity, Site, Withheld, attempt, guards, syntax


def attempt_at(site: Site[Any], build: Callable[[], Fix]) -> Fix | Withheld:
    """The fix, unless it would have to change a helper in another file."""
    if site.call:
        return Withheld("the helper is in another file, and may have other callers")
    return attempt(build)


def report_at(
    ctx: Context,
    site: Site[Any],
    node: cst.CSTNode,
    message: str,
    *,
    severity: Severity = Severity.WARNING,
    help: str,
    related: Iterable[tuple[cst.CSTNode | None, str]],
    fix: Fix | Withheld,
) -> Iterator[Finding]:
    """Like `ctx.finding`, for a node that may be in such a helper."""
    if site.call:
        if guards.is_in_test(site.call) or ctx.is_silenced(node):
            return
        message = f"{syntax.quote(site.call.func)} is handed a loader. {message}"
        node, related = site.call, [(node, "it happens here"), *related]
    yield ctx.finding(node, message, severity=severity, help=help, related=related, fix=fix)
