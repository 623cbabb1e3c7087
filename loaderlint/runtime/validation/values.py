"""The values that the probe kept of each batch, and how two arrays of them relate."""

import json
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from loaderlint.runtime.probe.digests import Field
from loaderlint.runtime.probe.value_store import PARTS_SUFFIX, POOLED_SUFFIX
from loaderlint.runtime.visits import Fields, fields_of

Array = np.ndarray[Any, Any]

# The most that a few operations in each precision can be expected to round by.
_ROUNDING = {"torch.bfloat16": 3e-2, "torch.float16": 4e-3, "numpy float16": 4e-3}
_USUAL_ROUNDING = 3e-5
_IGNORED_LABEL = -100
_LONGEST_TEXT = 60
_SCALARS = ("str", "bytes", "int", "float", "complex", "bool", "NoneType")


class Values:
    """Reads the folder that the probe's `ValueStore` wrote."""

    def __init__(self, folder: str) -> None:
        self.folder = folder

    def expanded(self, fields: Fields) -> Iterator[Field]:
        """Also the fields inside long lists and objects. A container then has no digest."""
        for each in fields:
            if each.digest and (parts := self._read(each.digest + PARTS_SUFFIX)) is not None:
                yield each._replace(digest="")
                for part in json.loads(parts):
                    inner = tuple(f._replace(path=each.path + f.path) for f in fields_of(part))
                    yield from self.expanded(inner)
            else:
                yield each

    def array(self, field: Field) -> Array | None:
        """None unless it is numbers, and they were kept."""
        if not (is_array(field) or field.kind == "float"):
            return None
        if (data := self._read(field.digest)) is None:
            return None
        try:
            if field.kind == "float":
                return np.array(float(data))
            if field.kind == "torch.bfloat16":
                halves = np.frombuffer(data, np.uint16).astype(np.uint32)
                return (halves << 16).view(np.float32).reshape(field.shape)
            name = field.kind.removeprefix("torch.").removeprefix("numpy ")
            array = np.frombuffer(data, name).reshape(field.shape)
        except (TypeError, ValueError):
            return None
        return array if array.dtype.kind in "biufc" else None

    def array_or_means(self, field: Field) -> Array | None:
        """Of a large tensor, the means of blocks of each row."""
        if (pooled := self._read(field.digest + POOLED_SUFFIX)) is not None:
            return np.frombuffer(pooled, np.float64).reshape(field.shape[0], -1)
        return self.array(field)

    def text(self, field: Field) -> str:
        """A scalar as Python prints it, or else its type and shape."""
        if field.kind in _SCALARS and (data := self._read(field.digest)) is not None:
            text = data.decode()
            return text[:_LONGEST_TEXT] + "..." * (len(text) > _LONGEST_TEXT)
        return f"{field.kind} {tuple(field.shape)}" if field.shape else field.kind

    def _read(self, name: str) -> bytes | None:
        try:
            with open(os.path.join(self.folder, name), "rb") as file:
                return file.read()
        except OSError:
            return None


def is_array(field: Field) -> bool:
    return field.kind.startswith(("torch.", "numpy "))


def is_real(field: Field) -> bool:
    """Whether its values can be rounded."""
    return "float" in field.kind or "complex" in field.kind


def rounding_of(field: Field) -> float:
    return _ROUNDING.get(field.kind, _USUAL_ROUNDING)


class Deviation(NamedTuple):
    """Where two arrays of one shape differ."""

    size: float
    """The largest difference, relative to the value, or to 1 for a smaller one."""
    element: tuple[int, ...]
    """The first that differs by more than the limit, or else the one that differs most."""


def deviation(old: Array, new: Array, limit: float) -> Deviation:
    """Values that are all small are measured by the largest of them, and not by 1."""
    if old.dtype.kind not in "fc":
        errors = np.where(old != new, math.inf, 0.0)
    else:
        with np.errstate(all="ignore"):
            sizes = np.abs(old.astype(np.result_type(old, np.float32)))
            floor = min(1.0, float(sizes.max(initial=0, where=np.isfinite(sizes)))) or 1.0
            errors = np.abs(new - old.astype(np.result_type(old, np.float32)))
            errors = errors / np.maximum(sizes, floor)
        is_same = (old == new) | (np.isnan(old) & np.isnan(new))
        errors = np.where(is_same, 0.0, np.where(np.isnan(errors), math.inf, errors))
    size = float(errors.max())
    position = np.argmax(errors > limit) if size > limit else np.argmax(errors)
    return Deviation(size, tuple(map(int, np.unravel_index(position, old.shape))))


class Padding(NamedTuple):
    """Two arrays that are the same, but that one goes on with a constant."""

    shorter: Array
    longer: Array
    value: Any
    is_left: bool

    @property
    def lengths(self) -> set[tuple[int, int]]:
        return {
            (a, b) for a, b in zip(self.shorter.shape, self.longer.shape, strict=True) if a != b
        }

    @property
    def is_mask(self) -> bool:
        """It has two values, and each row starts with the one that is not the padding's."""
        rows = self.longer.reshape(len(self.longer), -1)
        starts = rows[:, -1 if self.is_left else 0]
        return bool(np.isin(rows, (0, 1)).all() and (starts != self.value).all())

    def is_delimited_by(self, lengths: Array) -> bool:
        """Whether these say where each row's padding starts."""
        if lengths.dtype.kind not in "iu" or lengths.ndim != 1 or self.is_left:
            return False
        for batch_axis, axis in ((0, 1), (1, 0)) if self.shorter.ndim > 1 else ():
            rows = np.moveaxis(self.shorter, (batch_axis, axis), (0, 1))
            if len(rows) == len(lengths) and 0 < lengths.max() <= rows.shape[1]:
                if (rows[np.arange(rows.shape[1]) >= lengths[:, None]] == self.value).all():
                    return True
        return False


def padding(old: Array, new: Array) -> Padding | None:
    shorter, longer = (old, new) if old.size < new.size else (new, old)
    if old.ndim != new.ndim or any(map(int.__gt__, shorter.shape, longer.shape)):
        return None
    for is_left in (False, True):
        common = tuple(slice(-size, None) if is_left else slice(size) for size in shorter.shape)
        is_added = np.ones(longer.shape, bool)
        is_added[common] = False
        added = longer[is_added]
        if added.size and (added == added[0]).all() and np.array_equal(longer[common], shorter):
            return Padding(shorter, longer, added[0], is_left)
    return None


def unmasked(paddings: Mapping[str, Padding], others: list[Array]) -> set[str]:
    """The padded fields whose padding no mask, lengths or ignored label tells the model of."""
    masked: set[tuple[int, int]] = set()
    for each in paddings.values():
        if each.is_mask or any(map(each.is_delimited_by, others)):
            masked |= each.lengths
    return {
        path
        for path, each in paddings.items()
        if not (each.lengths <= masked or each.value == _IGNORED_LABEL)
    }
