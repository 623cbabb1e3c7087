"""The options that choose settings and rules, shared by the commands that check code."""

import os
import re
import sys
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TextIO, TypeVar

import click

from loaderlint.engine.errors import UsageError
from loaderlint.engine.session import Options
from loaderlint.engine.settings import Selection

F = TypeVar("F", bound=Callable[..., Any])

# A comma between braces belongs to a pattern such as `{old,draft}/*.py`.
_SEPARATOR = re.compile(r",(?![^{}]*\})")


def complete_rules(ctx: click.Context, parameter: click.Parameter, typed: str) -> list[str]:
    """The codes and names that can end a list which is being typed in a shell."""
    from loaderlint.engine.rule_cache import load_catalogue

    before, comma, last = typed.rpartition(",")
    keys = [key for rule in load_catalogue().rules for key in (rule.code, rule.name)]
    return [before + comma + key for key in sorted(keys) if key.startswith(last)]


_rules_option = partial(click.option, multiple=True, metavar="RULES", shell_complete=complete_rules)
_SHARED = (
    _rules_option("--select", help="Run only these: codes, prefixes, names or ALL."),
    _rules_option("--extend-select", help="Run these as well."),
    _rules_option("--ignore", help="Do not run these."),
    click.option(
        "--config",
        multiple=True,
        type=click.Path(readable=False),
        metavar="FILE",
        help="Use this settings file, or override one setting with 'KEY = VALUE'.",
    ),
    click.option("--isolated", is_flag=True, help="Ignore all settings files."),
    click.option("-n", "--no-cache", is_flag=True, help="Neither read nor write the cache."),
)


def settings_options(command: F) -> F:
    for option in reversed(_SHARED):
        command = option(command)
    return command


def session_options(given: dict[str, Any]) -> Options:
    """Takes the values of `settings_options` out of a command's keyword arguments."""
    configs, isolated = given.pop("config"), given.pop("isolated")
    files = [each for each in configs if "=" not in each or os.path.isfile(each)]
    if len(files) > 1:
        raise UsageError("--config can name only one file")
    if files and isolated:
        raise UsageError("--config FILE and --isolated cannot be used together")
    select = given.pop("select")
    if select and not comma_separated(select):
        raise UsageError("--select names no rule")
    selection = Selection(
        "the command line",
        comma_separated(select) if select else None,
        comma_separated(given.pop("extend_select")),
        comma_separated(given.pop("ignore")),
    )
    return Options(
        files[0] if files else None,
        isolated,
        not given.pop("no_cache"),
        selection,
        assignments=tuple(each for each in configs if each not in files),
    )


def comma_separated(values: Iterable[str]) -> tuple[str, ...]:
    parts = (part.strip() for value in values for part in _SEPARATOR.split(value))
    return tuple(filter(None, parts))


def wants_colour(stream: TextIO | None = None) -> bool:
    if os.environ.get("NO_COLOR"):
        return False
    if os.environ.get("FORCE_COLOR", "0") not in ("", "0"):
        return True
    return (stream or sys.stdout).isatty() and os.environ.get("TERM") != "dumb"
