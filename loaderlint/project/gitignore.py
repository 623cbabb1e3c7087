"""Path patterns in the syntax of `.gitignore`.

Git itself may be missing, or refuse a checkout that another user owns, as in many containers.
pathspec differs from git where a pattern is negated.
"""

import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

_ESCAPED = re.compile(r"\\(.)")
_TRAILING_SPACES = re.compile(r"(?<!\\) +$")
_WILDCARD = re.compile(r"\[[^\]]*\]+|[*?/]")
_ENDING = re.compile(r"\[(\w+)\]$|[^*?\[\]]*$")


class _Pattern(NamedTuple):
    needle: str
    """The longest text that any match must contain."""
    endings: tuple[str, ...]
    """Any match ends in one of these."""
    parts: list[str]
    only_folders: bool
    selects: bool


class Patterns:
    """Patterns relative to a folder. Plain searches rule out nearly all of them for a path."""

    def __init__(self, folder: str, lines: Iterable[str]) -> None:
        self._prefix = folder.rstrip(os.sep) + os.sep
        kept = [line for line in lines if line.strip() and not line.startswith("#")]
        self._all = [_pattern(line) for line in reversed(kept)]
        self._open_ended = [each for each in self._all if "" in each.endings]
        self._endings = tuple({end for each in self._all for end in each.endings if end})

    def verdict(self, path: str, is_folder: bool) -> bool | None:
        """True where the last matching pattern selects the path, False where it is negated.

        What a pattern says of the folders above the path does not count.
        """
        relative = path.removeprefix(self._prefix)
        for each in self._all if path.endswith(self._endings) else self._open_ended:
            if each.needle in relative and path.endswith(each.endings):
                is_of_its_kind = is_folder or not each.only_folders
                if is_of_its_kind and _matches(each.parts, relative.split(os.sep)):
                    return each.selects
        return None


def _pattern(line: str) -> _Pattern:
    text = _TRAILING_SPACES.sub("", line).removeprefix("!").replace("[^", "[!")
    text = _ESCAPED.sub(lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], text)
    only_folders = text.endswith("/")
    text = text.removesuffix("/")
    parts = text.removeprefix("/").split("/") if "/" in text else ["**", text]
    if parts[-1] == "**":
        parts.append("*")
    ending = _ENDING.search(parts[-1])
    endings = tuple(ending[1] or [ending[0]]) if ending else ("",)
    needle = max(_WILDCARD.split(text), key=len)
    return _Pattern(needle, endings, parts, only_folders, not line.startswith("!"))


def _matches(parts: Sequence[str], names: Sequence[str]) -> bool:
    if not fnmatchcase(names[-1], parts[-1]):
        return False
    # How many of the folders the parts so far can stand for.
    taken = {0}
    last = len(names) - 1
    for part in parts[:-1]:
        if part == "**" and taken:
            taken = set(range(min(taken), last + 1))
        else:
            taken = {at + 1 for at in taken if at < last and fnmatchcase(names[at], part)}
    return last in taken
