"""What a fix would change, as a unified diff. A notebook gets one for each changed cell."""

import difflib
import os
from collections.abc import Iterator

from loaderlint.project.discovery import display_path
from loaderlint.report.terminal import BOLD, paint, printable
from loaderlint.source.document import Document
from loaderlint.source.newlines import split_lines

_STYLES = {"+": "32", "-": "31", "@": "36"}


def as_patch(before: Document, after: Document) -> bytes:
    """The diff as bytes. A script's holds the file's own, so that `patch -p0` applies it."""
    if before.is_notebook:
        return "".join(_text_diff(before, after)).encode(errors="backslashreplace")
    path = os.fsencode(display_path(before.path))
    name, old, new = (each.decode("latin-1") for each in (path, before.data, after.data))
    # Without a tab after it, `patch` ends a name at its first space.
    return "".join(_diff(name + "\t" * (" " in name), old, new)).encode("latin-1")


def for_terminal(before: Document, after: Document, colour: bool) -> str:
    """The diff as text that is safe to print."""
    lines = []
    for line in _text_diff(before, after):
        text = printable(line.rstrip("\r\n"))
        style = BOLD if line.startswith(("--- ", "+++ ")) else _STYLES.get(line[0])
        lines.append(f"{paint(text, style, colour) if style else text}\n")
    return "".join(lines)


def _text_diff(before: Document, after: Document) -> Iterator[str]:
    for old, new in zip(before.segments, after.segments, strict=True):
        name = display_path(before.path) + (f":cell {old.cell}" if old.cell else "")
        end = "\n" if old.cell else ""
        yield from _diff(name, old.raw + end, new.raw + end)


def _diff(name: str, old: str, new: str) -> Iterator[str]:
    for line in difflib.unified_diff(split_lines(old, "\n"), split_lines(new, "\n"), name, name):
        yield from (
            [line] if line.endswith("\n") else [f"{line}\n", "\\ No newline at end of file\n"]
        )
