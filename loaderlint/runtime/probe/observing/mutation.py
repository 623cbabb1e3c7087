"""Compares a few stored rows before and after the fetch that reads them."""

from __future__ import annotations

from typing import Any, NamedTuple

from . import datasets, values

TRACKED = frozenset(range(12))
"""The same in every process and epoch, so that one read can be tied to the next."""

_MOST_FIELDS = 8
_ELEMENTS = 1 << 14


class Snapshot(NamedTuple):
    row: int
    owner: Any
    name: str
    field: Any
    before: str
    looks_like_data: bool
    """Unlike a counter, which is one number, or a cache, which starts out empty."""


def take(dataset: Any, indices: list[Any]) -> list[Snapshot]:
    snapshots = []
    for index in TRACKED.intersection(indices):
        fields = [
            (owner, name + path, field)
            for owner, name, row in datasets.stored_rows(dataset, index)
            for path, field in values.fields(row).items()
            if type(field) is list or (values.is_array(field) and _is_on_cpu(field))
        ]
        for owner, name, field in fields[:_MOST_FIELDS]:
            before = values.fingerprint(field, _ELEMENTS)
            snapshots.append(Snapshot(index, owner, name, field, before, _looks_like_data(field)))
    return snapshots


def changes(snapshots: list[Snapshot], samples: Any) -> list[dict[str, Any]]:
    afters = ((each, values.fingerprint(each.field, _ELEMENTS)) for each in snapshots)
    changed = [(each, after) for each, after in afters if after != each.before]
    if not changed:
        return []
    given = {_address(field) for each in samples for field in values.fields(each).values()}
    return [
        {
            "index": each.row,
            "owner": type(each.owner).__qualname__,
            "method": datasets.entry_point(each.owner),
            "name": each.name,
            "before": each.before,
            "after": after,
            "is_data": each.looks_like_data or _address(each.field) in given,
        }
        for each, after in changed
    ]


def _is_on_cpu(array: Any) -> bool:
    return not values.is_tensor(array) or array.device.type == "cpu"


def _looks_like_data(field: Any) -> bool:
    if type(field) is list:
        return len(field) > 1 and any(field)
    flat = values.thinned(field, _ELEMENTS)
    return flat is not None and len(flat) > 1 and bool(flat.any())


def _address(field: Any) -> int:
    if not values.is_array(field):
        return id(field)
    return int(field.data_ptr() if values.is_tensor(field) else field.ctypes.data)
