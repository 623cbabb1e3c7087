"""`loaderlint server`."""

import gc
import sys
from contextlib import redirect_stdout
from importlib.util import find_spec
from typing import Any

import click

from loaderlint.cli.options import session_options, settings_options
from loaderlint.engine.errors import UsageError


@click.command()
@settings_options
@click.option("--stdio", is_flag=True, hidden=True, expose_value=False)  # Some clients pass it.
def server(**given: Any) -> None:
    """Run the language server, on standard input and output."""
    options = session_options(given)
    if find_spec("pygls") is None:
        raise UsageError(
            "the language server needs the `server` extra:"
            " run `pip install '.[server]'` in loaderlint's checkout"
        )
    from loaderlint.server.protocol import Server

    # A check makes many objects and few cycles; collecting as usual doubles some checks' time.
    gc.freeze()
    gc.set_threshold(100_000)
    channel = sys.stdout.buffer
    # Whatever a plugin prints would corrupt the protocol.
    with redirect_stdout(sys.stderr):
        Server(options).start_io(sys.stdin.buffer, channel)
