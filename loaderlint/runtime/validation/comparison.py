"""Decides whether two runs were given the same data."""

from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from typing import NamedTuple

from loaderlint.runtime.probe.digests import Field
from loaderlint.runtime.recording import Ending, Recording, Trace
from loaderlint.runtime.visits import Fields


class Data(StrEnum):
    IDENTICAL = "identical"
    RESAMPLED = "resampled"
    DIFFERENT = "different"


class Comparison(NamedTuple):
    data: Data | None
    """None if the program differs from itself, so that there is nothing to compare with."""
    reason: str = ""


def compare(
    before: Recording, after: Recording, *, may_resample: bool, is_deterministic: bool
) -> Comparison:
    difference = first_difference(before, after)
    if not difference:
        return Comparison(Data.IDENTICAL)
    if is_deterministic and not may_resample:
        return Comparison(Data.DIFFERENT, difference)
    if change := next(_changes_of_kind(before, after), None):
        return Comparison(Data.DIFFERENT, change)
    return Comparison(Data.RESAMPLED if may_resample else None)


def first_difference(before: Recording, after: Recording) -> str:
    """In words, or nothing if every batch is the same, bit for bit and in the same order."""
    if len(before.traces) != len(after.traces):
        return f"{len(after.traces)} processes drew batches, not {len(before.traces)}"
    for old, new in zip(before.traces, after.traces, strict=True):
        on_rank = f" on rank {old.rank}" if before.ranks > 1 else ""
        for number, (one, other) in enumerate(zip(old.batches, new.batches, strict=False), 1):
            if change := field_change(one.fields, other.fields):
                return f"in batch {number}{on_rank}, {change}"
        if len(old.batches) != len(new.batches):
            shorter = before if len(old.batches) < len(new.batches) else after
            if shorter.ending is Ending.FINISHED:
                return f"it drew {len(new.batches)} batches{on_rank}, not {len(old.batches)}"
    return ""


def field_change(before: Fields, after: Fields) -> str:
    for old, new in zip(before, after, strict=False):
        name = f"batch{old.path}"
        if old.path != new.path:
            return f"{name} became batch{new.path}"
        if old.kind != new.kind:
            return f"{name} is {new.kind}, not {old.kind}"
        if old.shape != new.shape:
            return f"{name} has shape {tuple(new.shape)}, not {tuple(old.shape)}"
        if old.digest != new.digest:
            return f"{name} has other values"
    return ""


def _changes_of_kind(before: Recording, after: Recording) -> Iterator[str]:
    """What must hold even when other samples are drawn."""
    if before.drawn and not after.drawn:
        yield "it drew no batch"
    for old, new in zip(before.traces, after.traces, strict=False):
        for number in range(len(old.loaders)):
            yield from structure_changes(_batches_of(old, number), _batches_of(new, number))


def _batches_of(trace: Trace, loader: int) -> list[Fields]:
    return [batch.fields for batch in trace.batches if batch.loader == loader]


def structure_changes(before: Sequence[Fields], after: Sequence[Fields]) -> Iterator[str]:
    """Sizes may vary from batch to batch. What every batch of one run has, the other must show."""
    old, new = ([_structure(fields) for fields in each] for each in (before, after))
    if old and new:
        for path, kind, rank in sorted(set.intersection(*old) - set.union(*new)):
            yield f"batch{path} is no longer {kind} with {rank} dimensions"
        for path, kind, _ in sorted(set.intersection(*new) - set.union(*old)):
            yield f"batch{path} is now {kind}"


def _structure(fields: Iterable[Field]) -> set[tuple[str, str, int]]:
    return {(each.path, each.kind, len(each.shape)) for each in fields}
