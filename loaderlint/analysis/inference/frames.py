"""Calling contexts: one frame for each way into a function, to a bounded depth."""

from __future__ import annotations

import libcst as cst

from loaderlint.analysis.inference.values import Frame, Value
from loaderlint.analysis.syntax import Function

_DEEPEST_FRAME = 5


class Frames:
    """Interns frames: equal ones are one object, so that they can key the answers."""

    def __init__(self) -> None:
        self._frames: dict[tuple[object, ...], Frame] = {}

    def frame(
        self,
        function: Function,
        call: cst.Call | None = None,
        caller: Frame | None = None,
        receiver: Value | None = None,
    ) -> Frame:
        """The frame for a call. Past the greatest depth, its callers are forgotten."""
        if call is None or (caller and caller.depth >= _DEEPEST_FRAME):
            caller = None
        depth = max(caller.depth if caller else 0, _depth(receiver))
        if receiver and depth > _DEEPEST_FRAME:
            receiver, depth = receiver._replace(frame=None), _DEEPEST_FRAME
        key = (function, call, caller, receiver)
        if key not in self._frames:
            self._frames[key] = Frame(function, call, caller, receiver, depth + 1)
        return self._frames[key]


def _depth(value: Value | None) -> int:
    return value.frame.depth if value and value.frame else 0
