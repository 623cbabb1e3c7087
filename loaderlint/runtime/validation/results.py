"""What a validation found, and the verdicts that follow from it."""

from dataclasses import dataclass, field
from enum import StrEnum

from loaderlint.runtime.hardware import Hardware
from loaderlint.runtime.processes import Footprint
from loaderlint.runtime.ratios import Change
from loaderlint.runtime.timing import Duel
from loaderlint.runtime.validation.candidates import Candidate
from loaderlint.runtime.validation.comparison import Data
from loaderlint.runtime.validation.coverage import Coverage

OUT_OF_TIME = "--timeout came before it could be run"

_LEAST_BYTES_SAVED = 16 << 20
_LEAST_SHARE_SAVED = 0.05
_LEAST_DESCRIPTORS_SAVED = 32


class Verdict(StrEnum):
    FASTER = "faster"
    LEANER = "leaner"
    NO_GAIN = "no-gain"
    SLOWER = "slower"
    INCONCLUSIVE = "inconclusive"
    BROKEN = "broken"
    NOT_REACHED = "not-reached"


_BY_CHANGE = {
    Change.FASTER: Verdict.FASTER,
    Change.SLOWER: Verdict.SLOWER,
    Change.NONE: Verdict.NO_GAIN,
    Change.UNCLEAR: Verdict.INCONCLUSIVE,
}


@dataclass
class Measurement:
    """Some fixes, against the program as written."""

    candidates: tuple[Candidate, ...]
    data: Data | None = None
    footprints: tuple[Footprint, Footprint] | None = None
    duel: Duel = field(default_factory=Duel)
    ruling: Verdict | None = None
    """A verdict that no timing can change."""
    reason: str = ""
    output: str = ""
    """What the program printed, if it failed."""
    loaders: list[Coverage] = field(default_factory=list)
    evidence: str = ""
    """How the runs showed a fault before the fix, and none after it."""

    @property
    def memory(self) -> tuple[int, int] | None:
        """None unless it could be read on both sides."""
        sides = self.footprints and (self.footprints[0].memory, self.footprints[1].memory)
        return sides if sides and all(sides) else None

    @property
    def descriptors(self) -> tuple[int, int] | None:
        return self.footprints and (self.footprints[0].descriptors, self.footprints[1].descriptors)

    @property
    def frees_descriptors(self) -> bool:
        before, after = self.descriptors or (0, 0)
        return before - after >= _LEAST_DESCRIPTORS_SAVED

    @property
    def is_leaner(self) -> bool:
        before, after = self.memory or (0, 0)
        least = max(_LEAST_BYTES_SAVED, _LEAST_SHARE_SAVED * before)
        return before - after > least or self.frees_descriptors

    @property
    def verdict(self) -> Verdict:
        if self.ruling:
            return self.ruling
        if self.data is None:
            return Verdict.INCONCLUSIVE
        wait = self.duel.wait
        if self.is_leaner and not (wait and wait.change is Change.FASTER):
            return Verdict.LEANER
        return _BY_CHANGE[self.duel.change]

    @property
    def gains(self) -> bool:
        return self.verdict in (Verdict.FASTER, Verdict.LEANER)

    def rule(self, verdict: Verdict, reason: str, output: str = "") -> None:
        self.ruling, self.reason, self.output = verdict, reason, output


@dataclass
class FixResult:
    alone: Measurement
    among_others: Duel | None = None
    """The other fixes without this one, against all of them."""
    conflict: Measurement | None = None
    """Its trial together with other recommended fixes, if that did not pass."""
    is_applied: bool = False

    @property
    def candidate(self) -> Candidate:
        return self.alone.candidates[0]

    @property
    def pays_in_combination(self) -> bool:
        is_faster = self.among_others is not None and self.among_others.change is Change.FASTER
        return is_faster and self.alone.data is not None and not self.alone.ruling

    @property
    def lacks_evidence(self) -> bool:
        """It changes the data in order to correct a fault, which the runs did not show."""
        alone = self.alone
        is_changed = alone.data is Data.RESAMPLED
        return self.candidate.fix.corrects_data and is_changed and not alone.evidence

    @property
    def gains(self) -> bool:
        is_gain = self.alone.gains or self.pays_in_combination
        return is_gain and not (self.conflict or self.lacks_evidence)

    @property
    def corrects_data(self) -> bool:
        return bool(self.alone.evidence) and not self.alone.ruling

    @property
    def is_recommended(self) -> bool:
        return self.gains or (self.corrects_data and not self.conflict)


@dataclass
class Validation:
    command: tuple[str, ...]
    hardware: Hardware
    fixes: list[FixResult] = field(default_factory=list)
    combined: Measurement | None = None
    is_deterministic: bool | None = None
    timed_batches: int = 0
    compared_batches: int = 0
    runs: int = 0
    notes: list[str] = field(default_factory=list)
    output: str = ""
    """What the program as written printed in its first run."""

    @property
    def has_harmful_fix(self) -> bool:
        harmful = (Verdict.BROKEN, Verdict.SLOWER)
        trials = (each for result in self.fixes for each in (result.alone, result.conflict))
        return any(each and each.verdict in harmful for each in trials)
