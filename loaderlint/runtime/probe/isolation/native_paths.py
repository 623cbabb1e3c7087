"""Sends through the mirror the paths that well-known libraries open in native code."""

from __future__ import annotations

import os
from functools import partial
from typing import Any, Literal, NamedTuple

from .hooks import Arguments, replace_on_import
from .redirection import Redirection


class _Path(NamedTuple):
    """A function's argument that names a file."""

    position: int
    keyword: str
    access: Literal["read", "write", "update", "by mode"]
    """With `by mode`, the next argument is a mode such as `w`, and the default is to read."""


_FUNCTIONS = {
    "torch.serialization:_open_zipfile_writer_file.__init__": _Path(1, "name", "write"),
    "torch.serialization:load": _Path(0, "f", "read"),
    "torch.jit._script:RecursiveScriptModule.save": _Path(1, "f", "write"),
    "torch.jit._serialization:load": _Path(0, "f", "read"),
    "torch.distributed.rendezvous:FileStore": _Path(0, "file_name", "update"),
    "torch.profiler.profiler:_KinetoProfile.export_chrome_trace": _Path(1, "path", "write"),
    "torchvision.io.image:write_file": _Path(0, "filename", "write"),
    "torchvision.io.image:read_file": _Path(0, "path", "read"),
    "h5py._hl.files:File.__init__": _Path(1, "name", "by mode"),
    "tables.file:File.__init__": _Path(1, "filename", "by mode"),
    "soundfile:SoundFile.__init__": _Path(1, "file", "by mode"),
    "cv2:imwrite": _Path(0, "filename", "write"),
    "cv2:imread": _Path(0, "filename", "read"),
    "safetensors:serialize_file": _Path(1, "filename", "write"),
    "safetensors:safe_open": _Path(0, "filename", "read"),
    "tokenizers:Tokenizer.save": _Path(1, "path", "write"),
    "tokenizers:Tokenizer.from_file": _Path(0, "path", "read"),
    "pyarrow:OSFile": _Path(0, "path", "by mode"),
    "pyarrow:memory_map": _Path(0, "path", "by mode"),
    "pyarrow:input_stream": _Path(0, "source", "read"),
    "pyarrow:output_stream": _Path(0, "source", "write"),
    "pyarrow.parquet.core:ParquetWriter.__init__": _Path(1, "where", "write"),
    "pyarrow.parquet.core:ParquetFile.__init__": _Path(1, "source", "read"),
    "pyarrow.parquet.core:read_table": _Path(0, "source", "read"),
    "pyarrow.feather:write_feather": _Path(1, "dest", "write"),
    "pyarrow.feather:read_table": _Path(0, "source", "read"),
    "sqlite3.dbapi2:connect": _Path(0, "database", "update"),
}
# sqlite's names for a database in memory, and its URIs.
_NOT_PATHS = (":memory:", "file:")


def install(redirection: Redirection) -> None:
    for target, path in _FUNCTIONS.items():
        replace_on_import(target, partial(_call, redirection, path))
    replace_on_import("lmdb:open", partial(_open_lmdb, redirection))


def _call(redirection: Redirection, path: _Path, real: Any, /, *args: Any, **options: Any) -> Any:
    arguments = Arguments(args, options)
    given = arguments.get(path.position, path.keyword)
    access = path.access
    if access == "by mode":
        mode = arguments.get(path.position + 1, "mode", "r")
        access = (
            "read" if mode in ("r", "rb", None) else "write" if mode in ("w", "wb") else "update"
        )
    if location := _locate(redirection, given):
        mirror = redirection.mirror
        actual = location.actual
        if access != "read":
            actual = mirror.file(location, is_emptied=access == "write")
        arguments.set(path.position, path.keyword, actual)
    return arguments.pass_to(real)


def _open_lmdb(redirection: Redirection, real: Any, /, *args: Any, **options: Any) -> Any:
    """An environment is two files, and even a reader writes to the second."""
    arguments = Arguments(args, options)
    if location := _locate(redirection, arguments.get(0, "path")):
        mirror = redirection.mirror
        is_folder = arguments.get(2, "subdir", True)
        data, lock = ("/data.mdb", "/lock.mdb") if is_folder else ("", "-lock")
        written = [lock] * arguments.get(15, "lock", True) + [data] * (
            not arguments.get(3, "readonly", False)
        )
        if os.path.exists(location.path):
            for suffix in written:
                mirror.file(mirror.locate(location.path + suffix))
        arguments.set(0, "path", mirror.entry(location) if written else location.actual)
    return arguments.pass_to(real)


def _locate(redirection: Redirection, given: Any) -> Any:
    """None for an open file or a URL, and for a bad path, which the library will report."""
    try:
        location = redirection.locate(given)
    except OSError:
        return None
    return None if location and os.fsdecode(given).startswith(_NOT_PATHS) else location
