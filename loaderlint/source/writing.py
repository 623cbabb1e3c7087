"""Replaces a file's content, and nothing else about it, without a moment in which it is lost."""

import contextlib
import errno
import os
import shutil
import stat
import tempfile
from collections.abc import Iterator

from loaderlint.source.errors import UnwritableError


def write_atomically(path: str, data: bytes, *, expected: bytes | None = None) -> None:
    """Write a file, keeping its links, owner and permissions.

    With `expected`, a file that no longer holds those bytes is refused.
    """
    target = os.path.realpath(path)
    try:
        old = os.stat(path) if expected is not None or os.path.exists(path) else None
        if old and not stat.S_ISREG(old.st_mode):
            raise UnwritableError("it is not a regular file")
        if old and not (old.st_mode & stat.S_IWUSR and os.access(target, os.W_OK)):
            raise UnwritableError("the file is read-only")
        with _written_beside(target, data) as new:
            can_replace = _copy_metadata(new, target, old)
            # It already holds `data` if it was fixed under another of its names.
            if expected is not None and _content(target) not in (expected, data):
                raise UnwritableError("the file changed after it was read")
            if can_replace and _replace(new, target):
                return
        _overwrite(target, data)
    except OSError as error:
        raise UnwritableError(error.strerror or str(error)) from error


@contextlib.contextmanager
def _written_beside(target: str, data: bytes) -> Iterator[str]:
    """A temporary file in the same folder, with the data on disk."""
    handle, temporary = tempfile.mkstemp(".tmp", ".loaderlint-", os.path.dirname(target))
    try:
        with os.fdopen(handle, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        yield temporary
    finally:
        with contextlib.suppress(OSError):
            os.unlink(temporary)


def _copy_metadata(new: str, target: str, old: os.stat_result | None) -> bool:
    """Give the new file the old one's owner, mode and attributes. False if it still differs."""
    try:
        if old is None:
            umask = os.umask(0)
            os.umask(umask)
            os.chmod(new, 0o666 & ~umask)
            return True
        made = os.stat(new)
        if (made.st_uid, made.st_gid) != (old.st_uid, old.st_gid):
            os.chown(new, old.st_uid, old.st_gid)
        shutil.copystat(target, new)
        os.utime(new)
    except OSError:
        return old is None
    return old.st_nlink <= 1


def _replace(new: str, target: str) -> bool:
    """Rename `new` to `target`. False for a file that is mounted by itself, as in a container."""
    try:
        os.replace(new, target)
    except OSError as error:
        if error.errno != errno.EBUSY:
            raise
        return False
    return True


def _overwrite(target: str, data: bytes) -> None:
    """Write in place. Until that is done, a copy of the old content lies beside it."""
    before = _content(target)
    with _written_beside(target, before) as copy:
        try:
            _fill(target, data)
        except BaseException:
            try:
                _fill(target, before)
            except OSError as error:
                os.rename(copy, kept := copy.removesuffix(".tmp") + ".orig")
                raise UnwritableError(f"{error.strerror}; its content is kept in {kept}") from error
            raise


def _fill(path: str, data: bytes) -> None:
    with open(path, "r+b") as file:
        file.write(data)
        file.truncate()
        file.flush()
        os.fsync(file.fileno())


def _content(path: str) -> bytes:
    with open(path, "rb") as file:
        return file.read()
