"""Tells the user's code from libraries."""

from __future__ import annotations

import os
from collections.abc import Iterator
from functools import cache
from types import FrameType

PROBE_FOLDER = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

Stack = tuple[tuple[str, int, str], ...]


@cache
def is_users(filename: str) -> bool:
    if filename.startswith(("<", PROBE_FOLDER, _STANDARD_LIBRARY)):
        return False
    return {"site-packages", "dist-packages"}.isdisjoint(filename.split(os.sep))


@cache
def absolute(filename: str) -> str:
    return os.path.abspath(filename)


def outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame is not None:
        yield frame
        frame = frame.f_back


def place_of(frame: FrameType) -> tuple[str, int]:
    return absolute(frame.f_code.co_filename), frame.f_lineno or frame.f_code.co_firstlineno


def users_place(frame: FrameType | None) -> tuple[str, int]:
    """The nearest line of the user's on the stack, or else the nearest outside the probe."""
    fallback = None
    for each in outwards(frame):
        filename = each.f_code.co_filename
        if is_users(filename):
            return place_of(each)
        if fallback is None and not filename.startswith(PROBE_FOLDER):
            fallback = place_of(each)
    return fallback or ("", 0)


def users_stack(frame: FrameType | None) -> Stack:
    """The file, row and function of each of the user's frames, innermost first."""
    users = (each for each in outwards(frame) if is_users(each.f_code.co_filename))
    return tuple((*place_of(each), each.f_code.co_name) for each in users)
