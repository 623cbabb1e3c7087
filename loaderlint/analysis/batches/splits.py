"""Training and evaluation data: which one a loader reads, and what the two share."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.batches.passes import is_without_gradients
from loaderlint.analysis.frequency.repetition import Loops
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind, Value
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.source.lazy import regex
from loaderlint.source.tree import Tree, module_of

_EVALUATING = regex(
    r"(?:val|valid|validation|validate|test|testing|eval|evaluate|evaluation|dev|predict|vali)"
    r"(?:(?:data)?(?:loader|set)|data|dl|ds)?"
)
_TRAINING = regex(r"(?:pre)?train|fit$|finetun")
_WORD = regex(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPLIT = "torch.utils.data.random_split"
_SUBSET = "torch.utils.data.Subset"


class Shared(NamedTuple):
    split: cst.BaseExpression
    made_by: cst.Call
    """The `random_split`, or the other `Subset` of the same dataset."""


class Splits:
    def __init__(self, values: Inference, loaders: Loaders, loops: Loops) -> None:
        self._values = values
        self._calls = values.calls
        self._loaders = loaders
        self._loops = loops

    def may_drop_last(self, loader: Value) -> bool:
        """Cheap, and false for most loaders."""
        loaders = self._loaders
        is_batched = not loaders.argument(loader, "batch_sampler").surely(Kind.NONE)
        return is_batched or loaders.argument(loader, "drop_last").truth is not False

    def drops_last(self, loader: Value) -> bool:
        loaders = self._loaders
        for sampler in loaders.argument(loader, "batch_sampler"):
            if sampler.name == "torch.utils.data.BatchSampler" and sampler.call:
                drops = self._calls.keyword(sampler.call, "drop_last", 2, sampler.frame)
                return drops is not None and drops.truth is True
        is_single = loaders.argument(loader, "batch_size").constant == 1
        return loaders.argument(loader, "drop_last").truth is True and not is_single

    def is_for_evaluation(self, loader: Value) -> bool:
        """By how it is used, else by the nearest name that says so."""
        if (call := loader.call) is None:
            return False
        loops = list(self._loops_over(call))
        if any(map(self._loops.updates_model, loops)):
            return False
        for clues in self._clues(call, loader.frame):
            words = [word.lower() for clue in clues for word in _WORD.findall(clue)]
            evaluates = any(map(_EVALUATING.fullmatch, words))
            trains = any(map(_TRAINING.match, words))
            if evaluates != trains:
                return evaluates
            if trains:
                return False
        is_ordered = self._loaders.shuffles(loader) is False
        return is_ordered and bool(loops) and all(map(is_without_gradients, loops))

    def shared_through(self, access: cst.Attribute) -> Shared | None:
        """For `split.dataset.x`, if another split that is in use has the same `dataset`."""
        inner = self._unaliased(access.value)
        if type(inner) is not cst.Attribute or inner.attr.value != "dataset":
            return None
        split = inner.value
        if self._is_separated(split):
            return None
        found = self._values.of(split).known
        origins = [self._other_split(each) for each in found]
        return Shared(split, origins[0]) if origins and origins[0] and all(origins) else None

    def loops_beside(self, node: cst.CSTNode) -> list[cst.For]:
        """The `for` loops of the node's function, or of its file's top level."""
        scope = syntax.scope_of(node)
        loops = (n for tree in _trees_with(node, "for") for n in tree.all(cst.For))
        return [loop for loop in loops if syntax.scope_of(loop) is scope]

    def _clues(self, call: cst.Call, frame: Frame | None) -> Iterator[Iterable[str]]:
        """Groups of names and strings, from the most telling to the least."""
        yield _labels(call)
        if dataset := syntax.argument(call, "dataset", 0):
            yield self._mentions(dataset, frame)
        function = syntax.enclosing_function(call)
        name = syntax.function_name(function) if function else ""
        if not name.startswith("test_") or name.endswith("loader"):
            yield [name]
        if frame and frame.call:
            yield from self._clues_at_caller(frame)
        for each in self._values.of(dataset, frame) if dataset else ():
            if each.call and each.kind is Kind.DATASET and each.name != _SPLIT:
                yield self._options(each.call, each.frame)

    def _clues_at_caller(self, frame: Frame) -> Iterator[Iterable[str]]:
        if frame.call:
            yield _labels(frame.call)
            yield self._options(frame.call, frame.caller)
            yield [
                m for arg in frame.call.args[:1] for m in self._mentions(arg.value, frame.caller)
            ]
            function = syntax.enclosing_function(frame.call)
            if function and (name := syntax.function_name(function)).endswith("_dataloader"):
                yield [name]

    def _mentions(self, dataset: cst.BaseExpression, frame: Frame | None) -> list[str]:
        """The name of a dataset, and the keys it is looked up by."""
        if type(dataset) is cst.Call:
            first = syntax.positional(dataset)[:1]
            return self._options(dataset, frame) or [syntax.last_name(each) for each in first]
        key = syntax.single_index(dataset) if type(dataset) is cst.Subscript else None
        keys = [v.literal for v in self._values.of(key, frame)] if key else []
        # One call in a loop over the splits builds the evaluation loader too.
        evaluating = [each for each in keys if _EVALUATING.fullmatch(str(each))]
        return [syntax.last_name(dataset), *map(str, evaluating or filter(None, keys))]

    def _options(self, call: cst.Call, frame: Frame | None) -> list[str]:
        """What `split="val"` and `train=False` say."""
        found = []
        for arg in call.args:
            given = self._values.of(arg.value, frame).constant
            if isinstance(given, str) and (_EVALUATING.fullmatch(given) or given == "train"):
                found.append(given)
            elif isinstance(given, bool) and arg.keyword and "train" in arg.keyword.value:
                if "pretrain" not in arg.keyword.value:
                    found.append("train" if given else "test")
        return found

    def _loops_over(self, call: cst.Call) -> Iterator[cst.For]:
        uses: list[cst.CSTNode] = [call]
        for target in syntax.targets_of(call):
            if type(target) is cst.Name:
                uses += (u for u in bindings.occurrences(target) if target in bindings.reaching(u))
        for use in uses:
            loop = syntax.statement_of(use)
            if type(loop) is cst.For and syntax.contains(loop.iter, use):
                yield loop

    def _unaliased(self, node: cst.BaseExpression) -> cst.BaseExpression:
        targets = bindings.reaching(node) if type(node) is cst.Name else []
        return (syntax.assigned_value(targets[0]) if len(targets) == 1 else None) or node

    def _is_separated(self, split: cst.BaseExpression) -> bool:
        """Whether some split here is deep-copied, or given a dataset of its own."""
        scope = syntax.scope_of(split)
        for tree in _trees_with(split, "deepcopy", "dataset"):
            for store in tree.attributes.get("dataset", ()):
                if syntax.is_target(store) and self._is_split(store.value):
                    return True
            for call in tree.nodes:
                if type(call) is cst.Call and syntax.last_name(call) == "deepcopy" and call.args:
                    if self._is_split(call.args[0].value):
                        return True
                    is_for_subset = any(
                        syntax.last_name(above) == "Subset" for above in syntax.ancestors(call)
                    )
                    if is_for_subset and syntax.scope_of(call) is scope:
                        return True
        return False

    def _is_split(self, node: cst.CSTNode) -> bool:
        return any(each.name in (_SPLIT, _SUBSET) for each in self._values.of(node))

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
        for other in (node for tree in _trees_with(call, "Subset") for node in tree.nodes):
            if (
                type(other) is cst.Call
                and other is not call
                and syntax.last_name(other) == "Subset"
            ):
                given = syntax.argument(other, "dataset", 0)
                if given and syntax.same(given, whole) and _run_together(call, other):
                    if self._values.of(given) == self._values.of(whole):
                        return other
        return None


def _trees_with(near: cst.CSTNode, *words: str) -> Iterator[Tree]:
    module = module_of(near)
    return map(module.parse, module.gated(words))


def _run_together(one: cst.CSTNode, other: cst.CSTNode) -> bool:
    is_same_scope = syntax.scope_of(one) is syntax.scope_of(other)
    return is_same_scope and syntax.conditions(one) == syntax.conditions(other)


def _labels(call: cst.Call) -> list[str]:
    """What the result of a call is called: its variable, keyword or key."""
    above = syntax.parent(call)
    if type(above) is cst.Arg:
        return [above.keyword.value] if above.keyword else []
    holders: list[cst.CSTNode] = [*syntax.targets_of(call)]
    if type(above) is cst.DictElement:
        holders = [above.key]
    found = []
    for holder in holders:
        found += [each.value for each in syntax.walk(holder, cst.Name)]
        found += [each.attr.value for each in syntax.walk(holder, cst.Attribute)]
        found += [each.value for each in syntax.walk(holder, cst.SimpleString)]
    return found
