"""Hugging Face Accelerate."""

from loaderlint.models.schema import Library, Model, Rebuilds, Type
from loaderlint.models.torch import PIPELINE

_ACCELERATOR = Type(
    {"prepare prepare_data_loader": Model(operation="wrap")}, signs="prepare prepare_data_loader"
)
ACCELERATE = Library(
    "accelerate",
    {"**set_seed": Model(seeds="all"), **PIPELINE},
    types=(_ACCELERATOR,),
    epoch_setters="accelerate",
    rebuilds=Rebuilds(("accelerat",), (".prepare(", "prepare_data_loader(")),
)
