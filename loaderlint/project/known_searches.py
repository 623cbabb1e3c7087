"""Which files lack a word, kept between runs.

The callers of a function may be in any file that imports it. A commit looks for much the same
names as the last one did, in files that have mostly not changed.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from loaderlint.project.import_table import Entry

_MOST_WORDS = 400


class Searches(NamedTuple):
    digests: dict[str, str]
    """Of the files that were searched. Their order numbers them."""
    lacking: dict[str, str]
    """For each word a hexadecimal number, with the bit of each file that lacks it set."""


class KnownSearches:
    def __init__(self, entries: Mapping[str, Entry], read: Callable[[], Searches]) -> None:
        self._entries = entries
        self._read = read
        self.is_changed = False

    def holding(
        self, word: str, paths: Iterable[str], holds: Callable[[str], bool]
    ) -> Iterator[str]:
        """`holds` is asked of each file that is not known to lack the word."""
        numbers, lacking = self._known
        for path in paths:
            bit = 1 << numbers.setdefault(path, len(numbers))
            if lacking.get(word, 0) & bit:
                continue
            if holds(path):
                yield path
            else:
                lacking[word] = lacking.get(word, 0) | bit
                self.is_changed = True

    def dump(self) -> Searches:
        numbers, lacking = self._known
        digests = {path: self._digest(path) for path in numbers}
        latest = list(lacking.items())[-_MOST_WORDS:]
        return Searches(digests, {word: f"{bits:x}" for word, bits in latest})

    @cached_property
    def _known(self) -> tuple[dict[str, int], dict[str, int]]:
        """Each file's number, and each word's bits less those of the files that have changed."""
        digests, lacking = self._read()
        numbers = {path: number for number, path in enumerate(digests)}
        changed = sum(1 << numbers[p] for p, old in digests.items() if self._digest(p) != old)
        return numbers, {word: int(bits, 16) & ~changed for word, bits in lacking.items()}

    def _digest(self, path: str) -> str:
        entry = self._entries.get(path)
        return entry.digest if entry else ""
