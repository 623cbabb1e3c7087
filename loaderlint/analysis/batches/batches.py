"""What becomes of a loader's batches, and which part of the data they come from."""

from __future__ import annotations

import re

import libcst as cst

from loaderlint import models
from loaderlint.analysis import syntax
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind, Values
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.analysis.syntax import module_of

_TEST_FILE = re.compile(r"[/\\](?:tests|test_utils)[/\\](?:.*[/\\])?test_\w+\.py$")
_WHOLE_PASSES = models.words(lambda each: each.iterates == "once")


class Batches:
    def __init__(self, values: Inference, loaders: Loaders) -> None:
        self._values = values
        self._loaders = loaders

    def whole_pass(self, iterable: cst.BaseExpression, frame: Frame | None = None) -> Values | None:
        """The loaders that exhausting this runs through; empty for one that only a name suggests.

        None if it is something else, or only a part of a pass.
        """
        loaders = self._loaders
        if (inner := self.wrapped(iterable)) is not None:
            passes = [
                found for each in inner if (found := self.whole_pass(each, frame)) is not None
            ]
            return Values.union(passes) if passes else None
        found = self._values.of(iterable, frame).known
        if not found:
            return Values() if loaders.is_named_like_one(iterable) else None
        if any(each.name == "itertools.islice" for each in found):
            return None
        # `loader = cycle(loader)` in a loop sees itself.
        others = [v for v in found if v.kind is not Kind.LOADER and v.name != "itertools.cycle"]
        if others and any(each.name not in _WHOLE_PASSES for each in others):
            return None
        return (loaders.iterated_by(iterable, frame) if others else found.of(Kind.LOADER)) or None

    def is_in_test(self, node: cst.CSTNode) -> bool:
        """Whether this is a unit test, where small loaders are listed and counted on purpose."""
        module = module_of(node)
        if not {"pytest", "unittest"}.isdisjoint(module.imports) or _TEST_FILE.search(module.path):
            return True
        function = syntax.enclosing_function(node)
        if function is None or not syntax.function_name(function).startswith("test_"):
            return False
        calls = map(syntax.last_name, syntax.walk(function, cst.Call))
        is_asserting = any(name.startswith("assert") for name in calls)
        return is_asserting or bool(syntax.walk(function, cst.Assert))

    def wrapped(self, iterable: cst.BaseExpression) -> list[cst.BaseExpression] | None:
        """What `iter`, `enumerate`, `zip` or `tqdm` is given. None for other expressions."""
        if type(iterable) is not cst.Call or syntax.last_name(iterable) not in _WHOLE_PASSES:
            return None
        return syntax.positional(iterable)[: None if syntax.last_name(iterable) == "zip" else 1]

    def loader_in(self, iterable: cst.BaseExpression) -> cst.BaseExpression | None:
        """`loader` in `loader` or `iter(loader)`: what gives the same batches again and again."""
        inner = self.wrapped(iterable)
        if inner and syntax.last_name(iterable) == "iter":
            return self.loader_in(inner[0])
        found = self._values.of(iterable).known
        is_iterator = any(each.name in _WHOLE_PASSES for each in found)
        return None if is_iterator else iterable
