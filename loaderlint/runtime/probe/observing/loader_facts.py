"""What a loader is made of, read once from its attributes."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from types import FunctionType
from typing import Any

from .. import contents, roles
from . import datasets, values

_DEEPEST = 4


def describe(loader: Any) -> dict[str, Any]:
    dataset, collate = loader.dataset, getattr(loader, "collate_fn", None)
    is_stream = datasets.is_stream(dataset)
    chain = list(samplers(loader))
    length = roles.length_of(dataset)
    sizes = (values.attributes(each).get("batch_size") for each in chain)
    return {
        "class": type(loader).__qualname__,
        "dataset": datasets.describe(dataset),
        "is_stream": is_stream,
        "length": length,
        "is_sized": hasattr(type(dataset), "__len__"),
        "samples": _samples_per_pass(chain, length),
        "batch_size": next((size for size in sizes if type(size) is int), None),
        "samplers": [values.type_name(each) for each in chain],
        "order": _order(dataset, chain),
        "collate": _name(collate),
        "pads_to_multiple_of": int(values.attributes(collate).get("pad_to_multiple_of") or 1),
        "settings": datasets.settings(dataset),
        "reads_rank": any(map(_reads_rank, datasets.nested(dataset))),
        "code": contents.users_code(dataset, collate, getattr(loader, "worker_init_fn", None)),
    }


def samplers(loader: Any) -> Iterator[Any]:
    """Its sampler and those that it wraps, outermost first."""
    sampler = getattr(loader, "batch_sampler", None)
    if sampler is None:
        sampler = getattr(loader, "sampler", None)
    for _ in range(_DEEPEST):
        if sampler is None:
            return
        yield sampler
        own = values.attributes(sampler)
        sampler = own.get("batch_sampler", own.get("sampler"))


def has_plain_sampler(loader: Any) -> bool:
    """Whether it draws from all of its dataset, so that any such loader over that is its like."""
    data = sys.modules["torch.utils.data"]
    plain = (data.BatchSampler, data.SequentialSampler, data.RandomSampler)
    return all(type(each) in plain for each in samplers(loader))


def _samples_per_pass(chain: list[Any], length: int | None) -> int | None:
    """Unknown with a sampler that is not torch's, whose `__len__` may draw random numbers."""
    if length is None or not all(type(each).__module__.startswith("torch.") for each in chain):
        return None
    own = values.attributes(chain[-1])
    if "indices" in own:
        return len(own["indices"])
    return int(own.get("num_samples") or own.get("_num_samples") or length)


def _order(dataset: Any, chain: list[Any]) -> str:
    """`by-epoch` if it shuffles with a seed that `set_epoch` moves. `other` if it is unknown."""
    data = sys.modules["torch.utils.data"]
    if datasets.is_stream(dataset):
        streams = (each for each in datasets.nested(dataset) if hasattr(type(each), "set_epoch"))
        shuffles = any(contents.reaches_class(each, "Shuffled") for each in streams)
        return "by-epoch" if shuffles else "other"
    for each in chain:
        if hasattr(type(each), "set_epoch") and values.attributes(each).get("shuffle") is True:
            return "by-epoch"
    kind = type(chain[-1]) if chain else None
    if kind is data.SequentialSampler and not datasets.is_shuffled_split(dataset):
        return "sequential"
    is_random = kind in (data.RandomSampler, data.SubsetRandomSampler)
    return "random" if is_random and not getattr(chain[-1], "replacement", False) else "other"


def _reads_rank(dataset: Any) -> bool:
    methods = (each for cls in type(dataset).__mro__ for each in vars(cls).values())
    codes = [each.__code__ for each in methods if type(each) is FunctionType]
    words = (word for code in codes for word in (*code.co_names, *code.co_consts))
    return any(type(word) is str and " " not in word and "rank" in word.lower() for word in words)


def _name(function: Any) -> str:
    if type(function) is FunctionType:
        return f"{function.__module__}.{function.__qualname__}"
    return values.type_name(function)
