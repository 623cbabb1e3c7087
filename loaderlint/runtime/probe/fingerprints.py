"""Describes fixed samples of a dataset, so that runs that draw differently can be compared."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .digests import Field, describe
from .seeding import seed_now

_SAMPLES = 32
_SECONDS = 1.0


class Source:
    """What a loader draws from. The loader itself is not kept, as that would keep its workers."""

    def __init__(self, loader: Any) -> None:
        self._dataset = loader.dataset
        self._collate = loader.collate_fn
        self._is_batched = loader.batch_sampler is not None

    def fingerprint(self) -> dict[str, Any]:
        """The samples are read twice, with other seeds, to show which fields are augmented."""
        is_stream = isinstance(self._dataset, sys.modules["torch"].utils.data.IterableDataset)
        length = None if is_stream else len(self._dataset)
        return {"length": length, "readings": [self._read(length, seed) for seed in (1, 2)]}

    def _read(self, length: int | None, seed: int) -> list[list[Field]]:
        seed_now(seed)
        deadline = time.monotonic() + _SECONDS
        described = []
        for sample in islice(self._samples(length), _SAMPLES):
            described.append(describe(self._collate([sample] if self._is_batched else sample)))
            if time.monotonic() > deadline:
                break
        return described

    def _samples(self, length: int | None) -> Iterator[Any]:
        if length is None:
            yield from self._dataset
        else:
            yield from (self._dataset[i] for i in range(0, length, max(1, length // _SAMPLES)))
