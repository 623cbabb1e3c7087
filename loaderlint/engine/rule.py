"""The base class of every rule."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar, Literal

if TYPE_CHECKING:
    from loaderlint.engine.context import Context
    from loaderlint.engine.finding import Finding

Reads = Literal["code", "dataset code", "suppressions", "runs"]


class Rule(ABC):
    """Subclass this. The docstring, in Markdown, is the rule's page; its first line sums it up."""

    code: ClassVar[str]
    name: ClassVar[str]

    gate: ClassVar[tuple[str, ...]]
    """Where the rule starts. A function or top-level statement passes if it holds all the words
    of one entry. A word matches a whole name, or any part of one if it starts with `*`; after
    `~` it is a regular expression, for the code with its strings and comments blanked. One after
    `?` must be found in the whole file as it is written, and spares other files that blanking; it
    has to take linear time. A gate only saves time: the findings are the same without it."""

    reads: ClassVar[Reads] = "code"
    """`"dataset code"` narrows the gate to datasets, transforms, collate functions and helpers.
    `"runs"` is for a built-in rule that only `profile` reports."""

    @abstractmethod
    def check(self, ctx: Context) -> Iterable[Finding]:
        """Report on one file."""
