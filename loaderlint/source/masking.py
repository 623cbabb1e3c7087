"""Blanks out strings and comments, so that plain searches see only code. Offsets are kept."""

import re
from collections.abc import Iterator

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
_SEPARATORS = {c: " " for c in range(128) if not (chr(c).isalnum() or chr(c) == "_")}


def mask(code: str) -> str:
    """The code with its comments and strings blanked.

    A comment becomes spaces, and a string one line of spaces between two quotes.
    The names in an f-string's fields stay, since they are code.
    """
    pieces: list[str] = []
    done = 0
    for start, token, has_fields in _tokens(code):
        pieces += code[done:start], _blanked(token, has_fields)
        done = start + len(token)
    return "".join([*pieces, code[done:]])


def comments_in(code: str, start: int = 0, end: int | None = None) -> list[Span]:
    """Where each comment stands in `code`, between these offsets."""
    tokens = _tokens(code[start:end])
    return [Span(start + at, start + at + len(text)) for at, text, _ in tokens if text[0] == "#"]


def without_comments(code: str) -> str:
    """The code with spaces for its comments."""
    return splice(code, [Edit(start, end, " " * (end - start)) for start, end in comments_in(code)])


def words_of(masked: str) -> set[str]:
    """The names, keywords and numbers in masked text."""
    return set(masked.translate(_SEPARATORS).split())


def bracket_balance(masked: str, start: int, end: int) -> int:
    """How many more brackets open than close between these offsets. All three kinds count alike."""
    count = masked[start:end].count
    return sum(map(count, "([{")) - sum(map(count, ")]}"))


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


def _blanked(token: str, has_fields: bool) -> str:
    if token[0] == "#":
        return " " * len(token)
    if has_fields:
        return '"' + _OUTSIDE_FIELDS.sub(lambda part: " " * len(part[0]), token[1:-1]) + '"'
    return '"'.ljust(len(token) - 1) + '"' if len(token) > 1 else '"'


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
