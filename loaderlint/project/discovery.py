"""Finds the project root and the files below a folder."""

import os
from collections.abc import Callable, Container, Iterator
from typing import NamedTuple

from loaderlint.project.git import WorkTree, is_source, is_work_tree
from loaderlint.project.gitignore import Patterns

SKIPPED_FOLDERS = frozenset(
    {
        *(".git", ".hg", ".svn", ".eggs", ".tox", ".nox", ".direnv", ".pixi", ".venv"),
        *(".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".loaderlint_cache"),
        *("__pycache__", "__pypackages__", "node_modules", "site-packages", "dist-packages"),
    }
)
"""Tools fill these with copies and with others' code, so it does not matter if git tracks them."""
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


class _Folder(NamedTuple):
    path: str
    ignores: list[Patterns]
    """Nearest first."""
    work_tree: WorkTree | None
    is_ignored: bool = False
    """Of what it holds, only what git tracks counts."""


def ancestors(folder: str) -> Iterator[str]:
    """The folder itself, then each one above it."""
    while True:
        yield folder
        folder, name = os.path.split(folder)
        if not name:
            return


def is_within(path: str, folder: str) -> bool:
    """Whether it is the folder, or below it."""
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_marked_as_root(folder: str) -> bool:
    """Whether the folder has a `.git` or a `pyproject.toml`."""
    return any(os.path.exists(os.path.join(folder, mark)) for mark in (".git", "pyproject.toml"))


def work_tree_of(folder: str) -> WorkTree | None:
    """The nearest git checkout at or above a folder."""
    return next((WorkTree(above) for above in ancestors(folder) if is_work_tree(above)), None)


def walk(
    folder: str,
    *,
    respect_gitignore: bool = True,
    is_excluded: Callable[[str], bool] = lambda path: False,
    on_error: Callable[[str, str], None] = lambda path, cause: None,
) -> Iterator[str]:
    """The scripts and notebooks below a folder, in order. Links to folders are not followed.

    Ignored paths and virtual environments are passed over, except for what git tracks in them.
    """
    inherited = _inherited_ignores(folder) if respect_gitignore else []
    stack = [_Folder(folder, inherited, work_tree_of(folder))]
    while stack:
        current, ignores, work_tree, is_ignored = stack.pop()
        try:
            with os.scandir(current) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            on_error(current, error.strerror or str(error))
            continue
        if current != folder and ".git" in entries:
            ignores = _inherited_ignores(current) if respect_gitignore else []
            work_tree, is_ignored = WorkTree(current), False
        if current != folder and _is_environment(current, entries):
            is_ignored = True
        if respect_gitignore and ".gitignore" in entries:
            ignores = [*_read_ignores(current, ".gitignore"), *ignores]
        below = []
        for name in sorted(entries):
            entry = entries[name]
            path, is_folder = entry.path, entry.is_dir(follow_symlinks=False)
            if name in SKIPPED_FOLDERS if is_folder else not is_source(name):
                continue
            ignored = is_ignored or bool(ignores and _is_ignored(path, is_folder, ignores))
            if ignored and not (work_tree and work_tree.tracks(path)):
                if work_tree and work_tree.has_failed and not is_excluded(path):
                    on_error(path, "it is ignored, and git cannot say here whether it is tracked")
            elif is_excluded(path):
                continue
            elif is_folder:
                below.append(_Folder(path, ignores, work_tree, ignored))
            elif _may_be_file(entry):
                yield path
        stack += reversed(below)


def _is_environment(folder: str, names: Container[str]) -> bool:
    if any(mark in names for mark in _ENVIRONMENT_MARKS):
        return True
    return os.path.basename(folder) == "venv" and "__init__.py" not in names


def _may_be_file(entry: os.DirEntry[str]) -> bool:
    """A link that cannot be followed for lack of permission is reported when it is read."""
    try:
        return entry.is_file()
    except OSError as error:
        return isinstance(error, PermissionError)


def _is_ignored(path: str, is_folder: bool, nearest_first: list[Patterns]) -> bool:
    for patterns in nearest_first:
        if (verdict := patterns.verdict(path, is_folder)) is not None:
            return verdict
    return False


def _inherited_ignores(folder: str) -> list[Patterns]:
    found: list[Patterns] = []
    for above in ancestors(folder):
        if above != folder:
            found += _read_ignores(above, ".gitignore")
        if is_work_tree(above):
            found += _read_ignores(above, os.path.join(".git", "info", "exclude"))
            # A folder that is named although git ignores it is meant to be checked.
            return [] if _is_ignored(folder, True, found) else found
    return []


def _read_ignores(folder: str, name: str) -> list[Patterns]:
    try:
        with open(os.path.join(folder, name), encoding="utf-8-sig", errors="replace") as file:
            return [Patterns(folder, file.read().splitlines())]
    except OSError:
        return []


def display_path(path: str) -> str:
    """Relative to the working directory where the file is below it."""
    try:
        folder = os.getcwd().rstrip(os.sep) + os.sep
    except OSError:
        return path
    return path.removeprefix(folder)
