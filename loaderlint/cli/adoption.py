"""The two ways to accept an existing codebase's findings: a baseline, or comments."""

import os

import click

from loaderlint.cli.sources import Source
from loaderlint.engine.baseline import Baseline, entries_for
from loaderlint.engine.errors import UsageError, collecting_failure
from loaderlint.engine.finding import FileResult
from loaderlint.engine.runner import Change, Outcome
from loaderlint.engine.silencing import silence_all
from loaderlint.project.discovery import display_path
from loaderlint.report.terminal import counted, printable
from loaderlint.source.errors import UnreadableError, UnwritableError


def record_baseline(source: Source, target: str) -> None:
    """Write the findings to a baseline. Its entries for other files and rules stay."""
    baseline = Baseline(os.path.abspath(target), may_be_missing=True)
    outcomes = source.check("none")
    findings, _ = source.settle(outcomes, write=False)
    for path, result, *_ in outcomes:
        with collecting_failure(path, source.errors):
            try:
                document = source.read(path) if result.findings else None
            except UnreadableError:
                document = None
            codes = [rule.code for rule in source.session.rules_for(path)]
            baseline.replace(path, codes, entries_for(result.findings, document))
    if source.errors:
        source.errors.append(f"{target}: not written, since the check is incomplete")
        return
    baseline.write()
    if not source.quiet:
        click.echo(f"Recorded {counted(len(findings), 'finding')} in {printable(target)}.")


def add_ignores(source: Source, reason: str) -> list[Outcome]:
    """Each file's outcome with a suppression comment for every finding."""
    if not reason.isprintable():
        raise UsageError("--add-ignore: the reason must be one line of text")
    return [
        _silenced(source, outcome, reason) if outcome.result.findings else outcome
        for outcome in source.check("none")
    ]


def _silenced(source: Source, outcome: Outcome, reason: str) -> Outcome:
    errors = list(outcome.result.errors)
    with collecting_failure(outcome.path, errors):
        try:
            document = source.read(outcome.path)
            after, silenced, left = silence_all(document, source.session.check_document, reason)
            change = Change(document.data, after.data, silenced, left)
            return outcome._replace(change=change if silenced else None)
        except UnreadableError:
            return outcome
        except UnwritableError as error:
            errors.append(f"{display_path(outcome.path)}: not changed: {error}")
        finally:
            source.session.trim()
    return outcome._replace(result=FileResult(outcome.result.findings, errors))
