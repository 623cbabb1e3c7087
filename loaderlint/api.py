"""Everything that a rule may import. `docs/architecture.md` shows how they fit together."""

from loaderlint import models
from loaderlint.analysis import bindings, guards, syntax
from loaderlint.analysis.batches.draws import FirstDraw
from loaderlint.analysis.batches.listings import Listing, Purpose
from loaderlint.analysis.batches.loader_sites import Site
from loaderlint.analysis.batches.passes import Epochs, counts_epochs, named_for_training
from loaderlint.analysis.dataflow.flow import Extent, Flow, Store
from loaderlint.analysis.dataflow.randomness import mentions_epoch
from loaderlint.analysis.dataflow.uses import MAPS, Use, reads_of
from loaderlint.analysis.files import naming, reads
from loaderlint.analysis.files.data_files import DataFile
from loaderlint.analysis.files.reads import MEDIA, Read
from loaderlint.analysis.frequency.reach import Route
from loaderlint.analysis.frequency.repetition import STEP_HOOKS, Repetition
from loaderlint.analysis.inference.calls import CallSite
from loaderlint.analysis.inference.layouts import Layout, Layouts
from loaderlint.analysis.inference.values import NOTHING, UNKNOWN, Frame, Kind, Value, Values
from loaderlint.analysis.workers.samplers import STOCK_SAMPLER
from loaderlint.analysis.workers.workers import WorkerUse
from loaderlint.engine.context import Context
from loaderlint.engine.errors import suggestion
from loaderlint.engine.finding import Finding, Fix, Severity
from loaderlint.engine.patch import Patch
from loaderlint.engine.rule import Rule
from loaderlint.models.schema import Content, Model
from loaderlint.source.blocks import Block
from loaderlint.source.edits import Edit, Span
from loaderlint.source.module import Module
from loaderlint.source.tree import place_of
from loaderlint.transforms.withholding import Withheld, attempt, require

__all__ = [
    "MAPS",
    "MEDIA",
    "NOTHING",
    "STEP_HOOKS",
    "STOCK_SAMPLER",
    "UNKNOWN",
    "Block",
    "CallSite",
    "Content",
    "Context",
    "DataFile",
    "Edit",
    "Epochs",
    "Extent",
    "Finding",
    "FirstDraw",
    "Fix",
    "Flow",
    "Frame",
    "Kind",
    "Layout",
    "Layouts",
    "Listing",
    "Model",
    "Module",
    "Patch",
    "Purpose",
    "Read",
    "Repetition",
    "Route",
    "Rule",
    "Severity",
    "Site",
    "Span",
    "Store",
    "Use",
    "Value",
    "Values",
    "Withheld",
    "WorkerUse",
    "attempt",
    "bindings",
    "counts_epochs",
    "guards",
    "mentions_epoch",
    "models",
    "named_for_training",
    "naming",
    "place_of",
    "reads",
    "reads_of",
    "require",
    "suggestion",
    "syntax",
]
