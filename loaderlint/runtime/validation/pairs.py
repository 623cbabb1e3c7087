"""The loaders of two tours in pairs, and how the data of each pair differs."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from loaderlint.runtime.recording import Recording, Trace
from loaderlint.runtime.validation import damage
from loaderlint.runtime.validation.batches import Comparer, Data, Difference, gravest
from loaderlint.runtime.validation.corrections import Side
from loaderlint.runtime.validation.coverage import place_of
from loaderlint.runtime.validation.damage import Allowance
from loaderlint.runtime.validation.differences import differences
from loaderlint.runtime.validation.resampling import Resampling
from loaderlint.runtime.visits import Visit
from loaderlint.runtime.wording import at

Key = tuple[int, str]


class Pair(NamedTuple):
    """One loader on one rank, in both tours."""

    rank: int
    before: Side
    after: Side | None
    is_touched: bool
    shown: Visit
    """The side whose line is the one in the user's files."""

    @property
    def key(self) -> Key:
        return self.rank, self.before.visit.key

    @property
    def name(self) -> str:
        place = place_of(self.shown)
        loader = f"the loader at {at(place)}" if place.path else "the loader"
        return loader + (f" on rank {self.rank}" if self.rank else "")


def side_of(recording: Recording, trace: Trace, visit: Visit) -> Side:
    streamed = damage.streamed(recording, visit)
    return Side(visit, streamed, trace.itinerary.passes_of(visit.role))


def first_difference(comparer: Comparer, pair: Pair) -> Difference | None:
    """The first of the gravest kind, when batches are held against their twins."""
    return (
        gravest(differences(comparer, pair.before.visit, pair.after.visit)) if pair.after else None
    )


def classified(
    comparer: Comparer,
    pairs: Sequence[Pair],
    allowance: Allowance | None,
    erratic: Mapping[Key, frozenset[str]],
) -> Iterator[tuple[Pair, Difference]]:
    """The pairs that differ, and how. Fixes that are meant to change the draw have an allowance."""
    verdicts: dict[str, Difference] = {}
    for pair in pairs:
        if not (found := first_difference(comparer, pair)):
            continue
        fields = erratic.get(pair.key, frozenset())
        if allowance:
            harm = _damage(comparer, pair, allowance._replace(erratic=fields))
            found = Difference(harm) if harm else found._replace(data=Data.RESAMPLED)
        elif found.data is Data.DIFFERENT and found.batch is not None:
            key = pair.before.visit.key
            ranks = [(p.before.visit, p.after.visit) for p in pairs if p.after and p.key[1] == key]
            if key not in verdicts:
                verdicts[key] = Resampling(comparer, ranks, fields).verdict()
            found = _explained(found, verdicts[key], pair)
        yield pair, found


def _explained(found: Difference, verdict: Difference, pair: Pair) -> Difference:
    if verdict.data is Data.RESAMPLED:
        text = f"{found.text}; {verdict.text}"
        return found._replace(text=text, data=verdict.data, deviation=verdict.deviation)
    assert pair.after
    firsts = [side.visit.batches[0][1].indices for side in (pair.before, pair.after)]
    is_in_order = found.epoch or found.batch or (firsts[0] and firsts[0] == firsts[1])
    if is_in_order:
        return found
    return found._replace(text=f"{found.text}; it is not merely another order, as {verdict.text}")


def _damage(comparer: Comparer, pair: Pair, allowance: Allowance) -> str:
    assert pair.after
    before, after = pair.before.visit, pair.after.visit
    if change := next(damage.kind_changes(before, after), ""):
        return change
    is_same_data = pair.is_touched and before.random_state == after.random_state
    if before.built_after and not is_same_data:
        # Its data may rightly follow from the new draw.
        return ""
    if before.is_stream:
        streamed = pair.before.streamed, pair.after.streamed
        return next(damage.stream_damage(comparer, before, after, *streamed, allowance), "")
    return next(damage.damage(comparer, before, after, allowance), "")
