"""Which classes are datasets, and which of their methods produce samples."""

from __future__ import annotations

import libcst as cst

from loaderlint import models
from loaderlint.analysis import syntax
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.analysis.syntax import module_of
from loaderlint.project.dataset_code import DatasetCode
from loaderlint.source.module import Module


class Datasets:
    """Finds dataset classes, and the methods that a loader calls."""

    def __init__(self, values: Inference, loaders: Loaders) -> None:
        self._values = values
        self._classes = values.classes
        self._loaders = loaders
        self.wrapped = values.objects.wrapped
        self.unwrapped = values.objects.unwrapped
        self.code = DatasetCode(values.project, values.vocabulary)
        self._defined: dict[Module, list[cst.ClassDef]] = {}

    def defined_in(self, module: Module) -> list[cst.ClassDef]:
        """The dataset classes that a file defines."""
        if module not in self._defined:
            self._defined[module] = [
                node
                for block in self.code.dataset_blocks(module)
                for node in module.parse(block).all(cst.ClassDef)
                if self.is_dataset(node)
            ]
        return self._defined[module]

    def is_dataset(self, cls: cst.ClassDef) -> bool:
        """Whether it inherits from a library's dataset, is given to a loader, or is named one."""
        classes = self._classes
        kind = classes.instance(cls).kind
        if kind is not Kind.OBJECT:
            return kind is Kind.DATASET
        is_sequence = all(classes.defines(cls, name) for name in ("__getitem__", "__len__"))
        return is_sequence and (_is_called_one(cls) or bool(self._loaders.over(cls)))

    def is_iterable(self, cls: cst.ClassDef) -> bool:
        """Whether it is an `IterableDataset`, rather than one that is indexed."""
        bases = self._classes.library_bases(cls)
        return any(base.endswith(("IterableDataset", "IterDataPipe")) for base in bases)

    def sample_methods(self, cls: cst.ClassDef) -> list[cst.FunctionDef]:
        """The methods, own or inherited, that a loader calls for samples."""
        classes = self._classes
        names = ["__iter__", "__next__"] if self.is_iterable(cls) else ["__getitem__"]
        listed = (models.library(base).sample_hooks for base in classes.library_bases(cls))
        names += dict.fromkeys(" ".join(listed).split())
        return [found for name in names if (found := classes.method(cls, name))]

    def may_have_one_sample(self, cls: cst.ClassDef) -> bool:
        """Whether `__len__` may return 1, as for one signal to fit or one view to validate on."""
        length = self._classes.method(cls, "__len__")
        returned = (each.value for each in syntax.walk(length, cst.Return)) if length else ()
        return any(type(each) is cst.Integer and each.value == "1" for each in returned)


def _is_called_one(cls: cst.ClassDef) -> bool:
    imports = (each for same in module_of(cls).imports.values() for each in same)
    uses_torch = any(each.module.partition(".")[0] == "torch" for each in imports)
    return uses_torch and "dataset" in cls.name.value.lower()
