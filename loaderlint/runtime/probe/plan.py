"""What loaderlint asks of one run, and the names by which the two sides find each other."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field

PACKAGE = "_loaderlint_probe"
RUN_VARIABLE = "LOADERLINT_RUN"
SERVE_VARIABLE = "LOADERLINT_SERVE"

# What a program can wait for: `iter(loader)`, a batch, and the news that a pass has ended.
START, BATCH, END = range(3)
# Where a batch can be: in the sampler or iterator, in the dataset or collation, or just back from
# `__getitem__`.
ORDERING, FETCHING, RETURNING = range(3)


@dataclass(frozen=True)
class Plan:
    batches: int | None = None
    """Each process stops at this batch, and waits to be ended."""
    is_trial: bool = False
    """One of several runs to be compared: seeded, synchronized and hidden from trackers."""
    sources: dict[str, str] = field(default_factory=dict)
    """By real path, the text that runs in place of a file's own."""
    watches: dict[str, dict[str, tuple[int, list[int]]]] = field(default_factory=dict)
    """By real path and then by name: the row of a finding, and the rows that its fix changed."""
    digests: bool = False
    """Describe every batch, and pause now and then for memory to be measured."""
    fingerprints: bool = False
    """Describe some samples of each dataset before its first use. This disturbs the batches."""
    lines: bool = False
    """Sample the lines that produce batches."""
    own_time: bool = False
    """Leave out the time for which other processes had every core."""
    workers: int | None = None
    device: str | None = None
    """Copy each batch there, as part of the wait."""

    def save(self, folder: str) -> None:
        with open(os.path.join(folder, "plan.json"), "w", encoding="utf-8") as file:
            json.dump(asdict(self), file)

    @classmethod
    def load(cls, folder: str) -> Plan:
        with open(os.path.join(folder, "plan.json"), encoding="utf-8") as file:
            return cls(**json.load(file))
