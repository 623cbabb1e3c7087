"""What `validate` and `profile` share: naming the program, progress, and printing the report."""

import json
import os
import shlex
import signal
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn, TextIO

import click
from rich.console import Console
from rich.text import Text

from loaderlint.cli.options import F, session_options, wants_colour
from loaderlint.engine.errors import UsageError
from loaderlint.engine.session import Session
from loaderlint.report.terminal import printable
from loaderlint.runtime.launcher import Launcher
from loaderlint.runtime.layout import Block, print_blocks
from loaderlint.runtime.page import render_page
from loaderlint.runtime.program import Program, parse_program
from loaderlint.runtime.trials import ProgramError, Progress
from loaderlint.source.errors import UnwritableError
from loaderlint.source.writing import write_atomically

# Options after the program's name are the program's own.
COMMAND_SETTINGS = {"allow_interspersed_args": False}

_WIDTH_OF_A_FILE = 200
_OPTIONS = (
    click.argument("words", nargs=-1, type=click.UNPROCESSED, metavar="-- COMMAND..."),
    click.option(
        "--output-format", type=click.Choice(["full", "json"]), help="How to print the report."
    ),
    click.option(
        "--html",
        type=click.Path(dir_okay=False),
        metavar="FILE",
        help="Also write the report as a page with charts.",
    ),
    click.option("--python", metavar="PATH", help="The interpreter for a script or function."),
    click.option(
        "--batch-size",
        type=click.IntRange(1),
        metavar="N",
        help="For a function that returns a dataset (default: 64).",
    ),
    click.option("--device", help="For a function: copy each batch there, as part of the wait."),
)


def program_options(command: F) -> F:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def take_program(given: dict[str, Any]) -> Program:
    """Takes the program out of a command's keyword arguments."""
    options = {name: given.pop(name) for name in ("python", "batch_size", "device")}
    return parse_program(given.pop("words"), **options)


def checked_session(given: dict[str, Any], html: str | None) -> Session:
    """Mistakes in the options are reported now, not after minutes of measuring."""
    if html and not os.path.isdir(os.path.dirname(html) or "."):
        raise UsageError(f"{html}: there is no such folder")
    session = Session(session_options(given))
    session.settings_in(os.getcwd()).rules(session.catalogue())
    return session


@contextmanager
def launching(program: Program) -> Iterator[Launcher]:
    """The program has a session of its own, so it must be ended when loaderlint is."""
    names = ("SIGTERM", "SIGHUP") if threading.current_thread() is threading.main_thread() else ()
    numbers = [getattr(signal, name) for name in names if hasattr(signal, name)]
    previous = {
        number: signal.signal(number, signal.default_int_handler)
        for number in numbers
        if signal.getsignal(number) == signal.SIG_DFL
    }
    try:
        with Launcher(program) as launcher:
            yield launcher
    except ProgramError as error:
        relay(error.output)
        raise
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


def announce_repeats(program: Program) -> None:
    click.echo(
        f"This runs `{printable(shlex.join(program.typed))}` several times, side effects included,"
        " and stops each run early. Experiment trackers are turned off.",
        err=True,
    )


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


def print_report(output_format: str | None, data: object, blocks: Iterable[Block]) -> None:
    if output_format == "json":
        click.echo(json.dumps(data, indent=2))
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
