"""What `ast` leaves out, read back from the text: parentheses, trailing commas, literals."""

import ast
from itertools import accumulate

from loaderlint.source.lazy import regex

Located = ast.expr | ast.stmt | ast.arg | ast.keyword

_KEYWORDS = "if|in|is|or|as|and|not|for|del|elif|else|from|with|while|raise|yield|await"
_KEYWORDS += "|return|assert|except"
# Each `(` but those that plainly begin a list of arguments. They end in different letters, so
# one look at the letter before the bracket rules out most calls.
_AFTER_KEYWORD = "|".join(rf"(?<=\b{word}\()" for word in _KEYWORDS.split("|"))
_OPENS = regex(rf"\((?:(?<![\w)\]]\()|(?<=[fnsrdtlemh]\()(?:{_AFTER_KEYWORD}))[\s\\]*")
_CLOSES = regex(r"[\s\\]*\)")
_TRAILING_COMMA = regex(r",\s*[)\]}]")


class UntranslatableError(Exception):
    """Rare or new syntax, which is left to LibCST's parser."""


class Spelling:
    """`masked` is what Python parsed. It is ASCII, so that its columns are characters."""

    def __init__(self, code: str, masked: str) -> None:
        self.code = code
        self.masked = masked
        self.line_starts = [0, 0, *accumulate([len(line) + 1 for line in masked.split("\n")])]
        self.opened = {found.end(): found.start() for found in _OPENS.finditer(masked)}
        """The parenthesis, if any, that stands just before an offset."""
        self.comma_ends = {found.end() for found in _TRAILING_COMMA.finditer(masked)}
        """The ends of the brackets that close after a comma."""
        self.arguments_end = 0
        """The end of the call being translated. That parenthesis is not its argument's own."""

    def start(self, node: Located) -> int:
        return self.line_starts[node.lineno] + node.col_offset

    def end(self, node: Located) -> int:
        return self.line_starts[node.end_lineno] + node.end_col_offset  # type: ignore[index,operator]

    def parentheses_around(self, start: int, end: int) -> int:
        count = 0
        while start in self.opened and (closing := _CLOSES.match(self.masked, end)):
            start, end = self.opened[start], closing.end()
            if end == self.arguments_end:
                break
            count += 1
        return count
