"""The files of one project, read on demand, and a record of which ones a check consulted."""

import os
from collections.abc import Callable, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast

from loaderlint.analysis.files.index import ProjectIndex
from loaderlint.analysis.files.module import Module
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError

if TYPE_CHECKING:
    from loaderlint.analysis.language.tree import Tree

T = TypeVar("T")

# LibCST trees take about a hundred bytes for each character of source.
_MOST_PARSED_CHARACTERS = 700_000
_MOST_HELD_BYTES = 12 << 20


class Vocabulary(NamedTuple):
    """What the settings add to the libraries that loaderlint knows."""

    loader_factories: tuple[str, ...] = ()
    dataset_bases: tuple[str, ...] = ()


class Consulted(NamedTuple):
    """What a result depends on, besides the project's list of files and their imports."""

    files: dict[str, str | None]
    """The digest of each file that was read; None for one that could not be."""
    sizes: dict[str, int | None]


class Project:
    def __init__(self, root: str, build_index: Callable[[], ProjectIndex]) -> None:
        self.root = root
        self._build_index = build_index
        self._modules: dict[str, Module | None] = {}
        self._unsaved: dict[str, Module] = {}
        self._spare: dict[str, list[Tree]] = {}
        """The trees of the last unsaved documents: the next edit leaves most blocks as they are."""
        self._remembered: dict[Hashable, tuple[Any, Consulted]] = {}
        self._remembered_text: dict[Hashable, tuple[Any, Consulted]] = {}
        self._consulted = Consulted({}, {})

    @cached_property
    def index(self) -> ProjectIndex:
        return self._build_index()

    @contextmanager
    def editing(self, documents: Mapping[str, Document]) -> Iterator["Project"]:
        """This project as it would be with these documents saved. Other files' trees are shared."""
        edited = Project(self.root, lambda: self.index.with_documents(documents))
        spare, self._spare = self._spare, {}
        own = {path: Module(document, spare) for path, document in documents.items()}
        edited._modules = self._modules
        edited._unsaved = self._unsaved | own
        try:
            yield edited
        finally:
            for module in own.values():
                for tree in module.trees.values():
                    if not tree.problem:
                        self._spare.setdefault(tree.text, []).append(tree)
                module.spare = {}
                module.release()

    def module(self, path: str) -> Module | None:
        """None for a folder or an unreadable file."""
        if path in self._unsaved:
            return self._unsaved[path]
        if path not in self._modules:
            try:
                self._modules[path] = Module(Document.read(path))
            except UnreadableError:
                self._modules[path] = None
        module = self._modules[path]
        self._consulted.files[path] = module.digest if module else None
        return module

    def dependents(self, module: Module) -> Iterator[Module]:
        """The module, then those that import it, directly or not: nearest first."""
        yield module
        for path in self.index.dependents(module.path)[1:]:
            if found := self.module(path):
                yield found

    def file_size(self, path: str) -> int | None:
        self._consulted.sizes[path] = size = size_of(path)
        return size

    @contextmanager
    def recording(self) -> Iterator[Consulted]:
        outer, self._consulted = self._consulted, Consulted({}, {})
        inner = self._consulted
        try:
            yield inner
        finally:
            self._consulted = outer
            self._depend_on(inner)

    def remember(self, key: Hashable, compute: Callable[[], T], *, is_text_only: bool = False) -> T:
        """Compute once for all files. The result must not depend on who asks first.

        One that holds no nodes is `is_text_only`, and outlasts `trim`.
        """
        table = self._remembered_text if is_text_only else self._remembered
        if key not in table:
            with self.recording() as consulted:
                table[key] = (compute(), consulted)
        result, consulted = table[key]
        self._depend_on(consulted)
        return cast(T, result)

    def forget(self, path: str) -> None:
        """Read this file again when it is next needed."""
        if module := self._modules.pop(path, None):
            module.release()
        self._remembered.clear()
        self._remembered_text.clear()

    def reindex(self) -> None:
        """Notice files that were added, changed or removed on disk."""
        old = self.index.entries
        del self.index
        for path in list(self._modules):
            if old.get(path) != self.index.entries.get(path) or path not in old:
                self.forget(path)
        self._remembered.clear()
        self._remembered_text.clear()

    def trim(self) -> bool:
        """Between two files, drop everything if it has grown large. True if it did."""
        held = [module for module in self._modules.values() if module]
        parsed = sum([module.parsed_size for module in held])
        read = sum([len(module.document.data) for module in held])
        if parsed < _MOST_PARSED_CHARACTERS and read < _MOST_HELD_BYTES and len(held) < 500:
            return False
        self.close()
        return True

    def close(self) -> None:
        for module in filter(None, self._modules.values()):
            module.release()
        self._modules.clear()
        self._remembered.clear()

    def _depend_on(self, consulted: Consulted) -> None:
        self._consulted.files.update(consulted.files)
        self._consulted.sizes.update(consulted.sizes)


def size_of(path: str) -> int | None:
    try:
        return os.path.getsize(path) if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None
