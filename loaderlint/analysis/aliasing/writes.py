"""Writes to a value, or to anything that shares its memory."""

from __future__ import annotations

from collections.abc import Callable

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.aliasing import carriers
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.flow import Extent, Flow
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.inference.inference import Inference


class Writes:
    def __init__(self, values: Inference, dataflow: Dataflow) -> None:
        self._values = values
        self._dataflow = dataflow

    def views_of(
        self, start: Use, shares: Callable[[cst.CSTNode, cst.CSTNode], bool] = carriers.keeps_memory
    ) -> Flow:
        """Follows a value through the operations that share its memory."""
        return self._dataflow.follow(
            [start],
            lambda use, result: use.derived(result) if shares(use.node, result) else None,
            Extent.DATASET,
        )

    def write_to(self, start: Use, *, is_nested: bool = False) -> cst.CSTNode | None:
        """A use that is seen to write to the value, or to what may share its memory."""
        views = self.views_of(
            start, carriers.may_keep_items if is_nested else carriers.may_keep_memory
        )
        writes = (
            e
            for e in views.uses
            if carriers.is_changed_in_place(e.node) or self._is_given_in_place(e)
        )
        return next((each.node for each in writes), None)

    def _is_given_in_place(self, held: Use) -> bool:
        """Whether it is passed to a transform or layer that was built with `inplace=True`."""
        arg = syntax.parent(held.node)
        call = syntax.parent(arg) if type(arg) is cst.Arg else None
        callees = self._values.of(call.func) if type(call) is cst.Call else ()
        built = (
            each for callee in callees if callee.call for each in syntax.walk(callee.call, cst.Call)
        )
        return any(map(carriers.is_in_place, built))
