"""`loaderlint check`."""

import os
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import click

from loaderlint import report
from loaderlint.cli.options import comma_separated, session_options, settings_options, wants_colour
from loaderlint.engine import runner
from loaderlint.engine.configuration import OUTPUT_FORMATS
from loaderlint.engine.errors import UsageError
from loaderlint.engine.finding import FileResult, Finding, Severity
from loaderlint.engine.runner import Fixes, Outcome
from loaderlint.engine.session import Session
from loaderlint.engine.settings import Settings
from loaderlint.engine.targets import find_targets, is_forced_out
from loaderlint.report import summary
from loaderlint.report.terminal import counted, printable
from loaderlint.source.discovery import display_path
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError, UnwritableError
from loaderlint.source.writing import write_atomically


@click.command()
@click.argument("paths", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option("--fix/--no-fix", default=None, help="Apply the safe fixes.")
@click.option("--unsafe-fixes/--no-unsafe-fixes", default=None, help="Include the unsafe fixes.")
@click.option("--diff", is_flag=True, help="Print the fixes as a diff, and write nothing.")
@settings_options
@click.option(
    "--exclude",
    multiple=True,
    metavar="PATTERNS",
    help="Skip these paths, in place of the settings' list.",
)
@click.option("--extend-exclude", multiple=True, metavar="PATTERNS", help="Skip these as well.")
@click.option(
    "--force-exclude/--no-force-exclude",
    default=None,
    help="Skip excluded paths even where they are named.",
)
@click.option(
    "--respect-gitignore/--no-respect-gitignore",
    default=None,
    help="Skip what git ignores (the default).",
)
@click.option("--output-format", type=click.Choice(OUTPUT_FORMATS), help="How to print findings.")
@click.option("--stdin-filename", metavar="PATH", help="The path of the code on standard input.")
@click.option("--statistics", is_flag=True, help="Print a count for each rule.")
@click.option(
    "--fail-on",
    type=click.Choice([*map(str, Severity)]),
    callback=lambda _, __, value: value and Severity(value),
    help="The least severity that exits 1 (default: warning).",
)
@click.option("-e", "--exit-zero", is_flag=True, help="Exit 0 even with findings.")
@click.option("-q", "--quiet", is_flag=True, help="Print findings and nothing else.")
def check(
    paths: tuple[str, ...],
    diff: bool,
    exclude: tuple[str, ...],
    extend_exclude: tuple[str, ...],
    stdin_filename: str | None,
    statistics: bool,
    exit_zero: bool,
    quiet: bool,
    **given: Any,
) -> None:
    """Check files and folders (default: the working directory), or `-` for standard input."""
    options = session_options(given)
    session = Session(
        replace(
            options,
            exclude=comma_separated(exclude) if exclude else None,
            extend_exclude=comma_separated(extend_exclude),
            overrides={name: value for name, value in given.items() if value is not None},
        )
    )
    from_stdin = "-" in paths or stdin_filename is not None
    if from_stdin and set(paths) - {"-"}:
        raise UsageError("standard input cannot be checked together with paths")
    settings = session.settings_in(_anchor([stdin_filename or "."] if from_stdin else paths))
    fixes: Fixes = (
        "none" if not (settings.fix or diff) else "all" if settings.unsafe_fixes else "safe"
    )
    errors: list[str] = []
    if from_stdin:
        outcomes = _check_stdin(session, stdin_filename, fixes, echo=settings.fix and not diff)
    else:
        outcomes, errors = _check_paths(session, paths or (".",), fixes)
    if diff:
        failed = _print_diffs(outcomes, settings, errors, quiet)
    else:
        findings, fixed = _settle(outcomes, errors, write=not from_stdin)
        to_stderr = from_stdin and settings.fix
        _print_findings(findings, fixed, settings, statistics, quiet or bool(errors), to_stderr)
        failed = any(
            f.severity.reaches(session.settings_for(f.location.path).fail_on) for f in findings
        )
    for error in errors:
        click.echo(f"loaderlint: {printable(error)}", err=True)
    sys.exit(2 if errors else int(failed and not exit_zero))


def _anchor(paths: Sequence[str]) -> str:
    """The folder whose settings govern the run as a whole: output and fixing."""
    folders = [p if os.path.isdir(p) else os.path.dirname(p) for p in map(os.path.abspath, paths)]
    try:
        return os.path.commonpath(folders)
    except ValueError:
        return os.getcwd()


def _check_paths(
    session: Session, paths: tuple[str, ...], fixes: Fixes
) -> tuple[list[Outcome], list[str]]:
    targets = find_targets(session, paths)
    if not targets.files:
        session.settings_in(os.getcwd()).rules(session.catalogue())
    outcomes = runner.run(session, targets.files, fixes)
    for folder, cause in targets.unreadable_folders.items():
        outcomes.append(Outcome(folder, session.unreadable(folder, cause)))
    return outcomes, [f"{path}: there is no such file or folder" for path in targets.missing]


def _check_stdin(session: Session, name: str | None, fixes: Fixes, *, echo: bool) -> list[Outcome]:
    path = os.path.abspath(name or "-")
    data = sys.stdin.buffer.read()
    outcome = Outcome(path, FileResult([], []))
    try:
        if not is_forced_out(session, path):
            document = Document(path, data)
            outcome = runner.fix_document(
                session, document, session.check_document(document), fixes
            )
    except UnreadableError as error:
        outcome = Outcome(path, session.unreadable(path, str(error)))
    finally:
        # An editor replaces its buffer with this, so it is written whatever happened.
        if echo:
            sys.stdout.buffer.write(outcome.change.after if outcome.change else data)
    return [outcome]


def _settle(
    outcomes: list[Outcome], errors: list[str], *, write: bool
) -> tuple[list[Finding], int]:
    """Write the fixed files. Returns the findings that remain, and how many were fixed."""
    findings: list[Finding] = []
    fixed = 0
    for path, result, change, _ in outcomes:
        if change:
            try:
                if write:
                    write_atomically(path, change.after, expected=change.before)
                result = change.remaining
                fixed += len(change.applied)
            except UnwritableError as error:
                errors.append(f"{display_path(path)}: not fixed: {error}")
        findings += result.findings
        errors += result.errors
    return findings, fixed


def _print_findings(
    findings: list[Finding],
    fixed: int,
    settings: Settings,
    statistics: bool,
    quiet: bool,
    to_stderr: bool,
) -> None:
    colour = wants_colour(sys.stderr if to_stderr else sys.stdout)
    if statistics:
        text = summary.statistics(findings, as_json=settings.output_format == "json")
    else:
        text = report.render(settings.output_format, findings, colour=colour)
    if settings.output_format in report.FOR_PEOPLE and not quiet:
        lines = summary.summary(findings, fixed, unsafe_fixes=settings.unsafe_fixes)
        text += "".join(f"{line}\n" for line in lines)
    click.echo(text, nl=False, err=to_stderr, color=colour)


def _print_diffs(
    outcomes: list[Outcome], settings: Settings, errors: list[str], quiet: bool
) -> bool:
    from loaderlint.report.diff import unified_diff

    fixed = 0
    remaining: list[Finding] = []
    for path, result, change, _ in outcomes:
        if change:
            click.echo(unified_diff(Document(path, change.before), Document(path, change.after)))
            fixed += len(change.applied)
            result = change.remaining
        remaining += result.findings
        errors += result.errors
    if not quiet:
        hints = summary.fix_hints(remaining, unsafe_fixes=settings.unsafe_fixes)
        click.echo("\n".join([f"Would fix {counted(fixed, 'finding')}.", *hints]), err=True)
    return fixed > 0
