"""What `validate` and `profile` share: naming the program, progress, and printing the report."""

import json
import os
import shlex
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NoReturn, TextIO

import click
from rich.console import Console
from rich.text import Text

from loaderlint.cli.options import F, session_options, wants_colour
from loaderlint.engine.errors import UsageError
from loaderlint.engine.session import Session
from loaderlint.report.terminal import printable
from loaderlint.runtime.launcher import Launcher
from loaderlint.runtime.layout import Block, Line, print_blocks
from loaderlint.runtime.markdown import render_markdown
from loaderlint.runtime.page import render_page
from loaderlint.runtime.probe.isolation.settings import Protection
from loaderlint.runtime.program import Program, parse_program
from loaderlint.runtime.protection import Policy, advice_on_failure, describe
from loaderlint.runtime.signals import interrupting
from loaderlint.runtime.trials import ProgramError, Progress
from loaderlint.source.errors import UnwritableError
from loaderlint.source.writing import write_atomically

# Options after the program's name are the program's own.
COMMAND_SETTINGS = {"allow_interspersed_args": False}

_WIDTH_OF_A_FILE = 200
_DISCARDED = "Its outputs are discarded, and trackers and uploads are off."
_FATES = {
    Protection.OVERLAY: _DISCARDED,
    Protection.SANDBOX: _DISCARDED,
    Protection.REDIRECT: (
        "What it writes from Python is discarded, but other writes reach your files."
        " Trackers and uploads are off."
    ),
    Protection.NONE: "Its writes reach your files. Trackers and uploads are off.",
}
_OPTIONS = (
    click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND..."),
    click.option(
        "--output-format",
        type=click.Choice(["full", "json", "markdown"]),
        help="How to print the report.",
    ),
    click.option(
        "--html",
        type=click.Path(dir_okay=False),
        metavar="FILE",
        help="Also write the report as a page with charts.",
    ),
    click.option("--python", metavar="PATH", help="The interpreter that runs the program."),
    click.option(
        "--batch-size",
        type=click.IntRange(1),
        metavar="N",
        help="For a function that returns a dataset (default: 64).",
    ),
    click.option("--device", help="For a function: copy each batch there, as part of the wait."),
    click.option(
        "--allow-writes",
        is_flag=True,
        help="Run the program even where its writes cannot be kept from your files.",
    ),
    click.option(
        "--protection",
        type=click.Choice([each.value for each in Protection]),
        help="How to keep its writes from your files (default: the best that works here).",
    ),
)


def program_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def take_program(given: dict[str, Any]) -> Program:
    """Takes the program out of a command's keyword arguments."""
    try:
        os.getcwd()
    except OSError as error:
        raise UsageError(f"the working directory cannot be used: {error.strerror}") from None
    options = {name: given.pop(name) for name in ("python", "batch_size", "device")}
    return parse_program(given.pop("words"), **options)


def take_policy(given: dict[str, Any]) -> Policy:
    """Takes what concerns the program's writes out of a command's keyword arguments."""
    wanted = given.pop("protection")
    return Policy(wanted and Protection(wanted), given.pop("allow_writes"), _ask)


def _ask(question: str) -> bool:
    is_terminal = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
    return is_terminal and click.confirm(question, err=True)


def checked_session(given: dict[str, Any], html: str | None) -> Session:
    """Mistakes in the options are reported now, not after minutes of measuring."""
    if html and not os.path.isdir(os.path.dirname(html) or "."):
        raise UsageError(f"{html}: there is no such folder")
    # A cache would be a new folder in the project, and saves nothing beside the runs.
    session = Session(replace(session_options(given), use_cache=False))
    session.settings_in(os.getcwd()).rules(session.catalogue())
    return session


@contextmanager
def launching(program: Program, policy: Policy | None, what: str) -> Iterator[Launcher]:
    """`what` says what is done with the program. With no policy, it is the user's own run."""
    with interrupting(), Launcher(program, policy, relay) as launcher:
        if protection := launcher.protection:
            command = printable(shlex.join(program.typed))
            click.echo(f"This runs `{command}` {what}. {_FATES[protection]}", err=True)
        try:
            yield launcher
        except ProgramError as error:
            relay(error.output)
            raise UsageError(with_advice(str(error), launcher, error.output)) from error


def with_advice(failure: str, launcher: Launcher, output: str | None = None) -> str:
    """Adds what to try if the protection may be why the program failed."""
    advice = launcher.protection and advice_on_failure(launcher.protection, output)
    return f"{failure}. {advice}" if advice else failure


def relay(output: str) -> None:
    if output:
        click.echo(output.rstrip("\n"), err=True)


@contextmanager
def showing_progress() -> Iterator[Progress]:
    console = _console(sys.stderr)
    if not sys.stderr.isatty():
        yield lambda message: click.echo(message, err=True)
        return
    # Seldom redrawn, as it shares the machine with what is being timed.
    with console.status("", refresh_per_second=4) as status:
        yield lambda message: status.update(Text(message))


def with_protection(
    protection: Protection | None, data: dict[str, Any], blocks: Iterable[Block]
) -> tuple[dict[str, Any], list[Block]]:
    """A report that says which protection was used, below its command and hardware."""
    shown = list(blocks)
    if protection:
        shown.insert(
            2, Line(describe(protection), "quiet" if protection.contains_writes else "bad")
        )
    return data | {"protection": protection and protection.value}, shown


def print_report(output_format: str | None, data: object, blocks: Iterable[Block]) -> None:
    if output_format == "json":
        click.echo(json.dumps(data, indent=2))
    elif output_format == "markdown":
        title = f"loaderlint {click.get_current_context().info_name}"
        click.echo(render_markdown(title, blocks), nl=False)
    else:
        print_blocks(_console(sys.stdout), blocks)


def write_page(path: str | None, title: str, blocks: Iterable[Block]) -> list[str]:
    """Returns why it could not be written, if so."""
    try:
        if path:
            write_atomically(path, render_page(title, blocks).encode())
    except UnwritableError as error:
        return [f"{path}: not written: {error}"]
    return []


def finish(errors: list[str], status: int) -> NoReturn:
    for error in errors:
        click.echo(f"loaderlint: {printable(error)}", err=True)
    sys.exit(2 if errors else status)


def _console(stream: TextIO) -> Console:
    colour = wants_colour(stream)
    return Console(
        file=stream,
        color_system="standard" if colour else None,
        force_terminal=colour or None,
        width=None if stream.isatty() else _WIDTH_OF_A_FILE,
    )
