"""Refuses the code that would crash or stall LibCST, before it gets there."""

import re

from loaderlint.source.errors import UnreadableError

LARGEST_BLOCK = 200_000
DEEPEST_BRACKETS = 60
DEEPEST_INDENTATION = 99
LONGEST_CHAIN = 1000
MOST_BRANCHES = 1000
MOST_LAMBDAS = 500

_TOO_SHORT_FOR_ANY = MOST_LAMBDAS * len("lambda:")

_PART = re.compile(
    r"""[()\[\]{},]|(?<!\\)\n|[-+*/%@&|^~.<>"]|\b(?:and|or|not|if|lambda|await|for)\b"""
)
_AS_PARENTHESES = bytes.maketrans(b"[]{}", b"()()")
_LONG_FORMAT_STRING = re.compile(r'"(?<=[fFtTrR]")[^"]{100,}"')


def check_limits(code: str, masked: str) -> None:
    check_size(masked)
    check_depth(masked)
    # The fields of an f-string are code too, and masking hides their operators.
    for found in _LONG_FORMAT_STRING.finditer(masked) if "{" in code else ():
        for field in code[found.start() : found.end()].split("{")[1:]:
            _measure_depth(field.rpartition("}")[0] or field, found.start())


def check_depth(masked: str) -> None:
    if not _is_plainly_shallow(masked):
        _measure_depth(masked)


def check_size(masked: str) -> None:
    if len(masked) < _TOO_SHORT_FOR_ANY:
        return
    if len(masked) > LARGEST_BLOCK and len(masked) - masked.count(" ") > LARGEST_BLOCK:
        raise UnreadableError(f"it has more than {LARGEST_BLOCK:,} characters of code")
    if masked.count("elif") > MOST_BRANCHES:
        raise UnreadableError(f"it has more than {MOST_BRANCHES:,} `elif` branches")
    if masked.count("lambda ") + masked.count("lambda:") > MOST_LAMBDAS:
        raise UnreadableError(f"it has more than {MOST_LAMBDAS:,} lambdas")
    if masked.count(":") > DEEPEST_INDENTATION:
        _check_indentation(masked)


def _is_plainly_shallow(masked: str) -> bool:
    """A quick test that nearly all code passes: every statement is short, with few brackets."""
    text = masked.encode(errors="replace").replace(b"\\\n", b"").translate(_AS_PARENTHESES, b" ")
    if len(text) <= LONGEST_CHAIN and text.count(b"(") <= DEEPEST_BRACKETS:
        return True
    size = opened = closed = 0
    for line in text.split(b"\n"):
        size += len(line)
        opened += line.count(b"(")
        closed += line.count(b")")
        if size > LONGEST_CHAIN or opened > DEEPEST_BRACKETS:
            return False
        if closed >= opened:
            size = opened = closed = 0
    return True


def _check_indentation(masked: str) -> None:
    levels = [-1]
    for line in masked.split("\n"):
        if line.rstrip().endswith(":"):
            width = len(line) - len(line.lstrip())
            while levels[-1] >= width:
                levels.pop()
            levels.append(width)
            if len(levels) > DEEPEST_INDENTATION:
                raise UnreadableError(f"it is indented more than {DEEPEST_INDENTATION} levels deep")


def _measure_depth(masked: str, at: int | None = None) -> None:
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
                raise UnreadableError(cause, at or found.start())
        elif part in ")]}":
            chain = enclosing.pop() if enclosing else 0
        elif part == "," or (part == "\n" and not enclosing):
            chain = enclosing[-1] if enclosing else 0
        elif part != "\n":
            chain += 1
        if chain > LONGEST_CHAIN:
            cause = f"one expression chains more than {LONGEST_CHAIN:,} operations"
            raise UnreadableError(cause, at or found.start())
