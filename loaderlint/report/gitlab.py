"""GitLab's Code Quality report."""

import json
from collections.abc import Sequence

from loaderlint.engine.finding import Finding, Severity
from loaderlint.report import ci

_SEVERITIES = {Severity.ERROR: "critical", Severity.WARNING: "major", Severity.NOTE: "info"}


def render(findings: Sequence[Finding], colour: bool) -> str:
    return json.dumps([*map(_issue, findings, ci.fingerprints(findings))], indent=2) + "\n"


def _issue(finding: Finding, fingerprint: str) -> dict[str, object]:
    start, end = ci.file_range(finding.location)
    return {
        "check_name": finding.code,
        "description": f"{finding.code}: {ci.placed(finding.message, finding.location)}",
        "content": {"body": "\n\n".join(ci.details(finding))},
        "severity": _SEVERITIES[finding.severity],
        "fingerprint": fingerprint,
        "location": {
            "path": ci.checkout_path(finding.location.path),
            "lines": {"begin": start.row, "end": end.row},
        },
    }
