"""Tells apart the loaders that one line builds, and knows a loader that is built again."""

from __future__ import annotations

import contextlib
import weakref
from collections import defaultdict
from collections.abc import Hashable
from inspect import unwrap
from types import FrameType, FunctionType
from typing import Any, NamedTuple

from . import frames, stages

_BUILD = "_loaderlint_build"
_MOST_SIBLINGS = 32


class _Player(NamedTuple):
    """The loader that last played a role."""

    build: int
    keeper: weakref.ref[Any]
    """Its dataset, or the loader itself if the dataset is a list or the like."""
    length: int | None
    builds_before_pass: int


class Roles:
    """A role is the chain of calls that builds a loader, with its kind of dataset and sampler."""

    def __init__(self) -> None:
        self._builds = 0
        self._undrawn: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
        self._roles: dict[Hashable, list[_Player]] = defaultdict(list)

    def note_built(self, loader: Any, builder: FrameType) -> int | None:
        """Numbers the build. Lightning's or Accelerate's copy of a loader is no new one."""
        inner = frames.library_calls(builder)
        original = self._undrawn.get(id(loader.dataset))
        if inner and original is not None and original.dataset is loader.dataset:
            vars(loader)[_BUILD] = vars(original)[_BUILD]
            return None
        self._builds += 1
        self._undrawn[id(loader.dataset)] = loader
        calls = *frames.users_lines(builder), *inner
        vars(loader)[_BUILD] = self._builds, calls
        return self._builds

    def role_of(self, loader: Any) -> tuple[Hashable, int]:
        """Asked as a pass starts. Also gives the number of the build, if this is its first pass."""
        build, calls = vars(loader).get(_BUILD, (0, ()))
        dataset = getattr(loader, "dataset", None)
        kinds = type(dataset), type(getattr(loader, "sampler", None))
        key: Any = calls, kinds, getattr(loader, "num_workers", 0)
        siblings = self._roles[key]
        for index, known in enumerate(siblings):
            if known.build == build:
                return (key, index), 0
        keeper = dataset if type(dataset).__weakrefoffset__ else loader
        player = _Player(build, weakref.ref(keeper), length_of(dataset), self._builds)
        index = _predecessor(siblings, player)
        siblings[index : index + 1] = [player]
        return (key, index), build


def _predecessor(siblings: list[_Player], new: _Player) -> int:
    """The index of the sibling that it replaces, or the next free one."""
    same_data = [index for index, each in enumerate(siblings) if each.keeper() is new.keeper()]
    # Loaders that are built side by side, as in a comprehension, never replace each other.
    earlier = [index for index, each in enumerate(siblings) if each.builds_before_pass < new.build]
    same_length = [index for index in earlier if siblings[index].length == new.length]
    dropped = [index for index in earlier if siblings[index].keeper() is None]
    return [*same_data, *same_length, *dropped, min(len(siblings), _MOST_SIBLINGS)][0]


def length_of(dataset: Any) -> int | None:
    """A stream is not asked, as it may count its samples by reading them."""
    with contextlib.suppress(Exception):
        if not any(cls.__name__ == "IterableDataset" for cls in type(dataset).__mro__):
            return len(dataset)
    return None


def describe(loader: Any) -> dict[str, Any]:
    """The names of its parts, and where the dataset's method that gives samples begins."""
    dataset = getattr(loader, "dataset", None)
    inner, is_batched = _source(dataset, getattr(loader, "batch_sampler", None) is not None)
    length = length_of(dataset)
    method = "__getitems__" if is_batched else "__iter__" if length is None else "__getitem__"
    function = getattr(type(inner), method, None)
    is_called = _users_place(type(loader).__iter__) is None
    batch_sampler = getattr(loader, "batch_sampler", None)
    is_stock = batch_sampler is None or type(batch_sampler).__name__ == "BatchSampler"
    collate = stages.name_of(getattr(loader, "collate_fn", None))
    return {
        "dataset": type(inner).__name__,
        "length": length,
        "method": method,
        "entry": _users_place(function) if is_called else None,
        "constructor": _users_place(type(inner).__init__),
        "sampler": type(getattr(loader, "sampler", None) if is_stock else batch_sampler).__name__,
        "collate": "collate_fn" if collate == "lambda" else collate,
        "is_persistent": bool(getattr(loader, "persistent_workers", False)),
    }


def _users_place(function: Any) -> tuple[str, int] | None:
    code = unwrap(function).__code__ if type(function) is FunctionType else None
    if code is None or not frames.is_users(code.co_filename):
        return None
    return frames.absolute(code.co_filename), code.co_firstlineno


def _source(dataset: Any, is_batched: bool) -> tuple[Any, bool]:
    """The dataset inside torch's wrappers, and whether it is asked for whole batches."""
    while type(dataset).__module__ == "torch.utils.data.dataset":
        parts = vars(dataset).get("datasets")
        if "dataset" in vars(dataset):
            dataset = dataset.dataset
        elif type(parts) is list and len(set(map(type, parts))) == 1:
            dataset, is_batched = parts[0], False
        else:
            break
    return dataset, is_batched and callable(getattr(type(dataset), "__getitems__", None))
