"""Gives a process a new root in which every writable file system lies under an overlay.

The new root starts empty, and nothing writable is put into it but the scratch folder, /dev, /proc
and /sys. A mount that fails therefore hides files, or shows them read-only, but never exposes them.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat

from . import libc
from .settings import Isolation

KERNEL_FOLDERS = ("/dev", "/proc", "/sys")
SHARED_MEMORY = "/dev/shm"

# From linux/sched.h, mount.h and capability.h.
_NEW_MOUNTS, _NEW_USER = 0x20000, 0x10000000
_READ_ONLY, _REMOUNT, _BIND, _MOVE, _RECURSIVE, _PRIVATE = 1, 32, 4096, 8192, 16384, 1 << 18
_NO_SUID_DEV_EXEC = 2 | 4 | 8
_SYSTEM_ADMINISTRATOR = 1 << 21
_EVERY_USER = [b"0", b"0", b"4294967295"]


def mounts() -> dict[str, str]:
    """The type of file system at each mount point, with parents before their children."""
    with open("/proc/self/mounts", "rb") as file:
        rows = [line.split() for line in file]
    return dict(sorted((os.fsdecode(_unescaped(row[1])), row[2].decode()) for row in rows))


def is_within(path: str, *folders: str) -> bool:
    return any(path == each or path.startswith(each.rstrip("/") + "/") for each in folders)


def is_privileged() -> bool:
    """Whether this process may mount as the machine's root, and not just a namespace's."""
    with open("/proc/self/status", "rb") as file:
        capabilities = next(int(line.split()[1], 16) for line in file if line.startswith(b"CapEff"))
    with contextlib.suppress(FileNotFoundError), open("/proc/self/uid_map", "rb") as users:
        if users.read().split() != _EVERY_USER:
            return False
    return bool(capabilities & _SYSTEM_ADMINISTRATOR)


def enter(isolation: Isolation) -> None:
    """The process must have one thread. The mounts go when its last descendant does."""
    sockets = _listening_sockets()
    _unshare()
    _mount(None, "/", _RECURSIVE | _PRIVATE)
    root = _Root(isolation, is_privileged())
    for point, kind in root.mounts.items():
        if not is_within(point, *KERNEL_FOLDERS) and kind != "autofs":
            with contextlib.suppress(OSError):
                root.cover(point)
    for folder in KERNEL_FOLDERS:
        root.bind(folder, _RECURSIVE)
    if os.path.isdir(SHARED_MEMORY):
        root.cover_shared_memory()
    # A socket cannot be reached through an overlay. Name services and databases listen on them.
    for path in sockets:
        with contextlib.suppress(OSError):
            if stat.S_ISSOCK(os.lstat(root.path + path).st_mode):
                root.bind(path)
    root.bind(isolation.scratch)
    os.chdir(root.path)
    _mount(".", "/", _MOVE)
    os.chroot(".")
    os.chdir(isolation.project)


def _unshare() -> None:
    """Enter a mount namespace, by way of a user namespace if need be."""
    try:
        libc.call("unshare", _NEW_MOUNTS)
    except PermissionError:
        user, group = os.geteuid(), os.getegid()
        libc.call("unshare", _NEW_USER | _NEW_MOUNTS)
        identity = {"setgroups": "deny", "uid_map": f"{user} {user} 1"}
        for name, text in (identity | {"gid_map": f"{group} {group} 1"}).items():
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())


class _Root:
    def __init__(self, isolation: Isolation, is_privileged: bool) -> None:
        self.mounts = mounts()
        self._isolation = isolation
        self._is_privileged = is_privileged
        # The first renames folders and large files without copying them, but needs privilege.
        self._options = "redirect_dir=on,metacopy=on" if is_privileged else "userxattr"
        self._count = 0
        self._memory = os.path.join(isolation.layer, "memory")
        os.mkdir(self._memory)
        _mount("tmpfs", self._memory, kind="tmpfs")
        self.path = os.path.join(self._memory, "root")
        self._store = self._memory if isolation.is_in_memory else isolation.layer
        skeleton = os.path.join(self._store, "skeleton")
        os.mkdir(self.path)
        os.makedirs(skeleton, exist_ok=True)
        _mount(skeleton, self.path, _BIND)

    def cover(self, path: str) -> None:
        """Show this file or folder in the new root, without the mounts below it."""
        try:
            if os.path.isdir(path) and not os.statvfs(path).f_flag & os.ST_RDONLY:
                return self._overlay(path, self._store)
        except OSError:
            if self._has_mounts_below(path):
                return self._cover_entries(path)
        try:
            self.bind(path)
        except OSError:
            return self._cover_entries(path)
        try:
            # A user namespace may not drop these flags.
            flags = os.statvfs(path).f_flag & _NO_SUID_DEV_EXEC
            return _mount(None, self.path + path, _REMOUNT | _BIND | _READ_ONLY | flags)
        except OSError as error:
            raise RuntimeError(f"{path} cannot be made read-only: {error}") from error

    def cover_shared_memory(self) -> None:
        """Its writes stay in memory, as batches pass through it."""
        try:
            self._overlay(os.path.realpath(SHARED_MEMORY), self._memory)
        except OSError:
            _mount("tmpfs", self.path + os.path.realpath(SHARED_MEMORY), kind="tmpfs")

    def bind(self, path: str, flags: int = 0) -> None:
        _mount(path, self._mount_point(path), _BIND | flags)

    def _cover_entries(self, folder: str) -> None:
        """A user namespace may not look under a mount, so a folder with one is shown in parts."""
        self._mount_point(folder)
        for entry in os.scandir(folder):
            if entry.path not in self.mounts and entry.path not in KERNEL_FOLDERS:
                with contextlib.suppress(OSError):
                    if entry.is_symlink():
                        os.symlink(os.readlink(entry), self.path + entry.path)
                    else:
                        self.cover(entry.path)

    def _has_mounts_below(self, path: str) -> bool:
        return any(point != path and is_within(point, path) for point in self.mounts)

    def _overlay(self, folder: str, store: str) -> None:
        self._count += 1
        upper, work = (os.path.join(store, f"{name}{self._count}") for name in ("upper", "work"))
        os.mkdir(work)
        self._stand_in(upper, folder)
        if not self._is_privileged:
            self._prepare_destinations(folder, upper)
        layers = {"lowerdir": folder, "upperdir": upper, "workdir": work}
        options = [f"{name}={_escaped(path)}" for name, path in layers.items()]
        # Otherwise unmounting would wait for the whole disk to be flushed.
        options += [self._options] + ["volatile"] * (store != self._memory)
        _mount("overlay", self._mount_point(folder), kind="overlay", options=",".join(options))

    def _prepare_destinations(self, folder: str, upper: str) -> None:
        """A user namespace cannot copy up another user's folder, so those on the way are made."""
        for destination in self._isolation.destinations:
            below = destination[len(folder) :] if is_within(destination, folder) else ""
            lower, copy = folder, upper
            for name in filter(None, below.split("/")):
                lower, copy = os.path.join(lower, name), os.path.join(copy, name)
                if lower in self.mounts:
                    break
                self._stand_in(copy, lower)

    def _stand_in(self, copy: str, folder: str) -> None:
        """An overlay shows the upper folder's owner and mode in place of the lower's."""
        status = os.stat(folder)
        os.makedirs(copy, exist_ok=True)
        os.chmod(copy, stat.S_IMODE(status.st_mode) | stat.S_IRWXU)
        if self._is_privileged:
            os.chown(copy, status.st_uid, status.st_gid)

    def _mount_point(self, path: str) -> str:
        point = self.path + path
        is_folder = stat.S_ISDIR(os.stat(path).st_mode)
        os.makedirs(point if is_folder else os.path.dirname(point), exist_ok=True)
        if not os.path.lexists(point):
            os.close(os.open(point, os.O_CREAT))
        return point


def _mount(
    source: str | None, target: str, flags: int = 0, *, kind: str = "", options: str = ""
) -> None:
    libc.call("mount", source, target, kind or None, flags, options or None)


def _listening_sockets() -> set[str]:
    with contextlib.suppress(OSError), open("/proc/net/unix", "rb") as file:
        names = {line.rstrip(b"\n").split(maxsplit=7)[-1] for line in file}
        return {os.path.realpath(os.fsdecode(name)) for name in names if name.startswith(b"/")}
    return set()


def _escaped(path: str) -> str:
    return re.sub(r"[\\,:]", r"\\\g<0>", path)


def _unescaped(field: bytes) -> bytes:
    return re.sub(rb"\\([0-7]{3})", lambda match: bytes([int(match[1], 8)]), field)
