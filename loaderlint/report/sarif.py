"""SARIF 2.1.0, with what GitHub's code scanning requires."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from urllib.parse import quote

from loaderlint import __version__
from loaderlint.engine.finding import Finding, Location
from loaderlint.report import ci

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)


def render(findings: Sequence[Finding], colour: bool) -> str:
    codes = sorted({finding.code for finding in findings})
    run = {
        "tool": {
            "driver": {"name": "loaderlint", "version": __version__, "rules": [*map(_rule, codes)]}
        },
        "columnKind": "unicodeCodePoints",
        "results": [
            _result(finding, codes.index(finding.code), fingerprint)
            for finding, fingerprint in zip(findings, ci.fingerprints(findings), strict=True)
        ],
    }
    return json.dumps({"$schema": _SCHEMA, "version": "2.1.0", "runs": [run]}, indent=2) + "\n"


def _rule(code: str) -> dict[str, object]:
    from loaderlint.engine.loading import load_rules
    from loaderlint.report import rule_pages

    rule = load_rules()[code]
    summary, page = rule_pages.summary(rule) or rule.name, rule_pages.page(rule)
    return {
        "id": code,
        "name": rule.name,
        "shortDescription": _message(summary),
        "fullDescription": _message(summary),
        "help": {"text": page, "markdown": page},
    }


def _result(finding: Finding, rule_index: int, fingerprint: str) -> dict[str, object]:
    fix = finding.fix
    return {
        "ruleId": finding.code,
        "ruleIndex": rule_index,
        "level": finding.severity,
        "message": _message(ci.placed(finding.message, finding.location)),
        "locations": [_location(finding.location)],
        "relatedLocations": [
            {"id": number, "message": _message(ci.placed(label, place)), **_location(place)}
            for number, (label, place) in enumerate(finding.related, 1)
        ],
        "partialFingerprints": {"loaderlint/v1": fingerprint},
        "properties": {
            "help": finding.help or None,
            "fix": fix and {"applicability": fix.applicability, "message": fix.message},
            "fix_withheld": finding.fix_withheld or None,
        },
    }


def _location(location: Location) -> dict[str, object]:
    start, end = ci.file_range(location)
    path = ci.checkout_path(location.path)
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
    region = {
        "startLine": start.row,
        "startColumn": start.column,
        "endLine": end.row,
        "endColumn": end.column,
    }
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, "region": region}}


def _message(text: str) -> dict[str, str]:
    """In SARIF `{0}` is a placeholder, and `[text](target)` a link."""
    if "](" in text:
        text = text.replace("[", "\\[").replace("]", "\\]")
    return {"text": text.replace("{", "{{").replace("}", "}}")}
