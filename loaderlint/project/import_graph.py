"""Which file an import means, and so which of a project's files import which."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property, lru_cache
from itertools import chain, islice
from typing import TypeVar

from loaderlint.project.discovery import ancestors
from loaderlint.project.index import Listing

T = TypeVar("T")

ALWAYS_LIBRARIES = frozenset({"torch", "numpy", "pandas", "os", "sys", "itertools", "random"})
# Found beside the importing file these are the project's; elsewhere in the tree they are not.
LIKELY_LIBRARIES = sys.stdlib_module_names | {
    *("torchvision", "torchaudio", "lightning", "pytorch_lightning", "accelerate"),
    *("transformers", "cv2", "PIL", "scipy", "sklearn", "tqdm", "h5py", "yaml"),
}
_LONGEST_IMPORT_CHAIN = 5
_STEPS_TO_A_BUILDER = 3
_MOST_BUILDERS = 8


class ImportGraph:
    """Its nodes are files, and the folders of packages that have no `__init__.py`."""

    def __init__(self, root: str, listing: Listing) -> None:
        self.root = root
        self.entries, self.unreadable = listing
        self._components: dict[str, list[str]] = {}
        self._search_path = cache(self._find_search_path)
        self._resolve = cache(self._find_module)
        self._importers_by_name = cache(self._find_importers)
        self.imports = cache(self._imports)
        self.dependents = lru_cache(512)(self._dependents)
        self._with_importers = lru_cache(64)(self._find_with_importers)

    def resolve(self, importer: str, dotted: str) -> str | None:
        """The node that an import in this file means."""
        found = self._resolve(importer.rpartition(os.sep)[0] or os.sep, dotted)
        # A `datasets.py` that imports `datasets` means the library.
        return None if found == importer and not dotted.startswith(".") else found

    def submodule(self, package: str, name: str) -> str | None:
        """The node of `package.name`."""
        return self._module_at(os.path.join(package.removesuffix("__init__.py"), name))

    def importers(self, path: str) -> Iterable[str]:
        """The files that import a node."""
        return self._importers_by_name(_module_name(path)).get(path, ())

    def loader_builders(self, path: str) -> list[str]:
        """The nearest files that may build a loader, among a file and what it imports."""
        near = reachable([path], lambda each: self.imports(each).values(), _STEPS_TO_A_BUILDER)
        files = (each for each in near if each in self.entries)
        return list(islice((f for f in files if self.entries[f].may_build_loaders), _MOST_BUILDERS))

    def component(self, path: str) -> list[str]:
        """The nodes that imports join to this one, in either direction. They are sorted."""
        if path not in self._components:
            found = sorted(
                reachable([path], lambda p: chain(self.imports(p).values(), self.importers(p)))
            )
            self._components.update(dict.fromkeys(found, found))
        return self._components[path]

    def _imports(self, path: str) -> dict[str, str]:
        """The node behind each of a file's imports that is the project's."""
        listed = self.entries[path].imports.split() if path in self.entries else ()
        likely = [dotted for dotted in listed if dotted.rpartition(".")[2] in self._module_names]
        return {dotted: found for dotted in likely if (found := self.resolve(path, dotted))}

    def _dependents(self, path: str) -> tuple[str, ...]:
        """A file, then those that import it, directly or not: nearest first."""
        above = self._with_importers(tuple(filter(path.__ne__, self.importers(path))))
        return (path, *filter(path.__ne__, above))

    def _find_with_importers(self, paths: tuple[str, ...]) -> list[str]:
        """The files of a package mostly share their direct importers, and so all the others."""
        return list(reachable(paths, self.importers, _LONGEST_IMPORT_CHAIN - 1))

    def _find_importers(self, name: str) -> dict[str | None, list[str]]:
        """The importers of each node of this name."""
        found = defaultdict(set)
        for importer, dotted in self._imports_by_name.get(name, ()):
            found[self.resolve(importer, dotted)].add(importer)
        return {path: sorted(importers) for path, importers in found.items()}

    @cached_property
    def _imports_by_name(self) -> dict[str, list[tuple[str, str]]]:
        found = defaultdict(list)
        for path, entry in self.entries.items():
            for dotted in entry.imports.split():
                name = dotted.rpartition(".")[2] or os.path.basename(_package_of(path, dotted))
                found[name].append((path, dotted))
        return found

    @cached_property
    def _folders(self) -> set[str]:
        parents = {path.rpartition(os.sep)[0] for path in self.entries}
        return {above.rstrip(os.sep) for parent in parents for above in ancestors(parent)}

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

    def _find_module(self, folder: str, dotted: str) -> str | None:
        relative = dotted.lstrip(".").replace(".", os.sep)
        if dotted.startswith("."):
            package = _package_of(os.path.join(folder, "_"), dotted)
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
        if top in LIKELY_LIBRARIES:
            return None
        return namespace or self._nearest_ending_in(relative, folder)

    def _find_search_path(self, folder: str) -> list[str]:
        """The folders to look in that hold any source, each with a final separator."""
        bases = []
        for above in ancestors(folder):
            bases += [above, os.path.join(above, "src")]
            if above == self.root:
                bases.append(os.path.dirname(above))
                break
        return [os.path.join(base, "") for base in bases if base.rstrip(os.sep) in self._folders]

    def _is_subpackage(self, folder: str) -> bool:
        folders = (folder, os.path.dirname(folder))
        return all(os.path.join(each, "__init__.py") in self.entries for each in folders)

    def _nearest_ending_in(self, relative: str, folder: str) -> str | None:
        """What a script that extends `sys.path` most likely means, if one file stands out."""
        endings = (f"{os.sep}{relative}.py", f"{os.sep}{relative}{os.sep}__init__.py")
        named = self._files_by_name.get(os.path.basename(relative), ())
        paths = [
            path
            for path in named
            for ending in endings
            # `library/backends/zarr.py` is about zarr, and nobody puts its folder on the path.
            if path.endswith(ending) and not self._is_subpackage(path.removesuffix(ending))
        ]
        for above in ancestors(folder) if paths else ():
            prefix = os.path.join(above, "")
            if nearest := [path for path in paths if path.startswith(prefix)]:
                return nearest[0] if len(nearest) == 1 else None
        return None


def reachable(
    starts: Iterable[T], step: Callable[[T], Iterable[T]], most_steps: int = sys.maxsize
) -> Iterator[T]:
    """The starts, then all that steps lead to from them, breadth first."""
    frontier = list(starts)
    seen = set(frontier)
    yield from frontier
    while frontier and (most_steps := most_steps - 1) >= 0:
        found = dict.fromkeys(chain.from_iterable(map(step, frontier)))
        frontier = [each for each in found if each not in seen]
        seen.update(frontier)
        yield from frontier


def _module_name(path: str) -> str:
    folder, _, name = path.rpartition(os.sep)
    return folder.rpartition(os.sep)[2] if name == "__init__.py" else name.removesuffix(".py")


def _package_of(path: str, relative_import: str) -> str:
    for _ in range(len(relative_import) - len(relative_import.lstrip("."))):
        path = os.path.dirname(path)
    return path
