"""Datasets that only index arrays in memory."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts


class Rows:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
