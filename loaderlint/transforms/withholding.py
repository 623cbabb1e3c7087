"""Lets a fix give up from any depth, with the reason that the user is shown."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")


class Withheld(Exception):
    """Why a finding has no fix, as a clause: "the loop's exceptions are caught".

    Raise it within `attempt`, or return it, and pass it to `ctx.finding` as the fix.
    """


def require(condition: object, reason: str) -> None:
    """Withhold the fix, for this reason, unless the condition holds."""
    if not condition:
        raise Withheld(reason)


def attempt(build: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T | Withheld:
    """Call a function that builds a fix, and return the fix or why it was withheld."""
    try:
        return build(*args, **kwargs)
    except Withheld as withheld:
        return withheld.with_traceback(None)
