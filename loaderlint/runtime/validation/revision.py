"""Asks git how a revision differs from the working tree. Neither the tree nor the index changes."""

import os
import shutil
import subprocess
import tempfile
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Self

from loaderlint.engine.errors import UsageError

# A git hook sets these for its own repository, which need not be this one.
_LOCATING = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")
# With these, git would start a daemon, or write beside the index.
_SETTINGS = ("-c", "core.fsmonitor=", "-c", "core.splitIndex=false", "-c", "core.hooksPath=")
_ABSENT, _SUBMODULE = "000000", "160000"
_SOURCE_SUFFIXES = (".py", ".ipynb")
# An untracked folder with more files is data or an environment that nobody told git to ignore.
_MOST_NEW_FILES = 1000


class _GitError(UsageError):
    """Git has refused a command."""


@dataclass
class Revision:
    """A commit, as the files in which it differs from the working tree."""

    name: str
    """As the user gave it."""
    root: str
    commit: str
    changed: list[str] = field(default_factory=list)
    """The paths that it holds with other content, or that the working tree lacks."""
    added: list[str] = field(default_factory=list)
    """The paths that only the working tree holds, ignored files aside."""
    untracked_data: list[str] = field(default_factory=list)
    """Those of `added` that git does not track and that are not Python: perhaps data."""
    renamed: dict[str, str] = field(default_factory=dict)
    """By its path in the working tree, a file's earlier path."""
    submodules: list["Revision"] = field(default_factory=list)

    @classmethod
    def find(cls, name: str) -> Self:
        """In the repository that holds the working directory."""
        try:
            root = os.path.realpath(_git(os.curdir, "rev-parse", "--show-toplevel").rstrip("\n"))
        except _GitError as error:
            raise UsageError(
                f"--against needs a git repository, and {os.getcwd()} is not in one ({error})"
            ) from None
        return cls._in(root, name)

    @classmethod
    def _in(cls, root: str, name: str) -> Self:
        try:
            commit = _git(root, "rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}")
        except _GitError:
            is_shallow = _git(root, "rev-parse", "--is-shallow-repository").strip() == "true"
            advice = ". This is a shallow clone: fetch the revision first" * is_shallow
            raise UsageError(f"--against {name}: {root} has no such revision{advice}") from None
        revision = cls(name, root, commit.strip())
        revision._add_tracked()
        revision._add_untracked()
        return revision

    @property
    def paths(self) -> list[str]:
        """Every file that differs."""
        return [*self.changed, *self.added, *(p for each in self.submodules for p in each.paths)]

    def scripts(self) -> list[str]:
        """The Python files that git tracks in the working tree."""
        names = _names(_git(self.root, "ls-files", "-z", "--", "*.py"))
        return [os.path.join(self.root, name) for name in names]

    def export(self, folder: str) -> dict[str, str | None]:
        """Check the changed files out into a folder. Gives `Version.files`."""
        files: dict[str, str | None] = dict.fromkeys(self.added)
        names = [os.path.relpath(path, self.root) for path in self.changed]
        target = tempfile.mkdtemp(dir=folder)
        with tempfile.TemporaryDirectory() as private:
            index = os.path.join(private, "index")
            _git(self.root, "-c", "index.sparse=false", "read-tree", self.commit, index=index)
            checkout = ("checkout-index", f"--prefix={target}{os.sep}", "-z", "--stdin")
            _git(self.root, *checkout, index=index, given="\0".join(names))
        files |= {os.path.join(self.root, name): os.path.join(target, name) for name in names}
        for submodule in self.submodules:
            files |= submodule.export(folder)
        return files

    def _add_tracked(self) -> None:
        for mode, new_mode, commit, path, new_path in self._differences():
            if _SUBMODULE in (mode, new_mode):
                if mode == new_mode and os.path.exists(os.path.join(path, ".git")):
                    self.submodules.append(self._in(path, commit))
                continue
            (self.added if mode == _ABSENT else self.changed).append(path)
            if new_path:
                self.added.append(new_path)
                self.renamed[new_path] = path

    def _differences(self) -> Iterator[tuple[str, str, str, str, str]]:
        """Each file's mode before and after, its object before, its path, and any new path."""
        own = _git(self.root, "rev-parse", "--git-path", "index").rstrip("\n")
        with tempfile.TemporaryDirectory() as private:
            # `git diff` refreshes the index, so it gets a copy.
            index = os.path.join(private, "index")
            if os.path.exists(os.path.join(self.root, own)):
                shutil.copy2(os.path.join(self.root, own), index)
            options = ("--raw", "-z", "--no-abbrev", "--find-renames", "--no-relative")
            words = iter(_names(_git(self.root, "diff", *options, self.commit, "--", index=index)))
        for header in words:
            mode, new_mode, before, _, status = header.removeprefix(":").split()
            path = os.path.join(self.root, next(words))
            new_path = os.path.join(self.root, next(words)) if status[0] == "R" else ""
            yield mode, new_mode, before, path, new_path

    def _add_untracked(self) -> None:
        listing = ("ls-files", "--others", "--exclude-standard", "-z")
        folders = {n for n in _names(_git(self.root, *listing, "--directory")) if n.endswith("/")}
        by_folder: dict[str, list[str]] = defaultdict(list)
        for name in _names(_git(self.root, *listing)):
            # A name that ends in a slash is a repository of its own.
            if not name.endswith("/") and "__pycache__" not in name.split("/"):
                by_folder[next(filter(folders.__contains__, _prefixes(name)), name)].append(name)
        known = set(self.changed)
        for folder, names in by_folder.items():
            if len(names) <= _MOST_NEW_FILES and f"{folder}pyvenv.cfg" not in names:
                paths = [p for name in names if (p := os.path.join(self.root, name)) not in known]
                self.added += paths
                self.untracked_data += (p for p in paths if not p.endswith(_SOURCE_SUFFIXES))


def _prefixes(name: str) -> Iterable[str]:
    return (name[: at + 1] for at, letter in enumerate(name) if letter == "/")


def _names(output: str) -> list[str]:
    return output.split("\0")[:-1]


def _git(folder: str, *words: str, index: str = "", given: str = "") -> str:
    environment = {name: value for name, value in os.environ.items() if name not in _LOCATING}
    environment["GIT_OPTIONAL_LOCKS"] = "0"
    if index:
        environment["GIT_INDEX_FILE"] = index
    try:
        done = subprocess.run(
            ["git", "-C", folder, *_SETTINGS, *words],
            env=environment,
            input=os.fsencode(given),
            capture_output=True,
        )
    except OSError as error:
        raise UsageError(f"--against needs git, which cannot be run: {error.strerror}") from None
    if done.returncode:
        lines = os.fsdecode(done.stderr).strip().splitlines() or ["it failed"]
        raise _GitError(f"git: {lines[0].removeprefix('fatal: ')}")
    return os.fsdecode(done.stdout)
