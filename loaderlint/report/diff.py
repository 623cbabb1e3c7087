"""What a fix would change, as a unified diff."""

import difflib
import re
from collections.abc import Iterator

from loaderlint.source.discovery import display_path
from loaderlint.source.document import Document

_LINES = re.compile(r"[^\n]*\n|[^\n]+")


def unified_diff(before: Document, after: Document) -> str:
    """A script's diff applies with `patch -p0`. A notebook gets one for each changed cell."""
    return "".join(
        line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
        for line in _lines(before, after)
    )


def _lines(before: Document, after: Document) -> Iterator[str]:
    for old, new in zip(before.segments, after.segments, strict=True):
        name = display_path(before.path) + (f":cell {old.cell}" if old.cell else "")
        end = "\n" if old.cell else ""
        yield from difflib.unified_diff(
            _LINES.findall(old.raw + end), _LINES.findall(new.raw + end), name, name
        )
