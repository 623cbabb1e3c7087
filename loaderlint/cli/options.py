"""The options that choose settings and rules, shared by the commands that check code."""

import os
import sys
from collections.abc import Callable, Iterable
from typing import Any, TextIO, TypeVar

import click

from loaderlint.engine.errors import UsageError
from loaderlint.engine.session import Options
from loaderlint.engine.settings import Selection

F = TypeVar("F", bound=Callable[..., Any])

_SHARED = (
    click.option(
        "--select",
        multiple=True,
        metavar="RULES",
        help="Run only these: codes, prefixes, names or ALL.",
    ),
    click.option("--extend-select", multiple=True, metavar="RULES", help="Run these as well."),
    click.option("--ignore", multiple=True, metavar="RULES", help="Do not run these."),
    click.option("--config", type=click.Path(), metavar="FILE", help="Use this settings file."),
    click.option("--isolated", is_flag=True, help="Ignore all settings files."),
    click.option("-n", "--no-cache", is_flag=True, help="Neither read nor write the cache."),
)


def settings_options(command: F) -> F:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def session_options(given: dict[str, Any]) -> Options:
    """Takes the values of `settings_options` out of a command's keyword arguments."""
    config, isolated = given.pop("config"), given.pop("isolated")
    if config and isolated:
        raise UsageError("--config and --isolated cannot be used together")
    select = given.pop("select")
    selection = Selection(
        "the command line",
        comma_separated(select) if select else None,
        comma_separated(given.pop("extend_select")),
        comma_separated(given.pop("ignore")),
    )
    return Options(config, isolated, not given.pop("no_cache"), selection)


def comma_separated(values: Iterable[str]) -> tuple[str, ...]:
    return tuple(part.strip() for value in values for part in value.split(",") if part.strip())


def wants_colour(stream: TextIO | None = None) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "0") not in ("", "0"):
        return True
    return (stream or sys.stdout).isatty() and os.environ.get("TERM") != "dumb"
