"""Chooses the batches of a dataset that are read directly."""

from __future__ import annotations

import contextlib
import operator
import sys
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from . import seeding
from .plan import FIRST, LAST, SHORT, SPREAD

_LEAST_AT_ENDS = 8
_LEAST_SPREAD = 32
_MOST_LISTED = 50_000


class Chosen(NamedTuple):
    parts: list[str]
    indices: Any
    """A list, or one index if the loader does no batching."""


def choose(loader: Any, count: int) -> list[Chosen]:
    data = sys.modules["torch.utils.data"]
    is_batched = loader.batch_sampler is not None
    batcher = loader.batch_sampler if is_batched else loader.sampler
    is_plain = not is_batched or type(batcher) is data.BatchSampler
    sampler = batcher.sampler if is_batched and is_plain else batcher
    whole = (data.SequentialSampler, data.RandomSampler, data.WeightedRandomSampler)
    if not (is_plain and (type(sampler) in whole or isinstance(sampler, data.DistributedSampler))):
        # Only the sampler knows which indices are valid, and which may share a batch.
        listed = _listed(batcher, sampler, loader.generator)
        is_endless = len(listed) == _MOST_LISTED and is_plain and integers(listed[0], is_batched)
        if listed and not (is_endless and hasattr(loader.dataset, "__len__")):
            return _among(listed, count, is_batched)
    size = batcher.batch_size if is_batched and is_plain else 1
    has_short = is_batched and is_plain and not batcher.drop_last
    length = len(loader.dataset)
    drawn = len(sampler) if hasattr(sampler, "__len__") else 0
    chosen = _by_index(length, size, count, min(length, drawn % size) if has_short else 0)
    return chosen if is_batched else [Chosen(parts, index) for parts, (index,) in chosen]


def _by_index(length: int, size: int, count: int, short: int) -> list[Chosen]:
    """Full batches that share no sample where the dataset allows it, and then the short one."""
    at_end = size * -(-_LEAST_AT_ENDS // size)
    spread = size * max(count, -(-_LEAST_SPREAD // size))
    inner = length - 2 * at_end
    if inner <= spread:
        starts = [*range(0, length - size, size), max(0, length - size)] if length else []
        batches = [list(range(start, min(start + size, length))) for start in starts]
    else:
        middle = [at_end + inner * (2 * n + 1) // (2 * spread) for n in range(spread)]
        indices = [*range(at_end), *middle, *range(length - at_end, length)]
        batches = [indices[start : start + size] for start in range(0, len(indices), size)]
    chosen = [
        Chosen([FIRST] * (each[0] < at_end) + [SPREAD] + [LAST] * (each[-1] == length - 1), each)
        for each in batches
    ]
    return chosen + [Chosen([SHORT], list(range(length - short, length)))] * bool(short)


def _listed(batcher: Any, sampler: Any, generator: Any) -> list[Any]:
    if isinstance(batcher, Iterator) or isinstance(sampler, Iterator):
        return []
    held = (generator, *getattr(sampler, "__dict__", {}).values())
    with seeding.preserved(filter(seeding.is_generator, held)):
        seeding.seed_now(0)
        return list(islice(batcher, _MOST_LISTED))


def _among(batches: list[Any], count: int, is_batched: bool) -> list[Chosen]:
    size = len(batches[0]) if is_batched else 1
    count = min(len(batches), max(count, _LEAST_SPREAD // max(size, 1)))
    parts = {len(batches) * n // count: [SPREAD] for n in range(count)}
    keys = [integers(each, is_batched) for each in batches]
    first, last = 0, len(batches) - 1
    if all(keys):
        first = min(range(len(keys)), key=lambda n: min(keys[n]))
        last = max(range(len(keys)), key=lambda n: max(keys[n]))
    for position, part in ((first, FIRST), (last, LAST)):
        parts.setdefault(position, []).append(part)
    if is_batched and len(batches[-1]) < size:
        parts.setdefault(len(batches) - 1, []).append(SHORT)
    return [Chosen(parts[position], batches[position]) for position in sorted(parts)]


def integers(indices: Any, is_batched: bool) -> list[int]:
    """Nothing, unless they are integers."""
    with contextlib.suppress(TypeError):
        return list(map(operator.index, indices if is_batched else [indices]))
    return []
