"""A rule's gate, compiled: which words and patterns a block must hold to be worth parsing."""

import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from loaderlint.source.blocks import Block


class Choice(NamedTuple):
    """One entry of a gate. A block passes if it holds all of it."""

    words: frozenset[str]
    parts: tuple[str, ...]
    patterns: tuple[str, ...]

    def may_be_in(self, words: set[str], has_part: Callable[[str], bool]) -> bool:
        return self.words <= words and all(map(has_part, self.parts))

    def mentions(self, name: str) -> bool:
        return name in self.words or any(part in name for part in self.parts)

    def has_words_in(self, block: Block, renamed: dict[str, str]) -> bool:
        """`renamed` lets `import DataLoader as DL` count for each `DL`."""
        # Splitting a block into words costs more than ruling it out by its text.
        if not (renamed or all(word in block.text for word in (*self.words, *self.parts))):
            return False
        words, text = block.words, block.text
        if renamed and (aliased := [renamed[name] for name in words.intersection(renamed)]):
            words, text = words.union(aliased), " ".join([text, *aliased])
        return self.may_be_in(words, text.__contains__)

    def has_patterns_in(self, block: Block) -> bool:
        return all(_compiled(pattern).search(block.text) for pattern in self.patterns)


@cache
def choices_of(gate: tuple[str, ...]) -> list[Choice]:
    return [_choice(entry.split()) for entry in gate]


def _choice(listed: list[str]) -> Choice:
    return Choice(
        frozenset(term for term in listed if term[0] not in "*~"),
        tuple(term[1:] for term in listed if term[0] == "*"),
        tuple(term[1:] for term in listed if term[0] == "~"),
    )


_compiled = cache(re.compile)
