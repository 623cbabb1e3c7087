"""Finds the project root and the files below a folder."""

import os
from collections.abc import Callable, Iterator

from loaderlint.source.patterns import Patterns

SUFFIXES = (".py", ".ipynb")
SKIPPED_FOLDERS = frozenset(
    {
        *(".git", ".hg", ".svn", ".eggs", ".tox", ".nox", ".direnv", ".pixi", ".venv", "venv"),
        *(".ipynb_checkpoints", ".mypy_cache", ".pytest_cache", ".ruff_cache", ".loaderlint_cache"),
        *("__pycache__", "__pypackages__", "node_modules", "site-packages", "dist-packages"),
    }
)
_ENVIRONMENT_MARKS = ("pyvenv.cfg", "conda-meta")


def ancestors(folder: str) -> Iterator[str]:
    """The folder itself, then each one above it."""
    while True:
        yield folder
        folder, name = os.path.split(folder)
        if not name:
            return


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def is_marked_as_root(folder: str) -> bool:
    return any(os.path.exists(os.path.join(folder, mark)) for mark in (".git", "pyproject.toml"))


def walk(
    folder: str,
    *,
    respect_gitignore: bool = True,
    is_excluded: Callable[[str, bool], bool] | None = None,
    on_error: Callable[[OSError], None] = lambda error: None,
) -> Iterator[str]:
    """The scripts and notebooks below a folder, in order. Links to folders are not followed."""
    stack = [(folder, _inherited_ignores(folder) if respect_gitignore else [])]
    while stack:
        current, ignores = stack.pop()
        try:
            with os.scandir(current) as listing:
                entries = {entry.name: entry for entry in listing}
        except OSError as error:
            on_error(error)
            continue
        if current != folder and not entries.keys().isdisjoint(_ENVIRONMENT_MARKS):
            continue
        if respect_gitignore and ".gitignore" in entries:
            ignores = [*_read_ignores(current, ".gitignore"), *ignores]
        below = []
        for name in sorted(entries):
            entry = entries[name]
            is_folder = entry.is_dir(follow_symlinks=False)
            wanted = name not in SKIPPED_FOLDERS if is_folder else name.endswith(SUFFIXES)
            if not wanted or (ignores and _is_ignored(entry.path, is_folder, ignores)):
                continue
            if is_excluded and is_excluded(entry.path, is_folder):
                continue
            if is_folder:
                below.append((entry.path, ignores))
            elif os.path.isfile(entry.path) if entry.is_symlink() else entry.is_file():
                yield entry.path
        stack += reversed(below)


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
        if os.path.exists(os.path.join(above, ".git")):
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
