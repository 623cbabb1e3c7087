"""A lane holds one expression's values in all the passes of a loop, as code for an array."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from loaderlint import Kind

from .._withheld import require
from .nest import Axis, Nest
from .script import NP, TORCH, Script, enclosed, library_of


class Lane(NamedTuple):
    text: str
    family: Kind
    """`ARRAY` or `TENSOR`; for what is the same in every pass, also a number's kind or unknown."""
    dtype: str = ""
    rank: int | None = None
    """The rank of one pass's value."""
    axes: frozenset[Axis] = frozenset()
    """The loops that it varies with."""
    is_weak: bool | None = False
    """The loop saw Python numbers, which take on an array's dtype. None where it may have."""
    raw: str = ""
    """The list, or the value of unknown type, that `text` converts."""
    origin: str = ""
    """Lanes with the same origin have the same rank."""
    is_view: bool = False
    twin: str = ""
    """The same values as a NumPy array, for a tensor of positions."""
    is_mixed: bool = False
    """The passes' values had different types, so further arithmetic would round differently."""

    @property
    def atom(self) -> str:
        return enclosed(self.text)

    def derived(self, text: str, dtype: str | None = None) -> Lane:
        dtype = self.dtype if dtype is None else dtype
        return self._replace(text=text, dtype=dtype, raw="", is_view=False, twin="")

    def in_numpy(self) -> Lane:
        if self.family is not Kind.TENSOR:
            return self
        return self._replace(text=self.twin or f"{self.atom}.numpy(force=True)", family=Kind.ARRAY)

    def cast(self, dtype: str) -> Lane:
        if self.dtype == dtype:
            return self
        if self.raw:
            return self.derived(f"{NP}.asarray({self.raw}, dtype={NP}.{dtype})", dtype)
        if self.family is Kind.TENSOR:
            short = {"int64": "long()", "float64": "double()"}.get(dtype, f"to({TORCH}.{dtype})")
            return self.derived(f"{self.atom}.{short}", dtype)
        return self.derived(f"{self.atom}.astype({NP}.{dtype})", dtype)

    def in_torch(self, dtype: str = "") -> Lane:
        """`dtype` is code. A view is copied, as torch rejects negative strides."""
        if self.family is Kind.TENSOR:
            return self.derived(f"{self.atom}.to({dtype})", "") if dtype else self
        text = f"{self.atom}.copy()" if self.is_view else self.text
        text = f"{TORCH}.as_tensor({text}{dtype and f', dtype={dtype}'})"
        return self.derived(text, "" if dtype else None)._replace(family=Kind.TENSOR)

    def as_index(self, family: Kind) -> str:
        """Always int64: an empty list would be float, and uint8 would be a mask to torch."""
        if family is not Kind.TENSOR:
            is_whole = "int" in self.dtype and not self.raw
            return (self if is_whole else self._replace(dtype="").cast("int64")).in_numpy().text
        if self.raw and not self.is_view:
            return f"{TORCH}.as_tensor({self.raw}, dtype={TORCH}.long)"
        is_copied = self.is_view and self.family is Kind.ARRAY
        return (self._replace(dtype="", raw="") if is_copied else self).cast("int64").text

    def widened(self) -> Lane:
        """One number a pass, against one row a pass."""
        return self.derived(f"{self.atom}[..., None]")._replace(rank=1)


class Space(NamedTuple):
    """The passes that reach a statement: the whole grid, or those that tests have picked."""

    counters: dict[Axis, Lane]
    mask: Lane | None = None
    """Picks them from the whole grid, where a single test does."""
    tests: tuple[tuple[cst.BaseExpression, bool], ...] = ()

    @property
    def guard(self) -> str:
        """A test for whether there is any pass. Empty if there surely is."""
        if self.tests:
            return f"len({next(iter(self.counters.values())).text})"
        sizes = (a.stop if a.is_plain else f"range({a.arguments})" for a in self.counters)
        return " and ".join(size for size in sizes if not size.isdigit() or size == "0")

    @classmethod
    def grid(cls, nest: Nest, script: Script, family: Kind) -> Space:
        counters = {}
        for number, axis in enumerate(nest.axes):
            later = len(nest.axes) - number - 1
            call = f"arange({axis.arguments})" + (f"[:{', None' * later}]" if later else "")
            [text] = script.define(f"{NP}.{call}", _counter_name(axis))
            lane = Lane(text, Kind.ARRAY, "int64", 0, frozenset([axis]), is_weak=True)
            # `torch.arange` raises for a negative bound, where `range` is empty.
            if family is Kind.TENSOR and axis.is_plain and axis.is_size:
                [tensor] = script.define(f"{TORCH}.{call}", _counter_name(axis))
                lane = lane._replace(text=tensor, family=family, twin=text)
            counters[axis] = lane
        return cls(counters)

    def picked(self, mask: Lane, test: cst.BaseExpression, holds: bool, script: Script) -> Space:
        axes = list(self.counters)
        require(mask.axes == set(axes))
        mask = mask if holds else mask.derived(f"~{mask.atom}")
        names = [_counter_name(axis) for axis in axes]
        family = mask.family
        if self.tests or (len(axes) == 1 and not axes[0].is_plain):
            family, kept = Kind.ARRAY, mask.in_numpy().text
            texts = [
                script.define(f"{counter.in_numpy().atom}[{kept}]", name)[0]
                for counter, name in zip(self.counters.values(), names, strict=True)
            ]
        elif len(axes) > 1:
            texts = script.define(f"{library_of(family)}.where({mask.text})", *names)
            require(not any(axis.step for axis in axes))
            starts = (axis.start and f" + {enclosed(axis.start)}" for axis in axes)
            texts = [text + start for text, start in zip(texts, starts, strict=True)]
        elif family is Kind.TENSOR:
            texts = script.define(f"{TORCH}.where({mask.text})[0]", *names)
        else:
            texts = script.define(f"{NP}.flatnonzero({mask.text})", *names)
        lanes = (Lane(text, family, "int64", 0, frozenset(axes), is_weak=True) for text in texts)
        counters = dict(zip(axes, lanes, strict=True))
        return Space(counters, None if self.tests else mask, (*self.tests, (test, holds)))


def _counter_name(axis: Axis) -> str:
    return axis.name if axis.name.strip("_") else "positions"
