import errno
import os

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
