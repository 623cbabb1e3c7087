"""Splits masked text into the pieces that are parsed one at a time."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Literal

from loaderlint.source.document import Document
from loaderlint.source.masking import bracket_balance, words_of

_CLAUSE = re.compile(r"(?:else|elif|except|finally)\b")
_RESUMES = re.compile(r"(?:def|class)[ \t]+\w")
_DEFINITION = re.compile(r"^[ \t]*(?:async[ \t]+)?(def|class)[ \t]+(\w+)", re.MULTILINE)
_STARTS_DEFINITION = re.compile(r"[ \t]*(?:@|(?:async[ \t]+)?def\b|class\b)")
_FIRST_LINE = re.compile(r"^([ \t]*)\S", re.MULTILINE)
_UNINDENTED = re.compile(r"\n\S")
_HEADER_PART = re.compile(r"[(\[{]|[)\]}]|:")
_BOUNDARIES = frozenset({"", *(c for c in map(chr, range(128)) if not (c.isalnum() or c == "_"))})
_REST_OF_LINE = re.compile(r"[ \t]*\n")


class Block:
    """A top-level statement, or a statement in the body of a top-level class."""

    def __init__(self, masked: str, start: int, end: int, owner: "Block | None" = None) -> None:
        self._masked = masked
        self.text = text = masked[start:end].rstrip()
        """The masked text."""
        self.start = self._name_end = start
        self.end = start + len(text)
        self.owner = owner
        """The class of which it is a member."""
        self.kind: Literal["def", "class", "other"] = "other"
        self.name = ""
        self.is_import = False
        self.body_start: int | None = None
        """Where a top-level class's members begin. None for a block that is parsed whole."""
        if text.startswith(("import ", "from ")):
            self.is_import = ";" not in text
        elif _STARTS_DEFINITION.match(text) and (found := _DEFINITION.search(text)):
            self.kind = "def" if found[1] == "def" else "class"
            self.name, self._name_end = found[2], start + found.end()
            if self.kind == "class" and not owner:
                self.body_start = self._after_header()

    def has(self, name: str) -> bool:
        """Whether the name stands in its code, as a whole word."""
        return name in self.text and any(self.mentions(name))

    def mentions(self, name: str) -> Iterator[tuple[int, int]]:
        """The start and end of each place in `text` where the name stands as a whole word."""
        text = self.text
        end = 0
        while (start := text.find(name, end)) >= 0:
            end = start + len(name)
            if text[end : end + 1] in _BOUNDARIES and text[start - 1 : start] in _BOUNDARIES:
                yield start, end

    def has_after(self, name: str, pattern: re.Pattern[str]) -> bool:
        """Whether the pattern matches right after some mention of the name."""
        return any(pattern.match(self.text, end) for _, end in self.mentions(name))

    @cached_property
    def words(self) -> set[str]:
        """Its names, keywords and numbers."""
        return words_of(self.text)

    def _after_header(self) -> int | None:
        """The start of the line after a class's colon. None if its body follows on that line."""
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

    @cached_property
    def members(self) -> "list[Block]":
        """The statements in a top-level class's body."""
        start = self.body_start
        return list(_split(self._masked, start, self.end, self)) if start else []

    def drop_members(self) -> None:
        """Let a class be freed without a collection: it and its members point at each other."""
        vars(self).pop("members", None)


def outline(document: Document) -> list[Block]:
    """The document's top-level statements. None reaches beyond its notebook cell."""
    return [
        block
        for segment in document.segments
        for block in _split(document.masked, segment.start, segment.end, None)
    ]


def _split(masked: str, start: int, end: int, owner: Block | None) -> Iterator[Block]:
    """The statements that are indented as the first one is, each with its decorators."""
    first = _FIRST_LINE.search(masked, start, end)
    if not first:
        return
    # IPython accepts a cell that is indented as a whole.
    indent = first[1] if owner or not _UNINDENTED.search(masked, start, end) else ""
    begin = counted = first.start()
    depth = 0
    is_decorator = masked[first.end() - 1] == "@"
    for line in re.compile(rf"\n{indent}(?=\S)").finditer(masked, first.end(), end):
        newline, at = line.span()
        depth = max(depth + bracket_balance(masked, counted, at), 0)
        counted = at
        # No expression holds `def` or `class`, so they end the reach of an unclosed bracket.
        if depth and _RESUMES.match(masked, at):
            depth = 0
        if depth or masked[newline - 1] == "\\" or _CLAUSE.match(masked, at):
            continue
        if not is_decorator:
            yield Block(masked, begin, newline, owner)
            begin = newline + 1
        is_decorator = masked[at] == "@"
    yield Block(masked, begin, end, owner)
