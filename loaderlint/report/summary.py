"""The closing lines of a run, and the counts that `--statistics` prints."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from loaderlint.engine.finding import Finding, Severity
from loaderlint.report.terminal import counted


class Tally:
    """Counts what fixing did, against what a plain check had reported."""

    def __init__(self) -> None:
        self.count = 0
        self._revealed: Counter[str] = Counter()
        self._resolved: Counter[str] = Counter()

    def add(
        self, before: Sequence[Finding], applied: Sequence[Finding], after: Sequence[Finding]
    ) -> None:
        """Count the change of one file."""
        reported, fixed, left = (Counter(f.code for f in each) for each in (before, applied, after))
        self.count += len(applied)
        self._revealed += fixed - Counter(f.code for f in before if f.fix or f in applied)
        self._resolved += reported - fixed - left

    def lines(self, verb: str) -> Iterator[str]:
        yield f"{verb} {counted(self.count, 'finding')}."
        if revealed := self._revealed:
            codes = ", ".join(sorted(revealed))
            yield f"That includes {revealed.total()} ({codes}) that the other fixes bring to light."
        if resolved := self._resolved:
            codes = ", ".join(sorted(resolved))
            yield f"That also settles {counted(resolved.total(), 'other finding')} ({codes})."


def summary(
    findings: Sequence[Finding], fixed: Tally, *, unsafe_fixes: bool, verb: str = "Fixed"
) -> Iterator[str]:
    if fixed.count:
        yield from fixed.lines(verb)
    severities = Counter(finding.severity for finding in findings)
    if found := [counted(severities[s], s) for s in reversed(Severity) if severities[s]]:
        yield f"{'Remaining:' if fixed.count else 'Found'} {', '.join(found)}."
    elif not fixed.count:
        yield "All checks passed."
    yield from fix_hints(findings, unsafe_fixes=unsafe_fixes)


def fix_hints(findings: Sequence[Finding], *, unsafe_fixes: bool) -> Iterator[str]:
    fixes = [finding.fix for finding in findings if finding.fix]
    ready = sum(fix.is_allowed(unsafe=unsafe_fixes) for fix in fixes)
    measured = sum(fix.is_measured for fix in fixes)
    if ready:
        yield f"{ready} can be fixed with `--fix`."
    if withheld := len(fixes) - ready - measured:
        yield (
            f"{counted(withheld, 'unsafe fix', 'unsafe fixes')} withheld: apply with"
            " `--fix --unsafe-fixes`, or measure first with"
            " `loaderlint validate --apply -- python train.py`."
        )
    if measured:
        yield (
            f"{counted(measured, 'fix needs', 'fixes need')} a run as proof:"
            " `loaderlint validate --apply -- python train.py`."
        )


def withheld_hint(findings: Sequence[Finding]) -> Iterator[str]:
    """For the outputs that do not give each finding's reason."""
    if count := sum(bool(finding.fix_withheld) for finding in findings):
        has = counted(count, "finding has", "findings have")
        yield f"{has} no fix: `loaderlint check --output-format full` says why."


def statistics(findings: Sequence[Finding], *, as_json: bool) -> str:
    totals = Counter((finding.code, finding.name) for finding in findings).most_common()
    fixable = Counter(f.code for f in findings if f.fix)
    measured = Counter(f.code for f in findings if f.fix and f.fix.is_measured)
    withheld = Counter(f.code for f in findings if f.fix_withheld)
    if as_json:
        rows = [
            {"code": code, "name": name, "count": count, "fixable": fixable[code]}
            | {"measured": measured[code], "fix_withheld": withheld[code]}
            for (code, name), count in totals
        ]
        return json.dumps(rows, indent=2) + "\n"
    kinds = {
        "with a fix": fixable - measured,
        "with a measured fix": measured,
        "with no fix": withheld,
    }
    lines = []
    for (code, name), count in totals:
        fixes = ", ".join(f"{each[code]} {kind}" for kind, each in kinds.items() if each[code])
        lines.append(f"{count:>5}  {code}  {name}{f'  ({fixes})' if fixes else ''}\n")
    return "".join(lines)
