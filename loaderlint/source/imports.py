"""Reads import statements from text, without a parser."""

import re
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from loaderlint.source.masking import mask

_IMPORT = re.compile(
    r"import(?:(?:[ \t]|\\\n)*+(?:\(([^()]*)\)|(\*))|[ \t\\]((?:[\w., \t]++|\\?\n(?<=\\\n))+))"
)
_BEFORE = re.compile(r"(?:^|[;:])[ \t]*(?:from(?:[ \t]+|(?=\.))([\w.]+?)[ \t]*)?\Z")
_ITEM = re.compile(r"(?<![\w.])(\w++(?:\.\w++)*+(?!\.)|\*)(?:\s+as\s+(\w+))?")
_DEFINITION = re.compile(r"\n(?:def|class) ")
_LONGEST_HEAD = 500


class Import(NamedTuple):
    """One imported name.

    `name` is bound to `target`, a dotted path that starts with dots when it is relative.
    """

    name: str
    target: str
    module: str
    """What the statement loads: `a.b` for `import a.b` and for `from a.b import c`."""
    start: int
    end: int


def scan_imports(masked: str) -> Iterator[Import]:
    """Every name that the text imports, in any scope."""
    for start, end, bound in _statements(masked):
        for name, target, module in bound:
            yield Import(name, target, module, start, end)


def imported_paths(code: str) -> set[str]:
    """Every `target` and `module` that the code imports. It need not be masked."""
    statements = _statements(_masked_imports(code))
    return {path for *_, bound in statements for each in bound for path in each[1:]}


def _masked_imports(code: str) -> str:
    """The masked text as far as its last import, which in most scripts is near the top."""
    if following := _DEFINITION.search(code, code.rfind("import") + 1):
        head = mask(code[: following.start()])
        # A string that the cut leaves open is masked as an empty one that touches another.
        if '"""' not in head:
            return head
    return mask(code)


def _statements(masked: str) -> Iterator[tuple[int, int, list[tuple[str, str, str]]]]:
    for found in _IMPORT.finditer(masked):
        start, end = found.span()
        line_start = masked.rfind("\n", 0, start) + 1
        while masked[line_start - 2 : line_start] == "\\\n" and start - line_start < _LONGEST_HEAD:
            line_start = masked.rfind("\n", 0, line_start - 1) + 1
        head = masked[max(line_start, start - _LONGEST_HEAD) : start]
        yield line_start, end, _bound(head, found[3] or found[1] or found[2] or "")


@lru_cache(2048)
def _bound(head: str, listed: str) -> list[tuple[str, str, str]]:
    """The `name`, `target` and `module` of each import, from the text around `import`."""
    before = _BEFORE.search(head.replace("\\\n", "  "))
    if not before:
        return []
    origin = before[1]
    found = []
    for path, alias in _ITEM.findall(listed.replace("\\", " ")):
        if path == "*" and not origin:
            continue
        if origin:
            target = origin + path if origin.endswith(".") else f"{origin}.{path}"
            found.append((alias or path, target, origin))
        else:
            top = path.partition(".")[0]
            found.append((alias or top, path if alias else top, path))
    return found
