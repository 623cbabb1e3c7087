"""Translates a notebook into the Python that runs in its place, row for row.

As in IPython, a magic or shell line becomes a call on `get_ipython()`, which the probe provides.
"""

import ast
import json
import re
import warnings

from loaderlint.runtime.probe.plan import CELLS_COMMENT
from loaderlint.source import magics
from loaderlint.source.document import Document

_CELL_MAGIC = re.compile(r"(?P<above>(?:[ \t]*(?:#.*)?\n)*)[ \t]*%%(?P<name>\w+)(?P<line>.*)\n")
# These only watch the code that they are given, so it runs in place, where it can be measured.
_WRAPPERS = ("time", "timeit", "capture", "prun", "memit")
_WRAPPED_LINE = re.compile(rf"%(?:{'|'.join(_WRAPPERS)})(?:\s+-[nrp]\s*\d+|\s+-[a-z]\b)*\s+")
_BARE_MAGICS = ("ls", "pwd")


def runnable_text(document: Document) -> str:
    """A script's own text, or a notebook's code cells as one module."""
    if not document.is_notebook:
        return document.text
    cells = [document.text[start:end] for start, end, *_ in document.segments]
    first_rows, row = [], 1
    for cell, segment in zip(cells, document.segments, strict=True):
        first_rows.append((row, segment.cell))
        row += cell.count("\n")
    return "".join(map(_translated, cells)) + CELLS_COMMENT + json.dumps(first_rows) + "\n"


def _translated(cell: str) -> str:
    if magic := _CELL_MAGIC.match(cell):
        name, above, body = magic["name"], magic["above"], cell[magic.end() :]
        if name in _WRAPPERS:
            return f"{above}\n{_translated(body)}"
        return _padded(above + _call("run_cell_magic", name, magic["line"].strip(), body), cell)
    if cell.strip() in _BARE_MAGICS:
        return _padded(_call("run_line_magic", cell.strip(), ""), cell)
    python = _dedented(cell)
    for start, end, is_assigned in reversed(list(magics.escapes(python))):
        python = python[:start] + _translated_line(python[start:end], is_assigned) + python[end:]
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(python)
    except SyntaxError as error:
        # As with Run All, the cells above it still run.
        above = "\n" * (min(error.lineno or 1, cell.count("\n")) - 1)
        return _padded(f"{above}raise SyntaxError({error.msg!r})", cell)
    return python


def _translated_line(escape: str, is_assigned: bool) -> str:
    if wrapped := _WRAPPED_LINE.match(escape):
        code = escape[wrapped.end() :]
        return _translated_line(code, is_assigned) if code.startswith(("!", "%")) else code
    line = escape.replace("\\\n", " ").rstrip()
    if line.startswith("!"):
        call = _call("getoutput" if is_assigned else "system", line.lstrip("!"))
    elif line.startswith("?") or line.endswith("?"):
        call = "None"
    else:
        name, _, rest = line.lstrip("%").partition(" ")
        call = _call("run_line_magic", name, rest.strip())
    return _padded(call, escape)


def _dedented(cell: str) -> str:
    """IPython takes the first line's indentation off every line."""
    indent = re.match(r"(?:[ \t]*\n)*([ \t]*)", cell)
    return re.sub(f"(?m)^{indent[1]}", "", cell) if indent else cell


def _call(method: str, *arguments: str) -> str:
    return f"get_ipython().{method}({', '.join(map(repr, arguments))})"


def _padded(code: str, original: str) -> str:
    return code + "\n" * (original.count("\n") - code.count("\n"))
