"""What Lightning, Fabric, Accelerate and Trainer do for the user."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts


class Frameworks:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
