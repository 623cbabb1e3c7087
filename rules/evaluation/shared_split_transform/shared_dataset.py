"""Splits that are views of one dataset, and so share its attributes."""

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Kind, Value, bindings, syntax

_SPLIT = "torch.utils.data.random_split"
_SUBSET = "torch.utils.data.Subset"


class Shared(NamedTuple):
    split: cst.BaseExpression
    made_by: cst.Call
    """The `random_split`, or the other `Subset` of the same dataset."""


class SharedDatasets:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def shared_through(self, access: cst.Attribute) -> Shared | None:
        """For `split.dataset.x`, if another split that is in use has the same `dataset`."""
        inner = self._unaliased(access.value)
        if type(inner) is not cst.Attribute or inner.attr.value != "dataset":
            return None
        split = inner.value
        if self._is_separated(split):
            return None
        found = self._ctx.values.of(split).known
        origins = [self._other_split(each) for each in found]
        return Shared(split, origins[0]) if origins and origins[0] and all(origins) else None

    def loops_beside(self, node: cst.CSTNode) -> list[cst.For]:
        """The `for` loops of the node's function, or of its file's top level."""
        scope = syntax.scope_of(node)
        loops = (each for each in _nodes_near(node, "for") if type(each) is cst.For)
        return [loop for loop in loops if syntax.scope_of(loop) is scope]

    def _unaliased(self, node: cst.BaseExpression) -> cst.BaseExpression:
        targets = bindings.reaching(node) if type(node) is cst.Name else []
        return (syntax.assigned_value(targets[0]) if len(targets) == 1 else None) or node

    def _is_separated(self, split: cst.BaseExpression) -> bool:
        """Whether some split here is deep-copied, or given a dataset of its own."""
        scope = syntax.scope_of(split)
        for node in _nodes_near(split, "deepcopy", "dataset"):
            if type(node) is cst.Attribute and node.attr.value == "dataset":
                if syntax.is_target(node) and self._is_split(node.value):
                    return True
            elif type(node) is cst.Call and syntax.last_name(node) == "deepcopy" and node.args:
                is_for_subset = "Subset" in map(syntax.last_name, syntax.ancestors(node))
                if self._is_split(node.args[0].value):
                    return True
                if is_for_subset and syntax.scope_of(node) is scope:
                    return True
        return False

    def _is_split(self, node: cst.CSTNode) -> bool:
        return any(each.name in (_SPLIT, _SUBSET) for each in self._ctx.values.of(node))

    def _other_split(self, split: Value) -> cst.Call | None:
        if (call := split.call) is None or split.kind is not Kind.DATASET:
            return None
        if split.name == _SPLIT:
            targets = syntax.targets_of(call)
            parts = getattr(targets[0], "elements", None) if targets else None
            is_one_used = parts and sum(syntax.dotted(part.value) != "_" for part in parts) < 2
            return None if is_one_used or type(syntax.parent(call)) is cst.Subscript else call
        whole = syntax.argument(call, "dataset", 0) if split.name == _SUBSET else None
        if whole is None or not syntax.dotted(whole):
            return None
        for other in _nodes_near(call, "Subset"):
            if (
                type(other) is cst.Call
                and other is not call
                and syntax.last_name(other) == "Subset"
            ):
                given = syntax.argument(other, "dataset", 0)
                if given and syntax.same(given, whole) and _run_together(call, other):
                    if self._ctx.values.of(given) == self._ctx.values.of(whole):
                        return other
        return None


def _nodes_near(near: cst.CSTNode, *words: str) -> Iterator[cst.CSTNode]:
    """The nodes of the file's blocks that hold one of the words."""
    module = syntax.module_of(near)
    return (node for block in module.gated(words) for node in module.parse(block).nodes)


def _run_together(one: cst.CSTNode, other: cst.CSTNode) -> bool:
    is_same_scope = syntax.scope_of(one) is syntax.scope_of(other)
    return is_same_scope and syntax.conditions(one) == syntax.conditions(other)
