"""Completes a rename that the protection refuses and the user's file system would not.

An unprivileged overlay cannot rename a folder, or move a file to another overlay. The first
version of Landlock lets nothing move between folders.
"""

from __future__ import annotations

import errno
import os
from typing import Any

from .hooks import replace


def install() -> None:
    for name in ("rename", "replace"):
        replace((os,), name, _rename)


def _rename(real: Any, src: Any, dst: Any, **options: Any) -> None:
    try:
        real(src, dst, **options)
    except OSError as error:
        if error.errno != errno.EXDEV or options:
            raise
        _move(os.fsdecode(src), os.fsdecode(dst))


def _move(source: str, target: str) -> None:
    import shutil

    if os.path.isdir(source) and not os.path.islink(source):
        if os.path.lexists(target):
            os.rmdir(target)
        os.mkdir(target)
        for name in os.listdir(source):
            os.rename(os.path.join(source, name), os.path.join(target, name))
        os.rmdir(source)
    else:
        if os.path.lexists(target):
            os.unlink(target)
        shutil.copy2(source, target, follow_symlinks=False)
        os.unlink(source)
