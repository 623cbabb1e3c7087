"""The fix for a loop that stores elements: each statement is done for all passes at once."""

from collections.abc import Sequence

import libcst as cst

from loaderlint import Context, Fix, Kind, bindings, syntax

from ._arithmetic import OPERATORS, combined
from ._expressions import Expressions
from ._gather import gather
from ._indexing import Access, Place
from ._lanes import Lane, Space
from ._loop_nest import Axis, Nest, statements
from ._script import NP, TORCH, Script
from ._withheld import WithheldError, require


def vectorize(ctx: Context, loop: syntax.Loop) -> Fix | None:
    try:
        if not isinstance(loop, cst.While):
            _require_own_variables(loop)
        if isinstance(loop, cst.For) and any(
            map(syntax.is_target, syntax.walk(loop, cst.Subscript))
        ):
            return _Stores(ctx, loop).fix()
        return gather(ctx, loop)
    except WithheldError:
        return None


def _require_own_variables(loop: syntax.Loop) -> None:
    """Nothing outside the loop may see a variable that it binds."""
    for target in filter(syntax.is_target, syntax.walk(loop, cst.Name)):
        require(type(bindings.defining_scope(target)) is not cst.Module)
        for use in bindings.occurrences(target):
            is_read = not syntax.is_target(use) or type(syntax.parent(use)) is cst.AugAssign
            if is_read and not syntax.contains(loop, use):
                require(target not in bindings.reaching(use))


class _Stores:
    def __init__(self, ctx: Context, loop: cst.For) -> None:
        self._ctx, self._loop = ctx, loop
        self._script = Script(ctx, loop)
        self._nest = Nest(ctx, loop, self._script)
        self._expressions = Expressions(ctx, self._nest, self._script)
        self._reads = self._expressions.reads
        self._stores: list[Access] = []
        self._is_reordered = False

    def fix(self) -> Fix:
        nest, script, arrays = self._nest, self._script, self._ctx.arrays
        body = self._innermost_body(self._loop)
        targets = filter(syntax.is_target, syntax.walk(self._loop, cst.Subscript))
        stores = [self._reads.indexing.access(each) for each in targets]
        for array, parts in stores:
            require(arrays.layout(array).is_array and syntax.dotted(array))
            self._reads.written.add(syntax.dotted(array))
            self._reads.indexing.allocated |= {arrays.extent(array, n) for n in range(len(parts))}
        for header in nest.headers:
            is_counted = syntax.last_name(header.iter) == "range"
            self._reads.require_pure(header.iter, may_be_written=not is_counted)
        order = [part for part in stores[0].parts if isinstance(part, Axis)]
        if len(order) == len(nest.axes) == len(set(order)):
            self._is_reordered, nest.axes = order != nest.axes, order
        script.free_names = {axis.name for axis in nest.axes}
        self._block(body, Space.grid(nest, script, arrays.layout(stores[0].array).kind))
        self._require_independent_passes()
        script.patch.replace_statement(self._loop, script.code())
        return script.patch.fix("Replace the loop with array operations", safe=script.is_proven)

    def _innermost_body(self, loop: cst.For) -> list[cst.CSTNode]:
        self._nest.enter(loop)
        *before, last = body = statements(loop.body)
        if isinstance(last, cst.For) and all(map(self._is_definition, before)):
            return self._innermost_body(last)
        return body

    def _is_definition(self, statement: cst.CSTNode) -> bool:
        """An assignment to plain names. It is written out wherever they are used."""
        if not isinstance(statement, cst.Assign) or syntax.walk(statement, cst.NamedExpr):
            return False
        names = [n for each in statement.targets for n in syntax.walk(each, cst.Name)]
        self._reads.require_pure(statement.value, may_be_written=True)
        return all(map(syntax.is_target, names))

    def _block(self, body: Sequence[cst.CSTNode], space: Space) -> None:
        for number, statement in enumerate(body):
            match statement:
                case cst.If(test, then, None) if _only_continues(then):
                    self._branch(test, [], body[number + 1 :], space)
                    require(
                        syntax.parent(syntax.parent(statement) or then) is self._nest.headers[-1]
                    )
                    return
                case cst.If(test, then, otherwise):
                    self._branch(
                        test, statements(then), statements(otherwise) if otherwise else [], space
                    )
                case cst.Assign([cst.AssignTarget(cst.Subscript() as target)], value):
                    self._assign(target, "", value, space)
                case cst.AugAssign(cst.Subscript() as target, operator, value):
                    sign = OPERATORS.get(type(operator).__name__.removesuffix("Assign"), "")
                    require(sign)
                    self._assign(target, sign, value, space)
                case _:
                    require(type(statement) is cst.Pass or self._is_definition(statement))

    def _branch(
        self,
        test: cst.BaseExpression,
        then: Sequence[cst.CSTNode],
        otherwise: Sequence[cst.CSTNode],
        space: Space,
    ) -> None:
        before = after = self._reads.stale
        for body, picked in zip((then, otherwise), self._split(test, space), strict=True):
            self._reads.stale = before
            self._block(body, picked)
            after = after | self._reads.stale
        self._reads.stale = after

    def _split(self, test: cst.BaseExpression, space: Space) -> list[Space]:
        require(self._nest.axes_of(test))
        self._reads.needs_guard = False
        mask = self._expressions.test(test, space)
        require(not self._reads.needs_guard)
        mask = mask.derived(self._script.define(mask.text, "mask")[0])
        return [space.picked(mask, test, holds, self._script) for holds in (True, False)]

    def _assign(
        self, target: cst.Subscript, operator: str, value: cst.BaseExpression, space: Space
    ) -> None:
        choice = self._nest.resolved(value)
        if isinstance(choice, cst.IfExp) and self._nest.axes_of(choice):
            self._reads.check_is_current(value)
            before = self._reads.stale
            branches = (choice.body, choice.orelse)
            for branch, picked in zip(branches, self._split(choice.test, space), strict=True):
                self._reads.stale = before
                self._assign(target, operator, branch, picked)
            return
        self._reads.needs_guard = False
        for name in syntax.walk(target, cst.Name):
            if self._nest.definition(name) or name is not syntax.root_name(target):
                self._reads.check_is_current(name)
        access = self._reads.indexing.access(target)
        layout = self._ctx.arrays.layout(access.array)
        place = self._reads.indexing.place(access, space, is_store=True)
        require(place.axes == set(space.counters))
        lane = self._expressions.lane(value, space, place.rank)
        self._script.assume(layout.is_proven)
        if operator and not place.is_unique:
            code = self._accumulated(access, place, operator, lane)
        else:
            if operator:
                old = self._expressions.lane(target, space, place.rank)
                lane = combined(old, operator, lane, self._script, place.rank)
            if lane.axes and not place.is_unique:
                # NumPy keeps the last of several values for one place; torch keeps any.
                require(layout.kind is Kind.ARRAY and not self._is_reordered)
            whole = place.text if place.text != place.array else f"{place.array}[:]"
            code = f"{whole} = {self._stored(lane, access, place)}"
        self._script.add(code, space.guard if self._reads.needs_guard else "")
        if not any(access.array is each.array for each in self._stores):
            self._stores.append(access)
        self._reads.stale = self._reads.stale | {syntax.dotted(access.array)}

    def _stored(self, lane: Lane, access: Access, place: Place) -> str:
        layout = self._ctx.arrays.layout(access.array)
        if lane.axes:
            self._script.assume(None not in (lane.rank, place.rank))
            if (lane.rank, place.rank) == (0, 1):
                lane = lane.widened()
            require(None in (lane.rank, place.rank) or lane.rank == place.rank)
        elif lane.is_weak:
            return lane.text
        if layout.kind is Kind.ARRAY:
            return (lane.raw or lane.in_numpy().text) if lane.axes else lane.text
        # Through a slice torch converts a tensor's dtype, and through an index array it does not.
        is_same = place.is_view or (layout.dtype and lane.dtype == layout.dtype)
        if lane.family is Kind.TENSOR and is_same:
            return lane.text
        return lane.in_torch(f"{syntax.dotted(access.array)}.dtype").text

    def _accumulated(self, access: Access, place: Place, operator: str, lane: Lane) -> str:
        """`bins[ids] += 1` would count a repeated index once."""
        layout = self._ctx.arrays.layout(access.array)
        require(operator == "+" and not lane.axes and lane.text.isdigit())
        require(not any(isinstance(part, cst.Slice) for part in access.parts))
        indices = ", ".join(place.indices)
        if layout.kind is Kind.ARRAY:
            indices = f"({indices})" if place.indices[1:] else indices
            return f"{NP}.add.at({place.array}, {indices}, {lane.text})"
        require(len(place.indices) == 1)
        indices = f"({TORCH}.as_tensor({indices}),)" if TORCH not in indices else f"({indices},)"
        amount = f"{place.array}.new_tensor({lane.text})"
        return f"{place.array}.index_put_({indices}, {amount}, accumulate=True)"

    def _require_independent_passes(self) -> None:
        """Whatever is stored into is touched by each pass only in a place of its own."""
        arrays = self._ctx.arrays
        everything = [*self._stores, *self._reads.accesses]
        for store in self._stores:
            own = [each for each in everything if syntax.same(each.array, store.array)]
            for axis in self._nest.axes if len(own) > 1 else ():
                columns = zip(*(each.parts for each in own), strict=False)
                require(any(all(part is axis for part in column) for column in columns))
            name = syntax.dotted(store.array)
            others = [each.array for each in everything if each not in own]
            require(not any(name in self._nest.mentions(each) for each in others))
            variables = syntax.walk(self._loop, cst.Name)
            strangers = [each for each in variables if each.value != name.partition(".")[0]]
            require(
                not any(
                    arrays.may_share_memory(store.array, o)
                    for o in (*others, *strangers)
                    if not syntax.contains(self._loop, o) or self._is_outer(o)
                )
            )
            self._script.assume(arrays.is_fresh(store.array) or not others)

    def _is_outer(self, node: cst.CSTNode) -> bool:
        targets = bindings.reaching(node) if type(node) is cst.Name else []
        return not any(syntax.contains(self._loop, each) for each in targets)


def _only_continues(suite: cst.CSTNode) -> bool:
    return [type(each) for each in statements(suite)] == [cst.Continue]
