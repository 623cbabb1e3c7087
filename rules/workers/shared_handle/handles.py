"""Files that a dataset's constructor opens, and that its samples are read from."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Extent, Kind, Read, Route, Store, Use, syntax

from ..._stored_data import is_dropped, sample_reads

_WRAPPING = frozenset({"begin", "cursor", "reader", "DictReader", "iter", "TextIOWrapper"})
_POSITIONLESS = frozenset({"fileno", "name", "filename", "close", "closed", "write", "flush"})


class Handle(NamedTuple):
    """An open file that a dataset keeps."""

    opened: Read
    steps: list[Use]
    """The call that opens it, then each call that leads there from the constructor."""
    kept: list[Store]
    """Where it is stored, and where its tables or transactions are."""
    uses: list[cst.CSTNode]
    """The per-sample reads of those attributes."""

    @property
    def has_offset(self) -> bool:
        """Whether reading moves a position that forked processes share."""
        return not (self.opened.model.opens and self.opened.model.opens.survives_fork)


class Handles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def of(self, cls: cst.ClassDef) -> Iterator[Handle]:
        for route in self._ctx.reach.construction(cls):
            for call in syntax.walk_own(route.function, cst.Call):
                read = self._ctx.files.read_by(call, route.frame)
                opens = read.model.opens if read else None
                if read and opens and not (opens.survives_fork and opens.survives_pickle):
                    if found := self._handle(cls, read, route):
                        yield found

    def start_method(self, cls: cst.ClassDef, configured: str | None) -> str | None:
        """How the dataset's workers start: as the source says, else as the settings do."""
        loader = self._ctx.workers.of_dataset(cls).loader
        return (
            self._ctx.spawning.start_method(loader, configured)
            if loader and loader.node
            else configured
        )

    def _handle(self, cls: cst.ClassDef, read: Read, route: Route) -> Handle | None:
        if type(syntax.parent(read.call)) is cst.WithItem or read.is_for_writing:
            return None

        def transfer(use: Use, result: cst.CSTNode) -> Use | None:
            is_wrapper = type(result) is cst.Call and syntax.last_name(result) in _WRAPPING
            is_table = read.model.returns is Kind.STORE and self._is_table(result, route)
            return use._replace(node=result, keys=()) if is_wrapper or is_table else None

        steps = Use(read.call, route).stack
        flow = self._ctx.dataflow.follow(steps[:1], transfer, Extent.DATASET)
        kept = [
            each for each in flow.stores if each.name and not self._is_replaced(cls, each, steps)
        ]
        is_closed = any(
            syntax.last_name(syntax.parent(each) or each) == "close" for each in flow.nodes
        )
        uses = [
            use
            for name in dict.fromkeys(each.name for each in kept)
            for use in sample_reads(self._ctx, cls, name)
            if _reads_from(use.node)
        ]
        if read.model.reads and not any(self._takes_member(use) for use in uses):
            return None
        if is_closed or not uses or _asks_for_process(self._ctx.reach.sampling(cls)):
            return None
        return Handle(read, steps, kept, [use.node for use in uses])

    def _is_table(self, node: cst.CSTNode, route: Route) -> bool:
        return self._ctx.values.of(node, route.frame).may_be(Kind.STORE)

    def _takes_member(self, use: Use) -> bool:
        above = syntax.parent(use.node)
        return type(above) is cst.Subscript and bool(self._ctx.files.archive_of(above, use.frame))

    def _is_replaced(self, cls: cst.ClassDef, kept: Store, steps: list[Use]) -> bool:
        """Whether the constructor lets go of it, or a worker opens its own."""
        constructing = {route.function for route in self._ctx.reach.construction(cls)}
        sampling = {route.function for route in self._ctx.reach.sampling(cls)}
        for store in self._ctx.classes.stores(cls, kept.name):
            function = syntax.enclosing_function(store)
            value = syntax.assigned_value(store)
            if function is None or value is None or syntax.dotted(value) == "None":
                continue
            if store is kept.place and _is_lazy(store):
                if any(
                    _is_reset(each, steps) for each in self._ctx.classes.accesses(cls, kept.name)
                ):
                    return True
            elif function in sampling:
                if not _is_refill(store):
                    return True
            elif function not in constructing and syntax.function_name(function) != "__setstate__":
                return True
        return is_dropped(kept)


def _reads_from(use: cst.CSTNode) -> bool:
    above = syntax.parent(use)
    if syntax.is_target(use) or type(above) is cst.Comparison:
        return False
    return type(above) is not cst.Attribute or above.attr.value not in _POSITIONLESS


def _asks_for_process(routes: list[Route]) -> bool:
    """Code that compares process ids knows about forking, and opens the file again."""
    calls = (call for route in routes for call in syntax.walk(route.function, cst.Call))
    return any(syntax.last_name(call) in ("getpid", "current_process") for call in calls)


def _is_lazy(store: cst.CSTNode) -> bool:
    """Whether it runs only while the attribute is unset, so that workers keep what they inherit."""
    tests = [test for test, _ in (*syntax.conditions(store), *syntax.early_exits(store))]
    return bool(tests) and all(
        type(test) is not cst.BooleanOperation and syntax.last_name(store) in syntax.text(test)
        for test in tests
    )


def _is_reset(access: cst.Attribute, steps: list[Use]) -> bool:
    """Whether it unsets a lazily opened handle, other than before the opening."""
    value = syntax.assigned_value(access)
    if type(syntax.parent(access)) is not cst.Del and not (
        value and syntax.dotted(value) == "None"
    ):
        return False
    function = syntax.enclosing_function(access)
    opening = next((s.node for s in steps if syntax.enclosing_function(s.node) is function), None)
    return opening is None or syntax.order(access) > syntax.order(opening)


def _is_refill(store: cst.CSTNode) -> bool:
    """Reopening at the end of the file leaves the first pass shared."""
    closes = (
        call
        for call in syntax.walk(syntax.parent(syntax.statement_of(store)) or store, cst.Call)
        if syntax.last_name(call) == "close"
    )
    is_in_handler = any(type(each) is cst.ExceptHandler for each in syntax.ancestors(store))
    return is_in_handler or (bool(syntax.conditions(store)) and any(closes))
