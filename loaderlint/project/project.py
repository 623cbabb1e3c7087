"""The files of one project, read on demand, and a record of which ones a check consulted."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property, lru_cache, partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from loaderlint.project.index import MOST_HELD_CHARACTERS, ProjectIndex, digest_of
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError
from loaderlint.source.module import Module

if TYPE_CHECKING:
    from loaderlint.project.known_reach import KnownReach
    from loaderlint.project.known_searches import KnownSearches
    from loaderlint.source.tree import Tree

T = TypeVar("T")

# A node and what is known of it take about 400 bytes.
_MOST_NODES = 400_000
_MOST_LISTED_FILES = 64
_FILES_BETWEEN_TRIMS = 16
_MOST_SEARCHES = 400


class Vocabulary(NamedTuple):
    """What the settings add to the libraries that loaderlint knows."""

    loader_factories: tuple[str, ...] = ()
    dataset_bases: tuple[str, ...] = ()


class Consulted:
    """What a result depends on, besides the project's list of files and their imports."""

    def __init__(self) -> None:
        self.files: set[str] | None = set()
        """None stands for all of them: a long list would cost more than it saves."""
        self.sizes: dict[str, int | None] = {}
        self.requirements: dict[str, str] = {}
        """For a folder, a digest of the requirement files that govern it."""
        self.is_complete = True
        """False if it depends on more than can be listed here, and so cannot be cached."""

    def add_file(self, path: str) -> None:
        if self.files is not None and path not in self.files:
            self.add_files((path,))

    def add_files(self, paths: Iterable[str] | None) -> None:
        if self.files is not None:
            self.files.update(paths or ())
            if paths is None or len(self.files) > _MOST_LISTED_FILES:
                self.files = None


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
        self._consulted = Consulted()
        self._searches = lru_cache(_MOST_SEARCHES)(_new_search)
        self._characters = 0
        self._files_since_trim = 0
        self.has_moved_on = False
        """A file changed between being indexed and being read, so nothing may be cached."""
        self.known_reach: KnownReach | None = None
        self.known_searches: KnownSearches | None = None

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
        self._consulted.add_file(path)
        # Put back at the end, so that the order is that of last use.
        if path in self._modules:
            module = self._modules.pop(path)
        elif module := self._read(path):
            self._characters += len(module.document.text)
        self._modules[path] = module
        return module

    def dependents(self, module: Module, word: str = "") -> Iterator[Module]:
        """The module, then those that import it, directly or not: nearest first.

        With a word, only those whose text holds it. In a large package that is much quicker.
        """
        if module.holds(word):
            yield module
        paths = self.index.dependents(module.path)[1:]
        for path in self._may_hold(word, paths) if word and paths else paths:
            if (found := self.module(path)) and found.holds(word):
                yield found

    def depend_on_files(self, paths: Iterable[str]) -> None:
        self._consulted.add_files(paths)

    def depend_on_machine(self) -> None:
        self._consulted.is_complete = False

    def file_size(self, path: str) -> int | None:
        self._consulted.sizes[path] = size = size_of(path)
        return size

    def allows(self, path: str, library: str, version: str) -> bool:
        """False if the requirements that govern this file hold the library below the version."""
        from loaderlint.project.requirements import allow

        folder = os.path.dirname(path)
        files, self._consulted.requirements[folder] = requirements_of(folder, self.root)
        return allow(files, library, version)

    @contextmanager
    def recording(self) -> Iterator[Consulted]:
        outer, self._consulted = self._consulted, Consulted()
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
        if known := table.get(key):
            self._depend_on(known[1])
        else:
            with self.recording() as consulted:
                known = table[key] = (compute(), consulted)
        result: T = known[0]
        return result

    def forget(self, path: str) -> None:
        """Read this file again when it is next needed."""
        if module := self._modules.pop(path, None):
            module.release()
        self.index.documents.pop(path, None)
        self._remembered.clear()
        self._remembered_text.clear()
        self._searches.cache_clear()

    def reindex(self) -> None:
        """Notice files that were added, changed or removed on disk."""
        old = self.index.entries
        del self.index
        for path in list(self._modules):
            if old.get(path) != self.index.entries.get(path) or path not in old:
                self.forget(path)
        self._remembered.clear()
        self._remembered_text.clear()
        self._searches.cache_clear()

    def trim(self) -> bool:
        """Between two files, free memory if much is held. True if it did."""
        self._files_since_trim += 1
        if self._files_since_trim % _FILES_BETWEEN_TRIMS:
            return False
        excess = self._characters - MOST_HELD_CHARACTERS
        if excess < 0 and Module.nodes_held < _MOST_NODES:
            return False
        held = [module for module in self._modules.values() if module]
        self._characters = sum([len(module.document.text) for module in held])
        excess = self._characters - MOST_HELD_CHARACTERS
        # What is remembered points into any file's trees, so they all go together.
        self._release_trees()
        excess += MOST_HELD_CHARACTERS // 4 if excess >= 0 else 0
        for module in held:
            if excess <= 0:
                break
            excess -= len(module.document.text)
            self._characters -= len(module.document.text)
            del self._modules[module.path]
        return True

    def close(self) -> None:
        """Let go of every file. Any that is needed later is read again."""
        self._release_trees()
        self._modules.clear()
        self._remembered_text.clear()
        self._characters = 0

    def _release_trees(self) -> None:
        for module in filter(None, self._modules.values()):
            module.release()
        self._remembered.clear()

    def _read(self, path: str) -> Module | None:
        if document := self.index.documents.pop(path, None):
            return Module(document)
        entry = self.index.entries.get(path)
        try:
            document = Document.read(path)
        except UnreadableError:
            self.has_moved_on |= entry is not None
            return None
        self.has_moved_on |= entry is None or entry.digest != digest_of(document.data)
        return Module(document.for_reading())

    def _may_hold(self, word: str, paths: Sequence[str]) -> Iterable[str]:
        if self.known_searches:
            self._consulted.add_files(paths)
            return self.known_searches.holding(word, paths, partial(self._holds, word))
        if len(paths) <= _MOST_LISTED_FILES:
            return paths
        self._consulted.add_files(None)
        holds = self._searches(word)
        for path in [path for path in paths if path not in holds]:
            holds[path] = self._holds(word, path)
        return [path for path in paths if holds[path]]

    def _holds(self, word: str, path: str) -> bool:
        module = self.module(path)
        return module is not None and word in module.document.text

    def _depend_on(self, consulted: Consulted) -> None:
        if self._consulted.files is not None:
            self._consulted.add_files(consulted.files)
        if consulted.sizes:
            self._consulted.sizes.update(consulted.sizes)
        if not consulted.is_complete:
            self._consulted.is_complete = False
        if consulted.requirements:
            self._consulted.requirements.update(consulted.requirements)


def _new_search(word: str) -> dict[str, bool]:
    """For each file searched so far, whether it holds the word."""
    return {}


def requirements_of(folder: str, root: str) -> tuple[dict[str, str], str]:
    """The requirement files that govern a folder, and their digest."""
    from loaderlint.project.requirements import requirement_files

    files = requirement_files(folder, root)
    return files, digest_of(ascii(files).encode())


def size_of(path: str) -> int | None:
    try:
        return os.path.getsize(path) if os.path.isfile(path) else None
    except (OSError, ValueError):
        return None
