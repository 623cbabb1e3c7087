"""Finds and reads settings files."""

import os
import re
from collections.abc import Collection
from dataclasses import replace
from typing import Any

from loaderlint.analysis.project import Vocabulary
from loaderlint.engine.errors import UsageError, suggestion
from loaderlint.engine.finding import Severity
from loaderlint.engine.settings import Selection, Settings
from loaderlint.source.decoding import decode
from loaderlint.source.discovery import display_path
from loaderlint.source.errors import UnreadableError
from loaderlint.source.newlines import normalise
from loaderlint.source.patterns import Patterns

FORMAT_VERSION = 1
FILE_NAMES = ("loaderlint.toml", ".loaderlint.toml", "pyproject.toml")
OUTPUT_FORMATS = ("full", "concise", "json")
KEYS = (
    *("version", "select", "extend-select", "ignore", "per-file-ignores", "exclude"),
    *("extend-exclude", "force-exclude", "respect-gitignore", "fail-on", "fix", "unsafe-fixes"),
    *("output-format", "max-load-size", "start-method", "loader-factories", "dataset-bases"),
)
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])(i?))?B?\s*", re.IGNORECASE)


def settings_in(folder: str) -> Settings | None:
    """The settings that this very folder holds."""
    for name in FILE_NAMES:
        path = os.path.join(folder, name)
        if os.path.isfile(path) and (table := _table(path)) is not None:
            return parse_settings(table, display_path(path), folder)
    return None


def settings_from(option: str) -> Settings:
    """What `--config` names. Its patterns are relative to the working directory, as in Ruff."""
    if not os.path.isfile(option):
        raise UsageError(f"--config: there is no file {option}")
    return parse_settings(_table(option) or {}, option, os.getcwd())


def parse_settings(table: dict[str, Any], origin: str, folder: str) -> Settings:
    read = _Reader(table, origin)
    version = table.get("version", FORMAT_VERSION)
    if version != FORMAT_VERSION or isinstance(version, bool):
        raise UsageError(
            f"{origin}: `version` is {version!r}, but this loaderlint reads settings of version"
            f" {FORMAT_VERSION}. A newer loaderlint may read them."
        )
    for key in table:
        if key not in KEYS:
            raise UsageError(f"{origin}: `{key}` is not a setting.{suggestion(key, KEYS)}")
    select = read.strings("select") if "select" in table else None
    defaults = Settings()
    return replace(
        defaults,
        selections=(
            Selection(origin, select, read.strings("extend-select"), read.strings("ignore")),
        ),
        per_file_ignores=tuple(
            (path_patterns(folder, [pattern]), Selection(origin, ignore=selectors))
            for pattern, selectors in read.lists("per-file-ignores").items()
        ),
        exclude=(path_patterns(folder, read.strings("exclude") + read.strings("extend-exclude")),),
        force_exclude=read.flag("force-exclude", defaults.force_exclude),
        respect_gitignore=read.flag("respect-gitignore", defaults.respect_gitignore),
        fail_on=Severity(read.choice("fail-on", [*map(str, Severity)]) or defaults.fail_on),
        fix=read.flag("fix", defaults.fix),
        unsafe_fixes=read.flag("unsafe-fixes", defaults.unsafe_fixes),
        output_format=read.choice("output-format", OUTPUT_FORMATS) or defaults.output_format,
        max_load_size=read.size("max-load-size", defaults.max_load_size),
        start_method=read.choice("start-method", ("fork", "spawn", "forkserver")),
        vocabulary=Vocabulary(read.strings("loader-factories"), read.strings("dataset-bases")),
    )


def path_patterns(folder: str, patterns: Collection[str]) -> Patterns:
    """Also takes `./name` and absolute paths, which `.gitignore` does not."""
    inside = re.compile(rf"^(!?)(?:\.|{re.escape(folder)})/")
    lines = [inside.sub(r"\1/", pattern) for pattern in patterns]
    is_inverted = len(lines) == 1 and lines[0].startswith("!")
    return Patterns(folder, ["*", *lines] if is_inverted else lines)


def _table(path: str) -> dict[str, Any] | None:
    """None for a `pyproject.toml` that does not configure loaderlint."""
    shown = display_path(path)
    try:
        with open(path, "rb") as file:
            text = normalise(decode(file.read()).text)
    except (OSError, UnreadableError) as error:
        raise UsageError(f"{shown}: {getattr(error, 'strerror', error)}") from error
    is_shared = os.path.basename(path) == "pyproject.toml"
    if is_shared and "loaderlint" not in text:
        return None
    import tomllib

    try:
        content = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{shown}: it is not valid TOML: {error}") from error
    tools = content.get("tool")
    table = tools.get("loaderlint") if isinstance(tools, dict) else None
    if table is not None and not isinstance(table, dict):
        raise UsageError(f"{shown}: `tool.loaderlint` must be a table")
    return table if is_shared or table is not None else content


class _Reader:
    def __init__(self, table: dict[str, Any], origin: str) -> None:
        self._table = table
        self._origin = origin

    def strings(self, key: str) -> tuple[str, ...]:
        value = self._table.get(key, [])
        if not isinstance(value, list) or not all(isinstance(each, str) for each in value):
            raise self._wrong(key, "a list of strings")
        return tuple(value)

    def lists(self, key: str) -> dict[str, tuple[str, ...]]:
        value = self._table.get(key, {})
        if not isinstance(value, dict):
            raise self._wrong(key, "a table of lists")
        return {each: _Reader(value, f"{self._origin}: {key}").strings(each) for each in value}

    def flag(self, key: str, default: bool) -> bool:
        value = self._table.get(key, default)
        if not isinstance(value, bool):
            raise self._wrong(key, "true or false")
        return value

    def choice(self, key: str, choices: Collection[str]) -> str | None:
        value = self._table.get(key)
        if value is None or (isinstance(value, str) and value in choices):
            return value
        raise self._wrong(key, f"one of {', '.join(choices)}", suggestion(str(value), choices))

    def size(self, key: str, default: int) -> int:
        value = self._table.get(key, default)
        if found := _SIZE.fullmatch(str(value)):
            power = " KMGT".index((found[2] or " ").upper())
            return int(float(found[1]) * (1024 if found[3] else 1000) ** power)
        raise self._wrong(key, 'a number of bytes, or a size such as "256 MiB"')

    def _wrong(self, key: str, expected: str, hint: str = "") -> UsageError:
        return UsageError(
            f"{self._origin}: `{key}` must be {expected}, not {self._table[key]!r}.{hint}"
        )
