"""Takes whole epochs apart into samples, to compare them whatever their order and batching."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from functools import reduce
from operator import or_

import numpy as np

from loaderlint.runtime.probe.digests import Field
from loaderlint.runtime.validation.batches import is_among
from loaderlint.runtime.validation.values import Array, Values, is_array, rounding_of
from loaderlint.runtime.visits import Drawn

# Rounding errors mostly cancel in a row's mean, so it gets this share of an element's allowance.
_ROUNDING_OF_A_MEAN = 0.1
_BATCHES_FOR_PADDING = 8


class UnsplittableError(Exception):
    """A batch has a field that does not hold one item for each sample, or that was not kept."""


class Epoch:
    """The samples of some batches, as columns."""

    def __init__(self, values: Values, batches: Iterable[Drawn]) -> None:
        self.count = 0
        self.arrays: dict[str, list[Array]] = defaultdict(list)
        """By field, each batch's values."""
        self.keys: dict[str, list[Hashable]] = defaultdict(list)
        """By field, something for each sample that is equal if its values are."""
        self.fields: dict[str, Field] = {}
        for batch in batches:
            self.count += batch.size
            self._split(values, list(values.expanded(batch.fields)), batch.size)

    def samples(self, paths: Collection[str]) -> list[Hashable]:
        if any(len(self.keys[path]) != self.count for path in paths):
            raise UnsplittableError
        return list(zip(*(self.keys[path] for path in paths), strict=True)) or [()] * self.count

    def _split(self, values: Values, fields: list[Field], size: int) -> None:
        lists: list[str] = []
        for field in fields:
            if is_among(field.path, lists):
                continue
            if is_array(field) or field.digest:
                array = values.array(field)
                if array is None or field.shape[:1] != [size]:
                    raise UnsplittableError
                self.arrays[field.path].append(array)
                self.fields[field.path] = field
            elif field.kind in ("list", "tuple") and field.shape == [size]:
                inside = [f for f in fields if f.digest and is_among(f.path, [field.path])]
                if not all(is_array(f) and f.shape[:1] == [size] for f in inside):
                    lists.append(field.path)
                    self.keys[field.path] += (
                        tuple(f.digest for f in inside if is_among(f.path, [f"{field.path}[{n}]"]))
                        for n in range(size)
                    )


def make_keys(epochs: Sequence[Epoch]) -> None:
    """A field whose width varies from batch to batch is compared without its padding."""
    for path in {path for epoch in epochs for path in epoch.arrays}:
        arrays = [array for epoch in epochs for array in epoch.arrays[path]]
        is_padded = len({array.shape[1:] for array in arrays}) > 1
        value = _padding_value(arrays[:_BATCHES_FOR_PADDING]) if is_padded else None
        for epoch in epochs:
            rows = (row for array in epoch.arrays[path] for row in array.reshape(len(array), -1))
            if is_padded:
                rows = (row[: 1 + np.flatnonzero(row != value).max(initial=-1)] for row in rows)
            epoch.keys[path] = [hash(row.tobytes()) for row in rows]


def _padding_value(arrays: Iterable[Array]) -> object:
    """That of the longest run at the end of a row."""
    rows = [row for array in arrays for row in array.reshape(len(array), -1) if row.size]
    return max(rows, key=lambda row: int(np.argmax(row[::-1] != row[-1])), default=[0])[-1]


def foreign(known: Sequence[Epoch], epoch: Epoch, paths: Collection[str]) -> int:
    """How many of an epoch's samples are in none of the known ones, or not as often."""
    return (Counter(epoch.samples(paths)) - pool(known, paths)).total()


def pool(epochs: Sequence[Epoch], paths: Collection[str]) -> Counter[Hashable]:
    return reduce(or_, (Counter(each.samples(paths)) for each in epochs))


def foreign_but_for_rounding(
    known: Epoch, epoch: Epoch, paths: Collection[str], tolerance: float
) -> tuple[int, float]:
    """As `foreign`, with a weighted mean for each sample's real numbers. Also the largest gap."""
    real = [p for p in paths if p in known.fields and known.arrays[p][0].dtype.kind == "f"]
    exact = [path for path in paths if path not in real]
    scales = {
        path: float(np.abs(np.nan_to_num(known.arrays[path][0])).mean()) or 1 for path in real
    }
    roundings = (rounding_of(known.fields[path]) * _ROUNDING_OF_A_MEAN for path in real)
    limit = max([tolerance, *roundings])
    groups: dict[Hashable, tuple[list[float], list[float]]] = defaultdict(lambda: ([], []))
    for side, each in enumerate((known, epoch)):
        means = np.zeros(each.count)
        for number, path in enumerate(real):
            means += _weighted_means(each.arrays[path], number) / scales[path] / len(real)
        for key, mean in zip(each.samples(exact), means.tolist(), strict=True):
            groups[key][side].append(mean)
    unmatched, largest = 0, 0.0
    for old, new in groups.values():
        old.sort(reverse=True)
        for mean in sorted(new):
            while old and old[-1] < mean - limit:
                old.pop()
            if old and old[-1] <= mean + limit:
                largest = max(largest, abs(old.pop() - mean))
            else:
                unmatched += 1
    return unmatched, largest


def _weighted_means(arrays: list[Array], seed: int) -> Array:
    """Unequal weights tell a row from its mirror image."""
    rows = [np.nan_to_num(array.reshape(len(array), -1)) for array in arrays]
    width = max(each.shape[1] for each in rows)
    weights = np.random.default_rng(seed).uniform(0, 2, width)
    sums: Array = np.concatenate([each @ weights[: each.shape[1]] for each in rows])
    return sums / max(width, 1)
