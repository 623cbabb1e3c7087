"""An array with an object for each finding. Fields may be added, but none changes or goes."""

import json
from collections.abc import Sequence

from loaderlint.engine.finding import Finding
from loaderlint.project.discovery import display_path
from loaderlint.source.document import Position

FORMAT_VERSION = 1


def render(findings: Sequence[Finding], colour: bool) -> str:
    return json.dumps([as_object(finding) for finding in findings], indent=2) + "\n"


def as_object(finding: Finding) -> dict[str, object]:
    location, fix = finding.location, finding.fix
    return {
        "code": finding.code,
        "name": finding.name,
        "severity": finding.severity,
        "message": finding.message,
        "help": finding.help or None,
        "filename": display_path(location.path),
        "cell": location.start.cell,
        "location": _position(location.start),
        "end_location": _position(location.end),
        "related": [
            {
                "message": label,
                "filename": display_path(place.path),
                "cell": place.start.cell,
                "location": _position(place.start),
            }
            for label, place in finding.related
        ],
        "fix": fix and {"applicability": fix.applicability, "message": fix.message},
        "fix_withheld": finding.fix_withheld or None,
        "format_version": FORMAT_VERSION,
    }


def _position(position: Position) -> dict[str, int]:
    return {"row": position.row, "column": position.column}
