"""Reads import statements from text, without a parser."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_IMPORT = re.compile(
    r"import(?:[ \t]*\(([^()]*)\)|[ \t]*(\*)|[ \t\\]((?:[\w., \t]|\\?\n(?<=\\\n))+))"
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
    for found in _IMPORT.finditer(text):
        line_start = text.rfind("\n", 0, found.start()) + 1
        if text.endswith("\\\n", 0, line_start):
            line_start = text.rfind("\n", 0, line_start - 1) + 1
        if found.start() - line_start > 500:
            continue
        before = _BEFORE.search(text[line_start : found.start()].replace("\\\n", "  "))
        if not before:
            continue
        origin = before[1]
        listed = _COMMENT.sub("", found[1] or found[2] or found[3] or "").replace("\\", " ")
        for path, alias in _ITEM.findall(listed):
            if origin:
                target = origin + path if origin.endswith(".") else f"{origin}.{path}"
                yield Import(alias or path, target, origin, line_start, found.end())
            else:
                top = path.partition(".")[0]
                yield Import(alias or top, path if alias else top, path, line_start, found.end())
