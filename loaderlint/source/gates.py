"""A rule's gate, compiled: which words and patterns a block must hold to be worth parsing."""

import re
from functools import cache
from typing import NamedTuple

from loaderlint.source.blocks import Block

# Many terms hold one of these, so one search of a file rules them all out.
_STEMS = (
    *("oader", "next", "Distributed", "Random", "worker"),
    *("list(", "sum(", "cat", "stack", "append"),
)
# A larger file is mostly data, in which a pattern may be slow and blanking strings is quick.
_LONGEST_SEARCHED = 200_000


class Choice(NamedTuple):
    """One entry of a gate. A block passes if it holds all of it."""

    words: tuple[str, ...]
    terms: tuple[str, ...]
    """The words and the parts of words. Longest first, as those are likely to be the rarest."""
    patterns: tuple[str, ...]
    needs: tuple[str, ...]
    """What to look for in a whole file first, in that order."""
    file_patterns: tuple[str, ...]
    """What a file must match as it is written, before it is worth splitting into blocks."""

    def mentions(self, name: str) -> bool:
        return any(term == name if term in self.words else term in name for term in self.terms)

    def passes(self, block: Block) -> bool:
        text = block.text
        for term in self.terms:
            if term not in text:
                return False
        return all(map(block.has, self.words)) and all(map(block.matches, self.patterns))

    def passes_as(self, block: Block, renamed: dict[str, str]) -> bool:
        """`renamed` lets `import DataLoader as DL` count for each `DL`."""
        originals = [old for new, old in renamed.items() if block.has(new)]
        if not originals:
            return self.passes(block)
        text = " ".join([block.text, *originals])
        has_words = all(word in originals or block.has(word) for word in self.words)
        has_terms = has_words and all(term in text for term in self.terms)
        return has_terms and all(map(block.matches, self.patterns))


def file_matches(pattern: str, text: str) -> bool:
    """Whether the pattern may be found in a file's text."""
    if len(text) > _LONGEST_SEARCHED:
        return True
    # With this, a newline can stand for `^`, and is searched for many times faster.
    return re.search(pattern, f"\n{text}") is not None


@cache
def choices_of(gate: tuple[str, ...]) -> list[Choice]:
    return [_choice(entry.split()) for entry in gate]


def _choice(listed: list[str]) -> Choice:
    terms = [term.removeprefix("*") for term in listed if term[0] not in "~?"]
    terms.sort(key=len, reverse=True)
    stems = [stem for stem in _STEMS if any(stem in term for term in terms)]
    return Choice(
        tuple(term for term in listed if term[0] not in "*~?"),
        tuple(terms),
        tuple(term[1:] for term in listed if term[0] == "~"),
        tuple(dict.fromkeys([*stems, *terms])) or ("",),
        tuple(term[1:] for term in listed if term[0] == "?"),
    )
