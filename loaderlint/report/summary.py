"""The closing lines of a run, and the counts that `--statistics` prints."""

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from loaderlint.engine.finding import Finding, Severity
from loaderlint.report.terminal import counted


def summary(
    findings: Sequence[Finding], fixed: int, *, unsafe_fixes: bool, verb: str = "Fixed"
) -> Iterator[str]:
    if fixed:
        yield f"{verb} {counted(fixed, 'finding')}."
    severities = Counter(finding.severity for finding in findings)
    if found := [counted(severities[s], s) for s in reversed(Severity) if severities[s]]:
        yield f"{'Remaining:' if fixed else 'Found'} {', '.join(found)}."
    elif not fixed:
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


def statistics(findings: Sequence[Finding], *, as_json: bool) -> str:
    totals = Counter((finding.code, finding.name) for finding in findings).most_common()
    fixable = Counter(finding.code for finding in findings if finding.fix)
    if as_json:
        rows = [
            {"code": code, "name": name, "count": count, "fixable": fixable[code]}
            for (code, name), count in totals
        ]
        return json.dumps(rows, indent=2) + "\n"
    return "".join(
        f"{count:>5}  {code}  {name}{f'  ({fixable[code]} with a fix)' if fixable[code] else ''}\n"
        for (code, name), count in totals
    )
