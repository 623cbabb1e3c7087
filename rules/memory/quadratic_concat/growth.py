"""Arrays that grow by being joined to themselves: `a = cat([a, x])`."""

from __future__ import annotations

from typing import Literal, NamedTuple

import libcst as cst

from loaderlint import STEP_HOOKS, Content, Context, Kind, bindings, models, naming, syntax

_MOVES = {"reset_index"} | models.member_names(
    lambda e: e.operation == "convert" and e.returns is not Kind.LIST
)
_MEASURES = models.words(lambda each: each.operation == "measure") - {"dtype", "dtypes", "device"}
_FEW_PASSES = 8

Driver = Literal["batch", "file", "pass"]


class Growth(NamedTuple):
    target: cst.BaseExpression
    statement: cst.Assign
    join: cst.Call
    parts: list[cst.BaseExpression]
    """What is joined, in order; one of them is the target."""
    loops: list[cst.For | cst.While]
    """Those over which it keeps growing, innermost first. Empty in a step hook."""
    starts: list[cst.BaseExpression]
    """The targets within the loops that take the first piece: `if a is None: a = x`."""


class Growths:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def by(self, statement: cst.Assign) -> Growth | None:
        """If the statement makes its target longer on each pass, and nothing needs it so far."""
        if _is_in_model(statement):
            return None
        target = statement.targets[0].target
        joins = (call for call in _outcomes(statement.value) if type(call) is cst.Call)
        for join in joins:
            parts = self._parts(join)
            if len(parts) > 1 and sum(syntax.same(part, target) for part in parts) == 1:
                loops, starts = self._extent(statement, target)
                growth = Growth(target, statement, join, parts, loops, starts)
                is_growing = loops or self._is_in_hook(growth)
                return growth if is_growing and not _is_capped(growth) else None
        return None

    def driver(self, growth: Growth) -> tuple[cst.CSTNode, Driver] | None:
        """The loop or hook that adds many pieces, and what each one is for."""
        function = syntax.enclosing_function(growth.statement)
        if function and not growth.loops:
            return function, "batch"
        for loop in growth.loops:
            if self._is_short(loop):
                continue
            if self._is_over_batches(loop):
                return loop, "batch"
            if self._is_over_files(loop) and not self._ctx.loops.is_epoch_loop(loop):
                return loop, "file"
        long = next(filter(self._is_open_ended, growth.loops), None)
        return (long, "pass") if long and self._is_dataset_code(growth.statement) else None

    def _is_open_ended(self, loop: cst.For | cst.While) -> bool:
        """False for a loop that pads to a length, or that goes over views or channels."""
        if isinstance(loop, cst.While) or self._is_short(loop):
            return False
        return not naming.mention(naming.words(loop.target, loop.iter), naming.PARTITIONS)

    def _is_dataset_code(self, node: cst.CSTNode) -> bool:
        module = syntax.module_of(node)
        function = syntax.enclosing_function(node)
        routes = (
            r
            for cls in self._ctx.datasets.defined_in(module)
            for r in self._ctx.reach.construction(cls)
        )
        return function in self._ctx.reach.per_sample(module) or any(
            r.function is function for r in routes
        )

    def _parts(self, call: cst.Call) -> list[cst.BaseExpression]:
        short, on = syntax.last_name(call), syntax.receiver(call)
        given = syntax.positional(call)
        name = self._ctx.values.library_name(call)
        if name == "numpy.append":
            return given[:2]
        if models.function(name).operation == "join" and short != "stack":
            listed = given[0] if given else next((arg.value for arg in call.args), None)
            is_display = isinstance(listed, (cst.List, cst.Tuple))
            return [each.value for each in getattr(listed, "elements", ())] if is_display else []
        if on and short in ("append", "_append") and given:
            uses_pandas = syntax.module_of(call).gated(["pandas"])
            is_frame = uses_pandas and self._ctx.values.of(on).may_be(Kind.FRAME, Kind.SERIES)
            return [on, given[0]] if is_frame or syntax.argument(call, "ignore_index") else []
        return []

    def _extent(
        self, statement: cst.Assign, target: cst.BaseExpression
    ) -> tuple[list[cst.For | cst.While], list[cst.BaseExpression]]:
        loops: list[cst.For | cst.While] = []
        starts: list[cst.BaseExpression] = []
        for loop in syntax.enclosing_loops(statement):
            if not isinstance(loop, (cst.For, cst.While)) or self._is_another(target, loop):
                break
            uses = spelled_like(target, loop)
            firsts = [each for each in uses if _is_first_piece(each, statement, loop)]
            others = [each for each in uses if each not in firsts and not self._is_joined(each)]
            if not all(is_measured(each) for each in others):
                break
            loops.append(loop)
            starts = firsts
        return loops, starts

    def _is_joined(self, use: cst.CSTNode) -> bool:
        """Whether it is the array in a statement that grows it."""
        statement = next((a for a in syntax.ancestors(use) if type(a) is cst.Assign), None)
        if type(statement) is not cst.Assign or not syntax.same(statement.targets[0].target, use):
            return False
        calls = (each for each in _outcomes(statement.value) if type(each) is cst.Call)
        joined = [part for call in calls for part in self._parts(call) if syntax.same(part, use)]
        return use in joined or (bool(joined) and syntax.is_target(use))

    def _is_another(self, target: cst.CSTNode, loop: cst.For | cst.While) -> bool:
        """Whether each pass has a target of its own, such as `rows[i]` or `item.x`."""
        return not isinstance(target, cst.Name) and any(
            syntax.contains(loop, each)
            for name in syntax.walk(target, cst.Name)
            for each in bindings.reaching(name)
        )

    def _is_in_hook(self, growth: Growth) -> bool:
        function = syntax.enclosing_function(growth.statement)
        if function is None or not self._ctx.classes.self_attribute(growth.target):
            return False
        uses = (e for e in spelled_like(growth.target, function) if not self._is_joined(e))
        is_unused = all(
            is_measured(each) or _is_first_piece(each, growth.statement, function) for each in uses
        )
        return is_unused and bool(STEP_HOOKS.fullmatch(syntax.function_name(function)))

    def _is_short(self, loop: cst.For | cst.While) -> bool:
        passes = self._ctx.loops.passes(loop)
        return passes is not None and 0 < passes <= _FEW_PASSES

    def _is_over_batches(self, loop: cst.For | cst.While) -> bool:
        loaders = self._ctx.loaders
        if isinstance(loop, cst.While):
            return False
        if any(map(loaders.seems_iterated_by, naming.origins(loop.iter))):
            return True
        if self._ctx.values.of(loop.iter).seems(Kind.DATASET):
            return True
        # What could not be followed is a loader if it gives batches that are moved to a device.
        calls = syntax.walk(loop.body, cst.Call)
        moved = (syntax.root_name(c) for c in calls if syntax.last_name(c) in ("to", "cuda"))
        is_moved = any(
            syntax.contains(loop.target, each)
            for name in filter(None, moved)
            for each in bindings.reaching(name)
        )
        given = syntax.positional(loop.iter) if type(loop.iter) is cst.Call else []
        inner = given[0] if given and syntax.last_name(loop.iter) == "enumerate" else loop.iter
        is_named = "batch" in naming.words(loop.target) or is_moved
        return is_named and not self._ctx.values.of(inner).known

    def _is_over_files(self, loop: cst.For | cst.While) -> bool:
        if isinstance(loop, cst.For):
            if naming.mention(naming.words(*naming.origins(loop.iter)), naming.LISTINGS):
                return True
            if naming.mention(naming.words(loop.target), naming.PARTITIONS):
                return False
            sources = self._ctx.values.of(loop.iter)
            if sources.seems(Kind.FILE) or any(
                v.kind is Kind.FRAME and v.short_name.startswith("read_") for v in sources
            ):
                return True
        helpers = (route.function for route in self._ctx.reach.from_region(loop, directly=True))
        return any(
            (read := self._ctx.files.read_by(call))
            and not read.is_for_writing
            and read.content is not Content.MODEL
            for region in (loop.body, *helpers)
            for call in syntax.walk(region, cst.Call)
        )


def spelled_like(target: cst.CSTNode, region: cst.CSTNode) -> list[cst.BaseExpression]:
    found = syntax.walk(region, type(target))
    return [e for e in found if isinstance(e, cst.BaseExpression) and syntax.same(e, target)]


def is_measured(use: cst.CSTNode) -> bool:
    """Whether only its length or presence is asked for."""
    above = syntax.parent(use)
    if above is None or syntax.is_target(use):
        return False
    if type(above) is cst.Comparison:
        return syntax.dotted(above.comparisons[0].comparator) == "None" or _is_empty_list(above)
    if type(above) is cst.Arg:
        above = syntax.parent(above) or above
    return syntax.last_name(above) in _MEASURES and type(above) is not cst.Subscript


def _is_empty_list(test: cst.Comparison) -> bool:
    compared = test.comparisons[0].comparator
    return type(compared) is cst.List and not compared.elements


def _is_capped(growth: Growth) -> bool:
    """`if len(a) < 10: a = cat(a, x)`, and whatever grows in step with `a`."""
    statement = growth.statement
    branch = syntax.parent(syntax.statement_of(statement)) or statement
    grown = [
        target
        for each in syntax.walk(branch, cst.Assign)
        if spelled_like(target := each.targets[0].target, each.value)
    ]
    tests = (test for test, _ in (*syntax.conditions(statement), *syntax.early_exits(statement)))
    return any(
        is_measured(use)
        for test in tests
        for comparison in syntax.walk(test, cst.Comparison)
        if _is_limit(comparison.comparisons[0])
        for target in grown
        for use in spelled_like(target, comparison.left)
    )


def _is_limit(bound: cst.ComparisonTarget) -> bool:
    is_ordering = not isinstance(bound.operator, (cst.Is, cst.IsNot, cst.Equal, cst.NotEqual))
    limit = bound.comparator
    return is_ordering and not (type(limit) is cst.Integer and limit.value in ("0", "1"))


def _outcomes(value: cst.BaseExpression) -> list[cst.BaseExpression]:
    if type(value) is cst.IfExp:
        return [*_outcomes(value.body), *_outcomes(value.orelse)]
    if type(value) is cst.Call and syntax.last_name(value) in _MOVES:
        return _outcomes(on) if (on := syntax.receiver(value)) else []
    return [value]


def _is_first_piece(store: cst.CSTNode, statement: cst.Assign, loop: cst.CSTNode) -> bool:
    """Whether the store is the other branch of the test that the join is behind."""
    if not syntax.is_target(store):
        return False
    behind = {*syntax.conditions(statement, loop), *syntax.early_exits(statement, loop)}
    return any(
        syntax.Condition(test, not holds) in behind and not _restarts(test, store)
        for test, holds in syntax.conditions(store, loop)[:1]
    ) or _is_fallback(store, statement)


def _restarts(test: cst.BaseExpression, store: cst.CSTNode) -> bool:
    """`i % 100 == 0`, `len(a) > limit` and `key != last` start again, and so bound the size."""
    if syntax.walk(test, cst.BinaryOperation):
        return True
    limits = (each.comparator for each in syntax.walk(test, cst.ComparisonTarget))
    return any(
        syntax.text(each) not in ("0", "1", "None", "[]", "True", "False") and not _is_first(each)
        for each in limits
    )


def _is_first(limit: cst.CSTNode) -> bool:
    """`files[0]` or `start`."""
    if type(limit) is cst.Subscript:
        return syntax.text(limit).endswith("[0]")
    return bool(naming.words(limit) & {"start", "first"})


def _is_fallback(store: cst.CSTNode, statement: cst.Assign) -> bool:
    """`try: a = cat(a, x)` with `except NameError: a = x`."""
    handler = next((a for a in syntax.ancestors(store) if type(a) is cst.ExceptHandler), None)
    return handler is not None and syntax.contains(syntax.parent(handler) or handler, statement)


def _is_in_model(node: cst.CSTNode) -> bool:
    if (function := syntax.enclosing_function(node)) is None:
        return False
    if syntax.function_name(function) in ("forward", "forward_features"):
        return True
    return _is_in_model(function)
