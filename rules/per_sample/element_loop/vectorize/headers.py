"""Reads the headers of a nest of loops as the axes of a grid."""

from collections.abc import Hashable

import libcst as cst

from loaderlint import Context, Interval, Kind, require, syntax

from .nest import Axis, Item, Nest, statements
from .script import Script

_SIZED = (Kind.LIST, Kind.TUPLE, Kind.RANGE, Kind.STRING, Kind.ARRAY, Kind.TENSOR)
_MOST_PASSES = 2**25
"""No program makes more passes than this for one sample."""


class Headers:
    def __init__(self, ctx: Context, nest: Nest, script: Script) -> None:
        self._ctx, self._nest, self._script = ctx, nest, script

    def enter(self, header: cst.For | cst.CompFor) -> None:
        is_plain = not header.asynchronous and not getattr(header, "orelse", None)
        require(is_plain, "a loop with `else` or `async` is not rewritten")
        self._nest.headers.append(header)
        target, iterable = header.target, header.iter
        name = self._ctx.library_name(iterable) if type(iterable) is cst.Call else ""
        given = syntax.positional(iterable) if isinstance(iterable, cst.Call) else []
        unusual = f"a loop over {syntax.quote(iterable)} is not rewritten"
        require(not name or 0 < len(given) == len(getattr(iterable, "args", ())), unusual)
        if name == "range":
            self._count(target, given)
        elif name == "itertools.product":
            for each, counted in zip(_parts(target, len(given)), given, strict=True):
                is_range = self._ctx.library_name(counted) == "range"
                require(is_range and type(counted) is cst.Call, unusual)
                self._count(each, syntax.positional(cst.ensure_type(counted, cst.Call)))
        elif name == "numpy.ndindex" and len(given) > 1:
            for each, bound in zip(_parts(target, len(given)), given, strict=True):
                self._count(each, [bound])
                require(self._nest.axes[-1].is_size, f"{syntax.quote(bound)} may be negative")
        elif name == "numpy.ndenumerate":
            index, item = _parts(target, 2)
            is_array = self._ctx.arrays.layout(given[0]).kind is not Kind.TENSOR
            require(is_array and not self._ctx.value(given[0]).may_be(Kind.LIST), unusual)
            counters = _parts(index, len(getattr(index, "elements", ())))
            axes = [self._along(given[0], n, syntax.dotted(c)) for n, c in enumerate(counters)]
            for counter, axis in zip(counters, axes, strict=True):
                self._nest.bind(counter, axis)
            self._nest.bind(item, Item(given[0], tuple(axes)))
        elif name == "enumerate":
            require(len(given) == 1, unusual)
            position, item = _parts(target, 2)
            self._nest.bind(position, self._walk(item, given[0], syntax.dotted(position)))
        else:
            self._walk(target, iterable, "")

    def cuts(self, statement: cst.CSTNode) -> bool:
        """Take a leading `if i >= limit: break` into the bound of a single loop."""
        match statement:
            case cst.If(cst.Comparison(counter, [cst.ComparisonTarget(how, limit)]), then, None):
                axis = self._nest.variable(counter)
            case _:
                return False
        if [type(each) for each in statements(then)] != [cst.Break] or not isinstance(axis, Axis):
            return False
        reason = f"the loop ends early, on {syntax.quote(statement.test)}"
        require(self._nest.axes == [axis] and axis.is_plain, reason)
        require(isinstance(how, (cst.GreaterThanEqual, cst.Equal)), reason)
        require(
            (not self._nest.axes_of(limit) and syntax.dotted(limit)) or type(limit) is cst.Integer,
            reason,
        )
        number = self._ctx.arrays.numbers.of(limit)
        if number is None:
            self._script.assume(f"{syntax.quote(limit)} is an integer")
        is_size = number is not None and number.bounds.low >= 0
        require(not number or number.dtype == "int64", reason)
        size = self._ctx.arrays.sizes.size(limit, self._nest.loop)
        if isinstance(how, cst.Equal):
            # The counter never meets a negative limit, but no array has a negative size.
            require(is_size or size in self._allocated_sizes(), reason)
        axis.is_size &= is_size
        axis.has_passes &= number is not None and number.bounds.low > 0
        if number:
            axis.values = Interval(0, max(min(axis.values.high, number.bounds.high - 1), 0))
        axis.cut = f"{axis.name} < {self._nest.spell(limit)}"
        axis.stop = self._script.shared(f"min({axis.stop}, {self._nest.spell(limit)})", "count")
        axis.size, axis.limits, axis.bounds = statement, (*axis.limits, size), (*axis.bounds, limit)
        return True

    def _allocated_sizes(self) -> list[object]:
        stores = filter(syntax.is_target, syntax.walk(self._nest.loop, cst.Subscript))
        extent = self._ctx.arrays.sizes.extent
        return [extent(e.value, n, self._nest.loop) for e in stores for n in range(len(e.slice))]

    def _count(self, target: cst.CSTNode, bounds: list[cst.BaseExpression]) -> None:
        require(0 < len(bounds) < 4, "`range` has the wrong number of arguments")
        sizes, numbers, nest = self._ctx.arrays.sizes, self._ctx.arrays.numbers, self._nest
        match bounds:
            case [cst.Call(cst.Name("len"), [cst.Arg(whole)])] if row := self._row(whole):
                nest.bind(target, self._along(row[0], row[1], syntax.dotted(target)))
                return
        for each in bounds:
            require(
                not nest.axes_of(each), f"the bound {syntax.quote(each)} varies within the nest"
            )
            require(
                not self._ctx.value(each).may_be(Kind.FLOAT), f"{syntax.quote(each)} may be a float"
            )
            if nest.axes and not self._ctx.arrays.measured(each):
                # An inner bound is not worked out at all if the outer loop is empty.
                is_simple = numbers.of(each) or not syntax.walk(each, cst.Call)
                is_simple = is_simple and not syntax.walk(each, cst.Subscript)
                require(is_simple, f"the bound {syntax.quote(each)} may raise")
        stop = bounds[min(1, len(bounds) - 1)]
        text = nest.once(stop, "count", enclosed=False)
        size, limits = sizes.size(stop, nest.loop), sizes.limits(stop, nest.loop)
        axis = Axis(syntax.dotted(target), text, size, limits, (*bounds,), numbers.counted(bounds))
        first, last = (numbers.of(each) for each in (bounds[0], stop))
        axis.is_size = last is not None and last.bounds.low >= 0
        if bounds[1:] and sizes.size(bounds[0]) != 0:
            axis.start = nest.spell(bounds[0])
        if bounds[2:] and sizes.size(bounds[2]) != 1:
            axis.step = nest.spell(bounds[2])
        if not axis.step:
            start = first.bounds.high if first and axis.start else 0
            axis.has_passes = bool(last and (first or not axis.start) and start < last.bounds.low)
        if (first or not axis.start) and (axis.step or "1").isdigit():
            top = (first.bounds.high if first and axis.start else 0) + _MOST_PASSES * int(
                axis.step or 1
            )
            axis.values = Interval(axis.values.low, min(axis.values.high, top))
        nest.axes.append(axis)
        nest.bind(target, axis)

    def _walk(self, target: cst.CSTNode, iterable: cst.BaseExpression, name: str) -> Axis:
        nest = self._nest
        if isinstance(outer := nest.variable(iterable), Item) and self._row(iterable):
            axis = self._along(outer.sequence, len(outer.axes), name)
            nest.bind(target, Item(outer.sequence, (*outer.axes, axis)))
            return axis
        require(not nest.axes_of(iterable), f"{syntax.quote(iterable)} varies within the nest")
        sequences, targets = [iterable], [target]
        if isinstance(iterable, cst.Call) and self._ctx.library_name(iterable) == "zip":
            sequences = syntax.positional(iterable)
            targets = [*_parts(target, len(iterable.args))]
        sizes = tuple(self._ctx.arrays.sizes.extent(each, 0, nest.loop) for each in sequences)
        lengths = [f"len({nest.once(each, 'items')})" for each in sequences]
        axis = self._axis(
            name, lengths[0], sizes, [self._ctx.arrays.length(e, 0) for e in sequences]
        )
        if len(set(sizes)) > 1:
            axis.stop = self._script.shared(f"min({', '.join(lengths)})", "count")
            axis.size = iterable
        for each, sequence in zip(targets, sequences, strict=True):
            found, quoted = self._ctx.value(sequence), syntax.quote(sequence)
            if not found.surely(*_SIZED):
                is_unknown = all(
                    each.kind is Kind.OBJECT and not each.owner for each in found.known
                )
                is_unknown &= not syntax.walk(sequence, cst.Call)
                require(
                    is_unknown or found.seems(*_SIZED), f"{quoted} is not known to be a sequence"
                )
                self._script.assume(f"{quoted} is a sequence", about=quoted)
            nest.bind(each, Item(sequence, (axis,)))
        return axis

    def _along(self, array: cst.BaseExpression, number: int, name: str) -> Axis:
        require(not self._nest.axes_of(array), f"{syntax.quote(array)} varies within the nest")
        arrays = self._ctx.arrays
        stop = f"{self._nest.spell(array, enclosed=True)}.shape[{number}]"
        size = arrays.sizes.extent(array, number, self._nest.loop)
        self._script.needs_passes |= arrays.layout(array).is_from_list
        return self._axis(name, stop, (size,), [arrays.length(array, number)])

    def _axis(
        self, name: str, stop: str, sizes: tuple[Hashable, ...], lengths: list[int | None]
    ) -> Axis:
        """An axis along sequences, which ends with the shortest."""
        longest = min(_MOST_PASSES if each is None else each for each in lengths)
        values = Interval(0, max(longest - 1, 0))
        self._nest.axes.append(Axis(name, stop, sizes[0], sizes, (), values, all(lengths)))
        return self._nest.axes[-1]

    def _row(self, node: cst.BaseExpression) -> tuple[cst.BaseExpression, int] | None:
        """The array of which this is a row, and the axis that the row runs along."""
        found = None
        if not self._nest.axes:
            return None
        if isinstance(item := self._nest.variable(node), Item):
            found = item.sequence, len(item.axes)
        elif isinstance(node, cst.Subscript) and (index := syntax.single_index(node)):
            if type(index) is cst.Integer or isinstance(self._nest.variable(index), Axis):
                found = node.value, 1
        return found if found and self._ctx.arrays.layout(found[0]).is_array else None


def _parts(target: cst.CSTNode, count: int) -> list[cst.BaseExpression]:
    elements = target.elements if isinstance(target, (cst.Tuple, cst.List)) else ()
    is_plain = 0 < len(elements) == count and all(type(each) is cst.Element for each in elements)
    require(is_plain, f"{syntax.quote(target)} is not one name for each part of an item")
    return [each.value for each in elements]
