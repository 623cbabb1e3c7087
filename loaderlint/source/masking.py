"""Blanks out strings and comments, so that plain searches see only code. Offsets are kept."""

import re
from typing import NamedTuple

from loaderlint.source.edits import Edit, Span, splice

_TOKEN = re.compile(
    r"#[^\n]*"
    r'|"""[^"\\]*+(?:(?:\\.|"(?!""))[^"\\]*+)*+"""'
    r"|'''[^'\\]*+(?:(?:\\.|'(?!''))[^'\\]*+)*+'''"
    r'|"[^"\\\n]*+(?:\\.[^"\\\n]*+)*+"?'
    r"|'[^'\\\n]*+(?:\\.[^'\\\n]*+)*+'?",
    re.DOTALL,
)
_FORMAT_PREFIX = re.compile(r"(?<!\w)(?:[ft]r?|r[ft])\Z", re.IGNORECASE)
_OUTSIDE_FIELDS = re.compile(r"(?:^|\})[^{]*|\W")
_FIELD_PART = re.compile(r"""\\[^{}]|\{\{|[{}\n]|\"\"\"|'''|["']""", re.DOTALL)
_LONGEST_FORMAT_STRING = 4000
_AS_PARENTHESES = bytes.maketrans(b"[]{}", b"()()")
_NO_BRACKETS = bytes(range(256)).translate(None, b"()[]{}")


class Masked(NamedTuple):
    text: str
    comments: list[Span]


def mask(code: str) -> Masked:
    """A comment becomes spaces; a string becomes one line of spaces between two quotes.

    The names in an f-string's fields stay, since they are code.
    """
    pieces = []
    comments = []
    done = 0
    search = _TOKEN.search
    while found := search(code, done):
        start, end = found.span()
        pieces.append(code[done:start])
        token = found[0]
        if token[0] == "#":
            comments.append(Span(start, end))
            pieces.append(" " * len(token))
        elif "{" in token and _FORMAT_PREFIX.search(code, max(start - 2, 0), start):
            if token.count("{") != token.count("}"):
                end = _format_string_end(code, start) or end
            inside = _OUTSIDE_FIELDS.sub(lambda part: " " * len(part[0]), code[start + 1 : end - 1])
            pieces.append(f'"{inside}"')
        else:
            pieces.append('"' + " " * (len(token) - 2) + '"' if len(token) > 1 else '"')
        done = end
    pieces.append(code[done:])
    return Masked("".join(pieces), comments)


def without_comments(code: str) -> str:
    comments = mask(code).comments if "#" in code else ()
    return splice(code, [Edit(start, end, " " * (end - start)) for start, end in comments])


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


def bracket_balance(masked: str, start: int, end: int) -> int:
    brackets = masked[start:end].encode(errors="replace").translate(_AS_PARENTHESES, _NO_BRACKETS)
    return 2 * brackets.count(b"(") - len(brackets)


_SEPARATORS = {c: " " for c in range(128) if not (chr(c).isalnum() or chr(c) == "_")}


def words_of(masked: str) -> set[str]:
    return set(masked.translate(_SEPARATORS).split())
