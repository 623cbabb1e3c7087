"""Turns `a[i, j]` into the slices, mask or index arrays that cover every pass."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Kind, syntax

from .._withheld import WithheldError, require
from .lanes import Lane, Space
from .nest import Axis, Nest
from .script import NP, Script

Part = Axis | cst.BaseExpression | cst.Slice
Rewrite = Callable[[cst.BaseExpression, Space], Lane]


class Access(NamedTuple):
    array: cst.BaseExpression
    parts: tuple[Part, ...]


class Place(NamedTuple):
    """An access for all passes. The passes are its leading dimensions."""

    array: str
    indices: tuple[str, ...]
    rank: int | None
    axes: frozenset[Axis]
    is_view: bool
    is_unique: bool
    """No two passes touch the same element."""

    @property
    def text(self) -> str:
        indices = list(self.indices)
        while indices[-1:] == [":"]:
            indices.pop()
        return f"{self.array}[{', '.join(indices)}]" if indices else self.array


class Indexing:
    def __init__(
        self,
        ctx: Context,
        nest: Nest,
        script: Script,
        position: Rewrite,
    ) -> None:
        self._ctx, self._nest, self._script = ctx, nest, script
        self._position = position
        self.allocated: set[Hashable] = set()
        """Sizes of arrays, which cannot be negative."""

    def access(self, node: cst.Subscript) -> Access:
        """`a[i][j]` is one access, also through `row = a[i]`."""
        parts: list[Part] = []
        for each in node.slice:
            if isinstance(each.slice, cst.Slice):
                parts.append(each.slice)
                continue
            index = cst.ensure_type(each.slice, cst.Index)
            value = self._nest.resolved(index.value)
            require(not index.star and type(value) is not cst.Tuple)
            meaning = self._nest.variable(value)
            parts.append(meaning if isinstance(meaning, Axis) else value)
        base = self._nest.resolved(node.value)
        if not self._nest.axes_of(base):
            return Access(base, tuple(parts))
        item = self._nest.variable(base)
        if isinstance(base, cst.Subscript):
            outer = self.access(base)
        elif isinstance(item, tuple):
            outer = Access(*item)
        else:
            raise WithheldError
        require(not any(isinstance(each, cst.Slice) for each in outer.parts))
        return Access(outer.array, (*outer.parts, *parts))

    def place(self, access: Access, space: Space, *, is_store: bool = False) -> Place:
        array, parts = access
        layout = self._ctx.arrays.layout(array)
        text = self._nest.spell(array, enclosed=True)
        # A tensor shares its memory with that array, so a store reaches either.
        if not layout.is_array and (is_store or not self._ctx.arrays.seems_array(array)):
            text = f"{NP}.asarray({text})"
        numbered = list(enumerate(parts))
        if isinstance(parts[0], cst.Slice):
            require(self._nest.spell(parts[0]).strip() == ":")
            text += _first_axis_moved(layout.kind, layout.rank, len(parts))
            numbered = numbered[1:]
        slices = [part for _, part in numbered if isinstance(part, cst.Slice)]
        indices = numbered[: len(numbered) - len(slices)]
        require(not any(isinstance(part, cst.Slice) for _, part in indices))
        require(not any(map(self._nest.axes_of, slices)))
        rank = None if layout.rank is None else layout.rank - len(indices)
        trailing = tuple(self._nest.spell(each).strip() for each in slices)
        axes = frozenset(axis for _, part in indices for axis in self._axes_of(part))
        is_unique = all(any(self._shifts(p, axis) for _, p in indices) for axis in space.counters)
        if sliced := self._sliced(array, indices, space, is_store):
            if not space.tests:
                return Place(text, (*sliced, *trailing), rank, axes, True, True)
            count = len(space.counters)
            if space.mask and sliced[:count] == [":"] * count:
                mask = space.mask if layout.kind is Kind.TENSOR else space.mask.in_numpy()
                rest = (*sliced[count:], *trailing)
                if set(rest) <= {":"} or layout.kind is Kind.ARRAY:
                    return Place(text, (mask.text, *rest), rank, axes, False, True)
        listed = tuple(self._index(part, layout.kind, space) for _, part in indices)
        axes = frozenset(space.counters) if space.tests else axes
        return Place(text, (*listed, *trailing), rank, axes, False, is_unique)

    def slice_of(
        self, axis: Axis, array: cst.BaseExpression, number: int, *, is_store: bool = False
    ) -> str | None:
        """A slice clips and counts from the end, so it is used only where it can do neither."""
        extent = self._ctx.arrays.extent(array, number)
        bounds = axis.bounds[: 1 + bool(axis.bounds[1:])]
        if axis.step or not (is_store or extent in axis.limits):
            return None
        if axis.size == extent:
            bounds = bounds[:-1]
        if not all(self._ctx.arrays.is_size(each, self.allocated | {extent}) for each in bounds):
            return None
        return f"{axis.start}:{'' if axis.size == extent else axis.stop}"

    def _sliced(
        self,
        array: cst.BaseExpression,
        indices: Sequence[tuple[int, Part]],
        space: Space,
        is_store: bool,
    ) -> list[str] | None:
        if [part for _, part in indices if self._axes_of(part)] != list(space.counters):
            return None
        found = [
            self.slice_of(part, array, number, is_store=is_store)
            if isinstance(part, Axis)
            else self._index(part, Kind.UNKNOWN, space)
            for number, part in indices
        ]
        return None if None in found else list(filter(None, found))

    def _index(self, part: Part, family: Kind, space: Space) -> str:
        if isinstance(part, Axis):
            return space.counters[part].as_index(family)
        assert isinstance(part, cst.BaseExpression)
        require(type(part) is not cst.Ellipsis and syntax.dotted(part) != "None")
        lane = self._position(part, space)
        if not lane.axes:
            return lane.text
        index = lane.as_index(family)
        return self._script.define(index, "indices")[0] if "(" in index else index

    def _axes_of(self, part: Part) -> frozenset[Axis]:
        return frozenset([part]) if isinstance(part, Axis) else self._nest.axes_of(part)

    def _shifts(self, part: Part, axis: Axis) -> bool:
        """Whether it is the counter, give or take something that does not vary."""
        if isinstance(part, Axis):
            return part is axis
        if isinstance(part, cst.BinaryOperation):
            moving = [side for side in (part.left, part.right) if self._nest.axes_of(side)]
            is_sum = isinstance(part.operator, (cst.Add, cst.Subtract))
            return is_sum and len(moving) == 1 and self._shifts(moving[0], axis)
        return self._nest.variable(part) is axis


def _first_axis_moved(family: Kind, rank: int | None, indices: int) -> str:
    """`a[:, i]` is `a.T[i]`, which puts the passes first."""
    if indices == 2:
        return ".T" if rank == 2 else ".swapaxes(0, 1)"
    require(indices == rank == 3)
    return ".permute(1, 2, 0)" if family is Kind.TENSOR else ".transpose(1, 2, 0)"
