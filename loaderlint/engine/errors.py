"""Mistakes in how loaderlint was called or set up."""

from collections.abc import Iterable


class UsageError(Exception):
    """Its message is complete, and fit to show as it is."""


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    from difflib import get_close_matches

    by_lowercase = {each.lower(): each for each in known}
    spelled = typed.lower().replace("_", "-")
    if spelled.startswith("ll") and len(spelled) == len("LL000"):
        spelled = "ll" + spelled[2:].replace("o", "0").replace("l", "1")
    close = get_close_matches(spelled, by_lowercase, n=1)
    return f" Did you mean `{by_lowercase[close[0]]}`?" if close else ""
