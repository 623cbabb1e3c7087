"""A lane holds one expression's values in all the passes of a loop, as code for an array."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

import libcst as cst

from loaderlint import INT64, Interval, Kind, require

from .nest import Axis, Nest
from .script import NP, TORCH, Script, enclosed, library_of


class Lane(NamedTuple):
    text: str
    """Empty where the values are Python's own, and no array holds them exactly."""
    family: Kind
    """`ARRAY` or `TENSOR`; for what is the same in every pass, also a number's kind or unknown."""
    dtype: str = ""
    rank: int | None = None
    """The rank of one pass's value."""
    axes: frozenset[Axis] = frozenset()
    """The loops that it varies with."""
    is_weak: bool = False
    """The loop saw Python numbers, which take on an array's dtype."""
    bounds: Interval = Interval()
    subject: str = ""
    """One pass's value, for a message."""
    raw: str = ""
    """The list, or the value of unknown type, that `text` converts."""
    picks: str = ""
    """The index that takes the passes' values from `raw`, once that is an array."""
    guess: str = ""
    """The sequence of unknown type that it is read from, until a use says what that must be."""
    rank_key: Hashable = None
    dtype_key: Hashable = None
    """Lanes with the same key have the same rank, or dtype, even if it is not known."""
    dtype_text: str = ""
    """Code for the dtype."""
    is_view: bool = False
    twin: str = ""
    """The same values as a NumPy array, for a tensor of positions."""
    is_mixed: bool = False
    """The passes' values had different types, so further arithmetic would round differently."""
    is_widened: bool = False
    """Each pass had a single number, which a last axis of one now spreads over a row."""
    is_truncated: bool = False
    """`int(...)` of floats. `text` raises for one that int64 cannot hold."""
    untruncated: str = ""
    """What `int` is given, if that may be an integer already."""

    @property
    def atom(self) -> str:
        return enclosed(self.text)

    @property
    def guessed_kinds(self) -> str:
        """What a sequence of unknown type may be. One that `raw` indexes is no list."""
        return "NumPy array or tensor" if self.is_view else "list, NumPy array or tensor"

    @property
    def is_exact(self) -> bool:
        """False for Python's integers, if one may be too large for the int64 that stands for it."""
        return not (self.is_weak and self.dtype == "int64") or self.bounds.within(INT64)

    def exact(self) -> Lane:
        require(
            self.is_exact, f"{self.subject} may not fit in 64 bits, as Python's integers need not"
        )
        return self

    def derived(self, text: str, dtype: str | None = None) -> Lane:
        lane = self._replace(
            text=text, raw="", picks="", is_view=False, twin="", is_truncated=False, untruncated=""
        )
        return lane if dtype is None else lane._replace(dtype=dtype, dtype_key=None, dtype_text="")

    def in_numpy(self) -> Lane:
        if self.family is not Kind.TENSOR:
            return self
        detach = "" if "int" in self.dtype or self.dtype == "bool" else ".detach()"
        text = self.twin or f"{self.atom}{detach}.cpu().numpy()"
        return self._replace(text=text, family=Kind.ARRAY, dtype_text="")

    def cast(self, dtype: str) -> Lane:
        if self.dtype == dtype:
            return self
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
        return self.derived(text, "" if dtype else None)._replace(family=Kind.TENSOR, dtype_text="")

    def converted(self, family: Kind, dtype: str) -> str:
        """`raw` as an array of this dtype, which is code."""
        function = f"{TORCH}.as_tensor" if family is Kind.TENSOR else f"{NP}.asarray"
        return f"{function}({self.raw}, dtype={dtype}){self.picks}"

    def as_index(self, family: Kind) -> str:
        """Always int64: an empty list would be float, and uint8 would be a mask to torch."""
        if self.raw and not self.is_truncated:
            if family is Kind.TENSOR and not self.guess:
                return self.converted(family, f"{TORCH}.long")
            array = self.converted(Kind.ARRAY, f"{NP}.int64")
            # torch rejects an array with negative strides, which a copy does not have.
            return f"{array}.copy()" if family is Kind.TENSOR and not self.picks else array
        if family is not Kind.TENSOR:
            return self.in_numpy().text
        is_copied = self.is_view and self.family is Kind.ARRAY
        return (self._replace(dtype="") if is_copied else self).cast("int64").text

    def widened(self) -> Lane:
        """One number a pass, against one row a pass."""
        return self.derived(f"{self.atom}[..., None]")._replace(
            rank=1, rank_key=None, is_view=self.is_view, is_widened=True
        )

    def ranked(self, rank: int, script: Script) -> Lane:
        """This lane, on the condition that it has this rank if its own is not known."""
        if self.rank is None:
            shapes = ("is a single number", "has one dimension", f"has {rank} dimensions")
            script.assume(f"{self.subject} {shapes[min(rank, 2)]}")
        return self._replace(rank=rank) if self.rank is None else self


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
        return " and ".join(axis.guard for axis in self.counters if not axis.has_passes)

    @property
    def is_flat(self) -> bool:
        """Whether the passes lie along one dimension."""
        return bool(self.tests) or len(self.counters) == 1

    @classmethod
    def grid(cls, nest: Nest, script: Script, family: Kind) -> Space:
        counters = {}
        for number, axis in enumerate(nest.axes):
            later = len(nest.axes) - number - 1
            call = f"arange({axis.arguments})" + (f"[:{', None' * later}]" if later else "")
            [text] = script.define(f"{NP}.{call}", _counter_name(axis))
            lane = _counter(axis, text, Kind.ARRAY, [axis])
            # `torch.arange` raises for a negative bound, where `range` is empty.
            if family is Kind.TENSOR and axis.is_plain and axis.is_size:
                [tensor] = script.define(f"{TORCH}.{call}", _counter_name(axis))
                lane = lane._replace(text=tensor, family=family, twin=text)
            counters[axis] = lane
        return cls(counters)

    def picked(self, mask: Lane, test: cst.BaseExpression, holds: bool, script: Script) -> Space:
        axes = list(self.counters)
        require(mask.axes == set(axes), f"{mask.subject} depends on only some loops of the nest")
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
            require(not any(a.step for a in axes), "a nest with a step and a test is not rewritten")
            starts = (axis.start and f" + {enclosed(axis.start)}" for axis in axes)
            texts = [text + start for text, start in zip(texts, starts, strict=True)]
        elif family is Kind.TENSOR:
            texts = script.define(f"{TORCH}.where({mask.text})[0]", *names)
        else:
            texts = script.define(f"{NP}.flatnonzero({mask.text})", *names)
        counters = {a: _counter(a, text, family, axes) for a, text in zip(axes, texts, strict=True)}
        return Space(counters, None if self.tests else mask, (*self.tests, (test, holds)))


def _counter(axis: Axis, text: str, family: Kind, axes: list[Axis]) -> Lane:
    return Lane(text, family, "int64", 0, frozenset(axes), True, axis.values, f"`{axis.name}`")


def _counter_name(axis: Axis) -> str:
    return axis.name if axis.name.strip("_") else "positions"
