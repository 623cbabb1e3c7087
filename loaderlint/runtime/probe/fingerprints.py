"""Describes fixed samples of a dataset, so that runs that draw differently can be compared."""

from __future__ import annotations

import sys
import time
from itertools import islice
from typing import Any

from .digests import Field, describe
from .seeding import seed_now

_SAMPLES = 32
_SECONDS = 0.5


def fingerprint(loader: Any) -> dict[str, Any]:
    """The samples are read twice, with other seeds, to show which fields are augmented."""
    is_stream = isinstance(loader.dataset, sys.modules["torch"].utils.data.IterableDataset)
    length = None if is_stream else len(loader.dataset)
    return {"length": length, "readings": [_read(loader, length, seed) for seed in (1, 2)]}


def _read(loader: Any, length: int | None, seed: int) -> list[list[Field]]:
    seed_now(seed)
    samples = loader.dataset
    if length is not None:
        samples = map(samples.__getitem__, range(0, length, max(1, length // _SAMPLES)))
    deadline = time.monotonic() + _SECONDS
    described = []
    for sample in islice(samples, _SAMPLES):
        batch = loader.collate_fn(sample if loader.batch_sampler is None else [sample])
        described.append(describe(batch))
        if time.monotonic() > deadline:
            break
    return described
