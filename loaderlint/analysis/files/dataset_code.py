"""Guesses from text alone which blocks a dataset or transform may run.

It errs towards too many. Its job is to spare the parser everything else: a file that no dataset
can reach is never parsed for the per-sample rules.
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from typing import TypeVar

from loaderlint.analysis.files.index import ALWAYS_LIBRARIES
from loaderlint.analysis.files.known_reach import Reached, Trace, may_bind
from loaderlint.analysis.files.module import Module
from loaderlint.analysis.files.project import Project, Vocabulary
from loaderlint.source.blocks import Block
from loaderlint.source.brackets import bracket_balance
from loaderlint.source.lazy import regex
from loaderlint.source.masking import words_of

T = TypeVar("T")

_WIRING_GATE = ("*Compose", "*transform", "collate_fn")
_WIRING = regex(r"Compose\w*\(|transforms?\s*=|collate_fn")
_DATASET_BASE = regex(r"Data[Ss]et|DataPipe|datasets\.")
_SAMPLE_METHOD = regex(r"def\s+__(?:getitem|iter)__\b")
_CLASS_HEADER = regex(r"class (\w+)\s*(?:\(([^)]*))?")
_NO_DATASETS = frozenset({"nn", "Module", "Sequential", "object", "torch", "Exception", "Enum"})
_LAYER = regex(r"\bnn\.[\w.]+")
_NESTED_CLASS = regex(r"class(?<=\sclass)\s")
_NESTED_DEFINITION = regex(r"\n\s+(?:def|class)\s")

# A base class may have hundreds of heirs, and the nearest few show how it is used.
_MOST_SOURCES = 5

_Spot = tuple[str, int]
"""A top-level block, by its file and its start."""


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
            key = ("dataset code", path, self._vocabulary)
            reached = self._project.remember(key, partial(self._reach_of, path), is_text_only=True)
            starts = reached.get(module.path)
            if starts and any(routes[start] < _MOST_SOURCES for start in starts):
                found[path] = starts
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
            return [b for b in blocks if "class " in b.text and self._may_be_dataset(module, b, 0)]

        if module not in self._datasets:
            self._datasets[module] = self._traced(find)
        blocks, trace = self._datasets[module]
        self._trace.parts.append(trace)
        return blocks

    def wiring_blocks(self, module: Module) -> list[Block]:
        """Less the many blocks that hand over only a library's transforms."""
        wired = self._wired(module)
        blocks = module.gated(_WIRING_GATE)
        return [b for b in blocks if b.start in wired and (wired[b.start] or _defines_code(b))]

    def _wired(self, module: Module) -> dict[int, set[_Spot]]:
        """What each block, by its start, may hand over as a transform or collate function."""

        def find() -> dict[int, set[_Spot]]:
            return {
                block.start: {(at.path, each.start) for at, each in self._wired_in(module, block)}
                for block in module.gated(_WIRING_GATE)
                if _WIRING.search(block.text)
            }

        return self._remember(("wired", module.path), find)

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

    def _may_be_dataset(self, module: Module, block: Block, depth: int) -> bool:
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
        if names & self._named_bases or any(map(_DATASET_BASE.search, imported)):
            return True
        return depth < 6 and any(
            base.kind == "class" and base is not block and self._may_be_dataset(at, base, depth + 1)
            for name in names
            for at, base in self._definitions(module, name, names)
        )

    def _reach_of(self, path: str) -> Reached:
        known, key = self._project.known_reach, f"{path} {self._vocabulary}"
        if known and (reached := known.get(key)) is not None:
            return reached
        reached, trace = self._traced(partial(self._reached_from, path))
        if known:
            known.put(key, reached, trace)
        return reached

    def _reached_from(self, path: str) -> Reached:
        reached: Reached = {}
        self._trace.read.add(path)
        module = self._project.module(path)
        if module is None:
            return reached
        for block in filter(_defines_code, self.wiring_blocks(module)):
            reached.setdefault(path, set()).add((block.owner or block).start)
        followed: set[_Spot] = set()
        pending = {(path, block.start) for block in self.dataset_blocks(module)}
        pending.update(*self._wired(module).values())
        while pending:
            followed |= pending
            pending = set().union(*map(self._named_at, pending)) - followed
        for file, start in followed:
            reached.setdefault(file, set()).add(start)
        return reached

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
            for at, definition in self._definitions(module, word, block.words)
        }

    def _wired_in(self, module: Module, block: Block) -> Iterator[tuple[Module, Block]]:
        """What is named where transforms and collate functions are handed over."""
        text = block.text
        named: set[str] = set()
        for found in _WIRING.finditer(text):
            named |= words_of(_rest_of_statement(text, found.start()))
        if block.owner and any(member.name in named for member in block.owner.members):
            yield module, block.owner
        for word in _resolvable(module, block.words) if named else ():
            if word in named:
                yield from self._definitions(module, word, named)
            for at, definition in self._definitions(module, word, block.words):
                if definition.has("__call__"):
                    yield at, definition

    def _definitions(
        self, module: Module, name: str, nearby: set[str], depth: int = 0
    ) -> Iterator[tuple[Module, Block]]:
        """Where `name` is defined. If it is a module, its members among the `nearby` words."""
        if not may_bind(module, name):
            self._trace.misses.append((module.path, name))
            return
        self._trace.read.add(module.path)
        for block in module.definitions.get(name, ()):
            yield module, block
        if depth > 3 or not (name in module.imports or "*" in module.imports):
            return
        for statement in (*module.imports.get(name, ()), *module.imports.get("*", ())):
            if statement.module.partition(".")[0] in ALWAYS_LIBRARIES:
                continue
            member = name if statement.name == "*" else statement.target.rpartition(".")[2]
            whole = statement.module if statement.module.startswith(statement.target) else None
            if statement.name != "*" and (
                found := self._imported(module, whole or statement.target)
            ):
                self._trace.read.add(found.path)
                for word in _bound_in(found, nearby):
                    yield from self._definitions(found, word, set(), depth + 1)
            elif not whole and (found := self._imported(module, statement.module)):
                yield from self._definitions(found, member, nearby, depth + 1)

    def _imported(self, module: Module, dotted: str) -> Module | None:
        path = self._project.index.resolve(module.path, dotted)
        return self._project.module(path) if path else None


def _defines_code(block: Block) -> bool:
    return block.has("lambda") or bool(_NESTED_DEFINITION.search(block.text))


def _may_inherit(module: Module) -> bool:
    """A dataset's subclass need not hold any of the words that mark its file in the index."""
    headers = _CLASS_HEADER.findall(module.document.text)
    bases = words_of(_LAYER.sub("", " ".join(listed for _, listed in headers)))
    return bool(bases - _NO_DATASETS - {name for name, _ in headers})


def _resolvable(module: Module, words: set[str]) -> set[str]:
    return words if "*" in module.imports else _bound_in(module, words)


def _bound_in(module: Module, words: set[str]) -> set[str]:
    return words & module.names if words else words


def _rest_of_statement(masked: str, start: int) -> str:
    end = start
    depth = 0
    while (line_end := masked.find("\n", end + 1)) >= 0:
        depth += bracket_balance(masked, end, line_end)
        end = line_end
        if depth <= 0:
            return masked[start:end]
    return masked[start:]
