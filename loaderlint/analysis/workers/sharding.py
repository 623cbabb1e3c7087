"""Whether a stream's own code, a subclass or a wrapper divides its samples among workers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.frequency.reach import Reach
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.analysis.syntax import module_of
from loaderlint.source.tree import place_of

_WORKER_WORDS = re.compile(
    r"apply_sharding|worker_?(?:info|id|idx|index|rank)|_by_worker|sharding_filter|getpid"
    r"|current_process"
)
_KEEPING_WHOLE = frozenset({"len", "print", "isinstance", "iter", "next", "list", "ChainDataset"})
_NEAREST_FILES = 12


class Sharding:
    def __init__(
        self, values: Inference, loaders: Loaders, reach: Reach, dataflow: Dataflow
    ) -> None:
        self._dataflow = dataflow
        self._values = values
        self._project = values.project
        self._classes = values.classes
        self._calls = values.calls
        self._loaders = loaders
        self._reach = reach

    def knows_of_workers(self, cls: cst.ClassDef) -> bool:
        """Whether the class, or anything that it runs per sample, asks which worker it is in."""
        functions = (route.function for route in self._reach.from_dataset(cls))
        return any(map(self.asks_for_worker, (*self._classes.lineage(cls), *functions)))

    def asks_for_worker(self, definition: cst.CSTNode) -> bool:
        """Whether the text of this function or class asks which worker it is in."""
        return bool(_WORKER_WORDS.search(place_of(definition).tree.block.text))

    def names_worker(self, call: cst.CSTNode) -> bool:
        """Whether a call is named like `get_worker_info` or `split_by_worker`."""
        return bool(_WORKER_WORDS.search(syntax.last_name(call)))

    def divider(self, cls: cst.ClassDef) -> str:
        """The name of a subclass or wrapper that may divide this class's samples, if any."""
        classes = self._classes
        for heir in classes.subclasses(cls):
            if classes.method(heir, "__iter__") is not classes.method(cls, "__iter__"):
                return heir.name.value
            if any(_WORKER_WORDS.search(syntax.text(each)) for each in classes.methods(heir)):
                return heir.name.value
        for call in self._constructions(cls):
            for use in self._dataflow.follow_object(Use(call)).uses:
                owner = syntax.enclosing_class(use.node)
                iterates = owner and owner is not cls and classes.defines(owner, "__iter__")
                if owner and iterates and self.knows_of_workers(owner):
                    return owner.name.value
                if (taker := use.given_to or use.method_call) and self._may_wrap(taker):
                    return syntax.last_name(taker)
        return ""

    def _constructions(self, cls: cst.ClassDef) -> Iterator[cst.Call]:
        for each in (cls, *self._classes.subclasses(cls)):
            name = each.name.value
            for module in islice(self._project.dependents(module_of(each), name), _NEAREST_FILES):
                for block in module.parts_with(name):
                    calls = module.parse(block).all(cst.Call)
                    yield from (call for call in calls if syntax.last_name(call) == name)

    def _may_wrap(self, call: cst.Call) -> bool:
        if callees := self._calls.callees(call):
            return any(self.asks_for_worker(each.function) for each in callees)
        name = syntax.last_name(call)
        is_harmless = name in _KEEPING_WHOLE or name in ("append", "dict")
        return not (is_harmless or self._loaders.built_by(call))
