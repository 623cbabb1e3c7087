"""What the rule families' analyses return, and their helpers.

Any rule may import these, but unlike `loaderlint.api` they can change between releases.
"""

from loaderlint.analysis.arrays.aliasing import Overlap
from loaderlint.analysis.arrays.element_loops import ElementLoop
from loaderlint.analysis.arrays.frame_lookups import Lookup
from loaderlint.analysis.arrays.intervals import EXACT_AS_FLOAT, INT64, Interval
from loaderlint.analysis.arrays.layouts import Layout
from loaderlint.analysis.arrays.loop_passes import origin_of
from loaderlint.analysis.arrays.loop_signs import STACKERS, Work, consumer
from loaderlint.analysis.arrays.numbers import OPERATORS, Number
from loaderlint.analysis.batches.fields import Field, as_tensor, bare
from loaderlint.analysis.batches.listings import Listing, Purpose
from loaderlint.analysis.batches.retention import Holding, Kept
from loaderlint.analysis.batches.rows import Fetch, Table
from loaderlint.analysis.batches.samples import Entry, Group, Outcome, Switch, fields_in
from loaderlint.analysis.batches.splits import Shared
from loaderlint.analysis.language import library
from loaderlint.analysis.pipeline.passes import named_for_training
from loaderlint.analysis.storage import carriers, naming
from loaderlint.analysis.storage.aliasing import reads_of
from loaderlint.analysis.storage.bulk import Weight
from loaderlint.analysis.storage.destinations import Held
from loaderlint.analysis.storage.growth import Growth, spelled_like
from loaderlint.analysis.storage.handles import Handle
from loaderlint.analysis.storage.preloads import HDF5, Preload
from loaderlint.analysis.storage.reads import Content
from loaderlint.analysis.storage.reloads import Reload
from loaderlint.analysis.workers.samplers import STOCK_SAMPLER, FrozenShuffle
from loaderlint.analysis.workers.seeding import GLOBAL_SEEDERS, CopiedGenerator, FixedSeed
from loaderlint.analysis.workers.sharding import Origin
from loaderlint.analysis.workers.spawning import BY_POSITION, Unpicklable
from loaderlint.analysis.workers.streams import Stream
from loaderlint.analysis.workers.views import View
from loaderlint.analysis.workers.worker_state import Change
from loaderlint.analysis.workers.workers import WorkerUse

__all__ = [
    "BY_POSITION",
    "EXACT_AS_FLOAT",
    "GLOBAL_SEEDERS",
    "HDF5",
    "INT64",
    "OPERATORS",
    "STACKERS",
    "STOCK_SAMPLER",
    "Change",
    "Content",
    "CopiedGenerator",
    "ElementLoop",
    "Entry",
    "Fetch",
    "Field",
    "FixedSeed",
    "FrozenShuffle",
    "Group",
    "Growth",
    "Handle",
    "Held",
    "Holding",
    "Interval",
    "Kept",
    "Layout",
    "Listing",
    "Lookup",
    "Number",
    "Origin",
    "Outcome",
    "Overlap",
    "Preload",
    "Purpose",
    "Reload",
    "Shared",
    "Stream",
    "Switch",
    "Table",
    "Unpicklable",
    "View",
    "Weight",
    "Work",
    "WorkerUse",
    "as_tensor",
    "bare",
    "carriers",
    "consumer",
    "fields_in",
    "library",
    "named_for_training",
    "naming",
    "origin_of",
    "reads_of",
    "spelled_like",
]
