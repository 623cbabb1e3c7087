"""Arithmetic on stretches of time that may overlap."""

from collections.abc import Iterable

Interval = tuple[float, float]


def merged(intervals: Iterable[Interval]) -> list[Interval]:
    result: list[Interval] = []
    for start, end in sorted(intervals):
        if result and start <= result[-1][1]:
            result[-1] = result[-1][0], max(end, result[-1][1])
        else:
            result.append((start, end))
    return result


def length_of(intervals: Iterable[Interval]) -> float:
    return sum(end - start for start, end in merged(intervals))
