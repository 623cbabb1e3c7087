"""The `loaderlint` command."""

import contextlib
import gc
import os
import sys
from importlib import import_module
from typing import Any

import click

from loaderlint import __version__
from loaderlint.engine.errors import UsageError
from loaderlint.report.terminal import printable

COMMANDS = ("check", "validate", "profile", "rule", "server")


class _Commands(click.Group):
    """Imports a command's module only when it is wanted."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = getattr(import_module(f"loaderlint.cli.{cmd_name}"), cmd_name)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            message = "\n".join(map(printable, str(error).split("\n")))
            click.echo(f"loaderlint: {message}", err=True)
            ctx.exit(2)
        except KeyboardInterrupt:
            ctx.exit(130)
        except BrokenPipeError:
            # The reader, such as `head`, has had enough. This keeps the last flush quiet too.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            ctx.exit(1)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, "-V", "--version", message="loaderlint %(version)s")
def main() -> None:
    """Find what makes a PyTorch data pipeline slow or silently wrong, and fix it."""
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(AttributeError, ValueError):
            stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]


def run() -> None:
    """The entry point of the process."""
    if sys.argv[1:2] == ["check"]:
        # It collects by itself when that pays; imports alone would set off many searches.
        gc.disable()
    try:
        main()
    finally:
        # Otherwise Python searches every tree and module for garbage just before it exits.
        gc.freeze()
