"""Analysis sees only bare newlines; edits are mapped back to the line ends of the original."""

import re
from bisect import bisect_left
from collections.abc import Iterable

from loaderlint.source.edits import Edit, in_order

_LINE_END = re.compile(r"\r\n?|\n")


def normalise(raw: str) -> str:
    return raw.replace("\r\n", "\n").replace("\r", "\n") if "\r" in raw else raw


def restore(raw: str, edits: Iterable[Edit]) -> list[Edit]:
    """Turn edits of `normalise(raw)` into edits of `raw`."""
    pairs = [found.start() - n for n, found in enumerate(re.finditer("\r\n", raw))]
    restored = []
    for edit in in_order(edits):
        start = edit.start + bisect_left(pairs, edit.start)
        end = edit.end + bisect_left(pairs, edit.end)
        nearest = _LINE_END.search(raw, start) or _LINE_END.search(raw)
        line_end = nearest[0] if nearest else "\n"
        restored.append(Edit(start, end, edit.text.replace("\n", line_end)))
    return restored
