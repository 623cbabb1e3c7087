"""The record of one pass over a loader: its first indices and batches, and how it was used."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

from .. import digests, frames
from . import padding, values

RECORDED_PASSES = 48
_DETAILED_PASSES = 8
_FIRST_BATCHES = 4
# Enough for two equal orders to be no coincidence, however small the batches.
_FIRST_SAMPLES = 16


class Role:
    """What the passes over one loader, or over those that replace it, have in common."""

    def __init__(self, write: Callable[..., None]) -> None:
        self.write = write
        self.passes = 0
        self.has_drawn = False
        self.batch_padding = padding.Meter(partial(write, "padding"))
        self.step_padding = padding.Meter(partial(write, "step padding"))
        """Of what the step tokenizes, where the loader gives it texts."""


class Pass:
    """It holds on to nothing of the program's."""

    def __init__(self, role: Role, dataset: Any) -> None:
        role.passes += 1
        self.role, self.ordinal = role, role.passes
        self.dataset_id = id(dataset)
        self._is_detailed = self.wants_indices = self.ordinal <= _DETAILED_PASSES
        self.batches = self.steps = 0
        self.is_ended = False
        self.optimizer: int | None = None
        self.drawn_at: frames.Stack = ()
        self._wanted = _FIRST_BATCHES if self._is_detailed else int(self.ordinal <= RECORDED_PASSES)
        self._details: dict[str, Any] = {"indices": [], "fingerprints": []}
        self._samples: list[int | str] = []

    def note_indices(self, indices: Any, worker_pids: list[int]) -> None:
        batch = indices if type(indices) is list else [indices]
        self._details["indices"].append(digests.of_indices(batch))
        first = batch[: _FIRST_SAMPLES - len(self._samples)]
        self._samples += (each if type(each) is int else values.fingerprint(each) for each in first)
        self._details.update(distinct=len(set(self._samples)), workers=worker_pids)
        is_short = len(self._samples) < _FIRST_SAMPLES
        self.wants_indices = is_short or len(self._details["indices"]) < _FIRST_BATCHES

    def note_batch(self, batch: Any) -> None:
        self.batches += 1
        self.role.batch_padding.offer(batch)
        if self.batches <= self._wanted:
            with contextlib.suppress(Exception):
                self._inspect(batch)

    def _inspect(self, batch: Any) -> None:
        if self.batches == 1:
            self.drawn_at = frames.users_stack(sys._getframe())
            self._details["has_grad"] = sys.modules["torch"].is_grad_enabled()
        if self._is_detailed and self.batches <= self._wanted:
            self._details["fingerprints"].append(values.fingerprints(batch))
        if not self.role.has_drawn:
            self.role.has_drawn = True
            self.role.write("batch", batch=values.describe_fields(batch))

    def is_zipped_with(self, other: Pass) -> bool:
        is_abreast = (other.drawn_at, other.batches) == (self.drawn_at, self.batches)
        return is_abreast and other.role is not self.role and bool(self.drawn_at)

    @property
    def progress(self) -> tuple[int, int, bool]:
        return self.batches, self.steps, self.is_ended

    def record(self) -> dict[str, Any]:
        counts = {"batches": self.batches, "steps": self.steps, "is_ended": self.is_ended}
        return {**counts, "optimizer": self.optimizer, "drawn_at": self.drawn_at, **self._details}
