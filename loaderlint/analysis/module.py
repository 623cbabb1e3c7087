"""One file's outline. Nothing here needs LibCST until a block is parsed."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

from loaderlint.analysis.index import digest_of
from loaderlint.source.blocks import Block, outline
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError
from loaderlint.source.imports import Import, scan_imports

if TYPE_CHECKING:
    import libcst as cst

    from loaderlint.analysis.tree import Tree

_ASSIGNMENT = re.compile(r"(\w+)[ \t]*(?::[^=\n]+)?=(?!=)")


class Module:
    def __init__(self, document: Document, spare: dict[str, list[Tree]] | None = None) -> None:
        """`spare` are released trees, by their text, which save parsing an unchanged block."""
        self.spare = spare or {}
        self.document = document
        self.path = document.path
        self.trees: dict[Block, Tree] = {}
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
        return self._blocks_by_word.get(word, []) if word in self.document.text else []

    def parts_with(self, word: str) -> Iterator[Block]:
        """Like `blocks_with`, but of a class only the members that hold the name."""
        for block in self.blocks_with(word):
            yield from (part for part in block.members or [block] if word in part.words)

    def gated(self, gate: Iterable[str], among: Iterable[Block] | None = None) -> list[Block]:
        """The blocks, and members of classes, that pass a rule's gate."""
        text = self.document.text
        choices = [
            words
            for words in map(str.split, gate)
            if all(word[0] == "~" or word.lstrip("*") in text for word in words)
        ]
        if not choices:
            return []
        return [
            part
            for block in (self.blocks if among is None else among)
            if self._passes(block, choices)
            for part in block.members or [block]
            if (part is block or self._passes(part, choices)) and not part.is_import
        ]

    def parse(self, block: Block) -> Tree:
        if block not in self.trees:
            from loaderlint.analysis.tree import Tree

            self.trees[block] = Tree(self, block)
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
        """Drop the trees. Their nodes must not be used afterwards."""
        if self.trees or self.root is not None:
            from loaderlint.analysis.tree import forget

            forget(self)
        self.trees = {}
        self.global_bindings = {}
        self.root = None

    @cached_property
    def _blocks_by_word(self) -> dict[str, list[Block]]:
        found = defaultdict(list)
        for block in self.blocks:
            for word in block.words:
                found[word].append(block)
        return found

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The original name behind each `import ... as` name."""
        return {
            name: original
            for name, statements in self.imports.items()
            if (original := statements[-1].target.rpartition(".")[2]) != name
        }

    def _passes(self, block: Block, choices: list[list[str]]) -> bool:
        aliased = [self.renamed[name] for name in block.words.intersection(self.renamed)]

        def holds(word: str) -> bool:
            if word[0] == "~":
                return re.search(word[1:], block.text) is not None
            if word[0] != "*":
                return word in block.words or word in aliased
            return word[1:] in block.text or any(word[1:] in name for name in aliased)

        return any(all(map(holds, words)) for words in choices)
