"""From paired timings to a ratio, its interval, and a decision."""

import math
import statistics
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

LEAST_PAIRS = 3
MOST_PAIRS = 20
WORTHWHILE = 1.1
"""A smaller ratio is within what the order of runs or the layout of memory can cause."""
_NEGLIGIBLE = 1.2

# Student's t at 99%, two-sided, by degrees of freedom. The interval is looked at after every
# pair, and 95% would be wrong far more often than one time in twenty.
_T = (63.66, 9.92, 5.84, 4.60, 4.03, 3.71, 3.50, 3.36, 3.25, 3.17, 3.11, 3.05, 3.01, 2.98, 2.95)
# A few runs can agree by luck. No machine repeats better than this.
_LEAST_SPREAD = 0.02
_SHORTEST = 1e-7


class Change(Enum):
    FASTER = "faster"
    SLOWER = "slower"
    NONE = "none"
    UNCLEAR = "unclear"


class Ratio(NamedTuple):
    """Before over after: above 1 is a gain."""

    median: float
    low: float
    high: float

    @property
    def change(self) -> Change:
        if self.low > 1 and self.median > WORTHWHILE:
            return Change.FASTER
        if self.high < 1 and self.median < 1 / WORTHWHILE:
            return Change.SLOWER
        is_narrow = self.low > 1 / _NEGLIGIBLE and self.high < _NEGLIGIBLE
        return Change.NONE if is_narrow else Change.UNCLEAR


def ratio_of(pairs: Sequence[tuple[float, float]]) -> Ratio | None:
    """A t interval on the logarithms of the pairs' ratios. None if there are too few.

    From seven pairs on, the extremes are trimmed (Yuen's method), so that one run that met a busy
    moment does not undo the rest.
    """
    if len(pairs) < LEAST_PAIRS:
        return None
    logs = sorted(math.log(max(old, _SHORTEST) / max(new, _SHORTEST)) for old, new in pairs)
    cut = len(logs) // 7
    kept = logs[cut : len(logs) - cut]
    winsorized = [kept[0]] * cut + kept + [kept[-1]] * cut
    variance = max(statistics.variance(winsorized), _LEAST_SPREAD**2)
    error = math.sqrt(variance * (len(logs) - 1) / (len(kept) * (len(kept) - 1)))
    margin = _T[min(len(kept) - 1, len(_T)) - 1] * error
    centre, median = statistics.fmean(kept), statistics.median(logs)
    low, high = min(centre - margin, median), max(centre + margin, median)
    return Ratio(math.exp(median), math.exp(low), math.exp(high))
