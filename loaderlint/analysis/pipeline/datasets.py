"""Which classes are datasets, and which of their methods produce samples."""

from __future__ import annotations

from typing import TYPE_CHECKING

import libcst as cst

from loaderlint.analysis.files.module import Module
from loaderlint.analysis.language import syntax
from loaderlint.analysis.language.tree import module_of
from loaderlint.analysis.language.values import NOTHING, UNKNOWN, Kind, Value, Values, just

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

_VIEWS = ("torch.utils.data.Subset", "torch.utils.data.random_split")
_UNIONS = ("torch.utils.data.ConcatDataset", "torch.utils.data.ChainDataset")


class Datasets:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._defined: dict[Module, list[cst.ClassDef]] = {}

    def defined_in(self, module: Module) -> list[cst.ClassDef]:
        if module not in self._defined:
            self._defined[module] = [
                node
                for block in self._facts.dataset_code.dataset_blocks(module)
                for node in module.parse(block).all(cst.ClassDef)
                if self.is_dataset(node)
            ]
        return self._defined[module]

    def is_dataset(self, cls: cst.ClassDef) -> bool:
        """It inherits from a library's dataset, is handed to a loader, or says that it is one."""
        classes = self._facts.classes
        kind = classes.instance(cls).kind
        if kind is not Kind.OBJECT:
            return kind is Kind.DATASET
        is_sequence = all(classes.defines(cls, name) for name in ("__getitem__", "__len__"))
        return is_sequence and (_is_called_one(cls) or bool(self._facts.loaders.over(cls)))

    def is_iterable(self, cls: cst.ClassDef) -> bool:
        """Whether it is an `IterableDataset`, rather than one that is indexed."""
        bases = self._facts.classes.library_bases(cls)
        return any(base.endswith(("IterableDataset", "IterDataPipe")) for base in bases)

    def sample_methods(self, cls: cst.ClassDef) -> list[cst.FunctionDef]:
        """The methods, own or inherited, that a loader calls for samples."""
        classes = self._facts.classes
        names = ["__iter__", "__next__"] if self.is_iterable(cls) else ["__getitem__"]
        if any(base.startswith("torch_geometric.") for base in classes.library_bases(cls)):
            names.append("get")
        return [found for name in names if (found := classes.method(cls, name))]

    def wrapped(self, dataset: Value) -> Values:
        """What a `Subset`, a split or a `ConcatDataset` draws from. Empty for other values."""
        if dataset.call is None or dataset.name not in (*_VIEWS, *_UNIONS):
            return NOTHING
        inner = syntax.argument(
            dataset.call, "dataset" if dataset.name in _VIEWS else "datasets", 0
        )
        found = self._facts.values.of(inner, dataset.frame) if inner else UNKNOWN
        return found if dataset.name in _VIEWS else self._facts.containers.elements(found)

    def unwrapped(self, datasets: Values, depth: int = 0) -> Values:
        return Values.union(
            self.unwrapped(inner, depth + 1)
            if depth < 5 and (inner := self.wrapped(each))
            else just(each)
            for each in datasets
        )


def _is_called_one(cls: cst.ClassDef) -> bool:
    imports = (each for same in module_of(cls).imports.values() for each in same)
    uses_torch = any(each.module.partition(".")[0] == "torch" for each in imports)
    return uses_torch and "dataset" in cls.name.value.lower()
