"""The entries of a folder, as the program should see them through the mirror."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Iterator
from typing import Any


class Entry:
    """Stands in for `os.DirEntry`, which would show a placeholder as a link."""

    def __init__(self, folder: str, prefix: Any, entry: Any) -> None:
        """`entry` is of the folder that the program knows as `folder` and spelled `prefix`."""
        self.name = os.fsencode(entry.name) if isinstance(prefix, bytes) else entry.name
        self.path = os.path.join(prefix, self.name)
        self._known = f"{folder}/{entry.name}"
        self._plain = None if entry.is_symlink() else entry

    def __fspath__(self) -> Any:
        return self.path

    def stat(self, *, follow_symlinks: bool = True) -> Any:
        if self._plain:
            return self._plain.stat()
        return os.stat(self._known, follow_symlinks=follow_symlinks)

    def inode(self) -> Any:
        return self.stat(follow_symlinks=False).st_ino

    def is_dir(self, *, follow_symlinks: bool = True) -> Any:
        return self._plain.is_dir() if self._plain else self._is(stat.S_ISDIR, follow_symlinks)

    def is_file(self, *, follow_symlinks: bool = True) -> Any:
        return self._plain.is_file() if self._plain else self._is(stat.S_ISREG, follow_symlinks)

    def is_symlink(self) -> bool:
        return not self._plain and self._is(stat.S_ISLNK, follow=False)

    def is_junction(self) -> bool:
        return False

    def _is(self, test: Callable[[int], bool], follow: bool) -> bool:
        try:
            return test(self.stat(follow_symlinks=follow).st_mode)
        except FileNotFoundError:
            return False


class Listing:
    """Stands in for what `os.scandir` returns."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = iter(entries)

    def __iter__(self) -> Iterator[Entry]:
        return self

    def __next__(self) -> Entry:
        return next(self._entries)

    def __enter__(self) -> Listing:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._entries = iter(())
