"""Puts another version's files in place of the user's own, in a run's private view of them."""

from __future__ import annotations

import contextlib
import os
import shutil
from collections.abc import Callable, Mapping

from .settings import Isolation


def replace_files(
    isolation: Isolation, files: Mapping[str, str | None], entry: Callable[[str], str]
) -> None:
    """Each path in `files` gets the content of another file, or is removed.

    `entry` gives the name at which a path can be changed without harm to the user's file.
    """
    for path in (path for path, content in files.items() if not content):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(entry(path))
        # Git has no empty folders.
        with contextlib.suppress(OSError):
            for folder in _folders_above(path, isolation.root):
                if folder != isolation.project:
                    os.rmdir(entry(folder))
    for path, content in files.items():
        if content:
            for folder in reversed(_folders_above(path, isolation.root)):
                with contextlib.suppress(FileExistsError):
                    os.mkdir(entry(folder))
            with contextlib.suppress(FileNotFoundError):
                os.unlink(entry(path))
            shutil.copy(content, entry(path), follow_symlinks=False)


def _folders_above(path: str, root: str) -> list[str]:
    """Innermost first, without the root."""
    names = os.path.relpath(path, root).split(os.sep)
    return [os.path.join(root, *names[:count]) for count in range(len(names) - 1, 0, -1)]
