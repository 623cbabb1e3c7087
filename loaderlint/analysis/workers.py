"""What runs in worker processes."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from loaderlint.analysis.values import Value

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

_CORE_COUNTS = ("os.cpu_count", "multiprocessing.cpu_count", "psutil.cpu_count")


class WorkerUse(NamedTuple):
    has_workers: bool | None
    """True if some loader gives it workers, False if every known loader has none, else None."""
    loader: Value | None
    """The loader that shows it; its `call` is the construction. None if no loader is known."""


class Workers:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._loaders: dict[cst.ClassDef, list[Value]] = {}

    def of_dataset(self, cls: cst.ClassDef) -> WorkerUse:
        """Whether this dataset class, or a subclass, is known to run in workers."""
        uses = [WorkerUse(self.of_loader(loader), loader) for loader in self.loaders_over(cls)]
        for answer in (True, None, False):
            if use := next((each for each in uses if each.has_workers is answer), None):
                return use
        return WorkerUse(None, None)

    def of_loader(self, loader: Value) -> bool | None:
        """True if the source gives it workers on some path; None where it does not say."""
        counts = self._facts.loaders.argument(loader, "num_workers")
        if any(each.literal or each.name in _CORE_COUNTS for each in counts):
            return True
        return counts.truth

    def loaders_over(self, cls: cst.ClassDef) -> list[Value]:
        if cls not in self._loaders:
            self._loaders[cls] = self._facts.loaders.over(cls)
        return self._loaders[cls]
