"""Batches, or views of them, that outlive their step in a growing container."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, Kind, Value, bindings, guards, models, naming, syntax

_TENSOR_MEMBERS = models.member_names(
    lambda each: each.memory == "view" and each.returns is not Kind.TUPLE, Kind.TENSOR
)
# A batch is contiguous, so these need not copy it.
_CONTIGUOUS_VIEWS = {"contiguous", *models.member_names(lambda e: e.shape == "flat", Kind.TENSOR)}
_SHARES_BY_NAME = re.compile(r"""['"]file_system""")
_ADDING = frozenset({"append", "appendleft", "extend", "add", "put", "put_nowait"})
_EMPTYING = frozenset({"clear", "pop", "popleft", "popitem", "get", "get_nowait"})
_JOINS = frozenset({"cat", "concat", "concatenate", "stack", "vstack", "hstack"})
_TENSOR_USES = {*_TENSOR_MEMBERS, *_CONTIGUOUS_VIEWS, "size", "shape", "float", "long"}
_DEEPEST_ALIAS = 8


class BatchView(NamedTuple):
    """An expression that shares memory with a batch."""

    node: cst.BaseExpression
    kind: Kind
    """`TENSOR` or `ARRAY` where its use shows that, else `BATCH`."""
    is_input: bool
    """It is the whole batch or its first part, rather than the labels."""


class Retained(NamedTuple):
    """A place where each pass of a loop keeps parts of its batch."""

    node: cst.CSTNode
    """What adds to the container, or the comprehension."""
    container: cst.BaseExpression | None
    parts: tuple[BatchView, ...]


class Retention:
    """Finds what the passes of a loop keep of their batches."""

    def __init__(self, ctx: Context, frame: Frame | None = None) -> None:
        self._ctx = ctx
        self._frame = frame

    def kept_by(self, loop: syntax.Loop) -> Iterator[Retained]:
        """Where each pass of the loop keeps what it is given, whatever it runs over."""
        if (header := syntax.loop_header(loop)) is None:
            return
        if isinstance(loop, cst.For):
            if any(syntax.enclosing_loops(b)[0] is loop for b in syntax.walk_own(loop, cst.Break)):
                return
            additions = list(self._additions(loop))
        elif isinstance(loop, (cst.ListComp, cst.DictComp)) and not loop.for_in.ifs:
            additions = [(loop, None, loop.elt if isinstance(loop, cst.ListComp) else loop.value)]
        else:
            return
        for node, container, value in additions:
            parts = [p for p in self._parts(value, header) if self._is_data(p, node, container)]
            if parts and (container is None or self._grows(container, node, loop)):
                yield Retained(node, container, tuple(parts))

    def holds_descriptors(self, loader: Value, at: cst.CSTNode) -> bool | None:
        """Whether each tensor that comes from the loader keeps a file open."""
        places = filter(None, (at, loader.node))
        if any(syntax.module_of(each).has_code(_SHARES_BY_NAME) for each in places):
            return False
        return self._ctx.loaders.has_workers(loader)

    def _additions(
        self, loop: cst.For
    ) -> Iterator[tuple[cst.CSTNode, cst.BaseExpression | None, cst.BaseExpression]]:
        for call in syntax.walk_own(loop.body, cst.Call):
            if syntax.last_name(call) in _ADDING and (on := syntax.receiver(call)) and call.args:
                if type(syntax.parent(call)) is cst.Expr:
                    yield call, on, call.args[0].value
        for added in syntax.walk_own(loop.body, cst.AugAssign):
            if type(added.operator) is cst.AddAssign and type(added.value) is cst.List:
                yield added, added.target, added.value
        for item in syntax.walk_own(loop.body, cst.Subscript):
            key = syntax.single_index(item)
            if key and (value := syntax.assigned_value(item)) and self._ctx.loops.varies(key, loop):
                if self._keeps_by_step(key, item, value, loop):
                    yield syntax.statement_of(item), item.value, value

    def _keeps_by_step(
        self, key: cst.CSTNode, item: cst.Subscript, value: cst.BaseExpression, loop: cst.For
    ) -> bool:
        """Whether `item` keeps part of each pass in a dict, under the number of the pass."""
        values = self._ctx.values
        return (
            any(self._parts(value, loop))
            and values.of(key).seems(Kind.INT)
            and values.of(item.value).seems(Kind.DICT)
        )

    def _grows(
        self, container: cst.BaseExpression, addition: cst.CSTNode, loop: cst.CSTNode
    ) -> bool:
        if guards.is_occasional(addition, loop):
            return False
        tests = (*syntax.conditions(addition, loop), *syntax.early_exits(addition, loop))
        for comparison in (c for test, _ in tests for c in syntax.walk(test, cst.ComparisonTarget)):
            if type(comparison.operator).__name__.startswith(("Less", "Greater")):
                return False
        found = self._ctx.values.of(container).known
        for each in found:
            is_queue = each.short_name in ("deque", "Queue") and each.call and not each.call.args
            if each.kind not in (Kind.LIST, Kind.DICT, Kind.SET) and not is_queue:
                return False
        if not found and syntax.last_name(addition) not in ("append", "extend"):
            return False
        whole = container.value if type(container) is cst.Subscript else container
        for use in syntax.walk(loop, type(whole)):
            if syntax.same(use, whole) and not syntax.contains(addition, use) and _empties(use):
                return False
        return True

    def _parts(
        self, value: cst.BaseExpression, header: cst.For | cst.CompFor
    ) -> Iterator[BatchView]:
        if isinstance(value, (cst.Tuple, cst.List, cst.Dict)):
            for element in value.elements:
                if type(element) in (cst.Element, cst.DictElement):
                    yield from self._parts(element.value, header)
        elif view := self._view(value, header, 0):
            yield view

    def _view(
        self, node: cst.BaseExpression, header: cst.For | cst.CompFor, depth: int
    ) -> BatchView | None:
        if depth > _DEEPEST_ALIAS:
            return None
        if type(node) is cst.Name:
            return self._variable(node, header, depth)
        inner, kind = self._viewed(node)
        view = self._view(inner, header, depth + 1) if inner else None
        if view is None:
            return None
        is_part = type(node) is cst.Subscript and view.kind is Kind.BATCH and kind is None
        is_input = view.is_input and not (is_part and _is_later_part(node))
        return BatchView(
            node, view.kind if view.kind is Kind.ARRAY else kind or view.kind, is_input
        )

    def _viewed(self, node: cst.BaseExpression) -> tuple[cst.BaseExpression | None, Kind | None]:
        """What the expression is a view of, and its kind if the spelling shows it."""
        match node:
            case cst.Subscript(slice=parts):
                indices = (getattr(part.slice, "value", None) for part in parts)
                if all(
                    i is None or isinstance(i, (cst.Integer, cst.SimpleString)) for i in indices
                ):
                    return node.value, None
            case cst.Attribute():
                return self._ctx.aliasing.viewed(node), None
            case cst.Call() if name := self._ctx.library_name(node):
                model = models.function(name)
                if model.operation == "convert" and model.returns is Kind.ARRAY:
                    return self._ctx.aliasing.viewed(node), Kind.ARRAY
            case cst.Call(cst.Attribute(whole, cst.Name(name))):
                if name in _CONTIGUOUS_VIEWS or self._ctx.aliasing.viewed(node):
                    return whole, models.member(Kind.TENSOR, name).returns
        return None, None

    def _variable(
        self, name: cst.Name, header: cst.For | cst.CompFor, depth: int
    ) -> BatchView | None:
        match bindings.reaching(name):
            case [target] if syntax.contains(header, target):
                pass
            case _:
                return None
        whole: cst.CSTNode = target
        is_first = True
        while type(element := syntax.parent(whole)) is cst.Element and element:
            whole = syntax.parent(element) or element
            is_counted = whole is header.target and syntax.last_name(header.iter) == "enumerate"
            is_first &= getattr(whole, "elements", ())[is_counted] is element
        kind = Kind.TENSOR if _is_used_as_tensor(target) else Kind.BATCH
        if syntax.contains(header.target, target):
            is_batch = self._ctx.values.of(name, self._frame).seems(Kind.BATCH)
            return BatchView(name, kind, is_first) if is_batch else None
        value = syntax.assigned_value(target) or syntax.assigned_value(whole)
        view = self._view(value, header, depth + 1) if value else None
        if view is None:
            return None
        is_unpacked = syntax.assigned_value(target) is None
        kind = kind if is_unpacked or view.kind is Kind.BATCH else view.kind
        return BatchView(name, kind, view.is_input and (is_first or not is_unpacked))

    def _is_data(
        self, part: BatchView, addition: cst.CSTNode, container: cst.BaseExpression | None
    ) -> bool:
        """Rather than file names or text, which a batch holds as a plain list."""
        if part.kind is not Kind.BATCH:
            return True
        if type(container) is cst.Name and any(map(_is_joined, bindings.occurrences(container))):
            return True
        words = f"{syntax.text(part.node)}".lower().strip("]'\"")
        return syntax.last_name(addition) != "extend" and not naming.TEXT_NAME.search(words)


def _is_later_part(item: cst.BaseExpression) -> bool:
    index = syntax.single_index(item) if isinstance(item, cst.Subscript) else None
    return index is not None and getattr(index, "value", "") != "0"


def _is_used_as_tensor(target: cst.Name) -> bool:
    for use in bindings.occurrences(target):
        above = syntax.parent(use)
        if type(above) is cst.Attribute and above.attr.value in _TENSOR_USES - {"cpu", "data"}:
            if target in bindings.reaching(use):
                return True
    return False


def _is_joined(use: cst.CSTNode) -> bool:
    argument = syntax.parent(use)
    call = syntax.parent(argument) if type(argument) is cst.Arg else None
    return call is not None and syntax.last_name(call) in _JOINS


def _empties(use: cst.CSTNode) -> bool:
    """Whether this mention of a container replaces it, or takes things out."""
    above = syntax.parent(use)
    if syntax.is_target(use):
        return type(above) is not cst.AugAssign
    if type(above) is cst.Subscript:
        is_reset = isinstance(syntax.assigned_value(above), cst.List)
        return is_reset or type(syntax.parent(above)) is cst.Del
    return type(above) is cst.Attribute and above.attr.value in _EMPTYING
