"""Refuses the code that would crash or stall LibCST, before it gets there."""

import re

from loaderlint.source.errors import UnreadableError

LARGEST_BLOCK = 200_000
DEEPEST_BRACKETS = 60
LONGEST_CHAIN = 1000
MOST_BRANCHES = 1000

_PART = re.compile(
    r"""[()\[\]{},]|(?<!\\)\n|[-+*/%@&|^~.<>"]|\b(?:and|or|not|if|lambda|await|for)\b"""
)


def check_limits(masked: str) -> None:
    size = len(masked) - masked.count(" ")
    if size > LARGEST_BLOCK:
        raise UnreadableError(f"it has more than {LARGEST_BLOCK:,} characters of code")
    if masked.count("elif") > MOST_BRANCHES:
        raise UnreadableError(f"it has more than {MOST_BRANCHES:,} `elif` branches")
    if size > 2 * DEEPEST_BRACKETS:
        _check_depth(masked)


def _check_depth(masked: str) -> None:
    """Each operator, call or subscript in a row nests the tree one level deeper."""
    enclosing: list[int] = []
    chain = 0
    for found in _PART.finditer(masked):
        part = found[0]
        if part in "([{":
            enclosing.append(chain + 1)
            chain += 1
            if len(enclosing) > DEEPEST_BRACKETS:
                cause = f"its brackets nest more than {DEEPEST_BRACKETS} deep"
                raise UnreadableError(cause, found.start())
        elif part in ")]}":
            chain = enclosing.pop() if enclosing else 0
        elif part == "," or (part == "\n" and not enclosing):
            chain = enclosing[-1] if enclosing else 0
        elif part != "\n":
            chain += 1
        if chain > LONGEST_CHAIN:
            cause = f"one expression chains more than {LONGEST_CHAIN:,} operations"
            raise UnreadableError(cause, found.start())
