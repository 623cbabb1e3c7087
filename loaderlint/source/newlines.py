"""Line ends: analysis sees bare newlines, and edits are mapped back to the file's own."""

import io
import re
from bisect import bisect_left
from collections.abc import Iterable

from loaderlint.source.edits import Edit, in_order

_LINE_END = re.compile(r"\r\n?|\n")


def normalise(raw: str) -> str:
    """The text with every line end as a bare newline."""
    return raw.replace("\r\n", "\n").replace("\r", "\n") if "\r" in raw else raw


def split_lines(text: str, newline: str = "") -> list[str]:
    """The lines with their ends. `str.splitlines` would also break at form feeds and the like."""
    return io.StringIO(text, newline).readlines()


def restore(raw: str, edits: Iterable[Edit]) -> list[Edit]:
    """Turn edits of `normalise(raw)` into edits of `raw`."""
    crlf_offsets = [found.start() - n for n, found in enumerate(re.finditer("\r\n", raw))]
    restored = []
    for edit in in_order(edits):
        start = edit.start + bisect_left(crlf_offsets, edit.start)
        end = edit.end + bisect_left(crlf_offsets, edit.end)
        nearest = _LINE_END.search(raw, start) or _LINE_END.search(raw)
        line_end = nearest[0] if nearest else "\n"
        restored.append(Edit(start, end, edit.text.replace("\n", line_end)))
    return restored
