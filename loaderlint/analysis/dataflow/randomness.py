"""Whether an expression is random, and whether a seed changes between epochs."""

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, naming, syntax
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind

_STEADY_CALLS = frozenset({"int", "abs", "hash", "uint32", "get_rank", "rank", "get_worker_info"})
_OPTION_PARSERS = frozenset({"parse_args", "parse_known_args", "ArgumentParser"})
_DRAWING_METHODS = models.words(lambda each: each.draws)


class Randomness:
    """Looks for draws and counters among an expression's inputs."""

    def __init__(self, values: Inference, dataflow: Dataflow) -> None:
        self._values = values
        self._dataflow = dataflow

    def is_random(self, node: cst.CSTNode, frame: Frame | None) -> bool:
        """Whether a random draw goes into the expression."""
        return any(self.is_draw(part, at) for part, at in self._dataflow.inputs(node, frame))

    def is_draw(self, node: cst.CSTNode, frame: Frame | None) -> bool:
        """Whether this is a call that draws from a generator, global or not."""
        if type(node) is not cst.Call:
            return False
        if name := self._values.library_name(node):
            return models.function(name).draws
        on = syntax.receiver(node)
        if on is None or syntax.last_name(node) not in _DRAWING_METHODS:
            return False
        found = self._values.of(on, frame)
        return found.may_be(Kind.RNG, Kind.FRAME) or not found.known

    def seed_varies(self, seed: cst.CSTNode, frame: Frame | None) -> bool:
        """Whether a seed may differ from one epoch to the next."""
        for part, at in self._dataflow.inputs(seed, frame):
            name = syntax.last_name(part)
            if type(part) is cst.Call and name not in _STEADY_CALLS | _OPTION_PARSERS:
                return True
            if type(part) is cst.Attribute and name == "seed":
                behind = self._dataflow.origins(part.value, at)
                if any("info" in syntax.last_name(each.node) for each in behind):
                    return True
            if (
                name == "dataset"
                or naming.mentions_epoch(part)
                or (type(part) is cst.Name and _is_counter(part))
            ):
                return True
            if type(part) is cst.Attribute and self._dataflow.is_reassigned(part):
                return True
        return False


def _is_counter(name: cst.Name) -> bool:
    parents = (syntax.parent(target) for target in bindings.reaching(name))
    return any(type(each) in (cst.For, cst.AugAssign) for each in parents)
