"""Which files a project has and which import which. Built from text alone, and cached."""

import os
import re
import sys
import zlib
from collections import defaultdict
from collections.abc import Mapping
from functools import cache, cached_property, lru_cache
from itertools import chain

from loaderlint.project.discovery import ancestors
from loaderlint.project.import_table import Entry, ImportTable, Stored, package_of
from loaderlint.source.document import Document
from loaderlint.source.imports import imported_paths

_PIPELINE_WORDS = ("__getitem__", "__iter__", "Dataset", "Compose", "collate_fn")
# Not the bare word, which every file about transformers has.
_TRANSFORM = re.compile(r"transforms?\s*=")
ALWAYS_LIBRARIES = frozenset({"torch", "numpy", "pandas", "os", "sys", "itertools", "random"})
# Found beside the importing file these are the project's; elsewhere in the tree they are not.
_LIKELY_LIBRARIES = sys.stdlib_module_names | {
    *("torchvision", "torchaudio", "lightning", "pytorch_lightning", "accelerate"),
    *("transformers", "cv2", "PIL", "scipy", "sklearn", "tqdm", "h5py", "yaml"),
}
KNOWN_LIBRARIES = ALWAYS_LIBRARIES | _LIKELY_LIBRARIES
_LONGEST_IMPORT_CHAIN = 5
MOST_HELD_CHARACTERS = 24 << 20


def digest_of(data: bytes) -> str:
    return f"{len(data):x}-{zlib.crc32(data):x}-{zlib.adler32(data):x}"


def has_pipeline_words(text: str) -> bool:
    return any(map(text.__contains__, _PIPELINE_WORDS)) or bool(_TRANSFORM.search(text))


def entry_for(document: Document, stamp: int | None = None) -> Entry:
    text = document.text
    # A string that is left open ends with its cell.
    code = document.masked if document.is_notebook else document.code
    # A star import's module is listed by itself.
    paths = [path for path in imported_paths(code) if not path.endswith("*")]
    # It loads modules by name as importlib does, but needs no import that would show it.
    paths = sorted(paths + ["importlib"] * ("__import__(" in text))
    return Entry(stamp, digest_of(document.data), " ".join([*paths, ""]), has_pipeline_words(text))


class ProjectIndex:
    def __init__(self, root: str, entries: dict[str, Entry], stored: Stored) -> None:
        self.root = root
        self.entries = entries
        self.documents: dict[str, Document] = {}
        """Some of those that were read to index them, which need not be read again."""
        self.left_out: list[str] = []
        """The files that could not be indexed."""
        self._resolved: dict[tuple[str, str], str | None] = {}
        self._search_paths: dict[str, list[str]] = {}
        self.dependents = lru_cache(512)(self._dependents)
        """A file, then those that import it, directly or not: nearest first."""
        self._closure = lru_cache(64)(self._with_importers)
        self._importers: dict[str, list[str]] = {}
        self._stored = stored
        self._table = ImportTable(entries, stored)
        self._targets: dict[tuple[str, str], dict[str | None, list[str]]] = {}

    @classmethod
    def build(cls, root: str, stamps: Mapping[str, int | None], stored: Stored) -> "ProjectIndex":
        """Index the files that have these stamps, reading only those changed since `stored`."""
        entries: dict[str, Entry] = {}
        index = cls(root, entries, stored)
        room = MOST_HELD_CHARACTERS
        for path, stamp in stamps.items():
            if stamp and (known := stored.entries.get(path)) and known.stamp == stamp:
                entries[path] = known
                continue
            try:
                document = Document.read(path)
                entries[path] = entry_for(document, stamp)
            except Exception:
                # Checking the file meets the same failure, and reports it.
                index.left_out.append(path)
                continue
            if (room := room - len(document.text)) > 0:
                index.documents[path] = document.for_reading()
        return index

    @cached_property
    def shape(self) -> str:
        """A digest of which files there are, and what each one imports."""
        rows = (f"{p} {e.imports} {e.has_pipeline_words}" for p, e in self.entries.items())
        return digest_of("\n".join(rows).encode(errors="backslashreplace"))

    def with_documents(self, documents: Mapping[str, Document]) -> "ProjectIndex":
        changed = {path: entry_for(document) for path, document in documents.items()}
        if all(
            path in self.entries and self.entries[path][2:] == entry[2:]
            for path, entry in changed.items()
        ):
            return self
        index = ProjectIndex(self.root, self.entries | changed, self._stored)
        index.left_out = [path for path in self.left_out if path not in changed]
        return index

    def table_to_store(self) -> dict[str, str]:
        return self._table.dump(dict.fromkeys(map(_module_name, self.entries)))

    def has_pipeline_words(self, path: str) -> bool:
        return path in self.entries and self.entries[path].has_pipeline_words

    def resolve(self, importer: str, dotted: str) -> str | None:
        """The module's file, or its folder if it is a package with no `__init__.py`."""
        key = (importer.rpartition(os.sep)[0] or os.sep, dotted)
        if key not in self._resolved:
            self._resolved[key] = self._resolve(*key)
        found = self._resolved[key]
        # A `datasets.py` that imports `datasets` means the library.
        return None if found == importer and not dotted.startswith(".") else found

    def submodule(self, package: str, name: str) -> str | None:
        if package.endswith(".py") and not package.endswith("__init__.py"):
            return None
        return self._module_at(os.path.join(package.removesuffix("__init__.py"), name))

    def imported_by(self, path: str) -> set[str]:
        """The project's files and folders that this file imports."""
        listed = self.entries[path].imports.split() if path in self.entries else ()
        likely = [dotted for dotted in listed if dotted.rpartition(".")[2] in self._module_names]
        return {found for dotted in likely if (found := self.resolve(path, dotted))}

    def importers(self, path: str) -> list[str]:
        if path not in self._importers:
            name = _module_name(path)
            stem = path.removesuffix(f"{os.sep}__init__.py").removesuffix(".py")
            found: set[str] = set()
            for dotted, files in self._table.of(name).items():
                if dotted[0] == "." or stem.endswith(dotted.replace(".", os.sep)):
                    found.update(self._by_target(name, dotted, files).get(path, ()))
            self._importers[path] = sorted(found - {path})
        return self._importers[path]

    def _by_target(self, name: str, dotted: str, files: list[str]) -> dict[str | None, list[str]]:
        """The files that have this import, by what it means to each of them."""
        if (name, dotted) not in self._targets:
            found = self._targets[name, dotted] = defaultdict(list)
            for importer in files:
                found[self.resolve(importer, dotted)].append(importer)
        return self._targets[name, dotted]

    def _dependents(self, path: str) -> tuple[str, ...]:
        above = self._closure(tuple(self.importers(path)))
        return (path, *filter(path.__ne__, above)) if path in above else (path, *above)

    def _with_importers(self, paths: tuple[str, ...]) -> dict[str, None]:
        """The files of a package mostly share their direct importers, and so all the others."""
        seen = dict.fromkeys(paths)
        frontier = list(paths)
        for _ in range(_LONGEST_IMPORT_CHAIN - 1):
            found = chain.from_iterable(map(self.importers, frontier))
            frontier = [above for above in dict.fromkeys(found) if above not in seen]
            seen.update(dict.fromkeys(frontier))
        return seen

    @cached_property
    def _folders(self) -> set[str]:
        folders: set[str] = set()
        level = set(self.entries)
        while level := {path.rpartition(os.sep)[0] for path in level} - folders:
            folders |= level
        return folders

    @cached_property
    def _module_names(self) -> set[str]:
        """What an import of the project's can end in. `from . import x` has no last name."""
        return {"", *self._files_by_name, *map(os.path.basename, self._folders)}

    @cached_property
    def _files_by_name(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for path in self.entries:
            if path.endswith(".py"):
                found[_module_name(path)].append(path)
        return found

    def _module_at(self, stem: str) -> str | None:
        for path in (f"{stem}{os.sep}__init__.py", f"{stem}.py"):
            if path in self.entries:
                return path
        return stem if stem in self._folders else None

    def _resolve(self, folder: str, dotted: str) -> str | None:
        relative = dotted.lstrip(".").replace(".", os.sep)
        if dotted.startswith("."):
            package = package_of(os.path.join(folder, "_"), dotted)
            return self._module_at(os.path.join(package, relative) if relative else package)
        top = dotted.partition(".")[0]
        if top in ALWAYS_LIBRARIES:
            return None
        namespace = None
        for base in self._search_path(folder):
            if found := self._module_at(base + relative):
                if found.endswith(".py"):
                    return found
                namespace = namespace or found
        if top in _LIKELY_LIBRARIES:
            return None
        return namespace or self._nearest_ending_in(relative, folder)

    def _search_path(self, folder: str) -> list[str]:
        """The folders to look in that hold any source, each with a final separator."""
        if folder not in self._search_paths:
            bases = []
            for above in ancestors(folder):
                bases += [above, os.path.join(above, "src")]
                if above == self.root:
                    bases.append(os.path.dirname(above))
                    break
            found = (base for base in bases if base.rstrip(os.sep) in self._folders)
            self._search_paths[folder] = [os.path.join(base, "") for base in found]
        return self._search_paths[folder]

    def _nearest_ending_in(self, relative: str, folder: str) -> str | None:
        """What a script that extends `sys.path` most likely means, if one file stands out."""
        endings = (f"{os.sep}{relative}.py", f"{os.sep}{relative}{os.sep}__init__.py")
        named = self._files_by_name.get(os.path.basename(relative), ())
        paths = [path for path in named if path.endswith(endings)]
        for above in ancestors(folder) if paths else ():
            prefix = os.path.join(above, "")
            if nearest := [path for path in paths if path.startswith(prefix)]:
                return nearest[0] if len(nearest) == 1 else None
        return None


@cache
def _module_name(path: str) -> str:
    folder, _, name = path.rpartition(os.sep)
    return folder.rpartition(os.sep)[2] if name == "__init__.py" else name.removesuffix(".py")
