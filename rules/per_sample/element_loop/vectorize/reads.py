"""What a loop's body reads: elements of arrays and lists, look-ups, and what never changes."""

import libcst as cst

from loaderlint import Context, Interval, Kind, Layout, Number, Withheld, require, syntax

from .indexing import Access, Indexing, Place, Rewrite
from .lanes import Lane, Space
from .nest import Axis, Item, Nest
from .operands import Operands
from .script import NP, TORCH, Script

_NEVER_RAISE = ("len", "tensor", "array", "size", "abs")
_NUMBER_KINDS = {"bool": Kind.BOOL, "int64": Kind.INT}


class Reads:
    def __init__(
        self, ctx: Context, nest: Nest, script: Script, position: Rewrite, scalar: Rewrite
    ) -> None:
        self._ctx, self._nest, self._script = ctx, nest, script
        self._scalar = scalar
        self.operands = Operands(ctx, nest, script)
        self.indexing = Indexing(ctx, nest, script, position, self.require_fixed)
        self.accesses: list[Access] = []
        self.others: list[cst.CSTNode] = []
        """Whatever else is read that may be, or hold, an array."""
        self.written: set[str] = set()
        """The variables that the loop stores into."""
        self.stale: set[str] = set()
        """Those that this pass has already stored into."""
        self.fills_tensor = False
        """Then an array of unknown library is taken for a tensor too."""
        self.has_listed = False
        """Some part stays in a comprehension."""
        self.tables: dict[cst.CSTNode, Kind] = {}
        """Tables of unknown type, each taken for an array of the library that stacks its rows."""

    def check_is_current(self, node: cst.BaseExpression) -> None:
        """A variable is written out where it is used, so its source must not have changed."""
        if self.stale and type(node) is cst.Name:
            if changed := self._nest.mentions(node) & self.stale:
                raise Withheld(
                    f"`{node.value}` is read from `{min(changed)}` before a store into it"
                )

    def check_indices_are_current(self, access: cst.CSTNode) -> None:
        for name in syntax.walk(access, cst.Name):
            if self._nest.definition(name) or name is not syntax.root_name(access):
                self.check_is_current(name)

    def require_fixed(self, node: cst.CSTNode) -> None:
        """It must be free of effects, and give the same before the loop as within it."""
        if changed := self._nest.mentions(node) & self.written:
            raise Withheld(f"{syntax.quote(node)} reads `{min(changed)}`, which the loop changes")
        self.operands.require_pure(node)
        for part in self._nest.expanded(node):
            self.others += self._nest.sequences_in(part)
            self.others += (e for e in self._nest.outer_values(part) if e is not part)

    def may_raise(self, node: cst.CSTNode) -> bool:
        """As `1 / len(x)`, `max(x)` and `x[0]` do when `x` is empty."""
        numbers = self._ctx.arrays.numbers
        for part in self._nest.expanded(node):
            for each in syntax.walk(part, cst.BinaryOperation):
                if isinstance(each.operator, (cst.Divide, cst.FloorDivide, cst.Modulo)):
                    divisor = numbers.of(each.right)
                    if not divisor or divisor.bounds.may_be_zero:
                        return True
            if any(syntax.last_name(e) not in _NEVER_RAISE for e in syntax.walk(part, cst.Call)):
                return True
            if not all(map(self.indexing.is_in_bounds, syntax.walk(part, cst.Subscript))):
                return True
        return False

    def constant(self, node: cst.BaseExpression) -> Lane:
        self.require_fixed(node)
        self._script.needs_guard |= self.may_raise(node)
        value, text, subject = self._nest.resolved(node), self._nest.spell(node), syntax.quote(node)
        if number := self.operands.number(value):
            kind, bounds = _NUMBER_KINDS.get(number.dtype, Kind.FLOAT), number.bounds
            size = self._ctx.arrays.sizes.size(value, self._nest.loop)
            if any(axis.is_plain and size in axis.limits for axis in self._nest.axes):
                # There is no pass unless it is positive.
                bounds = Interval(max(bounds.low, 1), max(bounds.high, 1))
                self._script.needs_passes |= len(self._nest.axes) > 1
            return Lane(text, kind, number.dtype, 0, is_weak=True, bounds=bounds, subject=subject)
        if not self._ctx.arrays.layout(value).is_array:
            known = self._ctx.value(value).known
            is_number = all(e.kind in (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.OBJECT) for e in known)
            require(is_number, f"{subject} is not a number or an array")
            return Lane(text, Kind.UNKNOWN, subject=subject)
        self.others += self._nest.outer_values(value)
        layout = self.operands.array(value)
        lane = Lane(text, layout.kind, layout.dtype, layout.rank, subject=subject)
        return lane._replace(bounds=Interval.of_dtype(layout.dtype))

    def element(self, node: cst.BaseExpression, space: Space) -> Lane:
        item = self._nest.variable(node)
        if isinstance(item, Item):
            access = Access(*item)
        else:
            access = self.indexing.access(cst.ensure_type(node, cst.Subscript))
            self.check_indices_are_current(node)
        array, parts = access
        self.operands.require_pure(array)
        is_unknown = self.operands.is_unknown(array)
        if not self.operands.is_array(array):
            self.operands.require_plain_indexing(array)
            are_counters = all(isinstance(each, Axis) for each in parts)
            if isinstance(parts[0], Axis) and len(parts) == 1 and array not in self.tables:
                return self._from_sequence(node, array, parts[0], space)
            if not (is_unknown and (are_counters or array in self.tables)):
                return self.looked_up(node, space)
        self.accesses.append(access)
        is_plain_copy = len(parts) == 1 and self.operands.is_array(array)
        family = self.tables.get(array, Kind.UNKNOWN if is_plain_copy else Kind.ARRAY)
        if self.fills_tensor and not self._script.wants_integers:
            family = Kind.TENSOR
        layout = self.operands.array(array, family)
        place = self.indexing.place(access, layout, space)
        lane = self.placed(node, access, layout, place)
        if layout.is_array:
            return lane
        # The same index suits an array and a tensor.
        return lane._replace(
            text=f"{NP}.asarray({place.text})",
            family=Kind.ARRAY,
            raw=place.text,
            guess=syntax.quote(array),
            is_view=True,
        )

    def placed(self, node: cst.CSTNode, access: Access, layout: Layout, place: Place) -> Lane:
        """The lane of an array's elements."""
        model = self._ctx.arrays.sizes.model(access.array, self._nest.loop)
        return Lane(
            place.text,
            layout.kind,
            layout.dtype,
            place.rank,
            place.axes,
            bounds=Interval.of_dtype(layout.dtype),
            subject=syntax.quote(node),
            rank_key=(model, sum(not isinstance(each, cst.Slice) for each in access.parts)),
            dtype_key=model,
            dtype_text=f"{place.array}.dtype" if layout.is_array else "",
            is_view=place.is_view,
        )

    def looked_up(self, node: cst.BaseExpression, space: Space) -> Lane:
        """`table[key]` or `table.get(key)` for a table that may be a dict or a list."""
        match node:
            case cst.Subscript(table, [cst.SubscriptElement(cst.Index(key))]):
                before, after = "[", "]"
            case cst.Call(cst.Attribute(table, cst.Name("get")), [cst.Arg(key), default]) if (
                not self._nest.axes_of(default) and not default.keyword and not default.star
            ):
                before, after = ".get(", f", {self._nest.spell(default.value)})"
                self.require_fixed(default)
            case cst.Subscript(slice=[_, _, *_]):
                raise Withheld(f"{syntax.quote(node.value)} is not known to be an array")
            case _:
                return self.listed(node, space)
        if not self._has_keys_from_array(table, key, space):
            return self.listed(node, space)
        self.require_fixed(table)
        self.others.append(table)
        keys = self._scalar(key, space)
        is_key = keys.is_weak or keys.family is Kind.ARRAY
        require(is_key, f"{keys.subject} is a tensor, which a table does not take for its number")
        if not self._ctx.value(table).surely(Kind.DICT, Kind.LIST, Kind.TUPLE):
            self._script.assume(f"{syntax.quote(table)} is a plain dict or list")
        [whole] = self._script.define(
            (keys if keys.is_truncated else keys.exact()).in_numpy().text, "keys"
        )
        distinct, inverse = self._script.define(
            f"{NP}.unique({whole}, return_inverse=True)", "distinct", "inverse"
        )
        each = self._script.patch.fresh_name("key", self._nest.loop)
        look_up = f"{self._nest.spell(table, enclosed=True)}{before}{each}{after}"
        raw = f"[{look_up} for {each} in {distinct}{'.tolist()' * keys.is_weak}]"
        lane = self._of_list(node, raw, self.operands.number(node), keys.axes)
        picks = f"[{inverse}.reshape({whole}.shape)]"
        return lane._replace(text=lane.text and lane.text + picks, picks=picks)

    def _has_keys_from_array(self, table: cst.CSTNode, key: cst.CSTNode, space: Space) -> bool:
        """Such keys are looked up once for each distinct one."""
        is_fixed = not self._nest.axes_of(table) and not syntax.walk(key, cst.Tuple)
        return is_fixed and (len(space.counters) > 1 or self.has_array_reads(key))

    def has_array_reads(self, node: cst.CSTNode) -> bool:
        parts = self._nest.expanded(node)
        wholes = [each for part in parts for each in self._nest.sequences_in(part)]
        reads = (each for part in parts for each in syntax.walk(part, cst.Subscript))
        wholes += (each.value for each in reads if self._nest.axes_of(each))
        return any(map(self.operands.is_array, wholes))

    def listed(self, node: cst.BaseExpression, space: Space, *, is_test: bool = False) -> Lane:
        """What only Python can work out stays in a comprehension."""
        reason = f"{syntax.quote(node)} has no array form"
        require(len(space.counters) == 1, reason)
        self.require_fixed(node)
        self.has_listed = True
        filters = ""
        for test, holds in space.tests:
            self.require_fixed(test)
            filters += f" if {'' if holds else 'not '}{self._nest.spell(test, enclosed=not holds)}"
        text = self._nest.spell(node)
        if is_test and not isinstance(self._nest.resolved(node), cst.Comparison):
            text = f"bool({text})"
        raw = f"[{text} {self._loop_clause(node, space)}{filters}]"
        axes = frozenset(space.counters)
        if is_test:
            return self._of_list(node, raw, Number("bool", Interval(0, 1)), axes).derived(
                f"{NP}.array({raw}, dtype=bool)"
            )
        raw = self._script.shared(raw, "looked_up")
        return self._of_list(node, raw, self.operands.number(node), axes)

    def _of_list(
        self, node: cst.CSTNode, raw: str, item: Number | None, axes: frozenset[Axis]
    ) -> Lane:
        """A list of the passes' values. It is an array too if one holds them exactly."""
        lane = Lane("", Kind.ARRAY, axes=axes, subject=syntax.quote(node), raw=raw)
        if item is None:
            return lane
        lane = lane._replace(dtype=item.dtype, rank=0, is_weak=True, bounds=item.bounds)
        if not item.dtype or not lane.is_exact:
            return lane
        dtype = {"bool": ", dtype=bool", "int64": f", dtype={NP}.int64"}.get(item.dtype, "")
        return lane._replace(text=f"{NP}.asarray({raw}{dtype})")

    def _loop_clause(self, node: cst.BaseExpression, space: Space) -> str:
        target: cst.CSTNode = self._nest.headers[0].target
        iterable = self._nest.headers[0].iter
        self.require_fixed(iterable)
        used = [node, *(test for test, _ in space.tests)]
        names = (name for each in used for name in self._nest.names_in(each))
        [axis] = space.counters
        if not axis.cut and not any(isinstance(self._nest.variable(e), Axis) for e in names):
            match target, iterable:
                case cst.Tuple([_, item]), cst.Call(cst.Name("enumerate"), [sequence]):
                    target, iterable = item.value, sequence.value
        cut = f" if {axis.cut}" if axis.cut else ""
        spelled = self._nest.spell(iterable, enclosed=True)
        return f"for {self._nest.spell(target)} in {spelled}{cut}"

    def _from_sequence(
        self, node: cst.BaseExpression, sequence: cst.BaseExpression, axis: Axis, space: Space
    ) -> Lane:
        """The items of a list, or of a sequence of unknown type."""
        self.require_fixed(sequence)
        self.others.append(sequence)
        found = self._ctx.value(sequence)
        part = self.indexing.slice_of(axis, sequence, 0)
        is_whole = part is not None and len(space.counters) == 1 and not space.tests
        raw = self._nest.once(sequence, "items") + (f"[{part}]" * (is_whole and part != ":"))
        counter = space.counters[axis]
        lane = self._of_list(node, raw, self.operands.items(sequence), counter.axes)
        if self.operands.is_unknown(sequence):
            lane = lane._replace(text=f"{NP}.asarray({raw})", guess=syntax.quote(sequence))
        elif is_whole and found.surely(Kind.LIST, Kind.TUPLE):
            return self._rows(sequence, lane) or lane
        elif not lane.text:
            return self.listed(node, space)
        if is_whole:
            return lane
        picks = f"[{counter.as_index(Kind.ARRAY)}]"
        array = self._script.shared(lane.text, f"{syntax.last_name(sequence) or 'items'}_array")
        return lane._replace(text=array + picks, raw=raw * bool(lane.guess), picks=picks)

    def _rows(self, sequence: cst.BaseExpression, listed: Lane) -> Lane | None:
        """A list of arrays or of tensors, stacked."""
        items = self._ctx.containers.elements(self._ctx.value(sequence))
        if not items.surely(Kind.ARRAY) and not items.surely(Kind.TENSOR):
            return None
        layouts = {self._ctx.arrays.layout_of(each) for each in items}
        layout, name = layouts.pop(), syntax.quote(sequence)
        if layouts or not layout.is_proven or self._ctx.arrays.may_be_given_items(sequence):
            layout = Layout(layout.kind)
        if not layout.dtype or layout.rank is None or None in (*layout.shape, None)[: layout.rank]:
            self._script.assume(f"the items of {name} are of one shape and dtype", about=name)
        self._script.needs_passes = True
        text = f"{TORCH if layout.kind is Kind.TENSOR else NP}.stack({listed.raw})"
        lane = listed.derived(text, layout.dtype)
        return lane._replace(
            family=layout.kind, rank=layout.rank, bounds=Interval.of_dtype(layout.dtype)
        )
