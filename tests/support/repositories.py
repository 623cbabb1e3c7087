"""Git repositories for tests."""

import subprocess

from support import write

_AUTHOR = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid")


def git(folder, *words):
    command = ["git", "-C", str(folder), *_AUTHOR, "-c", "commit.gpgSign=false", *words]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def commit(folder, files):
    """Write these files and commit the folder, which becomes a repository if it is none."""
    write(folder, files)
    git(folder, "init")
    git(folder, "add", "--all")
    git(folder, "commit", "--message", "A commit")
