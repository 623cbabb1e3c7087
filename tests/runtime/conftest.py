import json
from pathlib import Path

import pytest

from loaderlint.engine.finding import Finding, Fix, Location, Severity
from loaderlint.runtime import candidates
from loaderlint.runtime.timing import Timing
from loaderlint.runtime.trials import Trials
from loaderlint.source.document import Document
from loaderlint.source.edits import Edit, Span


@pytest.fixture
def report(cli):
    """Runs a command with JSON output. Returns its exit status and the report."""

    def invoke(command, *args):
        result = cli(command, "--output-format", "json", *args)
        assert result.stdout, result.stderr
        return result.exit_code, json.loads(result.stdout)

    return invoke


@pytest.fixture
def propose(workdir, monkeypatch):
    """Adds a made-up finding, whose fix replaces `old` with `new`. The real rules are not asked."""
    findings = []
    monkeypatch.setattr(candidates, "program_findings", lambda *_: (findings, []))

    def add(name, old, new, *, helper="", file="train.py", **flags):
        document = Document.read(str(Path(workdir, file)))
        start = document.text.index(old)
        span = Span(start, start + len(old))
        edits = [Edit(*span, new)]
        if helper:
            above = document.text.index("\n\n\n") + 3
            edits.append(Edit(above, above, helper))
        fix = Fix("Change it", tuple(edits), is_safe=False, **flags)
        location = Location.of(document, span)
        code = f"XX{len(findings):03}"
        findings.append(Finding(code, name, Severity.WARNING, "", location, span, fix=fix))

    return add


@pytest.fixture
def waits(monkeypatch):
    """Replaces timed runs with a function from a version's patched text and batches to its wait."""

    def use(wait_of):
        def timing(plan):
            wait = wait_of("".join(plan.sources.values()), plan.batches)
            return Timing(0.1, 0.01, wait, wait + 1)

        def time(self, plans, duels):
            for (before, after), duel in duels.items():
                duel.pairs += [(timing(plans[before]), timing(plans[after]))] * 5
            return {}

        monkeypatch.setattr(Trials, "time", time)

    return use
