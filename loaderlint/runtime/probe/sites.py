"""Knows each loader by the line that built it."""

from __future__ import annotations

import sys
from types import FrameType
from typing import Any

from . import frames

_SITE = "_loaderlint_site"

Place = tuple[str, int]


class Sites:
    def __init__(self) -> None:
        self._by_dataset: dict[int, Place] = {}

    def note_built(self, loader: Any, builder: FrameType) -> Place:
        place = frames.users_place(builder)
        if frames.is_users(builder.f_code.co_filename):
            self._by_dataset[id(loader.dataset)] = place
        else:
            # Lightning and Accelerate build a copy of the user's loader, around the same dataset.
            place = self._by_dataset.get(id(loader.dataset), place)
        assign(loader, place)
        return place

    def place_of(self, loader: Any) -> Place:
        """A loader that was not seen being built is placed by its dataset or use."""
        if not is_placed(loader):
            known = self._by_dataset.get(id(getattr(loader, "dataset", None)))
            assign(loader, known or frames.users_place(sys._getframe()))
        place: Place = vars(loader)[_SITE]
        return place


def assign(loader: Any, place: Place) -> None:
    vars(loader)[_SITE] = place


def is_placed(loader: Any) -> bool:
    return _SITE in vars(loader)


def builder_of(loader: Any, caller: FrameType) -> FrameType:
    """The frame that called the loader's class."""
    return next(each for each in frames.outwards(caller) if not _is_constructing(each, loader))


def _is_constructing(frame: FrameType, loader: Any) -> bool:
    code = frame.f_code
    if code.co_filename.startswith(frames.PROBE_FOLDER):
        return code.co_name == "noting_init"
    if code.co_name not in ("__init__", "wrapper") or not code.co_argcount or not frame.f_back:
        return False
    return frame.f_locals.get(code.co_varnames[0]) is loader
