"""Interval arithmetic: the least and the greatest that a number may be."""

from __future__ import annotations

import math
import operator
from collections.abc import Iterable
from typing import NamedTuple

from loaderlint.analysis.inference.values import Kind

_WIDEST = 2**200

PYTHON_DTYPES = {Kind.BOOL: "bool", Kind.INT: "int64", Kind.FLOAT: "float64"}


class Interval(NamedTuple):
    """A closed range of numbers. A float in it may be NaN unless both ends are finite."""

    low: float = -math.inf
    high: float = math.inf

    @classmethod
    def of_dtype(cls, dtype: str) -> Interval:
        """The values that a dtype can hold."""
        if dtype == "bool":
            return cls(0, 1)
        if "int" not in dtype:
            return cls()
        count = 2 ** int(dtype.partition("int")[2])
        return cls(0, count - 1) if dtype[0] == "u" else cls(-count // 2, count // 2 - 1)

    @classmethod
    def spanning(cls, ends: Iterable[float]) -> Interval:
        """The smallest interval that holds all these."""
        listed = list(ends)
        if any(each != each for each in listed):
            return cls()
        low, high = min(listed), max(listed)
        # Repeated squaring would give integers of exponential length.
        return cls(
            min(low, _WIDEST) if low > -_WIDEST else -math.inf,
            max(high, -_WIDEST) if high < _WIDEST else math.inf,
        )

    def within(self, other: Interval) -> bool:
        return other.low <= self.low and self.high <= other.high

    @property
    def is_finite(self) -> bool:
        return -math.inf < self.low and self.high < math.inf

    @property
    def may_be_zero(self) -> bool:
        return self.low <= 0 <= self.high

    def __neg__(self) -> Interval:
        return Interval(-self.high, -self.low)

    def __abs__(self) -> Interval:
        return Interval(max(self.low, -self.high, 0), max(-self.low, self.high))

    def combined(self, sign: str, other: Interval, *, are_integers: bool) -> Interval:
        """The result of `self <sign> other`, wherever that does not raise."""
        if sign == "+":
            return Interval.spanning((self.low + other.low, self.high + other.high))
        if sign == "-":
            return self.combined("+", -other, are_integers=are_integers)
        if sign == "%" and other.low >= 0 and (are_integers or self.is_finite):
            return Interval(0, other.high - are_integers)
        if sign == "&" and max(self.low, other.low) >= 0:
            return Interval(0, min(each.high for each in (self, other) if each.low >= 0))
        if sign in "&|^" and self.is_finite and other.is_finite:
            top = 2 ** int(max(abs(self).high, abs(other).high)).bit_length()
            return Interval(0 if min(self.low, other.low) >= 0 else -top, top - 1)
        if sign == "**" and other.low == other.high and other.low in range(64):
            base = self if other.low % 2 else abs(self)
            ends = (min(max(end, -_WIDEST), _WIDEST) for end in base)
            try:
                return Interval.spanning(end**other.low for end in ends)
            except OverflowError:
                return Interval()
        if sign == "**" and self.low > 0 and self.is_finite and abs(other).high <= 4:
            return Interval.spanning(base**power for base in self for power in other)
        if sign == "*" or (sign in ("/", "//") and not other.may_be_zero):
            work = operator.mul if sign == "*" else operator.truediv
            if sign == "//" and are_integers and self.is_finite and other.is_finite:
                return Interval.spanning(a // b for a in self for b in other)
            found = Interval.spanning(work(a, b) for a in self for b in other)
            return Interval(found.low - 1, found.high + 1) if sign == "//" else found
        return Interval()


INT64 = Interval.of_dtype("int64")
EXACT_AS_FLOAT = Interval(-(2**53), 2**53)
"""The integers that a float64 holds exactly."""


class Number(NamedTuple):
    """A Python number: the dtype that holds it, and its bounds."""

    dtype: str
    """`bool`, `int64` or `float64` for Python's three types. Empty if it may be several."""
    bounds: Interval = Interval()

    def combined(self, sign: str, other: Number) -> Number | None:
        """The result of `self <sign> other`."""
        dtypes = {self.dtype, other.dtype}
        are_integers = dtypes <= {"bool", "int64"}
        bounds = self.bounds.combined(sign, other.bounds, are_integers=are_integers)
        if sign in "&|^":
            return Number("bool" if dtypes == {"bool"} else "int64", bounds)
        if sign == "**" and other.dtype != "int64" and self.bounds.low < 0:
            return None
        if sign == "/" or "float64" in dtypes:
            return Number("float64", bounds)
        is_whole = are_integers and (sign != "**" or other.bounds.low >= 0)
        return Number("int64" if is_whole else "", bounds)
