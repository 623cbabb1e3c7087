"""A rule's gate, compiled: which words and patterns a block must hold to be worth parsing."""

import re
from functools import cache
from typing import NamedTuple

from loaderlint.source.blocks import Block


class Choice(NamedTuple):
    """One entry of a gate. A block passes if it holds all of it."""

    words: tuple[str, ...]
    terms: tuple[str, ...]
    """The words and the parts of words. Longest first, as those are likely to be the rarest."""
    patterns: tuple[str, ...]

    def mentions(self, name: str) -> bool:
        return any(term == name if term in self.words else term in name for term in self.terms)

    def passes(self, block: Block) -> bool:
        text = block.text
        for term in self.terms:
            if term not in text:
                return False
        return all(map(block.has, self.words)) and self._has_patterns(text)

    def passes_as(self, block: Block, renamed: dict[str, str]) -> bool:
        """`renamed` lets `import DataLoader as DL` count for each `DL`."""
        originals = [old for new, old in renamed.items() if block.has(new)]
        if not originals:
            return self.passes(block)
        text = " ".join([block.text, *originals])
        has_words = all(word in originals or block.has(word) for word in self.words)
        return has_words and all(t in text for t in self.terms) and self._has_patterns(block.text)

    def _has_patterns(self, text: str) -> bool:
        return all(_compiled(pattern).search(text) for pattern in self.patterns)


@cache
def choices_of(gate: tuple[str, ...]) -> list[Choice]:
    return [_choice(entry.split()) for entry in gate]


def _choice(listed: list[str]) -> Choice:
    terms = [term.removeprefix("*") for term in listed if term[0] != "~"]
    return Choice(
        tuple(term for term in listed if term[0] not in "*~"),
        tuple(sorted(terms, key=len, reverse=True)),
        tuple(term[1:] for term in listed if term[0] == "~"),
    )


_compiled = cache(re.compile)
