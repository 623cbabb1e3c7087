"""Prints what `check` found, in the chosen format and to the chosen place."""

import os
import sys
from dataclasses import dataclass

import click

from loaderlint import report
from loaderlint.cli.options import wants_colour
from loaderlint.engine.errors import UsageError
from loaderlint.engine.finding import Finding
from loaderlint.engine.runner import Outcome
from loaderlint.engine.settings import Settings
from loaderlint.report import summary
from loaderlint.report.summary import Tally
from loaderlint.report.terminal import printable
from loaderlint.source.document import Document


def tell(message: str) -> None:
    """Print a message on standard error."""
    click.echo(f"loaderlint: {printable(message)}", err=True)


@dataclass(frozen=True)
class Printer:
    """Prints findings or diffs as the options of one `check` ask."""

    settings: Settings
    statistics: bool
    quiet: bool
    output_file: str | None
    to_stderr: bool
    """Standard output carries the source."""
    is_silencing: bool
    """The changes are suppression comments, and not fixes."""

    def __post_init__(self) -> None:
        if self.statistics and self.settings.output_format not in (*report.FOR_PEOPLE, "json"):
            raise UsageError(f"--statistics cannot be printed as {self.settings.output_format}")

    def findings(self, findings: list[Finding], changed: Tally, *, is_complete: bool) -> None:
        output_format = self.settings.output_format
        colour = not self.output_file and wants_colour(sys.stderr if self.to_stderr else sys.stdout)
        if self.statistics:
            text = summary.statistics(findings, as_json=output_format == "json")
        else:
            text = report.render(output_format, findings, colour=colour)
        if output_format == "github" and not self.output_file:
            from loaderlint.report.github import add_to_job_summary

            add_to_job_summary(findings)
        if output_format in report.FOR_PEOPLE and not self.quiet:
            if findings or changed.count or is_complete:
                verb = "Suppressed" if self.is_silencing else "Fixed"
                lines = summary.summary(
                    findings, changed, unsafe_fixes=self.settings.unsafe_fixes, verb=verb
                )
                text += "".join(f"{line}\n" for line in lines)
        if self.output_file:
            _save(self.output_file, text.encode(errors="backslashreplace"))
        else:
            click.echo(text, nl=False, err=self.to_stderr, color=colour)

    def diffs(self, outcomes: list[Outcome], remaining: list[Finding], changed: Tally) -> None:
        from loaderlint.report import diff

        pairs = [
            (Document(path, change.before), Document(path, change.after))
            for path, _, change, _ in outcomes
            if change
        ]
        if self.output_file:
            _save(self.output_file, b"".join(diff.as_patch(*pair) for pair in pairs))
        elif (colour := wants_colour()) or sys.stdout.isatty():
            text = "".join(diff.for_terminal(*pair, colour) for pair in pairs)
            click.echo(text, nl=False, color=colour)
        else:
            click.echo(b"".join(diff.as_patch(*pair) for pair in pairs), nl=False)
        if not self.quiet:
            verb = "Would suppress" if self.is_silencing else "Would fix"
            hints = summary.fix_hints(remaining, unsafe_fixes=self.settings.unsafe_fixes)
            lines = [*changed.lines(verb), *hints, *summary.withheld_hint(remaining)]
            click.echo("\n".join(lines), err=True)


def _save(path: str, data: bytes) -> None:
    try:
        os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
        with open(path, "wb") as file:
            file.write(data)
    except OSError as error:
        raise UsageError(f"{path}: not written: {error.strerror}") from error
