"""Pairs each loader of one tour with the loader that has its role in another."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from typing import NamedTuple

from loaderlint.runtime.visits import Fields, Frame, Itinerary, Pass, Visit

Match = tuple[Visit | None, Visit | None]
_Passes = list[tuple[Visit, Pass]]


class VersionTour(NamedTuple):
    """One process's tour, and a way to read the lines of the version that made it."""

    itinerary: Itinerary
    line_at: Callable[[Frame], str]


def by_key(before: Sequence[Visit], after: Itinerary) -> list[Match]:
    """A fix leaves the calls that build a loader as they are."""
    return [(visit, after.visits.get(visit.key)) for visit in before]


def by_use(before: VersionTour, after: VersionTour) -> list[Match]:
    """A rewrite may rename, move and rebuild loaders, but the program uses them as it did.

    Loaders that the same calls build, as for each epoch, are merged into one.
    """
    old, new = (_by_role(each.itinerary) for each in (before, after))
    matches = _pass_by_pass(before.itinerary, after.itinerary) if len(old) != len(new) else []
    matches = matches or _aligned(list(map(_merged, old)), list(map(_merged, new)), before, after)
    return matches + list(_undrawn(before.itinerary, after.itinerary))


def _roles(itinerary: Itinerary) -> dict[str, Hashable]:
    """By each visit's key. Loaders that one line builds at once, as in a dict, have a role each."""
    built: Counter[tuple[str, int]] = Counter()
    roles: dict[str, Hashable] = {}
    for key, visit in itinerary.visits.items():
        built[visit.role, visit.built_after] += 1
        roles[key] = visit.role, built[visit.role, visit.built_after]
    return roles


def _by_role(itinerary: Itinerary) -> list[_Passes]:
    """In the order of first use. A line that builds loaders of two lengths serves two roles."""
    roles, groups = _roles(itinerary), defaultdict(list)
    for visit, each in itinerary.passes:
        groups[roles[visit.key], visit.passes[0].planned_length].append((visit, each))
    return list(groups.values())


def _merged(passes: _Passes) -> Visit:
    first = passes[0][0]
    readings = [
        reading._replace(epoch=epoch)
        for epoch, (visit, each) in enumerate(passes)
        for reading in visit.readings
        if visit.passes[reading.epoch : reading.epoch + 1] == [each]
    ]
    return replace(
        first,
        passes=[each for _, each in passes],
        real_passes=[each for _, each in passes if not each.is_replay],
        readings=readings or [each._replace(epoch=0) for each in first.readings[:1]],
        drawn_at={stack for visit, _ in passes for stack in visit.drawn_at},
    )


def _pass_by_pass(before: Itinerary, after: Itinerary) -> list[Match]:
    """For when one loader does the work of two. Nothing unless the passes plainly correspond."""
    groups: dict[tuple[int, int], tuple[_Passes, _Passes]] = defaultdict(lambda: ([], []))
    if [each.handed for _, each in before.passes] != [each.handed for _, each in after.passes]:
        return []
    numbers = {
        each: number
        for itinerary in (before, after)
        for number, passes in enumerate(_by_role(itinerary))
        for _, each in passes
    }
    for one, other in zip(before.passes, after.passes, strict=True):
        old, new = groups[numbers[one[1]], numbers[other[1]]]
        old.append(one)
        new.append(other)
    matches = [(_merged(old), _merged(new)) for old, new in groups.values()]
    if matches and _first_batch(matches[0][0]) != _first_batch(matches[0][1]):
        return []
    return list(matches)


def _aligned(
    old: list[Visit], new: list[Visit], before: VersionTour, after: VersionTour
) -> list[Match]:
    """The pairing that keeps the order of first use, and makes the pairs most alike."""

    def likeness(one: Visit, other: Visit) -> int:
        lines = {before.line_at(stack[0]) for stack in one.drawn_at if stack}
        functions = {stack[0].function for stack in one.drawn_at if stack}
        frames = [stack[0] for stack in other.drawn_at if stack]
        signs = (
            3 * any(after.line_at(frame) in lines for frame in frames),
            2 * (_first_batch(one) == _first_batch(other)),
            any(frame.function in functions for frame in frames),
            one.passes[0].length == other.passes[0].length,
        )
        # Squared, so that one good pair outweighs two poor ones.
        return (1 + sum(signs)) ** 2

    @cache
    def best(i: int, j: int) -> tuple[int, list[Match]]:
        if i == len(old) or j == len(new):
            return 0, [*((each, None) for each in old[i:]), *((None, each) for each in new[j:])]
        options: list[tuple[int, Match, tuple[int, list[Match]]]] = [
            (likeness(old[i], new[j]), (old[i], new[j]), best(i + 1, j + 1)),
            (0, (old[i], None), best(i + 1, j)),
            (0, (None, new[j]), best(i, j + 1)),
        ]
        gain, match, (score, rest) = max(options, key=lambda each: each[0] + each[2][0])
        return gain + score, [match, *rest]

    return best(0, 0)[1]


def _first_batch(visit: Visit) -> list[str]:
    fields: Fields = next((batch.fields for _, batch in visit.batches), ())
    return sorted(each.digest for each in fields if each.digest)


def _undrawn(before: Itinerary, after: Itinerary) -> Iterator[Match]:
    """Loaders that were only read directly go by their length, their calls and their order."""
    old, new = _never_drawn(before), _never_drawn(after)
    for visit in old:
        likeness = [(_length(each) == _length(visit), each.role == visit.role) for each in new]
        yield visit, new.pop(likeness.index(max(likeness))) if new else None


def _never_drawn(itinerary: Itinerary) -> list[Visit]:
    roles = _roles(itinerary)
    drawn = {roles[visit.key] for visit, _ in itinerary.passes}
    firsts = {roles[key]: visit for key, visit in reversed(itinerary.visits.items())}
    return [visit for role, visit in reversed(firsts.items()) if role not in drawn]


def _length(visit: Visit) -> int | None:
    return visit.readings[0].length if visit.readings else None
