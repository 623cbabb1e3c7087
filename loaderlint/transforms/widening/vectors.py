"""A vector is one expression's values in all passes: code for an array, and its type."""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from loaderlint.analysis.inference.intervals import INT64, Interval
from loaderlint.analysis.inference.values import Kind
from loaderlint.transforms.code import NUMPY, TORCH, Code, Source
from loaderlint.transforms.legality.assumptions import Assumptions
from loaderlint.transforms.loop_form.nodes import Induction
from loaderlint.transforms.withholding import Withheld, require

BYTE = Interval(0, 255)


class Vector(NamedTuple):
    """An array with the passes as its leading dimensions, or a loop invariant as it is."""

    array: Code | None
    """None where the values are Python's own, and no array holds them exactly."""
    kind: Kind
    """`ARRAY` or `TENSOR`; for an invariant also a number's kind, or unknown."""
    dtype: str = ""
    rank: int | None = None
    """The rank of one pass's value."""
    inductions: frozenset[Induction] = frozenset()
    is_weak: bool = False
    """The loop saw Python numbers, which take on an array's dtype."""
    bounds: Interval = Interval()
    subject: str = ""
    """One pass's value, for a message."""
    raw: Code | None = None
    """The list, or the value of unknown type, that `array` converts."""
    picks: Code | None = None
    """The index that takes the passes' values from `raw`, once that is an array."""
    unknown: str = ""
    """The sequence of unknown type that it is read from, until a use says what that must be."""
    rank_key: Hashable = None
    dtype_key: Hashable = None
    """Vectors with the same key have the same rank, or dtype, even if it is not known."""
    dtype_code: Code | None = None
    is_view: bool = False
    numpy_twin: Code | None = None
    """The same values as a NumPy array, for a tensor of positions."""
    is_mixed: bool = False
    """The passes' values had different types, so further arithmetic would round differently."""
    is_broadcast: bool = False
    """Each pass had a single number, which a last axis of one now spreads over a row."""
    is_truncated: bool = False
    """`int(...)` of floats. `array` raises for one that int64 cannot hold."""
    untruncated: str = ""
    """What `int` is given, if that may be an integer already."""

    @property
    def code(self) -> Code:
        if self.array is None:
            raise Withheld(f"{self.exact().subject} is not known to be of one type in all passes")
        return self.array

    @property
    def literal(self) -> int | None:
        """The value of an integer that is written in digits."""
        text = self.array.text if isinstance(self.array, Source) else ""
        return int(text) if text.isdigit() else None

    @property
    def possible_kinds(self) -> str:
        """What the `unknown` sequence may be. One that `raw` indexes is no list."""
        return "NumPy array or tensor" if self.is_view else "list, NumPy array or tensor"

    @property
    def is_exact(self) -> bool:
        """False for Python's integers, if one may be too large for the int64 that stands for it."""
        return not (self.is_weak and self.dtype == "int64") or self.bounds.within(INT64)

    def exact(self) -> Vector:
        reason = f"{self.subject} may not fit in 64 bits, as Python's integers need not"
        require(self.is_exact, reason)
        return self

    def uniform(self) -> Vector:
        require(not self.is_mixed, f"{self.subject} is not of one type in all passes")
        return self

    def shares_dtype(self, other: Vector) -> bool:
        return bool(self.dtype_key) and self.dtype_key == other.dtype_key

    def derived(self, code: Code, dtype: str | None = None) -> Vector:
        """A new array that is computed from this one."""
        new = self._replace(array=code, raw=None, picks=None, is_view=False, numpy_twin=None)
        new = new._replace(is_truncated=False, untruncated="")
        return new if dtype is None else new._replace(dtype=dtype, dtype_key=None, dtype_code=None)

    def cast(self, dtype: str) -> Vector:
        if self.dtype == dtype:
            return self
        if self.kind is not Kind.TENSOR:
            return self.derived(self.code.astype(getattr(NUMPY, dtype)), dtype)
        short = {"int64": self.code.long(), "float64": self.code.double()}
        return self.derived(short.get(dtype, self.code.to(getattr(TORCH, dtype))), dtype)

    def in_numpy(self) -> Vector:
        if self.kind is not Kind.TENSOR:
            return self
        tensor = self.code if "int" in self.dtype or self.dtype == "bool" else self.code.detach()
        array = self.numpy_twin or tensor.cpu().numpy()
        return self._replace(array=array, kind=Kind.ARRAY, dtype_code=None)

    def in_torch(self, dtype: Code | None = None) -> Vector:
        """A view is copied, as torch rejects negative strides."""
        if self.kind is Kind.TENSOR:
            return self.derived(self.code.to(dtype), "") if dtype else self
        code = TORCH.as_tensor(self.code.copy() if self.is_view else self.code, dtype=dtype)
        return self.derived(code, "" if dtype else None)._replace(kind=Kind.TENSOR, dtype_code=None)

    def converted(self, kind: Kind, dtype: Code | None) -> Code:
        """`raw` as an array or tensor of this dtype."""
        whole = (TORCH.as_tensor if kind is Kind.TENSOR else NUMPY.asarray)(self.raw, dtype=dtype)
        return whole[self.picks] if self.picks else whole

    def as_index(self, kind: Kind) -> Code:
        """Always int64: an empty list would be float, and uint8 would be a mask to torch."""
        if self.raw and not self.is_truncated:
            if kind is Kind.TENSOR and not self.unknown:
                return self.converted(kind, TORCH.long)
            array = self.converted(Kind.ARRAY, NUMPY.int64)
            # torch rejects an array with negative strides, which a copy does not have.
            return array.copy() if kind is Kind.TENSOR and not self.picks else array
        if kind is not Kind.TENSOR:
            return self.in_numpy().code
        is_copied = self.is_view and self.kind is Kind.ARRAY
        return (self._replace(dtype="") if is_copied else self).cast("int64").code

    def broadcast(self) -> Vector:
        """One number a pass, against one row a pass."""
        rows = self.derived(self.code[..., None])
        return rows._replace(rank=1, rank_key=None, is_view=self.is_view, is_broadcast=True)

    def ranked(self, rank: int, assumptions: Assumptions) -> Vector:
        """This vector, on the condition that it has this rank if its own is not known."""
        if self.rank is not None:
            return self
        shapes = ("is a single number", "has one dimension", f"has {rank} dimensions")
        assumptions.assume(f"{self.subject} {shapes[min(rank, 2)]}")
        return self._replace(rank=rank)

    def holds(self, kind: str, assumptions: Assumptions) -> bool:
        """Whether the dtype is an `int` or a `float`. If it is not known, that is a condition."""
        if not self.dtype:
            assumptions.assume(f"{self.subject} is {'an integer' if kind == 'int' else 'a float'}")
        return kind in (self.dtype or kind)


def library_of(kind: Kind) -> Code:
    return TORCH if kind is Kind.TENSOR else NUMPY
