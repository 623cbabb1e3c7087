"""Finds and reads settings files."""

import os
import re
from collections.abc import Collection
from typing import Any

from loaderlint.engine.baseline import Baseline
from loaderlint.engine.errors import UsageError, require_version, suggestion
from loaderlint.engine.finding import Severity
from loaderlint.engine.globs import Globs
from loaderlint.engine.settings import FileIgnores, Selection, Settings
from loaderlint.project.discovery import display_path
from loaderlint.project.project import Vocabulary
from loaderlint.source.decoding import decode_settings
from loaderlint.source.newlines import normalise

FORMAT_VERSION = 1
FILE_NAMES = ("loaderlint.toml", ".loaderlint.toml", "pyproject.toml")
OUTPUT_FORMATS = ("full", "concise", "json", "json-lines", "github", "gitlab", "sarif", "junit")
KEYS = (
    *("version", "select", "extend-select", "ignore", "per-file-ignores", "exclude"),
    *("extend-exclude", "force-exclude", "respect-gitignore", "fail-on", "fix", "unsafe-fixes"),
    *("output-format", "max-load-size", "start-method", "loader-factories", "dataset-bases"),
    "baseline",
)
_START_METHODS = ("fork", "spawn", "forkserver")
_SIZE = re.compile(r"\s*(\d+(?:\.\d+)?)\s*(?:([KMGT])(i?))?B?\s*", re.IGNORECASE)


def settings_in(folder: str) -> Settings | None:
    """The settings that this very folder holds."""
    for name in FILE_NAMES:
        path = os.path.join(folder, name)
        if os.path.isfile(path) and (table := _table(path)) is not None:
            return parse_settings(table, display_path(path), folder)
    return None


def settings_from(option: str) -> Settings:
    """What `--config` names. Its paths are relative to the working directory, as in Ruff."""
    if not os.path.isfile(option):
        raise UsageError(f"--config: there is no file {option}")
    return parse_settings(_table(option) or {}, option, os.getcwd())


def with_assignment(settings: Settings, assignment: str) -> Settings:
    """The settings after `--config 'KEY = VALUE'`."""
    return parse_settings(_toml(assignment, "--config"), "--config", os.getcwd(), settings)


def parse_settings(
    table: dict[str, Any], origin: str, folder: str, base: Settings | None = None
) -> Settings:
    """What the table does not set stays as in `base`."""
    _check_keys(table, origin)
    read = _Reader(table, origin)
    base = base or Settings()
    select = read.strings("select") if "select" in table else None
    selection = Selection(origin, select, read.strings("extend-select"), read.strings("ignore"))
    file_ignores = tuple(
        FileIgnores(
            Globs(folder, [pattern.removeprefix("!")]),
            pattern.startswith("!"),
            Selection(f"{origin}: per-file-ignores", ignore=selectors),
        )
        for pattern, selectors in read.lists("per-file-ignores").items()
    )
    baseline = read.path("baseline", folder)
    return Settings(
        selections=(*base.selections, selection),
        per_file_ignores=file_ignores if "per-file-ignores" in table else base.per_file_ignores,
        exclude=(Globs(folder, read.strings("exclude")),) if "exclude" in table else base.exclude,
        extend_exclude=(*base.extend_exclude, Globs(folder, read.strings("extend-exclude"))),
        force_exclude=read.flag("force-exclude", base.force_exclude),
        respect_gitignore=read.flag("respect-gitignore", base.respect_gitignore),
        fail_on=Severity(read.choice("fail-on", [*map(str, Severity)]) or base.fail_on),
        fix=read.flag("fix", base.fix),
        unsafe_fixes=read.flag("unsafe-fixes", base.unsafe_fixes),
        output_format=read.choice("output-format", OUTPUT_FORMATS) or base.output_format,
        baseline=Baseline(baseline) if baseline else base.baseline,
        max_load_size=read.size("max-load-size", base.max_load_size),
        start_method=read.choice("start-method", _START_METHODS) or base.start_method,
        vocabulary=Vocabulary(
            read.names("loader-factories", base.vocabulary.loader_factories),
            read.names("dataset-bases", base.vocabulary.dataset_bases),
        ),
    )


def _check_keys(table: dict[str, Any], origin: str) -> None:
    require_version(table.get("version", FORMAT_VERSION), FORMAT_VERSION, origin, "settings")
    for key, value in table.items():
        if key not in KEYS:
            is_nested = isinstance(value, dict) and not value.keys().isdisjoint(KEYS)
            hint = " Its keys belong one level up." if is_nested else suggestion(key, KEYS)
            raise UsageError(f"{origin}: `{key}` is not a setting.{hint}")


def _toml(text: str, origin: str) -> dict[str, Any]:
    import tomllib

    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        # Quoted with escapes, the line also gives away an invisible character.
        row = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(row[1]) - 1][:100] if row else ""
        quoted = f": {line!r}" if line else ""
        raise UsageError(f"{origin}: it is not valid TOML: {error}{quoted}") from error


def _table(path: str) -> dict[str, Any] | None:
    """None for a `pyproject.toml` that does not configure loaderlint."""
    shown = display_path(path)
    try:
        with open(path, "rb") as file:
            text = normalise(decode_settings(file.read()))
    except OSError as error:
        raise UsageError(f"{shown}: {error.strerror}") from error
    is_shared = os.path.basename(path) == "pyproject.toml"
    if is_shared and "loaderlint" not in text:
        return None
    content = _toml(text, shown)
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

    def names(self, key: str, default: tuple[str, ...]) -> tuple[str, ...]:
        names = self.strings(key) if key in self._table else default
        if not all(part.isidentifier() for name in names for part in name.split(".")):
            raise self._wrong(key, 'a list of dotted names such as "data.build_loader"')
        return names

    def path(self, key: str, folder: str) -> str | None:
        value = self._table.get(key)
        if value is None:
            return None
        if not isinstance(value, str) or not value or not value.isprintable():
            raise self._wrong(key, "the path of a file")
        return os.path.normpath(os.path.join(folder, os.path.expanduser(value).replace("\\", "/")))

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
