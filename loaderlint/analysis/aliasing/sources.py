"""Backwards from an expression, to everything whose memory it may share."""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum, auto

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.aliasing import operations
from loaderlint.analysis.aliasing.operations import ARRAYS
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.uses import is_local
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind

SCALARS = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING, Kind.NONE, Kind.RANGE)
_OPERATORS = (cst.BinaryOperation, cst.UnaryOperation, cst.Comparison)
_LITERALS = (cst.BaseNumber, cst.BaseString, cst.Ellipsis)


class Memory(Enum):
    """What an expression brings, besides the memory of its own sources."""

    NONE = auto()
    NEW = auto()
    CONTAINER = auto()
    """A new list or dict, which may be given anything later."""
    OUTSIDE = auto()
    """A parameter's, a global's, an attribute's, or what unknown code returns."""


class Sources:
    """Follows definitions, and the operations that may share memory, within one function."""

    def __init__(self, values: Inference, dataflow: Dataflow) -> None:
        self._values = values
        self._dataflow = dataflow

    def of(
        self,
        start: cst.CSTNode,
        *,
        is_nested: bool = False,
        beyond: Callable[[cst.CSTNode], list[cst.CSTNode] | None] = lambda _: None,
    ) -> dict[cst.CSTNode, Memory]:
        """The expression, and each expression and assigned name behind it.

        With `is_nested`, those behind its items too. Where `beyond` gives a node's sources, such as
        what a called function returns, the search goes on from those.
        """
        found: dict[cst.CSTNode, Memory] = {}
        pending = [(start, is_nested)]
        seen = set(pending)
        for node, is_part in pending:
            behind = beyond(node)
            memory, behind = self.step(node, is_part) if behind is None else (Memory.NONE, behind)
            found[node] = memory
            is_whole = type(node) in (cst.Name, cst.IfExp) and (
                not syntax.is_target(node) or syntax.assigned_value(node)
            )
            steps = ((each, is_part or not is_whole) for each in behind)
            pending += (new := [each for each in steps if each not in seen])
            seen.update(new)
        return found

    def step(self, node: cst.CSTNode, is_part: bool = False) -> tuple[Memory, list[cst.CSTNode]]:
        """An expression's own memory, and its direct sources."""
        values = self._values
        match node:
            case cst.Name() if syntax.is_target(node):
                if type(above := syntax.parent(node)) is cst.AugAssign:
                    return Memory.NONE, [*bindings.reaching(node)]
                given = [] if type(above) is cst.Param else self._dataflow.assigned(node, None)
                return Memory.NONE if given else Memory.OUTSIDE, [each.node for each in given]
            case cst.Name():
                is_package = values.library_name(node) in models.libraries().keys() - {""}
                if is_package or values.of(node).surely(*SCALARS):
                    return Memory.NONE, []
                targets = bindings.reaching(node)
                is_own = bool(targets) and is_local(node)
                is_own = is_own and not any(map(_is_repointed, bindings.occurrences(node)))
                return Memory.NONE if is_own else Memory.OUTSIDE, [*targets]
            case cst.Attribute() if values.classes.self_attribute(node):
                return Memory.OUTSIDE, []
            case cst.Attribute(whole) | cst.Subscript(whole):
                is_shared = operations.sharing(values, whole, node)
                return Memory.NONE if is_shared else self._result(node), [whole] * bool(is_shared)
            case cst.Call():
                return self._result(node), self._shared_operands(node, is_part)
            case cst.IfExp(_, first, second) | cst.BooleanOperation(first, _, second):
                return Memory.NONE, [first, second]
            case cst.NamedExpr(target):
                return Memory.NONE, [target]
            case cst.Tuple(elements) | cst.List(elements) | cst.Set(elements):
                memory = Memory.NONE if type(node) is cst.Tuple else Memory.CONTAINER
                return memory, [each.value for each in elements]
            case cst.Dict(items):
                return Memory.CONTAINER, [each.value for each in items]
            case cst.ListComp(item) | cst.GeneratorExp(item) | cst.DictComp(_, item):
                return Memory.CONTAINER, [item]
        if isinstance(node, _OPERATORS):
            return Memory.NEW, self._shared_operands(node, False)
        return Memory.NONE if isinstance(node, _LITERALS) else Memory.OUTSIDE, []

    def _shared_operands(self, operation: cst.CSTNode, is_part: bool) -> list[cst.CSTNode]:
        values = self._values
        return [
            each
            for each in operations.operands(values, operation)
            if operations.sharing(
                values, each, operation, is_nested=is_part and not values.of(each).surely(*ARRAYS)
            )
        ]

    def _result(self, node: cst.CSTNode) -> Memory:
        values = self._values
        model = operations.model_of(values, node)
        if model.memory == "none":
            return Memory.NONE
        if type(node) is not cst.Call:
            return Memory.NEW
        if not values.library_name(node):
            # An unknown object's `sample` or `read` need not be the one that is modelled.
            on = values.of(syntax.receiver(node) or node.func)
            is_guessed = on.may_be(Kind.UNKNOWN, Kind.OBJECT) and syntax.last_name(node) != "copy"
            if is_guessed and not operations.array_model(node).memory:
                return Memory.OUTSIDE
        # A function of NumPy or torch gives new memory or its operands', unless it maps a file.
        is_computed = model.returns in ARRAYS and not model.reads
        return Memory.NEW if model.memory or is_computed else Memory.OUTSIDE


def _is_repointed(use: cst.Name) -> bool:
    """`x.set_(y)` and `x.data = y` give a tensor other memory."""
    above = syntax.parent(use)
    return type(above) is cst.Attribute and (above.attr.value == "set_" or syntax.is_target(above))
