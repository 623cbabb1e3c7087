"""The path patterns of `exclude` and `per-file-ignores`. They match as Ruff's do."""

import fnmatch
import os
import re
from collections.abc import Iterable, Iterator
from functools import cached_property

from loaderlint.engine.errors import UsageError
from loaderlint.project.discovery import ancestors, is_within

MOST_EXPANSIONS = 1000

_CHOICES = re.compile(r"\{([^{},]*+,[^{}]*+)\}")
_REPEATED_ANY_FOLDERS = re.compile(r"(?:^|(?<=/))(?:\*\*/)++")
_ANY_FOLDERS = re.compile(r"(?:^|(?<=/))\*\*/")


class Globs:
    """Each pattern is tried on the path from a folder, and on the last name alone."""

    def __init__(self, folder: str, patterns: Iterable[str]) -> None:
        self._folder = folder
        self._patterns = tuple(pattern.replace("\\", "/").strip() for pattern in patterns)

    def matches(self, path: str) -> bool:
        """Whether a pattern names this very file or folder."""
        if not self._patterns:
            return False
        return bool(self._paths.match(path) or self._names.match(os.path.basename(path)))

    def covers(self, path: str) -> bool:
        """Whether the path matches, or a folder that holds it."""
        return self.matches(path) or any(
            self.matches(above) if is_within(above, self._folder) else self._paths.match(above)
            for above in ancestors(os.path.dirname(path))
            if not is_within(self._folder, above)
        )

    @cached_property
    def _paths(self) -> re.Pattern[str]:
        # The folder's own name may hold characters that mean something in a pattern.
        folder = re.sub(r"[*?[]", r"[\g<0>]", self._folder)
        return _any_of(
            os.path.normpath(os.path.join(folder, os.path.expanduser(glob)))
            for glob in self._globs()
        )

    @cached_property
    def _names(self) -> re.Pattern[str]:
        return _any_of(glob.rstrip("/") for glob in self._globs())

    def _globs(self) -> Iterator[str]:
        for pattern in filter(None, self._patterns):
            yield from _expanded(pattern)
            if "[" in pattern:
                yield pattern.replace("[", "[[]")


def _expanded(pattern: str) -> Iterator[str]:
    """`fnmatch` knows neither `{a,b}`, nor that `**/` may stand for no folder at all."""
    pending, made = [_REPEATED_ANY_FOLDERS.sub("**/", pattern)], 1
    while pending:
        text = pending.pop()
        if found := _CHOICES.search(text):
            choices = found[1].split(",")
        elif found := _ANY_FOLDERS.search(text):
            choices = ["", "*/"]
        else:
            yield text
            continue
        if (made := made + len(choices) - 1) > MOST_EXPANSIONS:
            raise UsageError(
                f"the pattern `{pattern[:100]}` has more than {MOST_EXPANSIONS:,} combinations"
                " of `{a,b}` and `**/`"
            )
        pending += (text[: found.start()] + choice + text[found.end() :] for choice in choices)


def _any_of(globs: Iterable[str]) -> re.Pattern[str]:
    return re.compile("|".join(map(fnmatch.translate, globs)) or "(?!)")
