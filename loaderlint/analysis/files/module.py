"""One file's outline. Nothing here needs LibCST until a block is parsed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from loaderlint.analysis.files.gates import Choice, choices_of
from loaderlint.analysis.files.index import digest_of
from loaderlint.source.blocks import Block, outline
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError
from loaderlint.source.imports import Import, scan_imports
from loaderlint.source.masking import words_of

if TYPE_CHECKING:
    import libcst as cst

    from loaderlint.analysis.language.tree import Tree

_ASSIGNMENT = re.compile(r"(\w+)[ \t]*(?::[^=\n]+)?=(?!=)")


class Module:
    def __init__(self, document: Document, spare: dict[str, list[Tree]] | None = None) -> None:
        """`spare` are released trees, by their text, which save parsing an unchanged block."""
        self.spare = spare or {}
        self.document = document
        self.path = document.path
        self.trees: dict[Block, Tree] = {}
        self.parsed_size = 0
        self._by_word: dict[str, list[Block]] = {}
        self._by_gate: dict[tuple[str, ...], list[Block]] = {}
        self.global_bindings: dict[str, list[cst.Name]] = {}
        self.root: cst.Module | None = None
        """Stands for the module's scope, as the parent of every top-level statement."""

    @cached_property
    def digest(self) -> str:
        return digest_of(self.document.data)

    @cached_property
    def blocks(self) -> list[Block]:
        return outline(self.document)

    @cached_property
    def imports(self) -> dict[str, list[Import]]:
        """By the name they bind, wherever in the file they stand. Star imports are under `*`."""
        found = defaultdict(list)
        for statement in scan_imports(self.document.masked.text):
            found[statement.name].append(statement)
        return dict(found)

    @cached_property
    def definitions(self) -> dict[str, list[Block]]:
        """The top-level functions, classes and plain assignments, by name."""
        found = defaultdict(list)
        for block in self.blocks:
            if block.name:
                found[block.name].append(block)
            elif assigned := _ASSIGNMENT.match(self.document.masked.text, block.start):
                found[assigned[1]].append(block)
        return dict(found)

    def blocks_with(self, word: str) -> list[Block]:
        """The top-level blocks that hold this name."""
        if word not in self._by_word:
            is_there = word in self.document.text
            self._by_word[word] = (
                [b for b in self.blocks if word in b.text and word in b.words] if is_there else []
            )
        return self._by_word[word]

    def parts_with(self, word: str) -> Iterator[Block]:
        """Like `blocks_with`, but of a class only the members that hold the name."""
        for block in self.blocks_with(word):
            parts = block.members or [block]
            yield from (part for part in parts if word in part.text and word in part.words)

    def gated(self, gate: Iterable[str], among: Iterable[Block] | None = None) -> list[Block]:
        """The blocks, and members of classes, that pass a rule's gate."""
        key = tuple(gate)
        if key not in self._by_gate:
            self._by_gate[key] = self._passing(choices_of(key))
        if among is None:
            return self._by_gate[key]
        wanted = set(among)
        return [block for block in self._by_gate[key] if (block.owner or block) in wanted]

    def parse(self, block: Block) -> Tree:
        if block not in self.trees:
            from loaderlint.analysis.language.tree import Tree

            self.trees[block] = Tree(self, block)
            self.parsed_size += self.trees[block].size
        return self.trees[block]

    def problem(self, block: Block) -> UnreadableError | None:
        """Why the block cannot be parsed, if it cannot."""
        return self.parse(block).problem

    def is_plain_python(self, block: Block) -> bool:
        """A quick test that spares most blocks a parse just to learn that they have no problem."""
        from loaderlint.source.parsing import is_accepted_by_python

        tree = self.trees.get(block)
        return (tree is not None and not tree.problem) or is_accepted_by_python(
            self.document, block
        )

    def release(self) -> None:
        """Drop the trees and blocks, which must not be used afterwards."""
        if self.trees or self.root is not None:
            from loaderlint.analysis.language.tree import forget

            forget(self)
        self.trees = {}
        self.parsed_size = 0
        # A class and its members point at each other, which would wait for a collection.
        for block in vars(self).pop("blocks", ()):
            vars(block).pop("members", None)
        for derived in ("definitions", "_statements"):
            vars(self).pop(derived, None)
        self._by_word, self._by_gate = {}, {}
        self.global_bindings = {}
        self.root = None

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The original name behind each `import ... as` name."""
        return {
            name: original
            for name, statements in self.imports.items()
            if (original := statements[-1].target.rpartition(".")[2]) != name
        }

    def _passing(self, choices: list[Choice]) -> list[Block]:
        found: set[Block] = set()
        for choice in choices:
            if not choice.may_be_in(self._raw_words, self._has_part):
                continue
            renamed = {new: old for new, old in self.renamed.items() if choice.mentions(old)}
            for block in self._statements:
                if choice.has_words_in(block, renamed):
                    found.update(
                        part
                        for part in block.members or [block]
                        if part not in found
                        and (part is block or choice.has_words_in(part, renamed))
                        and choice.has_patterns_in(part)
                    )
        return sorted(found, key=lambda block: block.start)

    @cached_property
    def _raw_words(self) -> set[str]:
        """Those of strings and comments too, which is enough to rule most things out."""
        return words_of(self.document.text)

    @cached_property
    def _has_part(self) -> Callable[[str], bool]:
        text, words = self.document.text, " ".join(self._raw_words)
        return lambda part: part in (words if part.isidentifier() else text)

    @cached_property
    def _statements(self) -> list[Block]:
        return [block for block in self.blocks if not block.is_import]
