"""Whether workers, ranks or epochs gave the same samples, judged by a digest of each field."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple


class Agreement(NamedTuple):
    """Of the fields that vary from one sample or batch to the next, those equal in all series."""

    equal: frozenset[str]
    varied: frozenset[str]

    @classmethod
    def of(cls, series: Sequence[Sequence[Mapping[str, str]]]) -> "Agreement":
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
