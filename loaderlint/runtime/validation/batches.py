"""Compares two batches, field by field."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from loaderlint.runtime.probe.digests import RAISED, Field
from loaderlint.runtime.validation import values
from loaderlint.runtime.validation.values import Values
from loaderlint.runtime.visits import Fields


class Data(StrEnum):
    """How the batches of two versions relate, from the mildest to the gravest."""

    IDENTICAL = "identical"
    REPADDED = "repadded"
    CLOSE = "close"
    RESAMPLED = "resampled"
    DIFFERENT = "different"

    @property
    def gravity(self) -> int:
        return list(Data).index(self)


class Difference(NamedTuple):
    """One way in which the batches differ, and where, as far as that is known."""

    text: str
    data: Data = Data.DIFFERENT
    field: str | None = None
    before: str | None = None
    after: str | None = None
    element: tuple[int, ...] | None = None
    """Its index within the field."""
    deviation: float = 0.0
    """The rounding, as `--tolerance` measures it."""
    epoch: int | None = None
    batch: int | None = None
    sample: int | None = None
    """Its index in the dataset, if it was read directly."""

    def found(self, where: str, **place: int | None) -> "Difference":
        return self._replace(text=f"{where}, {self.text}", **place)  # type: ignore[arg-type]


def gravest(differences: Iterable[Difference]) -> Difference | None:
    """The first of the gravest kind, with the largest rounding of any."""
    found, deviation = None, 0.0
    for each in differences:
        if each.data is Data.DIFFERENT:
            return each
        deviation = max(deviation, each.deviation)
        if not found or each.data.gravity > found.data.gravity:
            found = each
    return found and found._replace(deviation=deviation)


@dataclass(frozen=True)
class Comparer:
    """Compares batches by their digests, and where those differ by their values."""

    values: Values
    tolerance: float = 0.0
    is_rewrite: bool = False
    """A change by hand may give a tuple for a list, or another mapping. A fix may not."""

    def fields(self, batch: Fields) -> dict[str, Field]:
        """Those that count, by path."""
        expanded = self.values.expanded(batch)
        return {f.path: f for f in expanded if f.digest or not self.is_rewrite or _is_leaf(f)}

    def difference(
        self, before: Fields, after: Fields, ignored: Collection[str] = ()
    ) -> Difference | None:
        """`ignored` has the paths of fields that need not agree, nor anything inside them."""
        if before == after:
            return None
        old, new = (
            {path: f for path, f in self.fields(batch).items() if not is_among(path, ignored)}
            for batch in (before, after)
        )
        return gravest(self._differences(old, new))

    def unequal(self, one: Fields, other: Fields) -> set[str]:
        """The paths of the fields that differ at all."""
        if one == other:
            return set()
        old, new = self.fields(one), self.fields(other)
        return {path for path in old.keys() | new.keys() if old.get(path) != new.get(path)}

    def _differences(self, old: dict[str, Field], new: dict[str, Field]) -> Iterator[Difference]:
        pairs = [(one, new[path]) for path, one in old.items() if new.get(path, one) != one]
        for one, other in pairs:
            if one.kind != other.kind:
                yield self._of(one, other, f"is {other.kind}, not {one.kind}")
        yield from self._of_shapes([(a, b) for a, b in pairs if a.shape != b.shape], old)
        for path in old:
            if path not in new:
                text = self.values.text(old[path])
                yield Difference(f"batch{path} is gone", field=path, before=text)
        for path in new:
            if path not in old:
                text = self.values.text(new[path])
                yield Difference(f"batch{path} is new", field=path, after=text)
        if not self.is_rewrite and list(old) != list(new):
            yield Difference("its fields come in another order")
        yield from (self._of_values(a, b) for a, b in pairs if a.shape == b.shape)

    def _of_shapes(
        self, pairs: list[tuple[Field, Field]], batch: dict[str, Field]
    ) -> Iterator[Difference]:
        paddings = {}
        for one, other in pairs:
            old, new = self.values.array(one), self.values.array(other)
            if old is not None and new is not None and (padding := values.padding(old, new)):
                paddings[one.path] = padding
        vectors = (self.values.array(f) for f in batch.values() if paddings and len(f.shape) == 1)
        unmasked = values.unmasked(paddings, [each for each in vectors if each is not None])
        for one, other in pairs:
            text = f"has shape {tuple(other.shape)}, not {tuple(one.shape)}"
            if one.path not in paddings:
                yield self._of(one, other, text)
            elif one.path in unmasked:
                why = "only its padding differs, but the batch has no mask or lengths for that"
                yield self._of(one, other, f"{text}: {why}")
            else:
                yield self._of(one, other, f"{text}: less or more padding", Data.REPADDED)

    def _of_values(self, one: Field, other: Field) -> Difference:
        old, new = self.values.array_or_means(one), self.values.array_or_means(other)
        if old is None or new is None:
            found = self._of(one, other, "has other values")
            if found.before == found.after:
                return found._replace(before=None, after=None)
            return found._replace(text=f"batch{one.path} is {found.after}, not {found.before}")
        limit = max(self.tolerance, values.rounding_of(one)) if values.is_real(one) else 0.0
        size, index = values.deviation(old, new, limit)
        before, after = str(old[index]), str(new[index])
        is_close = values.is_real(one) and size <= limit
        if list(old.shape) != one.shape:
            index, at = index[:1], f" on average in a part of row {index[0]}"
        else:
            at = f" at {list(index)}" if index else ""
        what = "is rounded differently" if is_close else "has other values"
        return Difference(
            f"batch{one.path} {what}: {after}, not {before}{at}",
            Data.CLOSE if is_close else Data.DIFFERENT,
            *(one.path, before, after, index, size if is_close else 0.0),
        )

    def _of(self, one: Field, other: Field, text: str, data: Data = Data.DIFFERENT) -> Difference:
        before, after = self.values.text(one), self.values.text(other)
        return Difference(f"batch{one.path} {text}", data, one.path, before, after)


def is_among(path: str, paths: Collection[str]) -> bool:
    """Whether it is one of these fields, or lies inside one."""
    return path in paths or any(path.startswith(f"{each}[") for each in paths)


def has_raised(batch: Fields) -> bool:
    return batch[0].kind.startswith(RAISED)


def _is_leaf(field: Field) -> bool:
    return values.is_array(field) or field.kind.startswith(RAISED)
