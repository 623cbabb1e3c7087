"""torchdata."""

from loaderlint.models.schema import Kind, Library, Model
from loaderlint.models.torch import DATA_LOADER

TORCHDATA = Library(
    "torchdata",
    {"**DataLoader": DATA_LOADER, "**Sampler": Model(Kind.SAMPLER)},
    self_sharding="torchdata",
)
