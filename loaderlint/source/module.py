"""One file's outline. Nothing here needs LibCST until a block is parsed."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cached_property
from operator import attrgetter
from typing import TYPE_CHECKING, ClassVar

from loaderlint.source.blocks import Block, outline
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError
from loaderlint.source.gates import Choice, choices_of, file_matches
from loaderlint.source.imports import Import, scan_imports
from loaderlint.source.masking import words_of

if TYPE_CHECKING:
    import libcst as cst

    from loaderlint.source.tree import Tree

_START = attrgetter("start")
_AS = re.compile(r"as(?<=\sas)[\s\\]")
_STAR_IMPORT = re.compile(r"import[\s\\]*\*")
_GLOBAL = re.compile(r"global\s([\w, ]*)")
_TARGETS = re.compile(r"(?:(?:\w++[ \t]*+,?[ \t]*+)++=(?!=)[ \t]*+)++|\w++(?=[ \t]*:[^=\n]+=(?!=))")
_INNER_TARGETS = re.compile(r"\n[ \t]++((?:\w++,?[ \t]*+)++)=[ \t]")
_INNER_DEFINITION = re.compile(r"\n[ \t]++(?:async[ \t]+)?(?:def|class)[ \t]+(\w+)")
_MARIMO_APP = re.compile(r"\n(\w++) *= *(?:marimo\.|mo\.)?App\(")
_CHOICE = re.compile(r"try\b|if\b(?!.*__name__)")


def declared_global(masked: str) -> set[str]:
    return words_of(" ".join(_GLOBAL.findall(masked)))


def _bound_by(statement: str) -> set[str]:
    """Not what a loop or the main guard assigns, which would bind every `x` and `model`."""
    if assigned := _TARGETS.match(statement):
        return words_of(assigned[0])
    found = _INNER_DEFINITION.findall(statement)
    if _CHOICE.match(statement):
        found += _INNER_TARGETS.findall(statement)
    return words_of(" ".join(found))


class _Terms(dict[str, bool]):
    """Whether a text holds each term. It is searched for on first use."""

    def __init__(self, text: str) -> None:
        self._text = text

    def __missing__(self, term: str) -> bool:
        found = self[term] = term in self._text
        return found


class Module:
    nodes_held = 0
    """In the trees of all modules."""
    by_root: ClassVar[dict[int, Module]] = {}
    """By the id of their `root`, until they are released."""

    def __init__(self, document: Document, spare: dict[str, list[Tree]] | None = None) -> None:
        """`spare` are released trees, by their text, which save parsing an unchanged block."""
        self.spare = spare or {}
        self.document = document
        self.path = document.path
        self.trees: dict[Block, Tree] = {}
        self._by_word: dict[str, list[Block]] = {}
        self.holds = _Terms(document.text).__getitem__
        """Strings and comments count too, which is enough to rule most things out."""
        self._by_pattern: dict[str, bool] = {}
        self._by_term: dict[str, list[Block]] = {}
        self._by_gate: dict[tuple[str, ...], list[Block]] = {}
        self.global_bindings: dict[str, list[cst.Name]] = {}

    @cached_property
    def root(self) -> cst.Module:
        """Stands for the module's scope, as the parent of every top-level statement."""
        import libcst as cst

        root = cst.Module(body=[])
        Module.by_root[id(root)] = self
        return root

    @cached_property
    def blocks(self) -> list[Block]:
        return outline(self.document)

    @cached_property
    def statements(self) -> list[Block]:
        """The top-level blocks other than imports."""
        return [block for block in self.blocks if not block.is_import]

    @cached_property
    def plain_statements(self) -> list[Block]:
        """Those that are no `def` or `class` either."""
        return [block for block in self.statements if not block.name]

    @cached_property
    def imports(self) -> dict[str, list[Import]]:
        """By the name they bind, wherever in the file they stand. Star imports are under `*`."""
        found = defaultdict(list)
        for statement in scan_imports(self.document.masked):
            found[statement.name].append(statement)
        return dict(found)

    @cached_property
    def has_star_import(self) -> bool:
        """Spares most files the masking that `imports` needs."""
        return bool(_STAR_IMPORT.search(self.document.text)) and "*" in self.imports

    @cached_property
    def definitions(self) -> dict[str, list[Block]]:
        """The top-level statements that define or may assign each name."""
        found = defaultdict(list)
        for block in self.statements:
            for name in [block.name] if block.name else _bound_by(block.text):
                found[name].append(block)
        return dict(found)

    @cached_property
    def names(self) -> set[str]:
        """What `definitions` and `imports` bind."""
        return {*self.definitions, *self.imports}

    @cached_property
    def declared_global(self) -> set[str]:
        return declared_global(self.document.masked)

    @cached_property
    def marimo_app(self) -> str:
        """The name of its `marimo.App`, if it is a marimo notebook."""
        is_likely = self.holds("marimo") and self.holds("App(")
        found = _MARIMO_APP.search(self.document.masked) if is_likely else None
        return found[1] if found and found[1] in self.definitions else ""

    def block_at(self, start: int) -> Block | None:
        at = bisect_left(self.statements, start, key=_START)
        return self.statements[at] if at < len(self.statements) else None

    def _matches(self, pattern: str) -> bool:
        if pattern not in self._by_pattern:
            self._by_pattern[pattern] = file_matches(pattern, self.document.text)
        return self._by_pattern[pattern]

    def blocks_with(self, word: str) -> list[Block]:
        """Those of the `statements` that hold this name."""
        if word not in self._by_word:
            blocks = self.statements if self.holds(word) else ()
            self._by_word[word] = [b for b in blocks if word in b.text and b.has(word)]
        return self._by_word[word]

    def has_code(self, pattern: re.Pattern[str]) -> bool:
        """Whether a match starts in code, rather than in a comment or a string."""
        document = self.document
        return any(document.masked[each.start()] != " " for each in pattern.finditer(document.text))

    def parts_with(self, word: str) -> Iterator[Block]:
        """Like `blocks_with`, but of a class only the members that hold the name."""
        for block in self.blocks_with(word):
            yield from (part for part in block.parts if part.has(word))

    def gated(self, gate: Iterable[str], among: Iterable[Block] | None = None) -> list[Block]:
        """The blocks, and members of classes, that pass a rule's gate."""
        key = tuple(gate)
        if among is not None:
            return self._passing(choices_of(key), [part for b in among for part in b.parts])
        if (found := self._by_gate.get(key)) is None:
            found = self._by_gate[key] = self._passing(choices_of(key), None)
        return found

    def parse(self, block: Block) -> Tree:
        if block not in self.trees:
            from loaderlint.source.tree import Tree

            header = self.parse(block.owner).statements if block.owner else ()
            parent = header[0] if header else self.root
            self.trees[block] = Tree(self.document, block, self.root, parent, self.spare)
            Module.nodes_held += len(self.trees[block].nodes)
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
        for tree in self.trees.values():
            tree.release()
            Module.nodes_held -= len(tree.nodes)
        if root := vars(self).pop("root", None):
            del Module.by_root[id(root)]
        self.trees = {}
        for block in vars(self).pop("blocks", ()):
            block.drop_members()
        for derived in ("definitions", "statements", "plain_statements"):
            vars(self).pop(derived, None)
        self._by_word, self._by_term, self._by_gate = {}, {}, {}
        self.global_bindings = {}

    @cached_property
    def renamed(self) -> dict[str, str]:
        """The original name behind each `import ... as` name."""
        return {
            name: original
            for name, statements in self.imports.items()
            if (original := statements[-1].target.rpartition(".")[2]) != name
        }

    def aliases_of(self, name: str) -> list[str]:
        renamed = self.renamed if name in self._before_as else {}
        return [alias for alias, original in renamed.items() if original == name]

    def _passing(self, choices: list[Choice], among: list[Block] | None) -> list[Block]:
        found: set[Block] = set()
        holds = self.holds
        for choice in choices:
            if not (holds(choice.needs[0]) and all(map(holds, choice.needs))):
                continue
            if not all(map(self._matches, choice.file_patterns)):
                continue
            if renamed := self._renamed_for(choice):
                parts = self._parts_holding("") if among is None else among
                found.update(part for part in parts if choice.passes_as(part, renamed))
            else:
                parts = self._parts_holding(*choice.terms[:1]) if among is None else among
                found.update([p for p in parts if p not in found and choice.passes(p)])
        return sorted(found, key=_START) if found else []

    def _renamed_for(self, choice: Choice) -> dict[str, str]:
        if not any(map(self._before_as.__contains__, choice.terms)):
            return {}
        return {new: old for new, old in self.renamed.items() if choice.mentions(old)}

    @cached_property
    def _before_as(self) -> str:
        """The names that may be imported under another. Far quicker to find than the imports."""
        text = self.document.text
        ends = (found.start() for found in _AS.finditer(text))
        return " ".join(
            [text[max(end - 200, 0) : end].rstrip(" \t\n\\").rpartition(" ")[2] for end in ends]
        )

    def _parts_holding(self, term: str = "") -> list[Block]:
        if term not in self._by_term:
            holders = [block for block in self.statements if term in block.text]
            self._by_term[term] = [p for b in holders for p in b.parts if term in p.text]
        return self._by_term[term]
