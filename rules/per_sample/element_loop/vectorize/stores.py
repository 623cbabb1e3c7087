"""The fix for a loop that stores elements: each statement is done for all passes at once."""

from collections.abc import Mapping, Sequence
from itertools import repeat

import libcst as cst

from loaderlint import OPERATORS, Context, Kind, Layout, Withheld, bindings, require, syntax

from .arithmetic import combined, with_dtype
from .conversions import stored
from .dependences import require_independent_passes
from .expressions import Expressions
from .headers import Headers
from .indexing import Access, Place
from .lanes import Lane, Space
from .nest import Axis, Nest, statements
from .script import NP, TORCH, Script

_Assigned = Mapping[str, cst.Name]
"""The latest assignment to each variable, on one path through the body."""
_MOST_BRANCHES = 12


class Stores:
    def __init__(self, ctx: Context, loop: cst.For) -> None:
        self._ctx, self._loop = ctx, loop
        self._script = Script(ctx, loop, "Replace the loop with array operations")
        self._nest = Nest(ctx, loop, self._script)
        self._expressions = Expressions(ctx, self._nest, self._script)
        self._reads = self._expressions.reads
        self._stores: list[Access] = []
        self._branches = 0
        self._unchecked: dict[tuple[cst.CSTNode, object], None] = {}
        """Variables' values that may raise, until a statement uses them in the same passes."""

    def rewritten(self) -> Script:
        nest, script = self._nest, self._script
        body = self._innermost_body(self._loop)
        targets = filter(syntax.is_target, syntax.walk(self._loop, cst.Subscript))
        stores = [self._reads.indexing.access(each) for each in targets]
        layouts = [self._admit(each) for each in stores]
        self._reads.fills_tensor = layouts[0].kind is Kind.TENSOR
        for header in nest.headers:
            self._reads.operands.require_pure(header.iter)
        for bound in (each for axis in nest.axes for each in axis.bounds):
            self._reads.require_fixed(bound)
        order = [part for part in stores[0].parts if isinstance(part, Axis)]
        guard = " and ".join(axis.guard for axis in nest.axes if not axis.has_passes)
        if len(order) == len(nest.axes) == len(set(order)):
            nest.axes = order
        names = (name for each in nest.headers for name in syntax.walk(each.target, cst.Name))
        script.free_names = {axis.name for axis in nest.axes}
        with script.guarded(lambda: guard * script.needs_passes):
            grid = Space.grid(nest, script, layouts[0].kind)
            self._block(body, grid, {name.value: name for name in names})
        require(len(script), "the loop stores nothing")
        for value, _ in self._unchecked:
            raise Withheld(f"{syntax.quote(value)} may raise in a pass that does not use it")
        require_independent_passes(self._ctx, nest, script, self._stores, self._reads)
        script.patch.replace_statement(self._loop, script.code())
        return script

    def _admit(self, store: Access) -> Layout:
        """Check that what is stored into is an array, and note it."""
        arrays, array, name = self._ctx.arrays, store.array, syntax.quote(store.array)
        is_shaped = self._reads.operands.is_array(array) and arrays.has_dimensions(array)
        require(arrays.layout(array).is_array or is_shaped, f"{name} is not known to be an array")
        require(syntax.dotted(array), f"{name} is not a plain variable or attribute")
        self._reads.operands.require_pure(array)
        require(
            not self._ctx.overlap.may_overlap_itself(array), f"elements of {name} may share memory"
        )
        made = syntax.text(bindings.origin_of(array) or array)
        is_plain = not any(word in made for word in ("device", "cuda", "requires_grad"))
        require(is_plain, f"{name} may be on a GPU, or need gradients")
        self._reads.written.add(syntax.dotted(array))
        extents = (arrays.sizes.extent(array, n, self._loop) for n in range(len(store.parts)))
        self._reads.indexing.allocated.update(extents)
        self._script.writes_shared_memory |= not self._ctx.overlap.is_private(array, self._loop)
        return self._reads.operands.array(array, Kind.ARRAY)

    def _innermost_body(self, loop: cst.For) -> list[cst.CSTNode]:
        headers = Headers(self._ctx, self._nest, self._script)
        headers.enter(loop)
        *before, last = body = statements(loop.body)
        if before and headers.cuts(body[0]):
            return body[1:]
        if isinstance(last, cst.For) and all(self._is_definition(each, ()) for each in before):
            return self._innermost_body(last)
        return body

    def _is_definition(self, statement: cst.CSTNode, tests: object) -> bool:
        """An assignment to plain names. It is worked out where they are used."""
        if not isinstance(statement, cst.Assign):
            return False
        names = [n for each in statement.targets for n in syntax.walk(each, cst.Name)]
        if not all(map(syntax.is_target, names)):
            return False
        self._reads.operands.require_pure(statement.value)
        # The variables that it uses are then worked out whenever it is.
        is_simple = all(type(each.target) is cst.Name for each in statement.targets)
        if not is_simple and isinstance(statement.value, cst.Tuple):
            parts = [each.value for each in statement.value.elements]
        else:
            parts = [statement.value]
        self._unchecked |= {(e, tests): None for e in parts if self._reads.may_raise(e)}
        return True

    def _note_evaluated(self, node: cst.CSTNode, space: Space) -> None:
        """Strike the variables that the node uses in every pass that reaches it."""
        pending, seen = [node], {node}
        while pending:
            whole = pending.pop()
            self._unchecked.pop((whole, space.tests), None)
            for name in syntax.walk(whole, cst.Name):
                value = self._nest.definition(name)
                if value and value not in seen and not _may_be_skipped(name, whole):
                    seen.add(value)
                    pending.append(value)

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
                    require(sign, f"{syntax.quote(statement)} has no array form")
                    self._assign(target, sign, value, space)
                case _:
                    is_plain = type(statement) is cst.Pass
                    is_plain = is_plain or self._is_definition(statement, space.tests)
                    require(is_plain, f"{_first_line(statement)} has no array form")
                    names = filter(syntax.is_target, syntax.walk(statement, cst.Name))
                    assigned = {**assigned, **{name.value: name for name in names}}

    def _branch(
        self,
        test: cst.BaseExpression,
        bodies: Sequence[Sequence[cst.CSTNode]],
        space: Space,
        assigned: _Assigned,
    ) -> None:
        if self._nest.axes_of(test):
            spaces, headers = self._split(test, space), ["", ""]
        else:
            self._count_branch()
            self._reads.require_fixed(test)
            self._reads.others += self._nest.outer_values(test)
            require(not self._reads.may_raise(test), f"{syntax.quote(test)} may raise")
            spaces, headers = [space, space], [f"if {self._nest.spell(test)}:", "else:"]
            if not bodies[0] or all(type(each) is cst.Pass for each in bodies[0]):
                bodies, headers = (
                    bodies[::-1],
                    [f"if not {self._nest.spell(test, enclosed=True)}:", ""],
                )
        unchecked = dict(self._unchecked)
        before = after = self._reads.stale
        for body, picked, header in zip(bodies, spaces, headers, strict=True):
            self._reads.stale = before
            with self._script.block(header if body else ""):
                count = len(self._script)
                self._block(body, picked, assigned)
                is_filled = len(self._script) > count or not (header and body)
                require(is_filled, f"a branch on {syntax.quote(test)} stores nothing")
            after = after | self._reads.stale
        self._reads.stale = after
        self._unchecked |= unchecked

    def _count_branch(self) -> None:
        self._branches += 1
        require(self._branches <= _MOST_BRANCHES, "the loop has too many branches")

    def _split(self, test: cst.BaseExpression, space: Space) -> list[Space]:
        self._count_branch()
        self._expressions.start_statement()
        mask = self._expressions.test(test, space)
        reason = f"{syntax.quote(test)} may raise if no pass reaches it"
        require(not (self._script.needs_guard and space.tests), reason)
        self._script.needs_passes |= self._script.needs_guard
        self._note_evaluated(test, space)
        text = f"{mask.atom}.clone()" if mask.family is Kind.TENSOR else f"{mask.atom}.copy()"
        # A store must not change the mask.
        mask = mask.derived(self._script.define(text if mask.is_view else mask.text, "mask")[0])
        return [space.picked(mask, test, holds, self._script) for holds in (True, False)]

    def _assign(
        self, target: cst.Subscript, sign: str, value: cst.BaseExpression, space: Space
    ) -> None:
        choice = self._nest.resolved(value)
        if isinstance(choice, cst.IfExp) and self._nest.axes_of(choice.test):
            self._reads.check_is_current(value)
            self._note_evaluated(value, space)
            before = self._reads.stale
            branches = (choice.body, choice.orelse)
            for branch, picked in zip(branches, self._split(choice.test, space), strict=True):
                self._reads.stale = before
                self._assign(target, sign, branch, picked)
            self._note_evaluated(target, space)
            return
        script = self._script
        self._expressions.start_statement()
        with script.guarded(lambda: space.guard if script.needs_guard and space.tests else ""):
            script.add(self._store(target, sign, value, space))
        script.needs_passes |= script.needs_guard and not space.tests
        self._note_evaluated(target, space)
        self._note_evaluated(value, space)

    def _store(
        self, target: cst.Subscript, sign: str, value: cst.BaseExpression, space: Space
    ) -> str:
        script = self._script
        self._reads.check_indices_are_current(target)
        access = self._reads.indexing.access(target)
        layout = self._reads.operands.array(access.array, Kind.ARRAY)
        place = self._reads.indexing.place(access, layout, space)
        old = self._reads.placed(target, access, layout, place)
        require(place.axes == set(space.counters), f"several passes store into {old.subject}")
        if sign and not place.is_unique:
            code = self._accumulated(access, old, place, sign, self._expressions.lane(value, space))
        else:
            if sign:
                script.assumes_floats = True
                lane = self._updated(old, sign, self._expressions.lane(value, space))
            else:
                lane = self._expressions.value(value, space, may_list=layout.kind is Kind.TENSOR)
            if lane.axes and not place.is_unique:
                # NumPy keeps the last of several values for one place; torch keeps any.
                is_ordered = layout.kind is Kind.ARRAY and len(space.counters) == 1
                require(is_ordered, f"several passes may store into {old.subject}")
            whole = place.text if place.text != place.array else f"{place.array}[:]"
            slices = sum(isinstance(part, cst.Slice) for part in access.parts)
            if lane.axes or lane.rank is None or lane.rank > slices:
                lane = self._ranked(lane, old)
            code = f"{whole} = {stored(lane, old, space, script)}"
        self._stores.append(access)
        self._reads.stale = self._reads.stale | {syntax.dotted(access.array)}
        return code

    def _ranked(self, lane: Lane, old: Lane) -> Lane:
        """The lane with as many dimensions as the places that it is stored in."""
        script = self._script
        if lane.family is Kind.UNKNOWN:
            return lane
        if old.family is Kind.TENSOR and not lane.text and not lane.is_weak:
            script.assume(f"{lane.subject} is a Python number")
            lane = lane._replace(rank=0)
        if lane.rank is None and lane.raw and old.rank:
            # The rows of a list are broadcast one by one, and so need not be alike.
            script.assume(f"{lane.subject} has the shape of {old.subject}")
            lane = lane._replace(rank=old.rank)
        if lane.rank is None and old.rank is None:
            if lane.rank_key != old.rank_key:
                script.assume(f"{lane.subject} has the shape of {old.subject}")
        else:
            old = old.ranked(lane.rank or 0, script)
            lane = lane.ranked(old.rank or 0, script)
        # An empty list of rows has lost its width.
        script.needs_guard |= bool(lane.raw) and lane.rank != 0
        if lane.axes and (lane.rank, old.rank) == (0, 1) and lane.text:
            return lane.widened()
        is_below = not lane.axes and (lane.rank or 0) < (old.rank or 0)
        require(
            lane.rank == old.rank or is_below, f"{lane.subject} and {old.subject} differ in rank"
        )
        return lane

    def _updated(self, old: Lane, sign: str, change: Lane) -> Lane:
        """`old += change` and the like. On a tensor or row, it cannot widen the dtype."""
        subject = f"`{old.subject[1:-1]} {sign} {change.subject[1:-1]}`"
        lane = combined(old, sign, change, self._script, subject)
        if (old.family is Kind.TENSOR or old.rank != 0) and lane.dtype_key != old.dtype_key:
            is_float = "float" in (with_dtype(old, "float", self._script).dtype or "float")
            require(is_float or lane.dtype == old.dtype, f"{subject} has another dtype")
        return lane

    def _accumulated(self, access: Access, old: Lane, place: Place, sign: str, lane: Lane) -> str:
        """`bins[ids] += 1` would count a repeated index once."""
        is_count = sign == "+" and not lane.axes and lane.text.isdigit() and int(lane.text) < 128
        is_count &= not any(isinstance(part, cst.Slice) for part in access.parts)
        is_count &= old.family is Kind.ARRAY or (len(place.indices) == 1 and old.dtype != "bool")
        require(is_count, f"several passes may update {old.subject}")
        indices = ", ".join(place.indices)
        if old.family is Kind.ARRAY:
            indices = f"({indices})" if place.indices[1:] else indices
            return f"{NP}.add.at({place.array}, {indices}, {lane.text})"
        amount = f"{place.array}.new_tensor({lane.text})"
        indices = indices if indices.startswith(TORCH) else f"{TORCH}.as_tensor({indices})"
        return f"{place.array}.index_put_(({indices},), {amount}, accumulate=True)"


def _first_line(statement: cst.CSTNode) -> str:
    line = syntax.text(statement).partition("\n")[0].strip().removesuffix(":")
    return f"`{line}`" if len(line) <= 48 else f"`{line[:45]}...`"


def _may_be_skipped(name: cst.Name, whole: cst.CSTNode) -> bool:
    """Whether `and`, `or`, `if ... else` or a chained comparison may leave it out."""
    for child, above in syntax.lineage(name):
        if child is whole:
            break
        if (
            (type(above) is cst.BooleanOperation and child is above.right)
            or (type(above) is cst.IfExp and child is not above.test)
            or (type(above) is cst.Comparison and child in above.comparisons[1:])
        ):
            return True
    return False


def _is_used_after(name: cst.Name, statement: cst.CSTNode) -> bool:
    uses = bindings.occurrences(name) if syntax.is_target(name) else []
    later = (each for each in uses if not syntax.contains(statement, each))
    return any(name in bindings.reaching(each) for each in later if not syntax.is_target(each))
