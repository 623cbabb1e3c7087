"""Reads import statements from text, without a parser."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

_IMPORT = re.compile(
    r"import(?:(?:[ \t]|\\\n)*+(?:\(([^()]*)\)|(\*))|[ \t\\]((?:[\w., \t]++|\\?\n(?<=\\\n))+))"
)
_BEFORE = re.compile(r"(?:^|[;:])[ \t]*(?:from(?:[ \t]+|(?=\.))([\w.]+?)[ \t]*)?\Z")
_ITEM = re.compile(r"([\w.]+|\*)(?:\s+as\s+(\w+))?")
_COMMENT = re.compile(r"#[^\n]*")


class Import(NamedTuple):
    """`name` is bound to `target`, a dotted path that starts with dots when it is relative."""

    name: str
    target: str
    module: str
    """What the statement loads: `a.b` for `import a.b` and for `from a.b import c`."""
    start: int
    end: int


def scan_imports(text: str) -> Iterator[Import]:
    """Exact on masked text. On raw text it also finds what strings and comments mention."""
    for start, end, bound in _statements(text):
        for name, target, module in bound:
            yield Import(name, target, module, start, end)


def imported_paths(text: str) -> set[str]:
    """Every `target` and `module` of `scan_imports`."""
    return {path for *_, bound in _statements(text) for each in bound for path in each[1:]}


def _statements(text: str) -> Iterator[tuple[int, int, list[tuple[str, str, str]]]]:
    for found in _IMPORT.finditer(text):
        start, end = found.span()
        line_start = text.rfind("\n", 0, start) + 1
        if text[line_start - 2 : line_start] == "\\\n":
            line_start = text.rfind("\n", 0, line_start - 1) + 1
        if start - line_start <= 500:
            listed = found[3] or found[1] or found[2] or ""
            yield line_start, end, _bound(text[line_start:start], listed)


@lru_cache(2048)
def _bound(head: str, listed: str) -> list[tuple[str, str, str]]:
    """From the text before and after `import`. The same few lines begin most files."""
    before = _BEFORE.search(head.replace("\\\n", "  "))
    if not before:
        return []
    origin = before[1]
    found = []
    for path, alias in _ITEM.findall(_COMMENT.sub("", listed).replace("\\", " ")):
        if origin:
            target = origin + path if origin.endswith(".") else f"{origin}.{path}"
            found.append((alias or path, target, origin))
        else:
            top = path.partition(".")[0]
            found.append((alias or top, path if alias else top, path))
    return found
