"""PyTorch Lightning and Fabric."""

from loaderlint.models.schema import Library, Model, Type

_FABRIC = Type({"setup_dataloaders": Model(operation="wrap")}, signs="setup_dataloaders")
LIGHTNING = Library(
    "lightning",
    {"**seed_everything": Model(seeds="all")},
    types=(_FABRIC,),
    aliases={"pytorch_lightning": "lightning", "lightning.pytorch": "lightning"},
)
