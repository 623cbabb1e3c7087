"""The fix for a loop that stores elements: each statement is done for all passes at once."""

from collections.abc import Mapping, Sequence
from itertools import repeat

import libcst as cst

from loaderlint import Context, Fix, Kind, bindings, syntax

from .._withheld import require
from .arithmetic import OPERATORS, combined
from .expressions import Expressions
from .headers import Headers
from .indexing import Access, Place
from .lanes import Lane, Space
from .nest import Axis, Nest, statements
from .reads import may_raise
from .script import NP, TORCH, Script

_Assigned = Mapping[str, cst.Name]
"""The latest assignment to each variable, on one path through the body."""
_MOST_STATEMENTS = 12


class Stores:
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
            is_shaped = self._reads.is_array(array) and arrays.has_dimensions(array)
            require(syntax.dotted(array) and (arrays.layout(array).is_array or is_shaped))
            self._reads.written.add(syntax.dotted(array))
            self._reads.indexing.allocated |= {arrays.extent(array, n) for n in range(len(parts))}
        for header in nest.headers:
            self._reads.require_pure(header.iter, may_be_written=True)
        for bound in (each for axis in nest.axes for each in axis.bounds):
            self._reads.require_pure(bound)
        order = [part for part in stores[0].parts if isinstance(part, Axis)]
        if len(order) == len(nest.axes) == len(set(order)):
            self._is_reordered, nest.axes = order != nest.axes, order
        is_torch = arrays.layout(stores[0].array).kind is Kind.TENSOR
        names = (name for each in nest.headers for name in syntax.walk(each.target, cst.Name))
        variables = {name.value: name for name in names}
        script.free_names = {axis.name for axis in nest.axes}
        self._block(
            body, Space.grid(nest, script, Kind.TENSOR if is_torch else Kind.ARRAY), variables
        )
        self._require_independent_passes()
        script.patch.replace_statement(self._loop, script.code())
        return script.fix("Replace the loop with array operations")

    def _innermost_body(self, loop: cst.For) -> list[cst.CSTNode]:
        headers = Headers(self._ctx, self._nest, self._script)
        headers.enter(loop)
        *before, last = body = statements(loop.body)
        if before and headers.cuts(body[0]):
            return body[1:]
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

    def _block(self, body: Sequence[cst.CSTNode], space: Space, assigned: _Assigned) -> None:
        for number, statement in enumerate(body):
            self._nest.follow(getattr(statement, "test", statement), assigned)
            match statement:
                case cst.Continue():
                    return
                case cst.If(test, then, otherwise):
                    # What follows is repeated in each branch, if the branches differ on it.
                    is_forked = bool(syntax.walk(statement, cst.Continue)) or any(
                        map(_is_used_after, syntax.walk(statement, cst.Name), repeat(statement))
                    )
                    rest = body[number + 1 :] if is_forked else []
                    orelse = statements(otherwise) if otherwise else []
                    bodies = ([*statements(then), *rest], [*orelse, *rest])
                    self._branch(test, bodies, space, assigned)
                    if is_forked:
                        return
                case cst.Assign([cst.AssignTarget(cst.Subscript() as target)], value):
                    self._assign(target, "", value, space)
                case cst.AugAssign(cst.Subscript() as target, operator, value):
                    sign = OPERATORS.get(type(operator).__name__.removesuffix("Assign"), "")
                    require(sign)
                    self._assign(target, sign, value, space)
                case _:
                    require(type(statement) is cst.Pass or self._is_definition(statement))
                    names = filter(syntax.is_target, syntax.walk(statement, cst.Name))
                    assigned = {**assigned, **{name.value: name for name in names}}

    def _branch(
        self,
        test: cst.BaseExpression,
        bodies: Sequence[Sequence[cst.CSTNode]],
        space: Space,
        assigned: _Assigned,
    ) -> None:
        require(len(self._script) < _MOST_STATEMENTS)
        if self._nest.axes_of(test):
            spaces, headers = self._split(test, space), ["", ""]
        else:
            self._reads.require_pure(test)
            require(not any(map(may_raise, self._nest.expanded(test))))
            spaces, headers = [space, space], [f"if {self._nest.spell(test)}:", "else:"]
        before = after = self._reads.stale
        for body, picked, header in zip(bodies, spaces, headers, strict=True):
            self._reads.stale = before
            with self._script.block(header if body else ""):
                count = len(self._script)
                self._block(body, picked, assigned)
                require(len(self._script) > count or not (header and body))
            after = after | self._reads.stale
        self._reads.stale = after

    def _split(self, test: cst.BaseExpression, space: Space) -> list[Space]:
        self._reads.needs_guard = False
        mask = self._expressions.test(test, space)
        require(not self._reads.needs_guard)
        mask = mask.derived(self._script.define(mask.text, "mask")[0])
        return [space.picked(mask, test, holds, self._script) for holds in (True, False)]

    def _assign(
        self, target: cst.Subscript, operator: str, value: cst.BaseExpression, space: Space
    ) -> None:
        choice = self._nest.resolved(value)
        if isinstance(choice, cst.IfExp) and self._nest.axes_of(choice.test):
            self._reads.check_is_current(value)
            before = self._reads.stale
            branches = (choice.body, choice.orelse)
            for branch, picked in zip(branches, self._split(choice.test, space), strict=True):
                self._reads.stale = before
                self._assign(target, operator, branch, picked)
            return
        self._reads.needs_guard = False
        self._reads.check_indices_are_current(target)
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
                require(layout.kind is not Kind.TENSOR and not self._is_reordered)
            whole = place.text if place.text != place.array else f"{place.array}[:]"
            code = f"{whole} = {self._stored(lane, access, place)}"
        self._script.add(code, space.guard if self._reads.needs_guard else "")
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
        if layout.kind is not Kind.TENSOR:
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
        if layout.kind is not Kind.TENSOR:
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
            others = [each.array for each in everything if each not in own]
            self._require_no_alias(store.array, others)
            self._script.assume(arrays.is_fresh(store.array) or not others)

    def _require_no_alias(
        self, array: cst.BaseExpression, others: list[cst.BaseExpression]
    ) -> None:
        name = syntax.dotted(array)
        require(not any(name in self._nest.mentions(each) for each in others))
        variables = [
            each
            for each in syntax.walk(self._loop, cst.Name)
            if each.value != name.partition(".")[0]
            and not any(syntax.contains(self._loop, t) for t in bindings.reaching(each))
        ]
        shares = self._ctx.arrays.may_share_memory
        require(not any(shares(array, each) for each in (*others, *variables)))


def _is_used_after(name: cst.Name, statement: cst.CSTNode) -> bool:
    uses = bindings.occurrences(name) if syntax.is_target(name) else []
    later = (each for each in uses if not syntax.contains(statement, each))
    return any(name in bindings.reaching(each) for each in later if not syntax.is_target(each))
