"""Everything that a rule may import. `docs/architecture.md` shows how they fit together."""

from loaderlint.analysis.language import bindings, guards, syntax
from loaderlint.analysis.language.values import Frame, Kind, Value, Values
from loaderlint.analysis.pipeline.draws import FirstDraw
from loaderlint.analysis.pipeline.reach import Route
from loaderlint.analysis.pipeline.repetition import Repetition
from loaderlint.engine.context import Context
from loaderlint.engine.errors import suggestion
from loaderlint.engine.finding import Finding, Fix, Severity
from loaderlint.engine.patch import Patch
from loaderlint.engine.rule import Rule
from loaderlint.engine.withholding import Withheld, attempt, require
from loaderlint.source.edits import Edit, Span

__all__ = [
    "Context",
    "Edit",
    "Finding",
    "FirstDraw",
    "Fix",
    "Frame",
    "Kind",
    "Patch",
    "Repetition",
    "Route",
    "Rule",
    "Severity",
    "Span",
    "Value",
    "Values",
    "Withheld",
    "attempt",
    "bindings",
    "guards",
    "require",
    "suggestion",
    "syntax",
]
