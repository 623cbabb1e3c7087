"""What the formats for people share."""

import re

from loaderlint.engine.finding import Finding, Location, Severity
from loaderlint.project.discovery import display_path

SEVERITY_STYLES = {Severity.ERROR: "1;31", Severity.WARNING: "1;33", Severity.NOTE: "1;36"}
BOLD = "1"
MARGIN = "1;34"

_UNPRINTABLE = re.compile(
    "[\x00-\x08\x0a-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)


def printable(text: str) -> str:
    """The text with control characters escaped, so that a user's file cannot steer the terminal."""
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def paint(text: str, style: str, colour: bool) -> str:
    """The text in an ANSI style, if `colour` is on."""
    return f"\x1b[{style}m{text}\x1b[0m" if colour and text else text


def place(location: Location) -> str:
    """A location as `path:row:column`."""
    row, column, cell = location.start
    in_cell = f":cell {cell}" if cell else ""
    return f"{printable(display_path(location.path))}{in_cell}:{row}:{column}"


def fix_note(finding: Finding) -> tuple[str, str] | None:
    """A label and a text: the kind of fix and what it does, or why there is none."""
    if finding.fix:
        return f"{finding.fix.applicability} fix", printable(finding.fix.message)
    return ("no fix", printable(finding.fix_withheld)) if finding.fix_withheld else None


def counted(number: int, noun: str, plural: str = "") -> str:
    """A number with its noun, such as `2 files`."""
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
