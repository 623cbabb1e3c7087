"""Gates: the words that a block must hold to be worth parsing. `Rule.gate` gives the form."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from loaderlint.source.blocks import Block


class GateEntry(NamedTuple):
    """One string of a gate. A block passes if it holds all of its words."""

    terms: tuple[str, ...]
    """The whole names, and the parts of names."""
    names: tuple[str, ...]
    pieces: tuple[str, ...]
    """The terms, split at their dots. A file that lacks one has no block that passes."""

    def passes(self, block: Block, imported: Sequence[str]) -> bool:
        """`imported` is what the block's imported names stand for, which counts as part of it."""
        text = " ".join([block.text, *imported]) if imported else block.text
        has_terms = all(map(text.__contains__, self.terms))
        return has_terms and all(name in imported or block.has(name) for name in self.names)


@cache
def entries_of(gate: tuple[str, ...]) -> list[GateEntry]:
    """Split a gate's strings into their words."""
    return [
        GateEntry(
            tuple(word.removeprefix("*") for word in words),
            tuple(word for word in words if not word.startswith("*")),
            tuple(piece for word in words for piece in word.removeprefix("*").split(".")),
        )
        for words in map(str.split, gate)
    ]
