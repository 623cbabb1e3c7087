"""Traces a batch's first samples, to see whether making one is more than indexing memory."""

from __future__ import annotations

import contextlib
import os
import sys
from collections.abc import Iterator
from types import FrameType
from typing import Any

from .. import frames

_MOST_EVENTS = 400
# By the end of their file's path: library code that only hands on to other code, which is judged.
_DELEGATES = {
    "torch/utils/data/_utils/fetch.py": ("fetch",),
    "torch/utils/data/dataset.py": ("__getitem__", "__getitems__"),
    "torch/nn/modules/module.py": ("_wrapped_call_impl", "_call_impl"),
    "torchvision/datasets/mnist.py": ("__getitem__",),
    "torchvision/datasets/cifar.py": ("__getitem__",),
    "torchvision/datasets/svhn.py": ("__getitem__",),
    "torchvision/datasets/usps.py": ("__getitem__",),
}
# And library code that converts a row as it could convert a whole batch.
_CONVERTERS = {
    "torch/utils/data/dataset.py": ("__len__",),
    "torch/_tensor.py": ("__len__", "__array__", "__rsub__", "__rdiv__", "__floordiv__", "wrapped"),
    "torch/__init__.py": ("is_tensor",),
    "PIL/Image.py": ("fromarray",),
    "torchvision/utils.py": ("_Image_fromarray",),
}
_CONVERTING_TRANSFORMS = ("ToTensor", "PILToTensor", "Normalize", "ToImage", "ToDtype")


class Trace:
    """The user's lines that ran, unless a library did more than convert."""

    def __init__(self) -> None:
        self._calls: dict[tuple[str, int], set[int]] = {}
        """By line of the user's, the instructions that called code which is itself judged."""
        self._is_plain = True
        self._batch_loop: int | None = None
        self._followed: set[int] = set()
        self._events = 0
        self._samples = 0

    @property
    def lines(self) -> list[tuple[str, int, int]] | None:
        """Each one's file, row and number of such calls. None if the sample is more work."""
        if not self._is_plain or (self._events >= _MOST_EVENTS and self._samples < 2):
            return None
        return [(*place, len(calls)) for place, calls in self._calls.items()]

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        # A debugger or a coverage tool keeps its place.
        self._is_plain = sys.gettrace() is None
        frames.TRACING.set()
        if self._is_plain:
            sys.settrace(self._on_call)
        try:
            yield
        finally:
            self.stop()
            frames.TRACING.clear()

    def stop(self) -> None:
        if sys.gettrace() == self._on_call:
            sys.settrace(None)

    def _on_call(self, frame: FrameType, event: str, _: Any) -> Any:
        code, caller = frame.f_code, frame.f_back
        filename, name = code.co_filename.replace(os.sep, "/"), code.co_name
        is_entry = name == "fetch" and not self._followed and _is_listed(_DELEGATES, filename, name)
        if code.co_filename.startswith(frames.PROBE_FOLDER) or not (
            is_entry or id(caller) in self._followed
        ):
            return None
        if name == "__getitem__" and self._batch_loop in (None, id(caller)):
            self._batch_loop, self._samples = id(caller), self._samples + 1
        transform = _transform_class(frame) if "/torchvision/transforms/" in filename else ""
        is_explicit = name == "__call__" or not name.startswith(("__", "<")) or name == "<lambda>"
        if caller and is_explicit and frames.place_of(caller) in self._calls:
            self._calls[frames.place_of(caller)].add(caller.f_lasti)
        if transform in _CONVERTING_TRANSFORMS or _is_listed(_CONVERTERS, filename, name):
            return None
        is_delegate = transform == "Compose" or _is_listed(_DELEGATES, filename, name)
        if not (is_delegate or (frames.is_users(code.co_filename) and name != "__getitems__")):
            self._is_plain = False
            self.stop()
            return None
        self._followed.add(id(frame))
        return self._on_step

    def _on_step(self, frame: FrameType, event: str, _: Any) -> Any:
        self._events += 1
        if event == "return":
            self._followed.discard(id(frame))
        elif event == "line" and frames.is_users(frame.f_code.co_filename):
            self._calls.setdefault(frames.place_of(frame), set())
        if self._events >= _MOST_EVENTS:
            self.stop()
        return self._on_step


def _is_listed(table: dict[str, tuple[str, ...]], filename: str, name: str) -> bool:
    is_comprehension = table is _DELEGATES and name in ("<listcomp>", "<genexpr>")
    return any(filename.endswith(end) and (is_comprehension or name in table[end]) for end in table)


def _transform_class(frame: FrameType) -> str:
    return type(frame.f_locals.get("self")).__name__
