"""Batches, or views of them, that outlive their step in a growing container."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, Kind, Use, bindings, guards, models, naming, syntax

from .batch_views import BatchView, BatchViews

_ADDING = frozenset({"append", "appendleft", "extend", "add", "put", "put_nowait"})
_EMPTYING = frozenset({"clear", "pop", "popleft", "popitem", "get", "get_nowait"})
_JOINS = models.function_words(lambda each: each.operation == "join") - {"append"}


class Retained(NamedTuple):
    """A place where each pass of a loop keeps parts of its batch."""

    node: cst.CSTNode
    """What adds to the container, or the comprehension."""
    container: cst.BaseExpression | None
    parts: tuple[BatchView, ...]


def kept_by(ctx: Context, loop: syntax.Loop, frame: Frame | None) -> Iterator[Retained]:
    """Where each pass of the loop keeps what it is given, whatever it runs over."""
    if (header := syntax.loop_header(loop)) is None:
        return
    if isinstance(loop, cst.For):
        if any(syntax.enclosing_loops(b)[0] is loop for b in syntax.walk_own(loop, cst.Break)):
            return
        additions = list(_additions(ctx, loop))
    elif isinstance(loop, (cst.ListComp, cst.DictComp)) and not loop.for_in.ifs:
        additions = [(loop, None, loop.elt if isinstance(loop, cst.ListComp) else loop.value)]
    else:
        return
    views = BatchViews(ctx, header, frame)
    for node, container, value in additions:
        parts = [each for each in views.within(value) if _is_data(each, node, container)]
        if parts and (container is None or _grows(ctx, container, node, loop)):
            yield Retained(node, container, tuple(parts))


def _additions(
    ctx: Context, loop: cst.For
) -> Iterator[tuple[cst.CSTNode, cst.BaseExpression | None, cst.BaseExpression]]:
    """Each statement that adds to a container, with the container and what is added."""
    for call in syntax.walk_own(loop.body, cst.Call):
        if syntax.last_name(call) in _ADDING and (on := syntax.receiver(call)) and call.args:
            if type(syntax.parent(call)) is cst.Expr:
                yield call, on, call.args[0].value
    for added in syntax.walk_own(loop.body, cst.AugAssign):
        if type(added.operator) is cst.AddAssign and type(added.value) is cst.List:
            yield added, added.target, added.value
    for item in syntax.walk_own(loop.body, cst.Subscript):
        key = syntax.single_index(item)
        if key and (value := syntax.assigned_value(item)) and ctx.loops.varies(key, loop):
            if ctx.value(key).seems(Kind.INT) and ctx.value(item.value).seems(Kind.DICT):
                yield syntax.statement_of(item), item.value, value


def _grows(
    ctx: Context, container: cst.BaseExpression, addition: cst.CSTNode, loop: cst.CSTNode
) -> bool:
    """Whether nearly every pass adds to the container, and nothing bounds or empties it."""
    if guards.is_occasional(addition, loop):
        return False
    tests = (*syntax.conditions(addition, loop), *syntax.early_exits(addition, loop))
    for comparison in (c for test, _ in tests for c in syntax.walk(test, cst.ComparisonTarget)):
        if type(comparison.operator).__name__.startswith(("Less", "Greater")):
            return False
    found = ctx.value(container).known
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


def _is_data(part: BatchView, addition: cst.CSTNode, container: cst.BaseExpression | None) -> bool:
    """Whether it is a tensor, rather than file names or text, which a batch holds as a list."""
    if part.kind is not Kind.BATCH:
        return True
    if type(container) is cst.Name and any(map(_is_joined, bindings.occurrences(container))):
        return True
    words = syntax.text(part.node).lower().strip("]'\"")
    return syntax.last_name(addition) != "extend" and not naming.TEXT_NAME.search(words)


def _is_joined(use: cst.CSTNode) -> bool:
    call = Use(use).given_to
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
