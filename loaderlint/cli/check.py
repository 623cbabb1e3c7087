"""`loaderlint check`."""

import os
import sys
from dataclasses import replace
from typing import Any

import click

from loaderlint.cli.adoption import add_ignores, record_baseline
from loaderlint.cli.options import comma_separated, session_options, settings_options
from loaderlint.cli.printing import Printer, tell
from loaderlint.cli.sources import Files, Source, StandardInput
from loaderlint.engine.baseline import Baseline
from loaderlint.engine.configuration import OUTPUT_FORMATS
from loaderlint.engine.errors import UsageError
from loaderlint.engine.finding import Finding, Severity
from loaderlint.engine.runner import Fixes
from loaderlint.engine.session import Options, Session

_FILE = click.Path(dir_okay=False, readable=False)
_EXCLUSIVE = (
    ("--write-baseline", ("--fix", "--diff", "--add-ignore", "--baseline")),
    ("--write-baseline", ("--statistics", "--output-file")),
    ("--add-ignore", ("--fix",)),
    ("--diff", ("--statistics",)),
    ("--baseline", ("--no-baseline",)),
)


class _Check(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        # Click would take the path in `--add-ignore src` for the reason.
        return super().parse_args(ctx, [f"{a}=" if a == "--add-ignore" else a for a in args])


@click.command(cls=_Check)
@click.argument("paths", nargs=-1, type=click.Path(allow_dash=True, readable=False))
@click.option("--fix/--no-fix", default=None, help="Apply the safe fixes.")
@click.option("--unsafe-fixes/--no-unsafe-fixes", default=None, help="Include the unsafe fixes.")
@click.option("--diff", is_flag=True, help="Print the changes as a diff, and write nothing.")
@click.option("--add-ignore", metavar="[=REASON]", help="Suppress each finding with a comment.")
@click.option("--write-baseline", type=_FILE, help="Record the findings there as known.")
@click.option("--baseline", type=_FILE, help="Neither report nor fix the findings known there.")
@click.option("--no-baseline", is_flag=True, help="Disregard the settings' baseline.")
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
@click.option(
    "--output-format",
    type=click.Choice(OUTPUT_FORMATS),
    envvar="LOADERLINT_OUTPUT_FORMAT",
    help="How to print findings.",
)
@click.option("-o", "--output-file", type=_FILE, help="Write the findings there.")
@click.option(
    "--stdin-filename", type=_FILE, help="The path of the code that is on standard input."
)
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
    add_ignore: str | None,
    write_baseline: str | None,
    stdin_filename: str | None,
    output_file: str | None,
    statistics: bool,
    exit_zero: bool,
    quiet: bool,
    **given: Any,
) -> None:
    """Check files and folders (default: the working directory), or `-` for standard input."""
    _reject_conflicts(click.get_current_context().params)
    session = Session(_options(given, ignores_baseline=write_baseline is not None))
    source: Source
    if "-" in paths or stdin_filename is not None:
        source = StandardInput(session, stdin_filename, paths, quiet)
    else:
        source = Files(session, paths or (".",), quiet)
    settings = session.settings_in(source.folder)
    failed = False
    if write_baseline is not None:
        record_baseline(source, write_baseline)
    else:
        is_silencing = add_ignore is not None
        writes = (settings.fix or is_silencing) and not diff
        echoes = writes and isinstance(source, StandardInput)
        printer = Printer(settings, statistics, quiet, output_file, echoes, is_silencing)
        if add_ignore is not None:
            outcomes = add_ignores(source, add_ignore)
        else:
            fixes: Fixes = "all" if settings.unsafe_fixes else "safe"
            outcomes = source.check(fixes if settings.fix or diff else "none")
        if output_file and os.path.realpath(output_file) in {
            os.path.realpath(outcome.path) for outcome in outcomes
        }:
            raise UsageError(f"--output-file: {output_file} is one of the files to check")
        findings, changed = source.settle(outcomes, write=writes)
        if diff:
            printer.diffs(outcomes, findings, changed)
            failed = changed.count > 0
        else:
            printer.findings(findings, changed, is_complete=not source.errors)
            failed = any(_fails(session, finding) for finding in findings)
    for error in source.errors:
        tell(error)
    sys.exit(2 if source.errors else int(failed and not exit_zero))


def _fails(session: Session, finding: Finding) -> bool:
    return finding.severity.reaches(session.settings_for(finding.location.path).fail_on)


def _reject_conflicts(parameters: dict[str, Any]) -> None:
    used = {
        f"--{name.replace('_', '-')}"
        for name, value in parameters.items()
        if value not in (None, False)
    }
    for option, others in _EXCLUSIVE:
        for other in others:
            if {option, other} <= used:
                raise UsageError(f"{option} and {other} cannot be used together")


def _options(given: dict[str, Any], *, ignores_baseline: bool) -> Options:
    """What is left of `given` at the end are fields of `Settings`."""
    options = session_options(given)
    exclude, extend_exclude = given.pop("exclude"), given.pop("extend_exclude")
    baseline, no_baseline = given.pop("baseline"), given.pop("no_baseline")
    overrides = {name: value for name, value in given.items() if value is not None}
    if baseline or no_baseline or ignores_baseline:
        overrides["baseline"] = Baseline(os.path.abspath(baseline)) if baseline else None
    return replace(
        options,
        exclude=comma_separated(exclude) if exclude else None,
        extend_exclude=comma_separated(extend_exclude),
        overrides=overrides,
    )
