"""What is read from disk, and what is kept."""

from __future__ import annotations

from typing import TYPE_CHECKING

import libcst as cst

from loaderlint.analysis import reads
from loaderlint.analysis.reads import Read
from loaderlint.analysis.values import Frame

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts


class Storage:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def read_by(self, call: cst.Call, frame: Frame | None = None) -> Read | None:
        """What this library call opens, reads or decodes. Project helpers are not entered."""
        return reads.read_by(call, frame, self._facts.values)
