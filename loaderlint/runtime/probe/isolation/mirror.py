"""A copy-on-write view of the file system, made of symbolic links, for where nothing can mount.

The mirror is a folder that stands for `/`. Each entry of a mirrored folder starts as a
*placeholder*, a link to the real entry. Deleting or renaming a file moves only its placeholder,
and writing to one replaces the placeholder with a copy. All state is on disk, so processes share
it, and a program whose working directory is in the mirror uses it even without the probe.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import stat
from collections import deque
from collections.abc import Iterator, Mapping

# Bound now, as the probe replaces them in `os`.
from os import chmod, getcwd, listdir, lstat, mkdir, readlink, rename, symlink, unlink, utime
from os import open as open_descriptor
from typing import NamedTuple

from .replacing import replace_files
from .settings import Isolation, Protection

# No program spells a link's target this way.
_PLACEHOLDER = "/././"
_MOST_LINKS = 40
_CHUNK = 1 << 20
# What `prepare` spends on a project, for the sake of commands that the probe cannot reach.
_ENTRIES_AHEAD, _WIDEST_FOLDER_AHEAD = 2000, 200
_BYTES_AHEAD, _LARGEST_FILE_AHEAD = 16 << 20, 2 << 20


class Location(NamedTuple):
    path: str
    """As the program knows it: absolute, and with no links. Empty for the root."""
    actual: str
    """Where its content is: in the mirror, or the user's own file."""
    is_direct: bool = False
    """It is a device or in the scratch folder, and so is really written."""


class Mirror:
    def __init__(self, isolation: Isolation) -> None:
        self.root = isolation.mirror
        self._lock = os.path.join(isolation.layer, "lock")
        self._scratch = isolation.scratch
        self.isolation = isolation
        # With no protection it only shows a version's files, and copies none.
        self._writes_through = isolation.protection is Protection.NONE

    def prepare(self, temporary: str, files: Mapping[str, str | None]) -> None:
        """Start a mirror with the temporary folder, `files` and the project's small files in it."""
        project = self.isolation.project
        self._fill(self.root, "/")
        self.folder(self.locate(temporary))
        self.folder(self.locate(project))
        replace_files(self.isolation, files, self._private_entry)
        entries, size = _ENTRIES_AHEAD, _BYTES_AHEAD
        pending = deque([project])
        while pending and entries > 0:
            with contextlib.suppress(OSError):
                location = self.locate(pending.popleft(), follow=False)
                status = lstat(location.actual)
                if stat.S_ISDIR(status.st_mode) and not location.is_direct:
                    if location.path == project or _is_narrow(location.actual):
                        names = sorted(listdir(self.folder(location)))[:entries]
                        entries -= len(names)
                        own = (name for name in names if not _is_code_or_hidden(name))
                        pending += (f"{location.path}/{name}" for name in own)
                elif status.st_size <= min(size, _LARGEST_FILE_AHEAD):
                    size -= status.st_size
                    self.file(location)

    def _private_entry(self, path: str) -> str:
        entry = self.entry(self.locate(path, follow=False))
        if not entry.startswith(f"{self.root}/"):
            raise OSError(errno.EXDEV, "it cannot be replaced for a run", path)
        return entry

    def shown(self, path: str) -> str:
        """The name by which the program should know a path that may be in the mirror."""
        if path == self.root or path.startswith(self.root + "/"):
            return path[len(self.root) :] or "/"
        return path

    def locate(self, path: str, *, follow: bool = True) -> Location:
        """Resolve a path as the kernel would. Its last part need not exist."""
        whole = path if path.startswith("/") else f"{getcwd()}/{path}"
        pending = self.shown(whole).split("/")[::-1]
        trail = [("", self.root)]
        links = 0
        while pending:
            name = pending.pop()
            if name == "..":
                trail = trail[:-1] or trail
            if name in ("", ".", ".."):
                continue
            known, actual = (f"{each}/{name}" for each in trail[-1])
            if known in ("/proc", "/sys") or (trail[-1][0] == "/dev" and name != "shm"):
                device = "/".join([known, *reversed(pending)])
                return Location(device, device, is_direct=True)
            if known == self._scratch:
                actual = known
            target = _link_target(actual, must_exist=any(pending), known=known)
            if target.startswith(_PLACEHOLDER):
                actual = target[len(_PLACEHOLDER) - 1 :]
                target = _link_target(actual, must_exist=False)
            if target and (follow or pending):
                links += 1
                if links > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                trail = trail[:1] if target.startswith("/") else trail
                pending += self.shown(target).split("/")[::-1]
            else:
                trail.append((known, actual))
        known, actual = trail[-1]
        if self._writes_through:
            shorter, longer = sorted((f"{known}/", f"{self.isolation.root}/"), key=len)
            if not longer.startswith(shorter):
                return Location(known, known, is_direct=True)
        return Location(known, actual, is_direct=f"{known}/".startswith(f"{self._scratch}/"))

    def is_real(self, location: Location) -> bool:
        """Whether it is still the user's own file or folder, or would be."""
        return not location.is_direct and location.actual != self.root + location.path

    def entry(self, location: Location) -> str:
        """Its name in the mirror, at which it can be created, deleted or renamed."""
        if location.is_direct or not location.path:
            return location.actual
        parent, _, name = location.path.rpartition("/")
        entry = f"{self.folder(self.locate(parent or '/'))}/{name}"
        _link_target(entry, must_exist=False, known=location.path)
        return entry

    def folder(self, location: Location) -> str:
        """Mirror a folder, so that its entries can change."""
        if not self.is_real(location):
            return location.actual
        with self._replacing(location) as (entry, replacement):
            if replacement:
                self._fill(replacement, location.actual)
                _put_in_place(replacement, entry)
        return entry

    def file(self, location: Location, *, is_emptied: bool = False) -> str:
        """A name at which the file can be written, with its content unless that is to go."""
        if not self.is_real(location):
            return location.actual
        try:
            status = lstat(location.actual)
        except FileNotFoundError:
            return self.entry(location)
        if self._writes_through or not stat.S_ISREG(status.st_mode):
            return location.actual
        with self._replacing(location) as (entry, replacement):
            if replacement:
                _copy(location.actual, replacement, 0 if is_emptied else status.st_size)
                chmod(replacement, stat.S_IMODE(status.st_mode))
                utime(replacement, ns=(status.st_atime_ns, status.st_mtime_ns))
                rename(replacement, entry)
        return entry

    @contextlib.contextmanager
    def _replacing(self, location: Location) -> Iterator[tuple[str, str]]:
        """Gives a placeholder, and a free name beside it unless another process came first."""
        entry = self.entry(location)
        lock = open_descriptor(self._lock, os.O_CREAT | os.O_RDWR)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            is_pending = _link_target(entry, must_exist=True).startswith(_PLACEHOLDER)
            free = f"{os.path.dirname(entry)}/.loaderlint-{os.urandom(6).hex()}"
            yield entry, free if is_pending else ""
        finally:
            os.close(lock)

    @staticmethod
    def _fill(folder: str, real: str) -> None:
        try:
            names, mode = listdir(real), stat.S_IMODE(lstat(real).st_mode) | stat.S_IRWXU
        except PermissionError:
            # It can only be passed through, as /home often is.
            names, mode = [], stat.S_IWUSR | stat.S_IXUSR
        mkdir(folder, mode)
        for name in names:
            placeholder(os.path.join(real, name), f"{folder}/{name}")


def placeholder(real: str, link: str) -> None:
    symlink(_PLACEHOLDER + real[1:], link)


def _link_target(path: str, *, must_exist: bool, known: str = "") -> str:
    """A folder that could not be listed gets the placeholder of `known` on its first use."""
    try:
        return readlink(path)
    except OSError as error:
        if error.errno == errno.ENOENT and known not in ("", path):
            with contextlib.suppress(OSError):
                if not lstat(os.path.dirname(path)).st_mode & stat.S_IRUSR and lstat(known):
                    with contextlib.suppress(FileExistsError):
                        placeholder(known, path)
                    return _link_target(path, must_exist=must_exist)
        if must_exist and error.errno != errno.EINVAL:
            raise
        return ""


def _put_in_place(folder: str, link: str) -> None:
    """Other processes may be reading through the link, so it should not be missing meanwhile."""
    from .libc import exchange

    try:
        exchange(folder, link)
    except OSError:
        unlink(link)
        rename(folder, link)
    else:
        unlink(folder)


def _copy(source: str, target: str, size: int) -> None:
    # Not through shutil, whose calls the probe diverts.
    with open(open_descriptor(target, os.O_WRONLY | os.O_CREAT, 0o600), "wb") as new:
        if size:
            with open(open_descriptor(source, os.O_RDONLY), "rb") as old:
                new.writelines(iter(lambda: old.read(_CHUNK), b""))


def _is_narrow(folder: str) -> bool:
    with os.scandir(folder) as entries:
        return all(number < _WIDEST_FOLDER_AHEAD for number, _ in enumerate(entries))


def _is_code_or_hidden(name: str) -> bool:
    return name.startswith(".") or name.endswith((".py", "__pycache__"))
