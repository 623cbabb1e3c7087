"""Turns `a[i, j]` into the slices, mask or index arrays that cover every pass."""

from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Kind, Layout, Withheld, require, syntax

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
        require_fixed: Callable[[cst.CSTNode], None],
    ) -> None:
        self._ctx, self._nest, self._script = ctx, nest, script
        self._position, self._require_fixed = position, require_fixed
        self.allocated: set[Hashable] = set()
        """Sizes of arrays, which cannot be negative."""

    def access(self, node: cst.Subscript) -> Access:
        """`a[i][j]` is one access, also through `row = a[i]`."""
        parts: list[Part] = []
        unusual = f"{syntax.quote(node)} has no array form"
        for each in node.slice:
            if isinstance(each.slice, cst.Slice):
                parts.append(each.slice)
                continue
            index = cst.ensure_type(each.slice, cst.Index)
            value = self._nest.resolved(index.value)
            is_plain = not index.star and type(value) not in (cst.Tuple, cst.Ellipsis)
            require(is_plain and syntax.dotted(value) != "None", unusual)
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
            raise Withheld(unusual)
        require(not any(isinstance(each, cst.Slice) for each in outer.parts), unusual)
        return Access(outer.array, (*outer.parts, *parts))

    def is_in_bounds(self, read: cst.Subscript) -> bool:
        """Whether no pass can find an index out of range."""
        if self._ctx.arrays.measured(read):
            return True
        try:
            array, parts = self.access(read)
        except Withheld:
            return False
        return all(self._is_within(part, array, number) for number, part in enumerate(parts))

    def is_distinct(self, access: Access, axis: Axis) -> bool:
        """Whether passes that differ in this counter touch different elements."""
        for number, part in enumerate(access.parts):
            if self._shifts(part, axis):
                # An index below zero meets one that is an array's length greater.
                found = None if isinstance(part, Axis) else self._ctx.arrays.numbers.of(part)
                values = axis.values if part is axis else found.bounds if found else None
                if values and (values.low >= 0 or values.high < 0):
                    return True
                if axis.is_plain and self._is_within(axis, access.array, number):
                    return True
        return False

    def place(self, access: Access, layout: Layout, space: Space) -> Place:
        array, parts = access
        text, name = self._nest.spell(array, enclosed=True), syntax.quote(array)
        # A tensor shares its memory with that array, so a store reaches either.
        if layout.kind is Kind.ARRAY and not self._ctx.arrays.layout(array).is_array:
            is_indexed = len(parts) == 1 and self._ctx.arrays.seems_array(array)
            text = text if is_indexed else f"{NP}.asarray({text})"
        numbered, unusual = list(enumerate(parts)), f"the slices of {name} have no array form"
        slices = [part for part in parts[1:] if isinstance(part, cst.Slice)]
        if isinstance(parts[0], cst.Slice):
            require(self._nest.spell(parts[0]).strip() == ":" and not slices, unusual)
            require(len(parts) == 2 or len(parts) == layout.rank == 3, unusual)
            text += _first_axis_moved(layout.kind, layout.rank, len(parts))
            numbered = numbered[1:]
        indices = numbered[: len(numbered) - len(slices)]
        require(not any(isinstance(part, cst.Slice) for _, part in indices), unusual)
        require(not any(map(self._nest.axes_of, slices)), f"a slice of {name} varies by pass")
        for each in slices:
            self._require_fixed(each)
        rank = None if layout.rank is None else layout.rank - len(indices)
        require(rank is None or rank >= len(slices), f"{name} has too few dimensions")
        # A loop without passes finds no fault with an empty array's rank, or with a fixed index.
        self._script.needs_passes |= layout.is_from_list or (rank is None and len(parts) > 1)
        self._script.needs_guard |= not all(
            self._axes_of(part) or self._is_within(part, array, number) for number, part in indices
        )
        trailing = tuple(self._nest.spell(each).strip() for each in slices)
        axes = frozenset(axis for _, part in indices for axis in self._axes_of(part))
        is_unique = all(self.is_distinct(access, axis) for axis in space.counters)
        if sliced := self._sliced(array, indices, space):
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

    def slice_of(self, axis: Axis, array: cst.BaseExpression, number: int) -> str | None:
        """A slice clips and counts from the end, so it is used only where it can do neither."""
        if axis.step or not self._is_within(axis, array, number):
            return None
        extent = self._ctx.arrays.sizes.extent(array, number, self._nest.loop)
        length = self._ctx.arrays.length(array, number)
        if axis.size == extent or (length is not None and axis.size == length):
            return f"{axis.start}:"
        stops = axis.bounds[1:] if axis.bounds[1:] and not axis.cut else axis.bounds
        is_size = axis.is_size or all(self._is_size(each, extent) for each in stops)
        return f"{axis.start}:{axis.stop}" if is_size else None

    def _is_size(self, node: cst.CSTNode, extent: Hashable, depth: int = 0) -> bool:
        """Whether an integer is surely not negative."""
        arrays = self._ctx.arrays
        if (number := arrays.numbers.of(node)) and number.bounds.low >= 0:
            return True
        if arrays.sizes.size(node, self._nest.loop) in (extent, *self.allocated):
            return True
        parts = arrays.sizes.smallest_of(node) if depth < 2 else []
        return bool(parts) and all(self._is_size(each, extent, depth + 1) for each in parts)

    def _is_within(self, part: Part, array: cst.BaseExpression, number: int) -> bool:
        arrays = self._ctx.arrays
        length = arrays.length(array, number)
        if isinstance(part, Axis):
            extent = arrays.sizes.extent(array, number, self._nest.loop)
            is_below = extent in part.limits and (not part.step or part.step.isdigit())
            return part.values.low >= 0 and (is_below or part.values.high < (length or 0))
        if isinstance(part, cst.Slice):
            return True
        found = arrays.numbers.of(part) if length else None
        return bool(found and length and -length <= found.bounds.low and found.bounds.high < length)

    def _sliced(
        self, array: cst.BaseExpression, indices: Sequence[tuple[int, Part]], space: Space
    ) -> list[str] | None:
        if [part for _, part in indices if self._axes_of(part)] != list(space.counters):
            return None
        found = [
            self.slice_of(part, array, number)
            if isinstance(part, Axis)
            else self._index(part, Kind.UNKNOWN, space)
            for number, part in indices
        ]
        return None if None in found else list(filter(None, found))

    def _index(self, part: Part, family: Kind, space: Space) -> str:
        if isinstance(part, Axis):
            return space.counters[part].as_index(family)
        assert isinstance(part, cst.BaseExpression)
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
        swap = ".transpose(0, 1)" if family is Kind.TENSOR else ".swapaxes(0, 1)"
        return ".T" if rank == 2 else swap
    return ".permute(1, 2, 0)" if family is Kind.TENSOR else ".transpose(1, 2, 0)"
