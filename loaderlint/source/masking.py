"""Blanks out strings and comments, so that plain searches see only code. Offsets are kept."""

import re
from collections.abc import Iterator
from functools import lru_cache

from loaderlint.source.edits import Edit, Span, splice

_TOKEN = re.compile(
    r"(#[^\n]*"
    r'|"""[^"\\]*+(?:(?:\\.|"(?!""))[^"\\]*+)*+"""'
    r"|'''[^'\\]*+(?:(?:\\.|'(?!''))[^'\\]*+)*+'''"
    r'|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
    r"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'?)",
    re.DOTALL,
)
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_OUTSIDE_FIELDS = re.compile(r"(?:^|\})[^{]*|\W")
_FIELD_PART = re.compile(r"""\\[^{}]|\{\{|[{}\n]|\"\"\"|'''|["']""", re.DOTALL)
_LONGEST_FORMAT_STRING = 4000


def mask(code: str) -> str:
    """A comment becomes spaces; a string becomes one line of spaces between two quotes.

    The names in an f-string's fields stay, since they are code.
    """
    pieces = _TOKEN.split(code)
    tokens = pieces[1::2]
    pieces[1::2] = [" " * len(t) if t[0] == "#" else _blank_string(len(t)) for t in tokens]
    for number in [n for n, token in enumerate(tokens) if "{" in token] if "{" in code else ():
        token = tokens[number]
        if token[0] != "#" and _FORMAT_PREFIX.search(pieces[2 * number][-3:]):
            if token.count("{") != token.count("}"):
                return _mask_in_turn(code)
            pieces[2 * number + 1] = _blank_format_string(token)
    return "".join(pieces)


def comments_in(code: str, start: int = 0, end: int | None = None) -> list[Span]:
    tokens = _tokens(code[start:end]) if "#" in code else ()
    return [Span(start + at, start + at + len(text)) for at, text, _ in tokens if text[0] == "#"]


def without_comments(code: str) -> str:
    return splice(code, [Edit(start, end, " " * (end - start)) for start, end in comments_in(code)])


def _mask_in_turn(code: str) -> str:
    """The slow way, for an f-string that may end later than it seems to."""
    pieces: list[str] = []
    done = 0
    for start, token, has_fields in _tokens(code):
        blank = " " * len(token) if token[0] == "#" else _blank_string(len(token))
        pieces += code[done:start], _blank_format_string(token) if has_fields else blank
        done = start + len(token)
    return "".join([*pieces, code[done:]])


def _tokens(code: str) -> Iterator[tuple[int, str, bool]]:
    """The start and text of each comment and string, and whether it is an f-string with fields."""
    end = 0
    while found := _TOKEN.search(code, end):
        start, end = found.span()
        token = found[0]
        is_braced = token[0] != "#" and "{" in token
        has_fields = is_braced and bool(_FORMAT_PREFIX.search(code, max(start - 2, 0), start))
        if has_fields and token.count("{") != token.count("}"):
            end = _format_string_end(code, start) or end
        yield start, code[start:end], has_fields


@lru_cache(256)
def _blank_string(length: int) -> str:
    return '"' + " " * (length - 2) + '"' if length > 1 else '"'


def _blank_format_string(token: str) -> str:
    return '"' + _OUTSIDE_FIELDS.sub(lambda part: " " * len(part[0]), token[1:-1]) + '"'


def _format_string_end(code: str, start: int) -> int | None:
    """The end of an f-string whose fields reuse its quote, as Python 3.12 allows."""
    quote = code[start] * (3 if code.startswith(code[start] * 3, start) else 1)
    at = start + len(quote)
    depth = 0
    while found := _FIELD_PART.search(code, at, start + _LONGEST_FORMAT_STRING):
        part, at = found[0], found.end()
        if depth == 0 and part.startswith(quote):
            return found.start() + len(quote)
        if depth == 0 and part == "\n" and len(quote) == 1:
            return None
        if part == "{" or (depth and part == "{{"):
            depth += len(part)
        elif part == "}":
            depth = max(depth - 1, 0)
        elif depth and part[0] in "\"'" and (nested := _TOKEN.match(code, found.start())):
            at = nested.end()
    return None


_SEPARATORS = {c: " " for c in range(128) if not (chr(c).isalnum() or chr(c) == "_")}


def words_of(masked: str) -> set[str]:
    return set(masked.translate(_SEPARATORS).split())
