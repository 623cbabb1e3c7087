"""Tells the user's code from libraries."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Iterator
from functools import cache
from inspect import CO_OPTIMIZED
from itertools import takewhile
from types import FrameType
from typing import Any

PROBE_FOLDER = os.path.dirname(__file__) + os.sep
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep

Lines = tuple[tuple[str, int], ...]
Stack = tuple[tuple[str, int, str], ...]

TRACING = threading.Event()
"""Set while a trace function of the probe's may be running, even one that has removed itself."""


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


def users_lines(frame: FrameType | None) -> Lines:
    """The file and row of each of the user's frames, innermost first."""
    return tuple(place_of(each) for each in outwards(frame) if is_users(each.f_code.co_filename))


def library_calls(frame: FrameType | None) -> tuple[str, ...]:
    """The functions on the stack inside the innermost of the user's frames."""
    inner = takewhile(lambda each: not is_users(each.f_code.co_filename), outwards(frame))
    return tuple(each.f_code.co_name for each in inner)


def users_stack(frame: FrameType | None) -> Stack:
    """The file, row and function of each of the user's frames, innermost first."""
    users = (each for each in outwards(frame) if is_users(each.f_code.co_filename))
    return tuple((*place_of(each), each.f_code.co_name) for each in users)


def variable(frame: FrameType, name: str) -> Any:
    """What a name means in a running frame, or None."""
    found = frame.f_locals
    value = found[name] if name in found else frame.f_globals.get(name, frame.f_builtins.get(name))
    code = frame.f_code
    # Before Python 3.13 the frame keeps this copy of its variables. That holds on to memory, and
    # makes `ndarray.resize` refuse. A fourth reference is the program's own `locals()`.
    if type(found) is dict and code.co_flags & CO_OPTIMIZED and sys.getrefcount(found) <= 3:
        # After a trace function, Python copies them back, and would unbind those that are gone.
        is_traced = TRACING.is_set() or sys.gettrace() or sys.getprofile()
        for own in () if is_traced else (*code.co_varnames, *code.co_cellvars, *code.co_freevars):
            found.pop(own, None)
    return value


def instance_of(frame: FrameType) -> Any:
    """The object whose method this is, or None."""
    code = frame.f_code
    first = code.co_varnames[0] if code.co_argcount else ""
    is_method = first == "self" or (first and code.co_name in ("__call__", "__getitem__"))
    return variable(frame, first) if is_method else None
