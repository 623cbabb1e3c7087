"""Sends Python's own file operations through the mirror."""

from __future__ import annotations

import builtins
import errno
import os
import posix
import stat
import sys
from collections.abc import Callable
from functools import partial
from importlib.machinery import SourceFileLoader
from os import lstat
from typing import Any

from ..imports import after_import
from .hooks import replace
from .listing import Entry, Listing
from .mirror import Location, Mirror, placeholder
from .settings import LARGEST_COPY

_READING = ("stat", "access", "listdir", "statvfs", "getxattr", "listxattr")
_CHANGING_STATUS = ("chmod", "chown", "utime", "setxattr", "removexattr", "chflags")
_CHANGING_LINK_STATUS = ("lchmod", "lchown", "lchflags")
_CREATING = ("mkdir", "mkfifo", "mknod")
_WRITES = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

Translate = Callable[[Location], str]


class Redirection:
    def __init__(self, mirror: Mirror) -> None:
        self.mirror = mirror
        self._folders: dict[int, str] = {}

    def install(self) -> None:
        mirror = self.mirror
        on_one_path: list[tuple[tuple[str, ...], Translate, bool]] = [
            (_READING, _actual, True),
            (("lstat", "readlink"), _actual, False),
            (_CREATING, self._new_entry, False),
            (("unlink", "remove"), self._entry_of_file, False),
            (("rmdir",), self._folder_or_entry, False),
            (("chdir",), self._folder_or_entry, True),
            (("truncate",), mirror.file, True),
        ]
        hooks: dict[str, Callable[..., Any]] = {
            name: partial(self._call, translate, follow)
            for names, translate, follow in on_one_path
            for name in names
        }
        hooks.update(dict.fromkeys(_CHANGING_STATUS, partial(self._change_status, True)))
        hooks.update(dict.fromkeys(_CHANGING_LINK_STATUS, partial(self._change_status, False)))
        hooks.update(rename=self._rename, replace=self._rename, link=self._link)
        hooks.update(symlink=self._symlink, open=self._open, scandir=self._scandir)
        hooks.update(getcwd=self._getcwd, getcwdb=self._getcwd)
        # The import system calls `posix` and `_io`, and should find modules that the program wrote.
        for name in hooks.keys() & vars(os).keys():
            owners = (os, posix) if name in ("stat", "listdir") else (os,)
            replace(owners, name, partial(_naming_file, hooks[name]))
        io = sys.modules["_io"]
        replace((io,), "open_code", partial(_naming_file, partial(self._call, _actual, True)))
        replace((builtins, io), "open", partial(_naming_file, self._open_file))
        replace((os.path,), "realpath", partial(_naming_file, self._realpath))
        after_import("subprocess", self._hook_subprocess)
        if mirror.isolation.root:
            replace((SourceFileLoader,), "exec_module", self._execute_module)

    def locate(self, path: Any, folder: int | None = None, *, follow: bool = True) -> Any:
        """The `Location` of what a program passed as a path, or None if that is not one to divert.

        `folder` is a descriptor that it is relative to.
        """
        if not isinstance(path, (str, bytes, os.PathLike)) or not os.fspath(path):
            return None
        name = os.fsdecode(path)
        if folder is not None and not name.startswith("/"):
            if folder not in self._folders:
                return None
            name = f"{self._folders[folder]}/{name}"
        return self.mirror.locate(name, follow=follow)

    def _call(
        self, translate: Translate, follow: bool, real: Any, path: Any = ".", *rest: Any, **opt: Any
    ) -> Any:
        if isinstance(path, int) and real.__name__ == "listdir":
            path = self._folders.get(path, path)
        follow = follow and opt.get("follow_symlinks", True)
        location = self.locate(path, opt.get("dir_fd"), follow=follow)
        return real(_spelled_like(path, translate(location)) if location else path, *rest, **opt)

    def _new_entry(self, location: Location) -> str:
        return location.actual if _status(location) else self.mirror.entry(location)

    def _entry_of_file(self, location: Location) -> str:
        if stat.S_ISDIR(lstat(location.actual).st_mode):
            raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
        return self.mirror.entry(location)

    def _folder_or_entry(self, location: Location) -> str:
        return self.mirror.folder(location) if _is_folder(location) else self.mirror.entry(location)

    def _change_status(self, follow: bool, real: Any, path: Any, *rest: Any, **options: Any) -> Any:
        follow = follow and options.get("follow_symlinks", True)
        location = self.locate(path, options.get("dir_fd"), follow=follow)
        if location and self.mirror.is_real(location):
            status = lstat(location.actual)
            if stat.S_ISDIR(status.st_mode):
                return real(self.mirror.folder(location), *rest, **options)
            # A link's status is not worth a copy, nor is a large file's.
            if not stat.S_ISREG(status.st_mode) or status.st_size > LARGEST_COPY:
                return None
        return real(self.mirror.file(location) if location else path, *rest, **options)

    def _locate_both(self, src: Any, dst: Any, options: dict[str, Any]) -> tuple[Any, Any]:
        return (
            self.locate(src, options.get("src_dir_fd"), follow=False),
            self.locate(dst, options.get("dst_dir_fd"), follow=False),
        )

    def _rename(self, real: Any, src: Any, dst: Any, **options: Any) -> Any:
        source, target = self._locate_both(src, dst, options)
        if not source or not target:
            return real(src, dst, **options)
        # The kernel must see folders, not placeholders, to tell whether one may replace the other.
        translate = self._folder_or_entry if _status(target) else self.mirror.entry
        return real(translate(source), translate(target))

    def _link(self, real: Any, src: Any, dst: Any, **options: Any) -> Any:
        source, target = self._locate_both(src, dst, options)
        if not source or not target:
            return real(src, dst, **options)
        if self.mirror.is_real(source) and _status(source):
            return placeholder(source.actual, self._new_entry(target))
        return real(source.actual, self._new_entry(target))

    def _symlink(self, real: Any, src: Any, dst: Any, *rest: Any, **options: Any) -> Any:
        link = self.locate(dst, options.get("dir_fd"), follow=False)
        return real(src, self._new_entry(link) if link else dst, *rest, **options)

    def _open(self, real: Any, path: Any, flags: int, *rest: Any, **options: Any) -> int:
        follow = not flags & (os.O_NOFOLLOW | os.O_EXCL)
        location = self.locate(path, options.get("dir_fd"), follow=follow)
        if location and flags & _WRITES and not (flags & os.O_EXCL and _status(location)):
            if _is_folder(location):
                path = self.mirror.folder(location)
            else:
                path = self.mirror.file(location, is_emptied=bool(flags & os.O_TRUNC))
        elif location:
            path = location.actual
        descriptor: int = real(path, flags, *rest, **options)
        self._folders.pop(descriptor, None)
        if location and stat.S_ISDIR(os.fstat(descriptor).st_mode):
            self._folders[descriptor] = location.path or "/"
        return descriptor

    def _open_file(self, real: Any, *args: Any, **options: Any) -> Any:
        """Through an opener, so that the file keeps the name that it was given."""
        if not args[7:] and options.get("opener") is None:
            options["opener"] = partial(os.open, mode=0o666)
        return real(*args, **options)

    def _scandir(self, real: Any, path: Any = ".") -> Any:
        is_descriptor = isinstance(path, int)
        given: Any = "." if path is None else path
        location = self.locate(self._folders.get(given) if is_descriptor else given)
        if not location or location.is_direct:
            return real(path)
        prefix = "" if is_descriptor else os.fspath(given)
        with real(location.actual) as entries:
            return Listing([Entry(location.path, prefix, each) for each in entries])

    def _getcwd(self, real: Any) -> Any:
        folder = real()
        return _spelled_like(folder, self._named(folder))

    def _realpath(self, real: Any, path: Any, **options: Any) -> Any:
        resolved = real(_spelled_like(path, self.mirror.shown(os.fsdecode(path))), **options)
        return _spelled_like(path, self._named(resolved))

    def _named(self, path: Any) -> str:
        return self.mirror.isolation.as_named(self.mirror.shown(os.fsdecode(path)))

    def _execute_module(self, real: Any, loader: Any, module: Any) -> Any:
        """Programs find their settings beside `__file__`."""
        if isinstance(path := vars(module).get("__file__"), str):
            module.__file__ = self._named(path)
        return real(loader, module)

    def _hook_subprocess(self, subprocess: Any) -> None:
        def start(real: Any, *args: Any, **options: Any) -> Any:
            if (location := self.locate(options.get("cwd"))) and _is_folder(location):
                options["cwd"] = self.mirror.folder(location)
            return real(*args, **options)

        replace((subprocess.Popen,), "__init__", start)


def _naming_file(hook: Callable[..., Any], real: Any, /, *args: Any, **options: Any) -> Any:
    """Call a hook, and have its errors name the file as the program did."""
    try:
        return hook(real, *args, **options)
    except OSError as error:
        if args and isinstance(args[0], (str, bytes, os.PathLike)) and error.errno:
            error.filename = os.fspath(args[0])
        raise


def _actual(location: Location) -> str:
    return location.actual


def _status(location: Location) -> os.stat_result | None:
    try:
        return lstat(location.actual)
    except OSError:
        return None


def _is_folder(location: Location) -> bool:
    status = _status(location)
    return status is not None and stat.S_ISDIR(status.st_mode)


def _spelled_like(given: Any, path: str) -> Any:
    return os.fsencode(path) if isinstance(os.fspath(given), bytes) else path
