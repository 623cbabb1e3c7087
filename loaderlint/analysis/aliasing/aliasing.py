"""Alias analysis. What is not known to copy may alias."""

from __future__ import annotations

from collections.abc import Collection, Iterator

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.aliasing import operations
from loaderlint.analysis.aliasing.changes import Changes
from loaderlint.analysis.aliasing.operations import Sharing
from loaderlint.analysis.aliasing.overlap import Overlaps
from loaderlint.analysis.aliasing.sources import Memory, Sources
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.flow import Extent, Flow
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.frequency.reach import Reach
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind


class Aliasing:
    """Which expressions share a value's memory, and what may write to it.

    `is_nested` says that the value holds objects, which a shallow copy of it still shares.
    """

    def __init__(
        self, values: Inference, dataflow: Dataflow, chains: CallChains, reach: Reach
    ) -> None:
        self._values = values
        self._dataflow = dataflow
        self._sources = Sources(values, dataflow)
        self.overlaps = Overlaps(values, dataflow, self._sources)
        self.changes = Changes(values, dataflow, chains, reach, self._sources)

    def is_write(self, node: cst.CSTNode) -> bool:
        """Whether this use of a value changes it in place."""
        return operations.is_write(self._values, node)

    def is_changed(self, node: cst.CSTNode) -> bool:
        """Whether this variable or attribute is assigned, or its value changed in place."""
        return syntax.is_target(node) or self.is_write(node)

    def viewed(self, node: cst.CSTNode) -> cst.BaseExpression | None:
        """The operand of a call or attribute that is surely a view of any array or tensor."""
        return operations.viewed(self._values, node)

    def views(self, start: Use) -> Flow:
        """The uses of an array that surely share its memory, in a dataset and its helpers."""

        def transfer(use: Use, operation: cst.CSTNode) -> Use | None:
            is_view = self.viewed(operation) is use.node
            shared = operations.sharing(self._values, use.node, operation)
            return use.derived(operation) if is_view or shared is Sharing.SURELY else None

        return self._dataflow.follow([start], transfer, Extent.DATASET)

    def writes(self, start: Use, *, is_nested: bool = False) -> Iterator[cst.CSTNode]:
        """The uses, in a dataset and its helpers, that write to what may share its memory."""
        transfer = operations.may_alias(self._values, is_nested=is_nested)
        flow = self._dataflow.follow([start], transfer, Extent.DATASET)
        for use in flow.uses:
            if use in flow.unfinished or (not use.keys and self.is_write(use.node)):
                yield use.node

    def escapes(
        self, node: cst.CSTNode, *, is_nested: bool = False, ignored: Collection[cst.CSTNode] = ()
    ) -> Iterator[cst.CSTNode]:
        """The uses in its function that write to it, or to an alias, or hand one to other code.

        `node` is an expression or an assigned name. The `ignored` uses are not followed.
        """
        transfer = operations.may_alias(self._values, is_nested=is_nested)
        flow = self._dataflow.follow([Use(node)], transfer, Extent.FUNCTION, ignored)
        for use in flow.uses[syntax.is_target(node) :]:
            is_lost = use in flow.unfinished or self._is_handed_over(use, flow, is_nested)
            if is_lost or self.is_write(use.node):
                yield use.node

    def is_fresh(self, node: cst.CSTNode, ignored: Collection[cst.CSTNode] = ()) -> bool:
        """Whether its memory was allocated for it, and nothing else can write there."""
        sources = self._sources.of(node, beyond=self._returned_by)
        targets = [each for each in sources if syntax.is_target(each)]
        on_the_way = {*ignored, *(each for each in sources if not syntax.is_target(each))}
        return not (
            Memory.OUTSIDE in sources.values()
            or any(self.is_write(each) for each in sources if each is not node)
            or any(any(self.escapes(each, ignored=on_the_way)) for each in targets)
        )

    def _is_handed_over(self, use: Use, flow: Flow, is_nested: bool) -> bool:
        values, above = self._values, syntax.parent(use.node)
        if (call := use.given_to) and use in flow.escapes:
            # torch takes the memory of any array to be writable.
            is_lent = values.model(call).returns is Kind.TENSOR and call in flow.nodes
            return is_lent or not operations.is_known(values, call)
        if call := Use(use.node).method_call:
            is_risky = is_nested or use.keys or type(syntax.parent(call)) is cst.Expr
            if is_risky and not operations.model_of(values, call).memory:
                return True
        is_kept = type(above) is cst.AugAssign and is_nested
        # Calling it, or leaving a `with`, runs its own code.
        return use in flow.escapes or is_kept or type(above) in (cst.Call, cst.WithItem)

    def _returned_by(self, call: cst.CSTNode) -> list[cst.CSTNode] | None:
        callees = [e.owner for e in self._values.of(call.func)] if type(call) is cst.Call else []
        functions = [e for e in callees if type(e) is cst.FunctionDef and not e.decorators]
        returns = (each for f in functions for each in syntax.walk_own(f, cst.Return))
        found: list[cst.CSTNode] = [each.value for each in returns if each.value]
        return found if found and len(functions) == len(callees) else None
