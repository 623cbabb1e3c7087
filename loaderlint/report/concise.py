"""One line a finding."""

from collections.abc import Sequence

from loaderlint.engine.finding import Finding
from loaderlint.report.terminal import BOLD, SEVERITY_STYLES, paint, place, printable


def render(findings: Sequence[Finding], colour: bool) -> str:
    return "".join(
        f"{paint(place(finding.location), BOLD, colour)}:"
        f" {paint(f'{finding.severity} {finding.code}', SEVERITY_STYLES[finding.severity], colour)}"
        f"{' [*]' if finding.fix and finding.fix.is_safe else ''} {printable(finding.message)}\n"
        for finding in findings
    )
