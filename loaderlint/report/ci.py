"""What the formats for CI services share."""

import hashlib
import os
from collections import Counter
from collections.abc import Iterator, Sequence

from loaderlint.engine.baseline import essence
from loaderlint.engine.finding import Finding, Location
from loaderlint.project.discovery import display_path, is_within
from loaderlint.report.terminal import fix_note, place, printable
from loaderlint.source.document import Position

_CHECKOUT_VARIABLES = ("GITHUB_WORKSPACE", "CI_PROJECT_DIR")


def checkout_path(path: str) -> str:
    """The path from the top of the job's checkout, whichever folder the check ran in."""
    for variable in _CHECKOUT_VARIABLES:
        if (top := os.environ.get(variable)) and is_within(path, os.path.abspath(top)):
            return os.path.relpath(path, top).replace(os.sep, "/")
    return display_path(path).replace(os.sep, "/")


def file_range(location: Location) -> tuple[Position, Position]:
    """A location's start and end in its file. In a notebook that is the first line."""
    if location.start.cell:
        return Position(1, 1), Position(1, 1)
    return location.start, location.end


def placed(message: str, location: Location) -> str:
    """The message, led by its cell and line if it is about a notebook."""
    row, _, cell = location.start
    return f"Cell {cell}, line {row}: {message}" if cell else message


def details(finding: Finding) -> Iterator[str]:
    """The lines that follow the message, where a format has room for them."""
    for label, location in finding.related:
        yield f"{place(location)}: {printable(label)}"
    if finding.help:
        yield f"help: {printable(finding.help)}"
    if note := fix_note(finding):
        yield ": ".join(note)


def fingerprints(findings: Sequence[Finding]) -> Iterator[str]:
    """An id for each finding, which stays the same after its line has moved."""
    seen: Counter[tuple[str, ...]] = Counter()
    for finding in findings:
        location = finding.location
        key = (checkout_path(location.path), finding.code, *map(essence, location.lines[:1]))
        seen[key] += 1
        yield hashlib.sha256(ascii((key, seen[key])).encode()).hexdigest()[:32]
