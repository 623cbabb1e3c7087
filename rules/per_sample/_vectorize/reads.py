"""What a loop's body reads: elements of arrays and lists, look-ups, and what never changes."""

import libcst as cst

from loaderlint import Context, Kind, syntax
from loaderlint.provisional import origin_of

from .._withheld import WithheldError, require
from .indexing import Access, Indexing, Rewrite
from .lanes import Lane, Space
from .nest import Axis, Item, Nest
from .script import NP, Script

_PURE = frozenset(
    {
        *("get", "index", "find", "lower", "upper", "strip", "split", "item", "tolist", "size"),
        *("mean", "std", "float", "long"),
    }
)
_NEVER_RAISE = ("len", "tensor", "array", "size")
_SEQUENCES = (Kind.LIST, Kind.UNKNOWN)


class Reads:
    def __init__(
        self, ctx: Context, nest: Nest, script: Script, position: Rewrite, scalar: Rewrite
    ) -> None:
        self._ctx, self.nest, self.script = ctx, nest, script
        self._scalar = scalar
        self.indexing = Indexing(ctx, nest, script, position)
        self.accesses: list[Access] = []
        self.written: set[str] = set()
        """The variables that the loop stores into."""
        self.stale: set[str] = set()
        """Those that this pass has already stored into."""
        self.needs_guard = False
        """The statement being rewritten could raise if there is no pass."""

    def check_is_current(self, node: cst.BaseExpression) -> None:
        """A variable is written out where it is used, so its source must not have changed."""
        if type(node) is cst.Name:
            require(not self.nest.mentions(node) & self.stale)

    def check_indices_are_current(self, access: cst.CSTNode) -> None:
        for name in syntax.walk(access, cst.Name):
            if self.nest.definition(name) or name is not syntax.root_name(access):
                self.check_is_current(name)

    def is_array(self, node: cst.BaseExpression) -> bool:
        found = self._ctx.value(node).known
        # What PIL's `load` gives is indexed like an array too.
        is_indexer = syntax.last_name(origin_of(node) or node) in ("iloc", "loc", "at", "iat")
        is_indexer |= not found and syntax.last_name(origin_of(node) or node) == "load"
        if is_indexer or (found.may_be(Kind.ARRAY, Kind.TENSOR) and found.may_be(Kind.LIST)):
            return False
        return self._ctx.arrays.seems_array(node)

    def is_in_bounds(self, read: cst.Subscript) -> bool:
        array, parts = self.indexing.access(read)
        return all(
            self._ctx.arrays.extent(array, number) in part.limits
            if isinstance(part, Axis)
            else not self.nest.axes_of(part)
            for number, part in enumerate(parts)
        )

    def constant(self, node: cst.BaseExpression) -> Lane:
        self.require_pure(node)
        value = self.nest.resolved(node)
        layout = self._ctx.arrays.layout(value)
        self.script.assume(layout.is_proven)
        self.needs_guard |= any(map(may_raise, self.nest.expanded(node)))
        is_weak = True if layout.is_number else False if layout.is_array else None
        return Lane(self.nest.spell(node), layout.kind, layout.dtype, layout.rank, is_weak=is_weak)

    def element(self, node: cst.BaseExpression, space: Space, rank: int | None) -> Lane:
        item = self.nest.variable(node)
        if isinstance(item, Item):
            access = Access(*item)
        else:
            access = self.indexing.access(cst.ensure_type(node, cst.Subscript))
            self.check_indices_are_current(node)
        array, parts = access
        layout = self._ctx.arrays.layout(array)
        self.require_pure(array, may_be_written=True)
        are_counters = all(isinstance(each, Axis) for each in parts)
        is_unknown = not self._ctx.value(array).known
        is_sequence = are_counters and (layout.kind is Kind.LIST or is_unknown)
        if not (self.is_array(array) or is_sequence):
            return self.looked_up(node, space, rank)
        self.accesses.append(access)
        self.script.assume(layout.is_proven)
        origin = f"{self.nest.spell(array)} {sum(not isinstance(p, cst.Slice) for p in parts)}"
        if not self.is_array(array) and isinstance(parts[0], Axis) and len(parts) == 1:
            return self._from_list(array, parts[0], space, rank)._replace(origin=origin)
        place = self.indexing.place(access, space)
        lane = Lane(place.text, layout.kind, layout.dtype, place.rank, place.axes, origin=origin)
        if layout.is_array:
            return lane._replace(is_view=place.is_view)
        self.script.assume()
        if not self.is_array(array):
            self.needs_guard = True
            return lane._replace(family=Kind.ARRAY, is_weak=None, is_view=place.is_view)
        text = f"{NP}.asarray({place.text})"
        return lane._replace(
            text=text, family=Kind.ARRAY, is_weak=None, raw=place.text, is_view=place.is_view
        )

    def looked_up(self, node: cst.BaseExpression, space: Space, rank: int | None) -> Lane:
        """`table[key]` or `table.get(key)` for a table that may be a dict or a list."""
        self.needs_guard |= rank != 0
        match node:
            case cst.Subscript(table, [cst.SubscriptElement(cst.Index(key))]) if self._is_remap(
                table, key, space
            ):
                look_up = f"{self.constant(table).atom}[{{}}]"
            case cst.Call(
                cst.Attribute(table, cst.Name("get")), [cst.Arg(key), cst.Arg(default)]
            ) if self._is_remap(table, key, space) and not self.nest.axes_of(default):
                look_up = f"{self.constant(table).atom}.get({{}}, {self.constant(default).text})"
            case cst.Subscript(slice=[_, _, *_]):
                # A frame or an image, whose reads would cost as much in a comprehension.
                raise WithheldError
            case _:
                return self.listed(node, space)
        require(look_up.count("{}") == 1)
        self.script.assume()
        keys = self._scalar(key, space).in_numpy()
        [whole] = self.script.define(keys.text, "keys")
        distinct, inverse = self.script.define(
            f"{NP}.unique({whole}, return_inverse=True)", "distinct", "inverse"
        )
        each = self.script.patch.fresh_name("key", self.nest.loop)
        values = f"{NP}.array([{look_up.replace('{}', each)} for {each} in {distinct}])"
        text = f"{values}[{inverse}.reshape({whole}.shape)]"
        return Lane(text, Kind.ARRAY, axes=keys.axes, is_weak=None)

    def _is_remap(self, table: cst.CSTNode, key: cst.CSTNode, space: Space) -> bool:
        """Keys that come from an array are looked up once for each distinct one."""
        items = (v for v in map(self.nest.variable, self.nest.names_in(key)) if isinstance(v, Item))
        reads = (e for part in self.nest.expanded(key) for e in syntax.walk(part, cst.Subscript))
        wholes = (*(item.sequence for item in items), *(read.value for read in reads))
        is_from_array = len(space.counters) > 1 or any(map(self.is_array, wholes))
        is_fixed = not self.nest.axes_of(table) and not syntax.walk(key, cst.Tuple)
        return is_from_array and is_fixed

    def listed(self, node: cst.BaseExpression, space: Space, *, dtype: str = "") -> Lane:
        """What only Python can work out stays in a comprehension."""
        require(len(space.counters) == 1)
        filters = ""
        self.require_pure(node)
        for test, holds in space.tests:
            self.require_pure(test)
            filters += f" if {'' if holds else 'not '}{self.nest.spell(test, enclosed=not holds)}"
        layout = self._ctx.arrays.layout(node)
        self.script.assume(dtype or (layout.is_number and layout.is_proven))
        text = self.nest.spell(node)
        if dtype and not isinstance(node, cst.Comparison):
            text = f"bool({text})"
        raw = f"[{text} {self._loop_clause(node, space)}{filters}]"
        axes = frozenset(space.counters)
        if dtype:
            return Lane(f"{NP}.array({raw}, dtype=bool)", Kind.ARRAY, dtype, 0, axes, is_weak=True)
        is_weak = layout.is_number or None
        raw = self.script.shared(raw, "looked_up")
        return Lane(f"{NP}.array({raw})", Kind.ARRAY, "", layout.rank, axes, is_weak, raw)

    def _loop_clause(self, node: cst.BaseExpression, space: Space) -> str:
        target: cst.CSTNode = self.nest.headers[0].target
        iterable = self.nest.headers[0].iter
        require(not self.nest.mentions(iterable) & self.written)
        used = [node, *(test for test, _ in space.tests)]
        meanings = (self.nest.variable(name) for each in used for name in self.nest.names_in(each))
        [axis] = space.counters
        if axis.cut:
            return f"for {syntax.text(target)} in {self.nest.spell(iterable)} if {axis.cut}"
        if not any(isinstance(each, Axis) for each in meanings):
            match target, iterable:
                case cst.Tuple([_, item]), cst.Call(cst.Name("enumerate"), [sequence]):
                    target, iterable = item.value, sequence.value
        return f"for {syntax.text(target)} in {self.nest.spell(iterable)}"

    def _from_list(
        self, sequence: cst.BaseExpression, axis: Axis, space: Space, rank: int | None
    ) -> Lane:
        layout = self._ctx.arrays.layout(sequence)
        items = self._ctx.containers.elements(self._ctx.value(sequence))
        require(not items.may_be(Kind.STRING, Kind.NONE, Kind.DICT, Kind.OBJECT))
        are_numbers = layout.kind is Kind.LIST and bool(layout.dtype)
        self.script.assume(are_numbers)
        item_rank = None if layout.rank is None else layout.rank - 1
        # An empty list of rows has lost its width.
        self.needs_guard |= (rank if item_rank is None else item_rank) != 0
        raw = self.nest.once(sequence, "items")
        part = self.indexing.slice_of(axis, sequence, 0)
        is_whole = part is not None and len(space.counters) == 1 and not space.tests
        raw += f"[{part}]" if is_whole and part != ":" else ""
        dtype = layout.dtype if are_numbers else ""
        text = f"{NP}.asarray({raw}{f', dtype={NP}.int64' if dtype == 'int64' else ''})"
        counter = space.counters[axis]
        is_weak = layout.kind is Kind.LIST and not items.may_be(Kind.ARRAY, Kind.TENSOR)
        is_weak &= (rank if item_rank is None else item_rank) == 0
        lane = Lane(text, Kind.ARRAY, dtype, item_rank, counter.axes, is_weak or None)
        if is_whole:
            return lane._replace(raw=raw, is_view=layout.kind is not Kind.LIST)
        array = self.script.shared(text, f"{syntax.last_name(sequence) or 'items'}_array")
        return lane._replace(text=f"{array}[{counter.as_index(Kind.ARRAY)}]")

    def require_pure(self, node: cst.CSTNode, *, may_be_written: bool = False) -> None:
        """It must be free of effects, and give the same before the loop as within it."""
        require(may_be_written or not self.nest.mentions(node) & self.written)
        for part in self.nest.expanded(node):
            require(not syntax.walk(part, cst.NamedExpr, cst.Lambda, *syntax.COMPREHENSIONS))
            for call in syntax.walk(part, cst.Call):
                name = self._ctx.library_name(call)
                if name.rpartition(".")[0] in ("", "math", "itertools", "numpy", "torch") and name:
                    require("rand" not in name and name != "next")
                elif (returned := self.nest.inlined(call)) is not None:
                    self.require_pure(returned)
                else:
                    require(syntax.last_name(call) in _PURE and not self._ctx.calls.callees(call))


def may_raise(node: cst.CSTNode) -> bool:
    """As `1 / len(x)`, `max(x)` and `x[0]` do when `x` is empty."""
    divisors = (
        each.right
        for each in syntax.walk(node, cst.BinaryOperation)
        if isinstance(each.operator, (cst.Divide, cst.FloorDivide, cst.Modulo))
    )
    reads = [each for each in syntax.walk(node, cst.Subscript) if syntax.last_name(each) != "shape"]
    return (
        any(type(each) not in (cst.Integer, cst.Float) for each in divisors)
        or any(syntax.last_name(each) not in _NEVER_RAISE for each in syntax.walk(node, cst.Call))
        or bool(reads)
    )
