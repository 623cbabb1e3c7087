"""A fault that a run showed."""

from typing import NamedTuple

from loaderlint.engine.finding import Severity
from loaderlint.runtime.observed.records import Observed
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
