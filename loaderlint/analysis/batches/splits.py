"""Whether a loader reads training or evaluation data."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.batches.passes import is_without_gradients
from loaderlint.analysis.frequency.repetition import Loops
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind, Value
from loaderlint.analysis.pipeline.loaders import Loaders

_EVALUATING = re.compile(
    r"(?:val|valid|validation|validate|test|testing|eval|evaluate|evaluation|dev|predict|vali)"
    r"(?:(?:data)?(?:loader|set)|data|dl|ds)?"
)
_TRAINING = re.compile(r"(?:pre)?train|fit$|finetun")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_SPLIT = "torch.utils.data.random_split"


class Splits:
    def __init__(self, values: Inference, loaders: Loaders, loops: Loops) -> None:
        self._values = values
        self._loaders = loaders
        self._loops = loops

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
