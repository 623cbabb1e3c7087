"""Converts between a notebook's cells and the rows of a run, which count through all of them."""

import linecache
import os

from loaderlint.engine.finding import Location
from loaderlint.source.document import Document

# Each as it was when it ran. By the time of the report, a fix may have been written.
_NOTEBOOKS: dict[str, Document] = {}


def remember(notebook: Document) -> None:
    _NOTEBOOKS[os.path.realpath(notebook.path)] = notebook


def running_row(document: Document, offset: int) -> int:
    return document.text.count("\n", 0, offset) + 1


def running_rows(location: Location) -> range:
    if notebook := _notebook(location.path):
        first, last = (running_row(notebook, offset) for offset in location.span)
        return range(first, last + 1)
    return range(location.start.row, location.end.row + 1)


def cell_and_row(path: str, row: int) -> tuple[int | None, int]:
    """A script has no cell, and keeps its row."""
    if notebook := _notebook(path):
        above = notebook.text.split("\n")[: row - 1]
        position = notebook.position(sum(len(line) + 1 for line in above))
        return position.cell, position.row
    return None, row


def source_line(path: str, row: int) -> str:
    if notebook := _notebook(path):
        return "".join(notebook.text.split("\n")[row - 1 : row])
    return linecache.getline(path, row)


def _notebook(path: str) -> Document | None:
    return _NOTEBOOKS.get(os.path.realpath(path)) if path.lower().endswith(".ipynb") else None
