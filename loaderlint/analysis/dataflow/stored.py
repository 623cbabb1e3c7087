"""What a dataset stores in its attributes, and where its samples read that."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.dataflow.destinations import Held, Kept
from loaderlint.analysis.frequency.reach import Reach
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.pipeline.datasets import Datasets
from loaderlint.analysis.syntax import module_of


class Stored:
    def __init__(self, values: Inference, datasets: Datasets, reach: Reach) -> None:
        self._classes = values.classes
        self._datasets = datasets
        self._reach = reach

    def place_in(self, cls: cst.ClassDef, steps: list[Held]) -> cst.CSTNode | None:
        """Where the class's file shows a read: itself, or the call of a helper from elsewhere.

        None if the read is another dataset's, and is reported in that one's file.
        """
        lineage = self._classes.lineage(cls)
        for index, (node, *_) in enumerate(steps):
            owner = syntax.enclosing_class(node)
            if module_of(node) is module_of(cls):
                if index == 0 or owner in lineage:
                    return node
            elif owner and self._datasets.is_dataset(owner):
                own = {route.function for route in self._reach.construction(owner)}
                if steps[0].route.function in own:
                    return None
        return None

    def sample_reads(self, cls: cst.ClassDef, name: str) -> Iterator[Held]:
        """Each `self.name` in the code that runs per sample."""
        classes = self._classes
        for route in self._reach.sampling(cls):
            if route.dataset and syntax.enclosing_class(route.function) in classes.lineage(
                route.dataset
            ):
                for use in syntax.attributes_named(route.function, name):
                    if classes.is_self(use.value) and syntax.contains(route.function, use):
                        yield Held(use, route)

    def is_sampled(self, cls: cst.ClassDef, name: str) -> bool:
        """Whether samples are made from the attribute. A library's `__getitem__` is taken to."""
        return any(self.sample_reads(cls, name)) or not self._reach.sampling(cls)

    def is_dropped(self, kept: Kept) -> bool:
        """Whether the function that stores the attribute later deletes it, or sets it to None."""
        for later in syntax.attributes_named(kept.place, kept.name):
            value = syntax.assigned_value(later)
            is_cleared = value is not None and syntax.dotted(value) == "None"
            if is_cleared or any(type(each) is cst.Del for each in syntax.ancestors(later)):
                is_after = syntax.order(later) > syntax.order(kept.place)
                if is_after and set(syntax.conditions(later)) <= set(syntax.conditions(kept.place)):
                    return True
        return False
