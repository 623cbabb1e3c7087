"""Replaces a file so that it is always either the old or the new one."""

import contextlib
import os
import stat

from loaderlint.source.errors import UnwritableError


def write_atomically(path: str, data: bytes, *, expected: bytes | None = None) -> None:
    """Write through any symlink and keep the mode. With `expected`, refuse a changed file."""
    import tempfile

    target = os.path.realpath(path)
    try:
        old = os.stat(target) if expected is not None or os.path.exists(target) else None
        if old and not old.st_mode & stat.S_IWUSR:
            raise UnwritableError("the file is read-only")
        handle, temporary = tempfile.mkstemp(".tmp", ".loaderlint-", os.path.dirname(target))
        try:
            with os.fdopen(handle, "wb") as file:
                file.write(data)
                file.flush()
                os.fsync(file.fileno())
            _copy_permissions(old, temporary)
            if expected is not None:
                with open(target, "rb") as current:
                    if current.read() != expected:
                        raise UnwritableError("the file changed after it was read")
            os.replace(temporary, target)
        except BaseException:
            with contextlib.suppress(OSError):
                os.unlink(temporary)
            raise
    except OSError as error:
        raise UnwritableError(error.strerror or str(error)) from error


def _copy_permissions(old: os.stat_result | None, path: str) -> None:
    if old is None:
        umask = os.umask(0)
        os.umask(umask)
        os.chmod(path, 0o666 & ~umask)
        return
    if hasattr(os, "chown"):
        with contextlib.suppress(PermissionError):
            os.chown(path, old.st_uid, old.st_gid)
    os.chmod(path, stat.S_IMODE(old.st_mode))
