"""The files that a program loads or may import, and what `check` finds in them."""

import os
from collections.abc import Iterable

from loaderlint.engine import runner
from loaderlint.engine.finding import Finding
from loaderlint.engine.session import Session

# These rules are about the source itself. Their fixes change nothing that runs.
_GENERAL_RULES = "LL0"
WHOLE_PASSES = "LL103"
"""The rule for passes whose batches are thrown away."""


def program_findings(session: Session, loaded: Iterable[str]) -> tuple[list[Finding], list[str]]:
    """The findings in these files and in what they may import, and loaderlint's own errors."""
    results = [each.result for each in runner.run(session, with_imports(session, loaded))]
    findings = (finding for result in results for finding in result.findings)
    return (
        [finding for finding in findings if not finding.code.startswith(_GENERAL_RULES)],
        [error for result in results for error in result.errors],
    )


def with_imports(session: Session, loaded: Iterable[str]) -> list[str]:
    """A run that stops early has not loaded what is imported later."""
    pending = sorted(loaded)
    seen: dict[str, str] = {}
    while pending:
        path = pending.pop()
        if os.path.realpath(path) in seen or not os.path.isfile(path):
            continue
        seen[os.path.realpath(path)] = path
        pending += session.project_of(path).index.graph.imports(path).values()
    return sorted(
        path for path in seen.values() if not session.settings_for(path).excludes_above(path)
    )
