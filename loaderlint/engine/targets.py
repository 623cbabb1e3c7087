"""Turns the paths that the user named into the files to check."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from loaderlint.engine.session import Session
from loaderlint.project import discovery


class Targets(NamedTuple):
    """What the named paths turned out to be."""

    files: list[str]
    unreadable: dict[str, str]
    """Paths that may hold code but cannot be looked into, each with the cause."""
    missing: list[str]


def find_targets(session: Session, paths: Iterable[str]) -> Targets:
    """Walk the folders, with each one's own exclusions."""
    files: dict[str, str] = {}
    targets = Targets([], {}, [])
    for given in paths:
        path = os.path.abspath(given)
        is_folder = os.path.isdir(path)
        if not is_folder and not os.path.isfile(path):
            targets.missing.append(given)
        elif is_forced_out(session, path):
            continue
        elif is_folder:
            session.note_checked_folder(path)
            for found in discovery.walk(
                path,
                respect_gitignore=session.settings_in(path).respect_gitignore,
                is_excluded=lambda at: session.settings_for(at).excludes(at),
                on_error=targets.unreadable.__setitem__,
            ):
                _add(files, found)
        else:
            _add(files, path)
    targets.files.extend(sorted(files.values()))
    return targets


def is_forced_out(session: Session, path: str) -> bool:
    """Whether a path that was named outright is skipped all the same."""
    settings = session.settings_for(path)
    if not settings.force_exclude:
        return False
    inside = os.path.relpath(path, session.root_of(path)).split(os.sep)
    return settings.excludes_above(path) or not discovery.SKIPPED_FOLDERS.isdisjoint(inside)


def _add(files: dict[str, str], path: str) -> None:
    """A file that is also reached through a link is checked once, under its own name."""
    if os.path.islink(path):
        files.setdefault(os.path.realpath(path), path)
    else:
        files[path] = path
