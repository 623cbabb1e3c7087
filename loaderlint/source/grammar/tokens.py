"""Masked text as logical lines of tokens, and the tokens that are nodes by themselves."""

import keyword
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

import libcst as cst

from loaderlint.source.brackets import bracket_balances
from loaderlint.source.grammar import makers as make
from loaderlint.source.limits import DEEPEST_BRACKETS, check_depth

END = ""
"""The token after the last one of a logical line."""
KEYWORDS = frozenset(keyword.kwlist)
CONSTANTS = frozenset({"None", "True", "False"})

_TOKEN = re.compile(
    r'[ \t\n]*([A-Za-z_][A-Za-z0-9_]*(?:"[^"]*"|)|[,()\[\]{}]|\.(?![\d.])|==?|"[^"]*"'
    r"|\.?\d(?:[eE][-+]|[\w.])*+|\.\.\.|->|(?:\*\*|//|<<|>>|[-+*/%&|^@<>!:])=?|.|\Z)",
    re.ASCII,
)
_DIGITS = r"\d+(?:_\d+)*"
_NUMBER = re.compile(
    r"(?P<integer>0+|[1-9]\d*(?:_\d+)*|0x[\da-f]+|0o[0-7]+|0b[01]+)"
    rf"|(?!\d[\d_]*\Z)(?:{_DIGITS}\.?|(?:{_DIGITS})?\.{_DIGITS})(?:e[-+]?{_DIGITS})?(?P<j>j)?",
    re.IGNORECASE,
)
_JOINS_BLANK_LINE = re.compile(r"^[ \t]*\\\n|\\\n[ \t]*$", re.MULTILINE)
# A line with fewer tokens can neither nest nor chain beyond the limits.
_FEW_TOKENS = 2 * DEEPEST_BRACKETS

Line = tuple[str | None, int, int]
"""The indentation, start and end of a logical line."""


class RefusedError(Exception):
    """The code is left to LibCST's parser."""


class Tokens:
    """A method is given its first token, and leaves the one after its last in `token`."""

    def __init__(self, code: str, masked: str) -> None:
        if "\\\n" in masked and _JOINS_BLANK_LINE.search(masked):
            raise RefusedError
        self._code = code
        self._masked = masked.replace("\\\n", "  ")
        self._lines = _logical_lines(self._masked)
        self.upcoming = next(self._lines)
        self.line_end = 0
        self.rest: Iterator[str] = iter(())
        self.token = END

    def start_line(self) -> str:
        """Move to the upcoming line, and give its first token."""
        _, start, self.line_end = self.upcoming
        self.upcoming = next(self._lines)
        self.rest = iter(tokens_of(self._masked[start : self.line_end]))
        return next(self.rest)

    def upcoming_word(self) -> str:
        found = _TOKEN.match(self._masked, self.upcoming[1])
        return found[1] if found else END

    def past(self, expected: str) -> str:
        """The token after the current one, which has to be this."""
        if self.token != expected:
            raise RefusedError
        return next(self.rest)

    def name(self, token: str) -> cst.Name:
        if token in KEYWORDS or not token.isidentifier():
            raise RefusedError
        self.token = next(self.rest)
        return make.name(token)

    def literal(self, token: str) -> Any:
        self.token = next(self.rest)
        if token in CONSTANTS:
            return make.name(token)
        if token.isdecimal() and (token[0] != "0" or token == "0"):
            return make.integer(token)
        if token == "...":
            return cst.Ellipsis()
        if not (number := _NUMBER.fullmatch(token)):
            raise RefusedError
        if number["j"]:
            return cst.Imaginary(token)
        return make.integer(token) if number["integer"] else make.float_(token)


def tokens_of(line: str) -> list[str]:
    if len(line) <= _FEW_TOKENS:
        return _tokens_of_short(line)
    tokens = _TOKEN.findall(line)
    if len(tokens) > _FEW_TOKENS:
        check_depth(line.replace("\n", " "))
    return tokens


@lru_cache(4096)
def _tokens_of_short(line: str) -> list[str]:
    """Half of them have been seen before, since their strings are blank."""
    return _TOKEN.findall(line)


def _logical_lines(masked: str) -> Iterator[Line]:
    """After the last comes one that has no indentation at all."""
    at = start = depth = 0
    indent = ""
    for line, balance in zip(masked.split("\n"), bracket_balances(masked), strict=True):
        if code := line.strip(" \t"):
            if not depth:
                width = line.find(code[0])
                indent, start = line[:width], at + width
            if not (depth := depth + balance):
                yield indent, start, at + len(line.rstrip(" \t"))
        at += len(line) + 1
    if depth:
        raise RefusedError
    yield None, at, at
