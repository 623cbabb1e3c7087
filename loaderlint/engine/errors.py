"""Mistakes in how loaderlint was called or set up."""

from collections.abc import Iterable


class UsageError(Exception):
    """Its message is complete, and fit to show as it is."""


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    from difflib import get_close_matches

    by_lowercase = {each.lower(): each for each in known}
    close = get_close_matches(typed.lower().replace("_", "-"), by_lowercase, n=1)
    return f" Did you mean `{by_lowercase[close[0]]}`?" if close else ""
