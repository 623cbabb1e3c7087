"""Guesses from text alone which blocks a dataset or transform may run.

It errs towards too many. Its job is to spare the parser everything else: a file that no dataset
can reach is never parsed for the per-sample rules.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import TypeVar

from loaderlint.project.lookups import Trace, is_callable
from loaderlint.project.project import Project, Vocabulary
from loaderlint.source.blocks import Block
from loaderlint.source.masking import bracket_balance, words_of
from loaderlint.source.module import Module

T = TypeVar("T")

_WIRING_GATE = ("*Compose", "*transform", "collate_fn")
_WIRING = re.compile(r"Compose\w*\(|transforms?\s*=|collate_fn")
_DATASET_BASE = re.compile(r"Data[Ss]et|DataPipe|datasets\.")
_SAMPLE_METHOD = re.compile(r"def\s+__(?:getitem|iter)__\b")
_CLASS_HEADER = re.compile(r"class (\w+)\s*(?:\(([^)]*))?")
_NO_DATASETS = frozenset({"nn", "Module", "Sequential", "object", "torch", "Exception", "Enum"})
_LAYER = re.compile(r"\bnn\.[\w.]+")
_NESTED_CLASS = re.compile(r"class(?<=\sclass)\s")
_NESTED_DEFINITION = re.compile(r"\n\s+(?:def|class)\s")

# A base class may have hundreds of heirs, and the nearest few show how it is used.
_MOST_SOURCES = 5
_MOST_BASES = 6

_Spot = tuple[str, int]
"""A top-level block, by its file and its start."""
_Wired = dict[str, dict[str, list[str]]]
"""By a block's start and then by file, the names it hands over: an edit would move offsets."""


class DatasetCode:
    def __init__(self, project: Project, vocabulary: Vocabulary) -> None:
        self._project = project
        self._vocabulary = vocabulary
        self._datasets: dict[Module, tuple[list[Block], Trace]] = {}
        self._trace = Trace()
        self._named_bases = {base.rpartition(".")[2] for base in vocabulary.dataset_bases}

    def sources(self, module: Module) -> dict[str, set[int]]:
        """The files whose datasets or transforms may reach this one, with the blocks they reach."""
        key = ("dataset code sources", module.path, self._vocabulary)
        return self._project.remember(key, partial(self._sources, module), is_text_only=True)

    def _sources(self, module: Module) -> dict[str, set[int]]:
        index = self._project.index
        found = {}
        routes: dict[int, int] = defaultdict(int)
        paths = [p for p in index.dependents(module.path) if index.entries[p].has_pipeline_words]
        if paths[:1] != [module.path] and _may_inherit(module):
            paths.insert(0, module.path)
        for path in paths:
            key = f"reached {path} {self._vocabulary}"
            starts = self._keep(key, partial(self._reached_from, path)).get(module.path)
            if starts and any(routes[start] < _MOST_SOURCES for start in starts):
                found[path] = set(starts)
                for start in starts:
                    routes[start] += 1
        return found

    def blocks(self, module: Module) -> list[Block]:
        starts = {start for reached in self.sources(module).values() for start in reached}
        return [block for block in module.statements if block.start in starts] if starts else []

    def dataset_blocks(self, module: Module) -> list[Block]:
        """The blocks that are, or hold, a class that may be a dataset."""

        def find() -> list[Block]:
            blocks = module.statements if module.holds("class ") else ()
            return [b for b in blocks if "class " in b.text and self._may_be_dataset(module, b)]

        if module not in self._datasets:
            self._datasets[module] = self._traced(find)
        blocks, trace = self._datasets[module]
        self._trace.parts.append(trace)
        return blocks

    def wiring_blocks(self, module: Module) -> list[Block]:
        """Less the many blocks that hand over only a library's transforms."""
        wired = self._wired(module)
        blocks = (b for b in module.gated(_WIRING_GATE) if str(b.start) in wired)
        return [block for block in blocks if wired[str(block.start)] or _defines_code(block)]

    def _wired(self, module: Module) -> _Wired:
        """What each block may hand over as a transform or collate function."""

        def find() -> _Wired:
            self._trace.read.add(module.path)
            return {
                str(block.start): _by_file(self._wired_in(module, block))
                for block in module.gated(_WIRING_GATE)
                if _WIRING.search(block.text)
            }

        return self._keep(f"wired {module.path}", find)

    def _keep(self, key: str, find: Callable[[], T]) -> T:
        """Like `_remember`, and between runs too. The answer must be JSON's kind of data."""

        def recall() -> T:
            known = self._project.known_reach
            if known is None:
                return find()
            answer: T
            if kept := known.get(key):
                answer, self._trace = kept
            else:
                answer = find()
                known.put(key, answer, self._trace)
            return answer

        return self._remember(key, recall)

    def _remember(self, key: Hashable, find: Callable[[], T]) -> T:
        found, trace = self._project.remember(key, partial(self._traced, find), is_text_only=True)
        self._trace.parts.append(trace)
        return found

    def _traced(self, find: Callable[[], T]) -> tuple[T, Trace]:
        outer, self._trace = self._trace, Trace()
        try:
            return find(), self._trace
        finally:
            self._trace = outer

    def _may_be_dataset(self, module: Module, block: Block) -> bool:
        """By its own text, or that of a base class. Each base is looked at once."""
        pending, seen = [(module, block, 0)], {block}
        for at, cls, depth in pending:
            if self._looks_like_dataset(at, cls):
                return True
            if cls.kind == "class" and depth < _MOST_BASES:
                for name in words_of(cls.bases) - _NO_DATASETS:
                    for where, base in self._definitions(at, name, cls.bases):
                        if base.kind == "class" and base not in seen:
                            seen.add(base)
                            pending.append((where, base, depth + 1))
        return False

    def _looks_like_dataset(self, module: Module, block: Block) -> bool:
        if block.kind != "class":
            text = block.text
            is_likely = "Dataset" in text or _SAMPLE_METHOD.search(text)
            return bool(is_likely and _NESTED_CLASS.search(text))
        bases = block.bases
        if _DATASET_BASE.search(bases):
            return True
        names = words_of(bases) - _NO_DATASETS
        # With `__iter__` alone, only a base class can make it a dataset.
        may_inherit = bool(names) and "Sampler" not in bases
        if (may_inherit or "__getitem__" in block.text) and _SAMPLE_METHOD.search(block.text):
            return True
        imported = (module.imports[name][-1].target for name in names if name in module.imports)
        return bool(names & self._named_bases) or any(map(_DATASET_BASE.search, imported))

    def _reached_from(self, path: str) -> dict[str, list[int]]:
        """The starts of top-level blocks, by their file."""
        reached = defaultdict(set)
        self._trace.read.add(path)
        module = self._project.module(path)
        if module is None:
            return {}
        for block in filter(_defines_code, self.wiring_blocks(module)):
            reached[path].add((block.owner or block).start)
        followed: set[_Spot] = set()
        pending = {(path, block.start) for block in self.dataset_blocks(module)}
        for wired in self._wired(module).values():
            pending.update(*(self._spots_of(file, names) for file, names in wired.items()))
        while pending:
            followed |= pending
            pending = set().union(*map(self._named_at, pending)) - followed
        for file, start in followed:
            reached[file].add(start)
        return {file: sorted(starts) for file, starts in reached.items()}

    def _spots_of(self, path: str, names: list[str]) -> set[_Spot]:
        self._trace.read.add(path)
        module = self._project.module(path)
        defined = module.definitions if module else {}
        return {(path, block.start) for name in names for block in defined.get(name, ())}

    def _named_at(self, spot: _Spot) -> set[_Spot]:
        """The definitions that a block names. Datasets share most of what they reach."""
        return self._remember(("named at", spot), partial(self._find_named, *spot))

    def _find_named(self, path: str, start: int) -> set[_Spot]:
        module = self._project.module(path)
        if module is None or (block := module.block_at(start)) is None:
            return set()
        return {
            (at.path, definition.start)
            for word in _resolvable(module, block.words)
            for at, definition in self._definitions(module, word, block.text)
        }

    def _wired_in(self, module: Module, block: Block) -> Iterator[tuple[Module, str]]:
        """What is named where transforms and collate functions are handed over."""
        text, project = block.text, self._project
        handing = "\n".join(_rest_of_statement(text, at.start()) for at in _WIRING.finditer(text))
        named = words_of(handing)
        if block.owner and any(member.name in named for member in block.owner.members):
            yield module, block.owner.name
        for word in _resolvable(module, block.words) if named else ():
            if word in named:
                yield from self._trace.defining(project, module, word, handing)
            for at, name in self._trace.defining(project, module, word, text):
                if is_callable(at, name):
                    yield at, name

    def _definitions(self, module: Module, name: str, code: str) -> Iterator[tuple[Module, Block]]:
        for at, defined in self._trace.defining(self._project, module, name, code):
            self._trace.read.add(at.path)
            yield from ((at, block) for block in at.definitions[defined])


def _by_file(names: Iterator[tuple[Module, str]]) -> dict[str, list[str]]:
    found = defaultdict(set)
    for module, name in names:
        found[module.path].add(name)
    return {path: sorted(listed) for path, listed in found.items()}


def _defines_code(block: Block) -> bool:
    return block.has("lambda") or bool(_NESTED_DEFINITION.search(block.text))


def _may_inherit(module: Module) -> bool:
    """A dataset's subclass need not hold any of the words that mark its file in the index."""
    headers = _CLASS_HEADER.findall(module.document.text)
    bases = words_of(_LAYER.sub("", " ".join(listed for _, listed in headers)))
    return bool(bases - _NO_DATASETS - {name for name, _ in headers})


def _resolvable(module: Module, words: set[str]) -> set[str]:
    return words if "*" in module.imports else words & module.names


def _rest_of_statement(masked: str, start: int) -> str:
    end = start
    depth = 0
    while (line_end := masked.find("\n", end + 1)) >= 0:
        depth += bracket_balance(masked, end, line_end)
        end = line_end
        if depth <= 0:
            return masked[start:end]
    return masked[start:]
