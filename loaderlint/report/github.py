"""Workflow commands, which GitHub Actions shows as annotations."""

import contextlib
import html
import os
from collections import Counter
from collections.abc import Sequence

from loaderlint.engine.finding import Finding, Severity
from loaderlint.report import ci
from loaderlint.report.terminal import counted, place, printable

# The runner's own limits. It drops further annotations of a level, and a larger summary whole.
_MOST_ANNOTATIONS = 10
_LARGEST_SUMMARY = 1 << 20
_SUMMARY_VARIABLE = "GITHUB_STEP_SUMMARY"
_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(findings: Sequence[Finding], colour: bool) -> str:
    """Every finding is a command, since the log shows even those that get no annotation."""
    if not _overflows(findings):
        return "".join(f"{_command(finding)}\n" for finding in findings)
    # The notice about the rest takes the first place of its level.
    levels = Counter([Severity.NOTE, *(finding.severity for finding in findings)])
    more = sum(max(count - _MOST_ANNOTATIONS, 0) for count in levels.values())
    places = "log and in the job summary" if os.environ.get(_SUMMARY_VARIABLE) else "log"
    notice = (
        f"::notice title=loaderlint::GitHub shows {_MOST_ANNOTATIONS} annotations of each level,"
        f" which leaves out {counted(more, 'finding')}."
        f" All {len(findings)} are in this step's {places}."
    )
    return "".join(f"{line}\n" for line in (notice, *map(_command, _by_importance(findings))))


def add_to_job_summary(findings: Sequence[Finding]) -> None:
    """List the findings there, if the annotations cannot show them all."""
    if not (path := os.environ.get(_SUMMARY_VARIABLE)) or not _overflows(findings):
        return
    with contextlib.suppress(OSError), open(path, "ab") as file:
        file.write(f"\n### loaderlint: {counted(len(findings), 'finding')}\n\n<table>\n".encode())
        for number, finding in enumerate(_by_importance(findings)):
            cells = (finding.severity, finding.code, place(finding.location), finding.message)
            row = "".join(f"<td>{html.escape(printable(cell))}</td>" for cell in cells)
            if file.tell() + len(row.encode()) > _LARGEST_SUMMARY - 1000:
                file.write(f"<tr><td>{len(findings) - number} more in the log</td></tr>\n".encode())
                break
            file.write(f"<tr>{row}</tr>\n".encode())
        file.write(b"</table>\n")


def _overflows(findings: Sequence[Finding]) -> bool:
    levels = Counter(finding.severity for finding in findings)
    return max(levels.values(), default=0) > _MOST_ANNOTATIONS


def _by_importance(findings: Sequence[Finding]) -> list[Finding]:
    """The most severe first. Within a level the rules take turns, so that each is seen."""
    seen: Counter[tuple[Severity, str]] = Counter()

    def rank(finding: Finding) -> tuple[int, int]:
        seen[finding.severity, finding.code] += 1
        return list(_COMMANDS).index(finding.severity), seen[finding.severity, finding.code]

    return sorted(findings, key=rank)


def _command(finding: Finding) -> str:
    start, end = ci.file_range(finding.location)
    properties = {
        "title": f"loaderlint {finding.code} ({finding.name})",
        "file": ci.checkout_path(finding.location.path),
        "line": start.row,
        "endLine": end.row,
    }
    # GitHub takes columns only within one line.
    if start.row == end.row:
        properties |= {"col": start.column, "endColumn": end.column}
    listed = ",".join(
        f"{name}={printable(str(value).translate(_IN_PROPERTY))}"
        for name, value in properties.items()
    )
    # The job's log shows the message alone, so that names the place too.
    first = f"{place(finding.location)}: {finding.code} {printable(finding.message)}"
    message = "\n".join([first, *ci.details(finding)]).translate(_IN_MESSAGE)
    return f"::{_COMMANDS[finding.severity]} {listed}::{message}"
