import errno
import os
from itertools import count

import pytest

from loaderlint.source.errors import UnwritableError
from loaderlint.source.writing import write_atomically


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "train.py"
    path.write_bytes(b"old")
    return path


def test_mode_and_symlink_are_kept(file):
    file.chmod(0o750)
    link = file.with_name("link.py")
    link.symlink_to(file.name)
    write_atomically(str(link), b"new", expected=b"old")
    assert link.is_symlink()
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o750)


def test_a_file_that_changed_since_it_was_read_is_left(file):
    with pytest.raises(UnwritableError, match="changed"):
        write_atomically(str(file), b"new", expected=b"older")
    assert (file.read_bytes(), os.listdir(file.parent)) == (b"old", [file.name])


def test_a_read_only_file_is_left(file):
    file.chmod(0o444)
    with pytest.raises(UnwritableError, match="read-only"):
        write_atomically(str(file), b"new", expected=b"old")
    assert file.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("failure", "raised"),
    [
        (OSError(errno.ENOSPC, "No space left on device"), UnwritableError),
        (KeyboardInterrupt(), KeyboardInterrupt),
    ],
)
def test_a_full_disk_or_ctrl_c_leaves_nothing_half_written(file, monkeypatch, failure, raised):
    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(raised):
        write_atomically(str(file), b"new", expected=b"old")
    assert (file.read_bytes(), os.listdir(file.parent)) == (b"old", [file.name])


def test_hard_links_stay_one_file(file):
    os.link(file, other := file.with_name("other.py"))
    for name in (file, other):
        write_atomically(str(name), b"n", expected=b"old")
    assert (other.read_bytes(), other.samefile(file)) == (b"n", True)
    assert len(os.listdir(file.parent)) == 2


@pytest.mark.parametrize("failing", [{1}, {2}, {3}, {3, 4}])
def test_a_disk_that_fills_while_writing_in_place_loses_nothing(file, monkeypatch, failing):
    calls = count(1)

    def fsync(_):
        if next(calls) in failing:
            raise OSError(errno.ENOSPC, "No space left on device")

    os.link(file, file.with_name("other.py"))
    monkeypatch.setattr(os, "fsync", fsync)
    with pytest.raises(UnwritableError, match="No space") as raised:
        write_atomically(str(file), b"new and longer", expected=b"old")
    assert [path.read_bytes() for path in file.parent.iterdir()] == [b"old"] * (1 + len(failing))
    assert ("kept in" in str(raised.value)) == (len(failing) == 2)


def test_a_file_that_is_mounted_by_itself_is_written_in_place(file, monkeypatch):
    def busy(*_):
        raise OSError(errno.EBUSY, "Device or resource busy")

    monkeypatch.setattr(os, "replace", busy)
    write_atomically(str(file), b"new", expected=b"old")
    assert (file.read_bytes(), os.listdir(file.parent)) == (b"new", [file.name])


def test_extended_attributes_are_kept_and_the_time_is_new(file):
    try:
        os.setxattr(file, "user.note", b"kept")
    except (AttributeError, OSError):
        pytest.skip("needs extended attributes")
    os.utime(file, (0, 0))
    write_atomically(str(file), b"new")
    assert (os.getxattr(file, "user.note"), file.stat().st_mtime > 0) == (b"kept", True)


def test_neither_a_pipe_nor_a_deleted_file_is_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(UnwritableError, match="not a regular file"):
        write_atomically(str(tmp_path / "pipe"), b"new")
    with pytest.raises(UnwritableError, match="No such file"):
        write_atomically(str(tmp_path / "gone.py"), b"new", expected=b"old")
    assert os.listdir(tmp_path) == ["pipe"]
