"""Look-ups in a pandas frame that is kept between samples."""

from __future__ import annotations

import re
from typing import NamedTuple

import libcst as cst

from loaderlint import CallSite, Context, Frame, Kind, Route, bindings, syntax

_TABLES = (Kind.FRAME, Kind.SERIES)
_SCANNING_METHODS = ("query", "iterrows", "itertuples", "groupby", "sort_values")
_TESTING_METHODS = ("isin", "between", "contains", "startswith", "eq")
_LOADING = re.compile(r"(?:^|_)(?:load|read|imread|decode|open)|loader$|reader$")


class Lookup(NamedTuple):
    node: cst.Subscript | cst.Call
    table: cst.BaseExpression
    """The frame or column."""
    is_scan: bool
    """It goes through every row."""


class FrameLookups:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def of(self, node: cst.CSTNode, frame: Frame | None) -> Lookup | None:
        """`t.iloc[...]`, `t.loc[...]`, `t[t.column == x]` or `t.query(...)`."""
        match node:
            case cst.Subscript(cst.Attribute(table, cst.Name("iloc" | "loc")), [first, *_]):
                index = getattr(first.slice, "value", None)
                is_scan = index is not None and self._tested_column(index, table) is not None
                found = self._ctx.values.of(table, frame).known
                is_table = found.may_be(*_TABLES) or not any(
                    each.instance_of or each.name.startswith("xarray") for each in found
                )
            case cst.Subscript(table, [cst.SubscriptElement(cst.Index(index))]):
                if (column := self._tested_column(index, table)) is None:
                    return None
                is_scan, is_table = True, self._seems_frame(table, column, frame)
            case cst.Call(cst.Attribute(table, cst.Name(method))) if method in _SCANNING_METHODS:
                found = self._ctx.values.of(table, frame).known
                is_scan, is_table = True, found.seems(Kind.FRAME) if found else _is_pandas(node)
            case _:
                return None
        if is_table and not syntax.is_target(node) and self._is_kept(table, frame):
            return Lookup(node, table, is_scan)
        return None

    def is_beside_reading(self, route: Route) -> bool:
        """Whether the same sample also reads a file, which costs far more than a look-up."""
        routes = self._ctx.reach.from_dataset(route.dataset) if route.dataset else [route]
        return any(
            self._reads(call, each.frame)
            for each in routes
            if not each.is_cached
            for call in syntax.walk_own(each.function, cst.Call)
        )

    def _reads(self, call: cst.Call, frame: Frame) -> bool:
        if self._ctx.files.read_by(call, frame):
            return True
        # A reader that cannot be followed, or a path that is put together for one.
        if self._ctx.values.library_name(call) == "os.path.join":
            return True
        is_named_so = bool(_LOADING.search(syntax.last_name(call).lower()))
        return is_named_so and not self._ctx.calls.callees(call, frame)

    def _tested_column(self, index: cst.CSTNode, table: cst.CSTNode) -> cst.CSTNode | None:
        """`t.column` where the index is a test of it."""
        if type(index) is cst.Name and syntax.dotted(table):
            made = [syntax.assigned_value(each) for each in bindings.reaching(index)]
            index = made[0] if len(made) == 1 and made[0] else index
        if type(index) not in (cst.Comparison, cst.BinaryOperation, cst.UnaryOperation, cst.Call):
            return None
        tested: list[cst.CSTNode | None] = [e.left for e in syntax.walk(index, cst.Comparison)]
        calls = syntax.walk(index, cst.Call)
        tested += [syntax.receiver(c) for c in calls if syntax.last_name(c) in _TESTING_METHODS]
        whole = _frame_of(table)
        for side in filter(None, tested):
            for column in (*syntax.walk(side, cst.Attribute), *syntax.walk(side, cst.Subscript)):
                if whole and syntax.dotted(getattr(column, "value", column)) == whole:
                    return column
        return None

    def _seems_frame(self, table: cst.CSTNode, column: cst.CSTNode, frame: Frame | None) -> bool:
        if found := self._ctx.values.of(table, frame).known:
            return found.may_be(*_TABLES)
        key = syntax.single_index(column) if isinstance(column, cst.Subscript) else None
        return type(column) is cst.Attribute or type(key) is cst.SimpleString

    def _is_kept(self, table: cst.CSTNode, frame: Frame | None, depth: int = 0) -> bool:
        """False for a frame that is read or cut out for this sample."""
        if isinstance(table, cst.Subscript):
            is_part = syntax.last_name(table) in ("iloc", "loc")
            is_part |= any(self._tested_column(i.value, table.value) for i in _indices(table))
            return not is_part and self._is_kept(table.value, frame, depth)
        if isinstance(table, cst.Attribute):
            if self._ctx.classes.self_attribute(table):
                stores = syntax.attributes_named(table, table.attr.value)
                return not any(map(syntax.is_target, stores))
            return self._is_kept(table.value, frame, depth)
        if not isinstance(table, cst.Name) or depth > 4:
            return False
        if type(bindings.defining_scope(table)) is cst.Module:
            return True
        return all(self._holds_kept(each, frame, depth + 1) for each in bindings.reaching(table))

    def _holds_kept(self, target: cst.Name, frame: Frame | None, depth: int) -> bool:
        if value := syntax.assigned_value(target):
            return self._is_kept(value, frame, depth)
        if type(syntax.parent(target)) is not cst.Param or not (frame and frame.call):
            return False
        site = CallSite(frame.call, frame.receiver)
        passed = self._ctx.calls.argument(frame.function, target.value, site)
        return passed is not None and self._is_kept(passed, frame.caller, depth)


def _is_pandas(scan: cst.Call) -> bool:
    """By the spelling alone: trees and databases have a `query` too, but not with `==` in text."""
    if syntax.last_name(scan) != "query":
        return syntax.last_name(scan) != "groupby"
    texts = syntax.walk(scan, cst.SimpleString, cst.FormattedString)
    return any("==" in syntax.text(each) for each in texts)


def _indices(subscript: cst.Subscript) -> list[cst.Index]:
    return [each.slice for each in subscript.slice if isinstance(each.slice, cst.Index)]


def _frame_of(table: cst.CSTNode) -> str:
    """`t` for `t` and for `t["column"]`."""
    return syntax.dotted(table.value if isinstance(table, cst.Subscript) else table)
