"""The code that a loader reaches, and the file in which a fault there is reported.

Code that speaks of a loader is judged where it stands. Other code is *general*: it is found by
following each loader from where it is built, and only a caller can make it faulty. If that caller
is in another file, the finding stands at its call.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import closing
from functools import partial
from itertools import pairwise, takewhile
from typing import Generic, NamedTuple

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.frequency.reach import Reach
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame
from loaderlint.analysis.pipeline.datasets import Datasets
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.analysis.syntax import N, module_of
from loaderlint.project.loader_code import loader_blocks
from loaderlint.source.blocks import Block
from loaderlint.source.module import Module
from loaderlint.source.tree import place_of


class Site(NamedTuple, Generic[N]):
    """A node at which a loader may be used."""

    node: N
    call: cst.Call | None = None
    """For a node in another file's general helper: the checked file's call that leads to it."""
    frame: Frame | None = None
    """The helper's frame for that call."""


class LoaderSites:
    """Finds the sites that each file answers for."""

    def __init__(self, values: Inference) -> None:
        self._values = values
        self._project = values.project
        self._vocabulary = values.vocabulary

    def of(self, module: Module, types: tuple[type[N], ...]) -> list[Site[N]]:
        """The nodes of these types in its loader code, and around its loaders in general code."""
        trees = map(module.parse, self._blocks(module))
        own = (node for tree in trees for s in tree.statements for node in syntax.walk(s, *types))
        found: dict[tuple[N, cst.Call | None], Site[N]] = {(each, None): Site(each) for each in own}
        for path in self._project.index.loader_builders(module.path):
            key = ("general uses", path, self._vocabulary)
            for use, call, frame in self._project.remember(key, partial(self._general_uses, path)):
                for node in _around(use) if module_of(call or use) is module else ():
                    if isinstance(node, types):
                        found.setdefault((node, call), Site(node, call, frame))
        return list(found.values())

    def _blocks(self, module: Module) -> Collection[Block]:
        return loader_blocks(self._project, module, self._vocabulary)

    def _general_uses(self, path: str) -> list[Site[cst.CSTNode]]:
        """Where the loaders that a file builds arrive in general code."""
        module = self._project.module(path)
        found = []
        # A fresh inference makes the answer the same whichever file asks first.
        with closing(self._values.fresh()) as values:
            loaders = Loaders(values)
            reach = Reach(values, Datasets(values, loaders))
            dataflow = Dataflow(values, CallChains(values), reach)
            for loader in loaders.built_in(module) if module else ():
                flow = dataflow.follow_object(Use.of(loader), wrapped=True)
                for use in flow.uses:
                    if place_of(use.node).tree.block not in self._blocks(module_of(use.node)):
                        found.append(_site_at_end(values, flow.path_to(use)))
        return found


def _site_at_end(values: Inference, path: list[Use]) -> Site[cst.CSTNode]:
    """The last use, with the call at which the loader left its holder's file, if it stayed out."""
    call, instance, last = None, None, path[-1]
    for before, after in pairwise(path):
        if call and module_of(after.node) is module_of(call):
            call = None
        elif not call and module_of(after.node) is not module_of(before.node):
            call = before.given_to if after.calls[-1:] == (before.given_to,) else None
        instance = (after.frame and after.frame.receiver) or instance
    if call is None:
        return Site(last.node)
    method = syntax.enclosing_function(last.node)
    if not last.frame and instance and instance.instance_of and type(method) is cst.FunctionDef:
        # It was kept in an attribute of the object that the call made.
        if syntax.owner_class(method) in values.classes.lineage(instance.instance_of):
            return Site(last.node, call, values.classes.frame_in(method, instance))
    return Site(last.node, call, last.frame)


def _around(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The node and those above it, as far as its own statement or loop header."""
    yield node
    yield from takewhile(lambda each: not isinstance(each, cst.BaseSuite), syntax.ancestors(node))
