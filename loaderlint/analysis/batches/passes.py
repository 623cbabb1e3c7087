"""Where a loader is iterated, and the loop that makes those passes epochs."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.flow import Flow
from loaderlint.analysis.dataflow.randomness import mentions_epoch
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.frequency.repetition import Loops
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind, Value
from loaderlint.analysis.syntax import Loop

_DEEPEST_CALLER = 3
_MOST_CHAINS = 12
_EVALUATION = re.compile(
    r"(?<![a-z])(?:val(?!ue)|test|eval|dev(?![a-z])|predict|infer|query|gallery|extract)"
)
_LOADER_PARTS = ("sampler", "batch_sampler")

Chain = tuple[cst.CSTNode, ...]
"""A node, then the calls that lead to it: innermost first."""


class Epochs(NamedTuple):
    loop: Loop
    chain: Chain
    """From the pass over the loader out to what stands in the loop."""


class Passes:
    def __init__(self, values: Inference, loops: Loops, dataflow: Dataflow) -> None:
        self._dataflow = dataflow
        self._values = values
        self._calls = values.calls
        self._loops = loops
        self._flows: dict[Value, Flow] = {}

    def flow(self, loader: Value) -> Flow:
        """The uses of a constructed loader and of its sampler."""
        if loader not in self._flows:
            self._flows[loader] = self._dataflow.follow_object(
                Use.of(loader), _LOADER_PARTS, wrapped=True
            )
        return self._flows[loader]

    def over(self, loader: Value) -> list[Use]:
        """The expressions that start a pass over the loader."""
        return [use for use in self.flow(loader).uses if not use.keys and _is_iterated(use.node)]

    def epochs(self, loader: Value) -> Iterator[Epochs]:
        """The loops that make one pass over the loader after another."""
        for use in self.over(loader):
            for chain in self.chains(use.node, use.calls):
                if found := self._epochs_in(chain, loader):
                    yield found

    def is_run_once(self, loader: Value) -> bool:
        """Whether all its passes are known, and nothing repeats them."""
        passes = self.over(loader)
        if len(passes) != 1 or not self.flow(loader).is_complete:
            return False
        chains = self.chains(passes[0].node, passes[0].calls)
        return not any(syntax.enclosing_loops(node) for chain in chains for node in chain)

    def is_built_in(self, loader: Value, region: cst.CSTNode) -> bool:
        """Whether running the region constructs the loader anew."""
        chains = self.chains(loader.node, Use.of(loader).calls) if loader.node else ()
        return any(syntax.contains(region, node) for chain in chains for node in chain)

    def chains(self, node: cst.CSTNode, calls: tuple[cst.Call, ...] = ()) -> list[Chain]:
        """The ways to get to the node: through these calls, and then through any caller."""
        chains: list[Chain] = [(node, *reversed(calls))]
        for _ in range(_DEEPEST_CALLER):
            chains = [each for chain in chains for each in self._extended(chain)][:_MOST_CHAINS]
        return chains

    def is_for_training(self, epochs: Epochs) -> bool | None:
        """What the pass itself shows; None if it shows nothing."""
        iterable = epochs.chain[0]
        region = syntax.enclosing_function(iterable) or epochs.loop
        if type(statement := syntax.parent(iterable)) is cst.For:
            region = statement
        if any(syntax.last_name(c).endswith("backward") for c in syntax.walk(region, cst.Call)):
            return True
        return False if any(map(is_without_gradients, epochs.chain)) else None

    def _extended(self, chain: Chain) -> list[Chain]:
        function = syntax.enclosing_function(chain[-1])
        sites = self._calls.callers(function) if function else []
        return [(*chain, site.call) for site in sites if site.call not in chain] or [chain]

    def _epochs_in(self, chain: Chain, loader: Value) -> Epochs | None:
        for depth, node in enumerate(chain):
            for loop in syntax.enclosing_loops(node):
                passes = self._loops.passes(loop)
                if passes is not None and passes < 2:
                    continue
                if counts_epochs(loop) or (
                    self._only_repeats(loop) and not self.is_built_in(loader, loop)
                ):
                    return Epochs(loop, chain[: depth + 1])
        return None

    def _only_repeats(self, loop: Loop) -> bool:
        header = syntax.loop_header(loop)
        if header is None:
            return True
        counted = header.iter
        if type(counted) is cst.Call and syntax.last_name(counted) == "enumerate" and counted.args:
            counted = counted.args[0].value
        found = self._values.of(counted)
        return found.may_be(Kind.RANGE) or any(each.name == "itertools.count" for each in found)


def counts_epochs(loop: Loop) -> bool:
    """Whether the loop's header speaks of epochs."""
    header = syntax.loop_header(loop)
    parts = [header.target, header.iter] if header else [getattr(loop, "test", loop)]
    return any(map(mentions_epoch, parts))


def named_for_training(*names: str) -> bool | None:
    """True for `train_set`, False for `val_set`; the first name that says either decides."""
    for name in names:
        words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower()
        if "train" in words:
            return True
        if _EVALUATION.search(words):
            return False
    return None


def _is_iterated(node: cst.CSTNode) -> bool:
    above = syntax.parent(node)
    if type(above) is cst.Arg:
        return syntax.last_name(syntax.parent(above) or above) == "iter"
    return type(above) in (cst.For, cst.CompFor, cst.From)


def is_without_gradients(node: cst.CSTNode) -> bool:
    switches = ("no_grad", "inference_mode")
    for _, above in syntax.lineage(node):
        if type(above) is cst.With and any(
            syntax.last_name(i.item) in switches for i in above.items
        ):
            return True
        if type(above) is cst.FunctionDef and set(switches) & set(syntax.decorators(above)):
            return True
    return False
