"""PyTorch Lightning and Fabric."""

from loaderlint.models.schema import Library, Model, Type

_FABRIC = Type({"setup_dataloaders": Model(operation="wrap")}, signs="setup_dataloaders")
_SEEDING = {"**seed_everything": Model(seeds="all")}

FABRIC = Library("lightning_fabric", _SEEDING)
LIGHTNING = Library(
    "lightning",
    _SEEDING,
    types=(_FABRIC,),
    aliases={"pytorch_lightning": "lightning", "lightning.pytorch": "lightning"},
    epoch_setters="lightning* pytorch_lightning",
    self_sharding="lightning.data",
    step_hooks="""training_step validation_step test_step predict_step on_batch_start on_batch_end
    on_*_batch_start on_*_batch_end""",
    epoch_hooks="""on_epoch_start on_epoch_end on_train_epoch_start on_train_epoch_end
    training_epoch_end""",
    loader_hooks="train_dataloader val_dataloader test_dataloader predict_dataloader",
)
