"""Opens a large file read-only when the program asks to update it, which would copy it whole.

Datasets are often opened for update and only read: that is the default of `numpy.memmap`,
`lmdb.open` and `sqlite3.connect`. A writable map of such a file becomes a private one.
"""

from __future__ import annotations

import builtins
import os
import sys
from functools import partial
from typing import Any

from ..imports import after_import
from .hooks import Arguments, replace, replace_on_import
from .settings import LARGEST_COPY, READ_ONLY_NOTICE, Isolation

# Without it, Linux refuses a private map that is larger than memory.
_NO_RESERVE = 0x4000 if sys.platform == "linux" else 0


def install(isolation: Isolation) -> None:
    is_large = partial(_is_large, isolation, set())

    def open_file(real: Any, /, *args: Any, **options: Any) -> Any:
        arguments = Arguments(args, options)
        mode = arguments.get(1, "mode", "r")
        if isinstance(mode, str) and "r" in mode and "+" in mode:
            if is_large(arguments.get(0, "file")):
                arguments.set(1, "mode", mode.replace("+", ""))
        return arguments.pass_to(real)

    def open_hdf5(real: Any, /, *args: Any, **options: Any) -> Any:
        arguments = Arguments(args, options)
        if arguments.get(2, "mode") in ("r+", "a") and is_large(arguments.get(1, "name")):
            arguments.set(2, "mode", "r")
        return arguments.pass_to(real)

    def open_lmdb(real: Any, /, *args: Any, **options: Any) -> Any:
        arguments = Arguments(args, options)
        path = arguments.get(0, "path")
        if not arguments.get(3, "readonly") and isinstance(path, str):
            if is_large(os.path.join(path, "data.mdb") if os.path.isdir(path) else path):
                arguments.set(3, "readonly", True)
        return arguments.pass_to(real)

    def open_sqlite(real: Any, /, *args: Any, **options: Any) -> Any:
        from pathlib import Path

        arguments = Arguments(args, options)
        if is_large(path := arguments.get(0, "database")):
            arguments.set(0, "database", f"{Path(os.fsdecode(path)).resolve().as_uri()}?mode=ro")
            arguments.set(7, "uri", True)
        return arguments.pass_to(real)

    replace((builtins, sys.modules["_io"]), "open", open_file)
    replace_on_import("h5py._hl.files:File.__init__", open_hdf5)
    replace_on_import("lmdb:open", open_lmdb)
    replace_on_import("sqlite3.dbapi2:connect", open_sqlite)
    after_import("mmap", _map_privately)


def _is_large(isolation: Isolation, noted: set[str], path: Any) -> bool:
    """Whether it is large and older than the run. What the run wrote is its own to change."""
    try:
        name, status = os.fsdecode(path), os.stat(path)
    except (TypeError, ValueError, OSError):
        return False
    if status.st_size <= LARGEST_COPY or status.st_ctime_ns >= os.stat(isolation.start).st_ctime_ns:
        return False
    if name not in noted:
        noted.add(name)
        print(f"{READ_ONLY_NOTICE} {name}", file=sys.stderr)
    return True


def _map_privately(module: Any) -> None:
    real = module.mmap

    class mmap(real):  # type: ignore[misc,valid-type]
        def __new__(cls, fileno: int, length: int, *args: Any, **options: Any) -> Any:
            try:
                return real.__new__(cls, fileno, length, *args, **options)
            except PermissionError:
                flags, offset = module.MAP_PRIVATE | _NO_RESERVE, options.get("offset", 0)
                if os.fstat(fileno).st_size <= LARGEST_COPY:
                    raise
                return real.__new__(cls, fileno, length, flags, offset=offset)

    mmap.__module__, mmap.__qualname__ = "mmap", "mmap"
    module.mmap = mmap
