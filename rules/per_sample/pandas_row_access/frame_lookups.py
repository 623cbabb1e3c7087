"""Finds look-ups in a pandas frame that is kept between samples."""

import re
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, Kind, Route, bindings, syntax

_TABLES = (Kind.FRAME, Kind.SERIES)
_SCANNING_METHODS = ("query", "iterrows", "itertuples", "groupby", "sort_values")
_TESTING_METHODS = ("isin", "between", "contains", "startswith", "eq")
_LOADING = re.compile(r"(?:^|_)(?:load|read|imread|decode|open)|loader$|reader$")


class Lookup(NamedTuple):
    """An access to the rows of a frame."""

    node: cst.Subscript | cst.Call
    table: cst.BaseExpression
    """The frame or column."""
    is_scan: bool
    """It goes through every row."""


def find_lookup(ctx: Context, node: cst.CSTNode, frame: Frame | None) -> Lookup | None:
    """The look-up in `t.iloc[...]`, `t.loc[...]`, `t[t.column == x]` or `t.query(...)`."""
    match node:
        case cst.Subscript(cst.Attribute(table, cst.Name("iloc" | "loc")), [first, *_]):
            index = getattr(first.slice, "value", None)
            is_scan = index is not None and _tested_column(index, table) is not None
            found = ctx.value(table, frame).known
            is_table = found.may_be(*_TABLES) or not any(
                each.instance_of or each.name.startswith("xarray") for each in found
            )
        case cst.Subscript(table, [cst.SubscriptElement(cst.Index(index))]):
            if (column := _tested_column(index, table)) is None:
                return None
            is_scan, is_table = True, _seems_frame(ctx, table, column, frame)
        case cst.Call(cst.Attribute(table, cst.Name(method))) if method in _SCANNING_METHODS:
            found = ctx.value(table, frame).known
            is_scan, is_table = True, found.seems(Kind.FRAME) if found else _is_pandas(node)
        case _:
            return None
    if is_table and not syntax.is_target(node) and _is_kept(ctx, table, frame):
        return Lookup(node, table, is_scan)
    return None


def is_beside_reading(ctx: Context, route: Route) -> bool:
    """Whether the same sample also reads a file, which costs far more than a look-up."""
    routes = ctx.reach.from_dataset(route.dataset) if route.dataset else [route]
    return any(
        _reads_file(ctx, call, each.frame)
        for each in routes
        if not each.is_cached
        for call in syntax.walk_own(each.function, cst.Call)
    )


def _reads_file(ctx: Context, call: cst.Call, frame: Frame) -> bool:
    # A path that is put together, or a name, shows a reader that cannot be followed.
    if ctx.files.read_by(call, frame) or ctx.library_name(call) == "os.path.join":
        return True
    is_named_so = bool(_LOADING.search(syntax.last_name(call).lower()))
    return is_named_so and not ctx.calls.callees(call, frame)


def _tested_column(index: cst.CSTNode, table: cst.CSTNode) -> cst.CSTNode | None:
    """`t.column` where the index is a test of it."""
    if syntax.dotted(table):
        index = bindings.origin_of(index) or index
    if type(index) not in (cst.Comparison, cst.BinaryOperation, cst.UnaryOperation, cst.Call):
        return None
    tested: list[cst.CSTNode | None] = [e.left for e in syntax.walk(index, cst.Comparison)]
    calls = syntax.walk(index, cst.Call)
    tested += [syntax.receiver(c) for c in calls if syntax.last_name(c) in _TESTING_METHODS]
    whole = syntax.dotted(table.value if isinstance(table, cst.Subscript) else table)
    for side in filter(None, tested):
        for column in (*syntax.walk(side, cst.Attribute), *syntax.walk(side, cst.Subscript)):
            if whole and syntax.dotted(getattr(column, "value", column)) == whole:
                return column
    return None


def _seems_frame(
    ctx: Context, table: cst.CSTNode, column: cst.CSTNode, frame: Frame | None
) -> bool:
    if found := ctx.value(table, frame).known:
        return found.may_be(*_TABLES)
    key = syntax.single_index(column) if isinstance(column, cst.Subscript) else None
    return type(column) is cst.Attribute or type(key) is cst.SimpleString


def _is_kept(ctx: Context, table: cst.CSTNode, frame: Frame | None, depth: int = 0) -> bool:
    """Whether the frame outlives the sample, rather than being read or cut out for it."""
    if isinstance(table, cst.Subscript):
        is_part = syntax.last_name(table) in ("iloc", "loc")
        indices = (each.slice.value for each in table.slice if type(each.slice) is cst.Index)
        is_part |= any(_tested_column(index, table.value) for index in indices)
        return not is_part and _is_kept(ctx, table.value, frame, depth)
    if isinstance(table, cst.Attribute):
        if ctx.classes.self_attribute(table):
            stores = syntax.attributes_named(table, table.attr.value)
            return not any(map(syntax.is_target, stores))
        return _is_kept(ctx, table.value, frame, depth)
    if not isinstance(table, cst.Name) or depth > 4:
        return False
    if type(bindings.defining_scope(table)) is cst.Module:
        return True
    for target in bindings.reaching(table):
        is_passed = type(syntax.parent(target)) is cst.Param and frame and frame.call
        given = (
            ctx.dataflow.assigned(target, frame)
            if is_passed or syntax.assigned_value(target)
            else []
        )
        if not given or not all(_is_kept(ctx, *each, depth + 1) for each in given):
            return False
    return True


def _is_pandas(scan: cst.Call) -> bool:
    """Whether it is spelled like pandas. A tree's or a database's `query` has no `==` in text."""
    if syntax.last_name(scan) != "query":
        return syntax.last_name(scan) != "groupby"
    texts = syntax.walk(scan, cst.SimpleString, cst.FormattedString)
    return any("==" in syntax.text(each) for each in texts)
