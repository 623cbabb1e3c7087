"""Distributed samplers: where they are built, and which loaders get them."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.flow import Flow
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind, Value
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.analysis.syntax import module_of
from loaderlint.project.import_graph import reachable
from loaderlint.source.module import Module
from loaderlint.source.tree import place_of

STOCK_SAMPLER = "torch.utils.data.DistributedSampler"


class Samplers:
    def __init__(self, values: Inference, loaders: Loaders, dataflow: Dataflow) -> None:
        self._dataflow = dataflow
        self._values = values
        self._project = values.project
        self._classes = values.classes
        self._calls = values.calls
        self._loaders = loaders

    def distributed(self, call: cst.Call) -> Value | None:
        """The sampler, if this call may build a `DistributedSampler`, a subclass or a copy."""
        name = syntax.last_name(call)
        name = module_of(call).renamed.get(name, name)
        words = place_of(call).tree.block.text
        is_alias = type(call.func) is cst.Name and "DistributedSampler" in words
        if not (("Distributed" in name and "Sampler" in name) or is_alias):
            return None
        for callee in self._values.of(call.func):
            if callee.kind is Kind.LIBRARY and callee.name == STOCK_SAMPLER:
                return Value(Kind.SAMPLER, call, name=STOCK_SAMPLER)
            if callee.kind is Kind.CLASS and type(cls := callee.owner) is cst.ClassDef:
                classes = self._classes
                is_copy = "Distributed" in cls.name.value and classes.defines(cls, "set_epoch")
                if is_copy or STOCK_SAMPLER in classes.library_bases(cls):
                    return Value(Kind.SAMPLER, call, owner=cls)
        return None

    def variants(self, sampler: Value) -> list[Value]:
        """The sampler as built for each caller whose arguments lead to it."""
        can_run = self._values.can_run
        found = self._loaders.variants(sampler)
        return [each for each in found if each.node and can_run(each.node, each.frame)]

    def flow(self, sampler: Value) -> Flow:
        """The uses of a constructed sampler."""
        return self._dataflow.follow_object(Use.of(sampler), wrapped=True)

    def loaders(self, flow: Flow) -> list[Value]:
        """The loaders that a sampler is given to."""
        found = []
        for use in flow.uses:
            if call := use.given_to:
                frame = None
                for step in use.calls:
                    frame = next(iter(self._calls.callees(step, frame)), None)
                if frame and not syntax.contains(frame.function, call):
                    frame = None
                if loader := self._loaders.built_by(call, frame):
                    found.append(loader)
        return list(dict.fromkeys(found))

    def program(self, home: Module) -> Iterator[str]:
        """The files that import this one, and all that those import."""
        index = self._project.index
        return reachable(index.dependents(home.path), lambda path: sorted(index.imported_by(path)))
