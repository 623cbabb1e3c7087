"""Loaders: how each was configured, and where they are built and iterated."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import libcst as cst

from loaderlint.analysis.files.module import Module
from loaderlint.analysis.language import syntax
from loaderlint.analysis.language.tree import module_of, once_per_node, place_of
from loaderlint.analysis.language.values import (
    NONE,
    UNKNOWN,
    Frame,
    Kind,
    Value,
    Values,
    constant,
    just,
)
from loaderlint.analysis.pipeline.batching import Batching
from loaderlint.source.lazy import regex

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

POSITIONS = (
    *("dataset", "batch_size", "shuffle", "sampler", "batch_sampler", "num_workers"),
    *("collate_fn", "pin_memory", "drop_last", "timeout", "worker_init_fn"),
    *("multiprocessing_context", "generator"),
)
_DEFAULTS = {
    "batch_size": constant(1),
    "num_workers": constant(0),
    "timeout": constant(0),
    **dict.fromkeys(("shuffle", "pin_memory", "drop_last", "persistent_workers"), constant(False)),
}
_LOADER_NAMES = ("loader", "loaders", "_dl", "_dls", "_queue")
_LOADER_NAME = regex(
    r"^dl$|^dataloader_|loader_[a-z]$"
    r"|(?:loader|^dl)_?(?:train|val|valid|test|eval|source|target|src|tgt|(?:un)?labell?ed|\d)$"
)
_ITERATING = frozenset({"enumerate", "zip", "iter", "itertools.islice", "itertools.cycle"})
_MOST_LOADER_BLOCKS = 24


class Loaders:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._classes_held: dict[Value, set[cst.ClassDef]] = {}
        self._built: dict[Module, list[Value]] = {}
        self.batching = Batching(facts)

    def built_by(self, call: cst.Call, frame: Frame | None = None) -> Value | None:
        """The loader, if this very call constructs one. Cheap for the calls that do not."""
        if call not in _likely_constructions(place_of(call).tree.nodes[0]):
            return None
        if not self._facts.values.of(call.func, frame).may_be(Kind.LIBRARY, Kind.CLASS):
            return None
        found = self._facts.values.of(call, frame).of(Kind.LOADER)
        return next((each for each in found if each.node is call), None)

    def built_in(self, module: Module) -> list[Value]:
        if module not in self._built:
            blocks = module.gated(("*Loader", "num_workers"))
            firsts = (first for block in blocks for first in module.parse(block).nodes[:1])
            calls = (call for first in firsts for call in _likely_constructions(first))
            self._built[module] = [found for call in calls if (found := self.built_by(call))]
        return self._built[module]

    def variants(self, loader: Value) -> list[Value]:
        """The loader as each caller of the function that builds it would get it."""
        function = syntax.enclosing_function(loader.node) if loader.node else None
        if loader.frame or function is None:
            return [loader]
        frames = self._facts.calls.entries(function, None)
        return [loader._replace(frame=frame) for frame in frames] or [loader]

    def over(self, cls: cst.ClassDef) -> list[Value]:
        """The loaders known to be given an instance of this class or of a subclass."""
        return [
            loader
            for module in self._programs_with(module_of(cls))
            for built in self.built_in(module)
            if self._holds(built, cls)
            for loader in self.variants(built)
            if self._holds(loader, cls)
        ]

    def argument(self, loader: Value, name: str) -> Values:
        """What the loader was given for one of `DataLoader`'s parameters, or its default."""
        call, frame = self._base_call(loader)
        if call is None:
            return UNKNOWN
        if name == "num_workers" and (threads := self._has_thread_workers(loader)) is not False:
            return constant(0) if threads else UNKNOWN
        is_stock = loader.name.startswith(("torch.", "torchdata.")) or loader.owner is not None
        positions = POSITIONS if is_stock else POSITIONS[: 3 if "geometric" in loader.name else 1]
        position = positions.index(name) if name in positions else None
        found = self._facts.calls.keyword(call, name, position, frame)
        return found if found is not None else _DEFAULTS.get(name, NONE)

    def datasets(self, loader: Value) -> Values:
        """What it reads from, looking through `Subset`, `random_split` and `ConcatDataset`."""
        return self._facts.datasets.unwrapped(self.argument(loader, "dataset"))

    def has_workers(self, loader: Value) -> bool | None:
        """None where the source does not say, as with `num_workers=args.workers`."""
        return self.argument(loader, "num_workers").truth

    def shuffles(self, loader: Value) -> bool | None:
        if not self.argument(loader, "batch_sampler").surely(Kind.NONE):
            return None
        shuffle = self.argument(loader, "shuffle").truth
        answers = set()
        for sampler in self.argument(loader, "sampler"):
            if sampler.kind is Kind.NONE:
                answers.add(shuffle)
            elif sampler.short_name == "SequentialSampler":
                answers.add(False)
            else:
                answers.add(True if "Random" in sampler.short_name else None)
        return answers.pop() if len(answers) == 1 else None

    def iterated_by(self, iterable: cst.CSTNode, frame: Frame | None = None) -> Values:
        """The loaders that iterating this draws from, through `tqdm`, `enumerate` and `zip`."""
        return Values.union(self._drawn(each, 0) for each in self._facts.values.of(iterable, frame))

    def is_named_like_one(self, node: cst.CSTNode) -> bool:
        """Weak evidence, for values that could not be followed."""
        if type(node) is cst.Call:
            wraps = syntax.last_name(node) in ("enumerate", "zip", "tqdm", "iter")
            return wraps and any(map(self.is_named_like_one, syntax.positional(node)))
        name = syntax.last_name(node).lower()
        is_one_of_many = type(node) is cst.Subscript
        if name.endswith("s") and not is_one_of_many:
            return False
        return name.endswith(_LOADER_NAMES) or bool(_LOADER_NAME.search(name))

    def seems_iterated_by(self, iterable: cst.CSTNode) -> bool:
        """`iterated_by`, or else a value of unknown type that is named like a loader."""
        return bool(self.iterated_by(iterable)) or self.is_named_like_one(iterable)

    def _has_thread_workers(self, loader: Value) -> bool | None:
        """MONAI's workers may be threads, which copy nothing and so count as no workers."""
        if loader.short_name != "ThreadDataLoader" and not loader.instance_of:
            return False
        given = self.argument(loader, "use_thread_workers")
        return False if loader.instance_of and not given.known else given.truth

    def _drawn(self, value: Value, depth: int) -> Values:
        if value.kind is Kind.LOADER:
            return just(value)
        if value.call and value.name in _ITERATING and depth < 4:
            inner = (self._facts.values.of(a, value.frame) for a in syntax.positional(value.call))
            return Values.union(self._drawn(each, depth + 1) for each in Values.union(inner))
        return Values()

    def _base_call(self, loader: Value) -> tuple[cst.Call | None, Frame | None]:
        """The call that reaches `DataLoader.__init__`: for a subclass, its `super().__init__`."""
        classes = self._facts.classes
        call, frame = loader.call, loader.frame
        if not (cls := loader.instance_of):
            return (call, frame) if loader.name else (None, None)
        constructor = classes.method(cls, "__init__")
        for _ in classes.lineage(cls):
            if not (constructor and call):
                break
            frame = self._facts.calls.frame(constructor, call, frame, loader)
            inits = (c for c in syntax.walk(constructor, cst.Call) if _is_super_init(c))
            call = next(inits, None)
            owner = syntax.owner_class(constructor)
            constructor = classes.method(owner, "__init__", inherited_only=True) if owner else None
        return call, frame

    def _holds(self, loader: Value, cls: cst.ClassDef) -> bool:
        if loader not in self._classes_held:
            owners = filter(None, (each.instance_of for each in self.datasets(loader)))
            lineages = map(self._facts.classes.lineage, owners)
            self._classes_held[loader] = {each for lineage in lineages for each in lineage}
        return cls in self._classes_held[loader]

    def _programs_with(self, module: Module) -> Iterator[Module]:
        """The files that import this one and build loaders, up to a bound on the parsing."""
        budget = _MOST_LOADER_BLOCKS
        for each in self._facts.project.dependents(module, "oader"):
            if blocks := each.gated(("*Loader", "num_workers")):
                yield each
                if (budget := budget - len(blocks)) <= 0:
                    return


@once_per_node
def _likely_constructions(first: cst.CSTNode) -> dict[cst.Call, None]:
    """The calls in this node's block that are named for a loader, or are given `num_workers`."""
    tree = place_of(first).tree
    renamed = tree.module.renamed
    has_workers = "num_workers" in tree.block.text
    return {
        call: None
        for call in tree.all(cst.Call)
        if "Loader" in renamed.get(name := syntax.last_name(call), name)
        or (has_workers and syntax.argument(call, "num_workers"))
    }


def _is_super_init(call: cst.Call) -> bool:
    on = syntax.receiver(call)
    return (
        syntax.last_name(call) == "__init__" and on is not None and syntax.last_name(on) == "super"
    )
