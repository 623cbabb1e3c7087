"""Reads a notebook's code cells, and replaces their source without touching other bytes."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from loaderlint.source.edits import Edit
from loaderlint.source.errors import UnreadableError
from loaderlint.source.newlines import split_lines

_SPACE = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder(strict=False)


class CodeCell(NamedTuple):
    """A cell of Python code."""

    number: int
    source: str


def read_cells(text: str) -> list[CodeCell]:
    """The Python cells, numbered among all cells from 1."""
    if not text.strip():
        return []
    try:
        notebook = _DECODER.decode(text)
    except (ValueError, RecursionError) as error:
        raise UnreadableError(f"the notebook is not valid JSON ({error})") from error
    try:
        if _language(notebook) not in ("python", "ipython", "python2", "python3"):
            return []
        cells = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        return [
            CodeCell(number, "".join(cell.get("source", cell.get("input")) or ""))
            for number, cell in enumerate(cells, 1)
            if _is_python(cell)
        ]
    except (AttributeError, LookupError, TypeError) as error:
        raise UnreadableError("the JSON is not a notebook: it has no list of cells") from error


def _language(notebook: Any) -> str:
    metadata = notebook.get("metadata") or {}
    kernel = (metadata.get("kernelspec") or {}).get("language")
    return str((metadata.get("language_info") or {}).get("name") or kernel or "python").lower()


def _is_python(cell: Any) -> bool:
    vscode = (cell.get("metadata") or {}).get("vscode") or {}
    return bool(cell["cell_type"] == "code" and vscode.get("languageId", "python") == "python")


def source_edits(text: str, sources: Mapping[int, str]) -> Iterator[Edit]:
    """Edits of the JSON text that give the numbered cells a new source."""
    top = _members(text, text.index("{"))
    if "cells" not in top:
        top = _members(text, _values(text, top["worksheets"].start)[0].start)
    cells = _values(text, top["cells"].start)
    for number, source in sources.items():
        members = _members(text, cells[number - 1].start)
        old = members.get("source") or members["input"]
        yield Edit(old.start, old.end, _dump_like(text, old, source))


class _Json(NamedTuple):
    """A JSON value and where it is written."""

    value: Any
    start: int
    end: int


def _values(text: str, opening: int) -> list[_Json]:
    """The items of the array at `opening`, or the keys and values of the object, in turn."""
    found: list[_Json] = []
    at = opening + 1
    while (space := _SPACE.match(text, at)) and text[space.end()] not in "]}":
        value, at = _DECODER.raw_decode(text, space.end())
        found.append(_Json(value, space.end(), at))
    return found


def _members(text: str, opening: int) -> dict[str, _Json]:
    flat = _values(text, opening)
    return {key.value: value for key, value in zip(flat[::2], flat[1::2], strict=True)}


def _dump_like(text: str, old: _Json, source: str) -> str:
    """The source as JSON, laid out as the old value is."""
    ascii_only = text[old.start : old.end].isascii()
    lines = _values(text, old.start) if isinstance(old.value, list) else []
    if not lines:
        return json.dumps(source, ensure_ascii=ascii_only)
    spelled = {line.value: text[line.start : line.end] for line in lines}
    opening, closing = text[old.start : lines[0].start], text[lines[-1].end : old.end]
    between = text[lines[0].end : lines[1].start] if lines[1:] else "," + opening[1:]
    dumped = (
        spelled.get(line) or json.dumps(line, ensure_ascii=ascii_only)
        for line in split_lines(source, "\n")
    )
    return opening + between.join(dumped) + closing
