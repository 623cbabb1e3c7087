"""Asks git which scripts and notebooks a work tree tracks."""

import os
import re
from functools import cached_property, lru_cache

# The checkout's own settings may name commands: a file monitor, or a transport to fetch with.
_ARGUMENTS = ("-c", "core.fsmonitor=", "ls-files", "--stage", "--full-name", "-z")
_NO_FETCHING = {"GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
# A git hook sets these for its own repository, which need not be this one.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
_ROW = re.compile(r"(\d+) [^\t]*\t([^\0]*)\0")
_SUBMODULE_MODE = "160000"
_UNCOMPRESSED_INDEXES = (b"DIRC\0\0\0\2", b"DIRC\0\0\0\3")
_TIMEOUT_SECONDS = 60


def is_source(name: str) -> bool:
    """Whether it names a script or a notebook."""
    return name.lower().endswith((".py", ".ipynb"))


def is_work_tree(folder: str) -> bool:
    """Whether the folder is the top of a checkout."""
    return os.path.exists(os.path.join(folder, ".git"))


class WorkTree:
    """What one checkout tracks. Git is run at most once, and only if there is a question."""

    def __init__(self, top: str) -> None:
        self.top = top
        self.has_failed = False
        """A question could not be answered."""
        self._prefix = os.path.join(top, "")

    def tracks(self, path: str) -> bool:
        """Whether it is a tracked source or submodule, or a folder that holds one."""
        name = path.removeprefix(self._prefix).replace(os.sep, "/")
        if self._listed is not None:
            return name in self._with_folders
        encoded = os.fsencode(name)
        return encoded + b"\0" in self._index or encoded + b"/" in self._index

    def absent_sources(self) -> list[str]:
        """Those that are tracked but not on disk, as in a sparse checkout."""
        paths = (self._prefix + name for name in self._listed or () if is_source(name))
        return [path for path in paths if not os.path.exists(path)]

    @cached_property
    def _listed(self) -> list[str] | None:
        """None where git is not installed, or refuses a checkout that another user owns."""
        try:
            index = os.stat(os.path.join(self._git_folder, "index"))
        except (OSError, ValueError):
            return []
        return _ask_git(self.top, (index.st_ino, index.st_ctime_ns, index.st_size))

    @cached_property
    def _with_folders(self) -> set[str]:
        found: set[str] = set()
        level = set(self._listed or ())
        while level:
            found |= level
            level = {name.rpartition("/")[0] for name in level} - found
        return found

    @cached_property
    def _index(self) -> bytes:
        """Git's index, which by default spells out every tracked path."""
        try:
            with open(os.path.join(self._git_folder, "index"), "rb") as file:
                data = file.read()
            is_split = any(name.startswith("sharedindex.") for name in os.listdir(self._git_folder))
            if data.startswith(_UNCOMPRESSED_INDEXES) and not is_split:
                return data
        except OSError:
            pass
        self.has_failed = True
        return b""

    @cached_property
    def _git_folder(self) -> str:
        """In a submodule or a linked work tree, `.git` is a file that names the folder."""
        path = os.path.join(self.top, ".git")
        if not os.path.isfile(path):
            return path
        try:
            with open(path, "rb") as file:
                named = os.fsdecode(file.readline(4096)).removeprefix("gitdir:").strip()
        except OSError:
            return path
        return os.path.join(self.top, named)


@lru_cache(64)
def _ask_git(top: str, index_stamp: tuple[int, ...]) -> list[str] | None:
    """Git replaces its index whenever that changes, so the answer holds as long as the stamp."""
    import subprocess

    environment = {k: v for k, v in os.environ.items() if k not in _LOCATING} | _NO_FETCHING
    try:
        output = subprocess.run(
            ["git", "-C", top, *_ARGUMENTS],
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=True,
            timeout=_TIMEOUT_SECONDS,
        ).stdout
    except (OSError, subprocess.SubprocessError):
        return None
    rows = _ROW.findall(os.fsdecode(output))
    return [name for mode, name in rows if is_source(name) or mode == _SUBMODULE_MODE]
