"""Reads the headers of a nest of loops as the axes of a grid."""

import libcst as cst

from loaderlint import Context, Kind, syntax

from .._withheld import require
from .nest import Axis, Item, Nest, statements
from .script import Script

_SIZED = (Kind.LIST, Kind.TUPLE, Kind.RANGE, Kind.STRING, Kind.ARRAY, Kind.TENSOR)


class Headers:
    def __init__(self, ctx: Context, nest: Nest, script: Script) -> None:
        self._ctx, self._nest, self._script = ctx, nest, script

    def enter(self, header: cst.For | cst.CompFor) -> None:
        require(not header.asynchronous and not getattr(header, "orelse", None))
        self._nest.headers.append(header)
        target, iterable = header.target, header.iter
        name = self._ctx.library_name(iterable) if type(iterable) is cst.Call else ""
        given = syntax.positional(iterable) if isinstance(iterable, cst.Call) else []
        require(not name or len(given) == len(getattr(iterable, "args", ())))
        if name == "range":
            self._count(target, given)
        elif name == "itertools.product":
            for each, counted in zip(_parts(target, len(given)), given, strict=True):
                require(self._ctx.library_name(counted) == "range")
                self._count(each, syntax.positional(cst.ensure_type(counted, cst.Call)))
        elif name == "numpy.ndindex" and len(given) > 1:
            for each, bound in zip(_parts(target, len(given)), given, strict=True):
                self._count(each, [bound])
        elif name == "numpy.ndenumerate":
            index, item = _parts(target, 2)
            counters = _parts(index, len(getattr(index, "elements", ())))
            axes = [self._along(given[0], n, syntax.dotted(c)) for n, c in enumerate(counters)]
            for counter, axis in zip(counters, axes, strict=True):
                self._nest.bind(counter, axis)
            self._nest.bind(item, Item(given[0], tuple(axes)))
        elif name == "enumerate":
            require(len(given) == 1)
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
        is_size = self._ctx.arrays.is_size(limit)
        require(self._nest.axes == [axis] and axis.is_plain and not self._nest.axes_of(limit))
        require(isinstance(how, (cst.GreaterThanEqual, cst.Equal)))
        require(not syntax.walk(limit, cst.Call, cst.Subscript))
        self._script.assume(is_size)
        axis.is_size &= is_size
        axis.cut = f"{axis.name} < {self._nest.spell(limit, enclosed=True)}"
        axis.stop = self._script.shared(f"min({axis.stop}, {self._nest.spell(limit)})", "count")
        axis.size, axis.limits = statement, (*axis.limits, self._ctx.arrays.size(limit))
        return True

    def _count(self, target: cst.CSTNode, bounds: list[cst.BaseExpression]) -> None:
        require(0 < len(bounds) < 4)
        arrays, nest = self._ctx.arrays, self._nest
        match bounds:
            case [cst.Call(cst.Name("len"), [cst.Arg(whole)])] if row := self._row(whole):
                nest.bind(target, self._along(row[0], row[1], syntax.dotted(target)))
                return
        require(not any(map(nest.axes_of, bounds)))
        stop = bounds[min(1, len(bounds) - 1)]
        if nest.axes:
            # An inner bound is not worked out at all if the outer loop is empty.
            require(arrays.measured(stop) or not syntax.walk(stop, cst.Subscript))
        text = nest.once(stop, "count") if syntax.walk(stop, cst.Call) else nest.spell(stop)
        axis = Axis(syntax.dotted(target), text, arrays.size(stop), arrays.limits(stop), (*bounds,))
        axis.is_size = arrays.is_size(stop)
        if bounds[1:] and arrays.size(bounds[0]) != 0:
            axis.start = nest.spell(bounds[0])
        if bounds[2:] and arrays.size(bounds[2]) != 1:
            axis.step = nest.spell(bounds[2])
        nest.axes.append(axis)
        nest.bind(target, axis)

    def _walk(self, target: cst.CSTNode, iterable: cst.BaseExpression, name: str) -> Axis:
        nest = self._nest
        if isinstance(outer := nest.variable(iterable), Item) and self._row(iterable):
            axis = self._along(outer.sequence, len(outer.axes), name)
            nest.bind(target, Item(outer.sequence, (*outer.axes, axis)))
            return axis
        require(not nest.axes_of(iterable))
        sequences, targets = [iterable], [target]
        if isinstance(iterable, cst.Call) and self._ctx.library_name(iterable) == "zip":
            sequences = syntax.positional(iterable)
            targets = [*_parts(target, len(iterable.args))]
            require(len(sequences) == len(targets))
        sizes = tuple(self._ctx.arrays.extent(each, 0) for each in sequences)
        lengths = [f"len({nest.once(each, 'items')})" for each in sequences]
        axis = Axis(name, lengths[0], sizes[0], sizes)
        if len(set(sizes)) > 1:
            axis.stop = self._script.shared(f"min({', '.join(lengths)})", "count")
            axis.size = iterable
        nest.axes.append(axis)
        for each, sequence in zip(targets, sequences, strict=True):
            found = self._ctx.value(sequence).known
            require(found.surely(*_SIZED) or not (found or syntax.walk(sequence, cst.Call)))
            nest.bind(each, Item(sequence, (axis,)))
        return axis

    def _along(self, array: cst.BaseExpression, number: int, name: str) -> Axis:
        require(not self._nest.axes_of(array))
        size = self._ctx.arrays.extent(array, number)
        stop = f"{self._nest.spell(array, enclosed=True)}.shape[{number}]"
        self._nest.axes.append(Axis(name, stop, size, (size,)))
        return self._nest.axes[-1]

    def _row(self, node: cst.BaseExpression) -> tuple[cst.BaseExpression, int] | None:
        """The array of which this is a row, and the axis that the row runs along."""
        found = None
        if isinstance(item := self._nest.variable(node), Item):
            found = item.sequence, len(item.axes)
        elif isinstance(node, cst.Subscript) and (index := syntax.single_index(node)):
            if type(index) is cst.Integer or isinstance(self._nest.variable(index), Axis):
                found = node.value, 1
        return found if found and self._ctx.arrays.layout(found[0]).is_array else None


def _parts(target: cst.CSTNode, count: int) -> list[cst.BaseExpression]:
    elements = target.elements if isinstance(target, (cst.Tuple, cst.List)) else ()
    require(0 < len(elements) == count and all(type(each) is cst.Element for each in elements))
    return [each.value for each in elements]
