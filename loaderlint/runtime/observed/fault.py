"""A fault that a run showed, and the comparisons that most of them rest on."""

from collections.abc import Sequence
from typing import NamedTuple

from loaderlint.engine.finding import Severity
from loaderlint.runtime.observed.records import Fingerprints, Observed, Pass
from loaderlint.runtime.recording import Place


class Fault(NamedTuple):
    code: str
    severity: Severity
    loader: Observed
    place: Place
    """Where it is reported, unless `check` reports it somewhere better."""
    evidence: str
    remedy: str
    subjects: tuple[str, ...] = ()
    """The attributes that it is about, to choose among several of `check`'s findings."""


class Agreement(NamedTuple):
    """Of the fields that vary from one sample or batch to the next, those equal in all series."""

    equal: frozenset[str]
    varied: frozenset[str]

    @classmethod
    def of(cls, series: Sequence[Sequence[Fingerprints]]) -> "Agreement":
        """A field that never varies would be equal whatever the loader did, so it says nothing."""
        steps = list(zip(*series, strict=False))
        paths = steps[0][0] if steps else ()
        varied = {p for p in paths if len({each.get(p) for step in steps for each in step}) > 1}
        equal = {p for p in varied if all(len({each.get(p) for each in s}) == 1 for s in steps)}
        return cls(frozenset(equal), frozenset(varied))

    @property
    def is_whole(self) -> bool:
        return bool(self.equal) and self.equal == self.varied

    @property
    def is_broad(self) -> bool:
        """The same samples, allowing for a field that is augmented at random."""
        return bool(self.equal) and 2 * len(self.equal) >= len(self.varied)


def begin_with_same_indices(passes: Sequence[Pass]) -> bool:
    batches = zip(*(each.indices for each in passes), strict=False)
    return all(len(set(each)) == 1 for each in batches)
