"""The objects of the `json` format, one a line."""

import json
from collections.abc import Sequence

from loaderlint.engine.finding import Finding
from loaderlint.report.json import as_object


def render(findings: Sequence[Finding], colour: bool) -> str:
    return "".join(f"{json.dumps(as_object(finding))}\n" for finding in findings)
