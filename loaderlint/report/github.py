"""Workflow commands, which GitHub Actions shows as annotations."""

from collections.abc import Sequence

from loaderlint.engine.finding import Finding, Severity
from loaderlint.report import ci
from loaderlint.report.terminal import place, printable

_COMMANDS = {Severity.ERROR: "error", Severity.WARNING: "warning", Severity.NOTE: "notice"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTY = _IN_MESSAGE | str.maketrans({":": "%3A", ",": "%2C"})


def render(findings: Sequence[Finding], colour: bool) -> str:
    return "".join(f"{_command(finding)}\n" for finding in findings)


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
