"""Path patterns in the syntax of `.gitignore`."""

import os
import re
from collections.abc import Iterable
from functools import cached_property

_LITERAL = re.compile(r"\[[^\]]*\]|\\.|[*?/]")


class Patterns:
    """Patterns relative to a folder. Most never match, and those are never compiled."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self.folder = folder
        self.lines = tuple(line for line in lines if line.strip() and not line.startswith("#"))
        self._compiled: dict[str, tuple[re.Pattern[str], bool] | None] = {}

    def verdict(self, path: str, is_folder: bool = False) -> bool | None:
        """True where the last matching pattern selects the path, False where it is negated."""
        if not self.lines:
            return None
        prefix = self.folder.rstrip(os.sep) + os.sep
        relative = path.removeprefix(prefix).replace(os.sep, "/") + "/" * is_folder
        for needle, line in self._needles:
            if needle in relative and (compiled := self._compile(line)):
                regex, selects = compiled
                if regex.search(relative):
                    return selects
        return None

    def matches(self, path: str, is_folder: bool = False) -> bool:
        return bool(self.verdict(path, is_folder))

    @cached_property
    def _needles(self) -> list[tuple[str, str]]:
        """Last line first, each with the longest text that any match must contain."""
        return [
            (max(_LITERAL.split(line.strip().removeprefix("!")), key=len), line)
            for line in reversed(self.lines)
        ]

    def _compile(self, line: str) -> tuple[re.Pattern[str], bool] | None:
        if line not in self._compiled:
            from pathspec import GitIgnoreSpec

            self._compiled[line] = None
            try:
                for pattern in GitIgnoreSpec.from_lines([line]).patterns:
                    if (regex := getattr(pattern, "regex", None)) is not None:
                        self._compiled[line] = (regex, bool(pattern.include))
            except (ValueError, re.error):
                pass  # Git skips a malformed pattern too.
        return self._compiled[line]
