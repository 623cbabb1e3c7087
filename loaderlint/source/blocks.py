"""Splits masked text into the pieces that are parsed one at a time."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import Literal

from loaderlint.source.brackets import bracket_balance, closed_from_outside
from loaderlint.source.document import Document
from loaderlint.source.masking import words_of

_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
# Half of all top-level statements. The last of a run stays, as later lines may belong to it.
_IMPORTS = re.compile(r"(?:(?:import|from) [\w., *]*\n(?: *\n)*(?=import |from ))+")
_RESUMES = re.compile(r"(?:def|class)[ \t]+\w")
_DEFINITION = re.compile(r"^[ \t]*(?:async[ \t]+)?(def|class)[ \t]+(\w+)", re.MULTILINE)
_STARTS_DEFINITION = re.compile(r"[ \t]*(?:@|(?:async[ \t]+)?def\b|class\b)")
_FIRST_LINE = re.compile(r"^([ \t]*)\S", re.MULTILINE)
_HEADER_PART = re.compile(r"[(\[{]|[)\]}]|:")
_BOUNDARIES = frozenset({"", *(c for c in map(chr, range(128)) if not (c.isalnum() or c == "_"))})
_REST_OF_LINE = re.compile(r"[ \t]*\n")
# A pattern may take quadratic time, and parsing does not.
_LONGEST_SEARCHED = 30_000
_STRIDE = 4096
_compiled = cache(re.compile)


class Block:
    """A top-level statement, or a statement in the body of a top-level class."""

    __slots__ = (
        *("_masked", "_matches", "_members", "_name_end", "_words", "body_start", "end"),
        *("is_import", "kind", "name", "owner", "start", "text"),
    )

    def __init__(self, masked: str, start: int, end: int, owner: "Block | None" = None) -> None:
        self._masked = masked
        self.text = text = masked[start:end].rstrip()
        """The masked text."""
        self.start = self._name_end = start
        self.end = start + len(text)
        self.owner = owner
        self.kind: Literal["def", "class", "other"] = "other"
        self.name = ""
        self.is_import = False
        self.body_start: int | None = None
        """Where a top-level class's members begin. None for a block that is parsed whole."""
        self._matches: dict[str, bool] = {}
        self._words: set[str] | None = None
        self._members: list[Block] | None = None
        if text.startswith(("import ", "from ")):
            self.is_import = ";" not in text
        elif _STARTS_DEFINITION.match(text) and (found := _DEFINITION.search(text)):
            self.kind = "def" if found[1] == "def" else "class"
            self.name, self._name_end = found[2], start + found.end()
            if self.kind == "class" and not owner:
                self.body_start = self._after_header()

    def has(self, name: str) -> bool:
        text = self.text
        start = text.find(name)
        while start >= 0:
            end = start + len(name)
            if text[end : end + 1] in _BOUNDARIES and text[start - 1 : start] in _BOUNDARIES:
                return True
            start = text.find(name, end)
        return False

    def matches(self, pattern: str) -> bool:
        """Whether a regular expression may be found in `text`. Gates share their costly ones."""
        if len(self.text) > _LONGEST_SEARCHED:
            return True
        if pattern not in self._matches:
            self._matches[pattern] = _compiled(pattern).search(self.text) is not None
        return self._matches[pattern]

    def mentions(self, name: str) -> Iterator[tuple[int, int]]:
        """Where a name stands in `text`. Far quicker than a pattern that starts with `\\b`."""
        text = self.text
        end = 0
        while (start := text.find(name, end)) >= 0:
            end = start + len(name)
            if text[end : end + 1] in _BOUNDARIES and text[start - 1 : start] in _BOUNDARIES:
                yield start, end

    def has_after(self, name: str, pattern: re.Pattern[str]) -> bool:
        return any(pattern.match(self.text, end) for _, end in self.mentions(name))

    @property
    def words(self) -> set[str]:
        if self._words is None:
            self._words = words_of(self.text)
        return self._words

    def _after_header(self) -> int | None:
        depth = 0
        for part in _HEADER_PART.finditer(self._masked, self._name_end, self.end):
            depth += (part[0] in "([{") - (part[0] in ")]}")
            if part[0] == ":" and depth == 0:
                rest = _REST_OF_LINE.match(self._masked, part.end(), self.end)
                return rest.end() if rest else None
        return None

    @property
    def bases(self) -> str:
        """What stands between a class's name and its body."""
        end = self.body_start or self._masked.find(":", self._name_end, self.end)
        return self._masked[self._name_end : end]

    @property
    def parts(self) -> "list[Block]":
        """The members of a class, or else the block itself."""
        return (self.body_start and self.members) or [self]

    @property
    def members(self) -> "list[Block]":
        if self._members is None:
            start = self.body_start
            self._members = list(_split(self._masked, start, self.end, self)) if start else []
        return self._members

    def drop_members(self) -> None:
        """A class and its members point at each other, which would wait for a collection."""
        self._members = None


def outline(document: Document, *, with_imports: bool = True) -> list[Block]:
    masked = document.masked
    return [
        block
        for start, end, _, _ in document.segments
        for block in _split(masked, start, end, None, skips_imports=not with_imports)
        if with_imports or not block.is_import
    ]


@lru_cache
def _lines_indented_by(indent: str) -> re.Pattern[str]:
    return re.compile(f"\n{indent}(?=\\S)" if indent else r"\n(?=\S)")


def _split(
    masked: str, start: int, end: int, owner: Block | None, *, skips_imports: bool = False
) -> Iterator[Block]:
    first = _FIRST_LINE.search(masked, start, end)
    if not first:
        return
    # IPython accepts a cell that is indented as a whole.
    indent = first[1] if owner or not _lines_indented_by("").search(masked, start, end) else ""
    begin = counted = first.start()
    depth = retry = 0
    decorating = masked[first.end() - 1] == "@"
    at, next_line = first.end(), _lines_indented_by(indent).search
    while line := next_line(masked, at, end):
        at = line.end()
        # No expression holds `def` or `class`, so they end the reach of an unclosed bracket.
        is_resumed = masked[at] in "dc" and _RESUMES.match(masked, at)
        depth = 0 if is_resumed else max(depth + bracket_balance(masked, counted, at), 0)
        counted = at
        if depth:
            if at - begin > _STRIDE and at >= retry:
                at, depth = _within_brackets(masked, at, end, depth)
                counted, retry = at, at + _STRIDE
            continue
        last, initial = line.start(), masked[at]
        if masked[last - 1] == "\\" or (initial in "ef" and _CLAUSE.match(masked, at)):
            continue
        if not decorating:
            yield Block(masked, begin, last, owner)
            begin = last + 1
            if skips_imports and initial in "if" and (run := _IMPORTS.match(masked, begin, end)):
                begin = counted = at = run.end()
        decorating = masked[at] == "@"
    yield Block(masked, begin, end, owner)


def _within_brackets(masked: str, at: int, end: int, depth: int) -> tuple[int, int]:
    """Stride over a long literal, in which a line at a time is slow. Gives the place and depth."""
    while (stop := masked.find("\n", at + _STRIDE, end)) > 0:
        if _RESUMES.search(masked, at, stop) or closed_from_outside(masked, at, stop) >= depth:
            break
        at, depth = stop, depth + bracket_balance(masked, at, stop)
    return at, depth
