"""Turns experiment trackers off through the environment, for runs whose outputs are discarded."""

from collections.abc import Mapping
from pathlib import Path


def without_trackers(environment: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """The environment for such a run. `scratch` is a folder that is emptied after each."""
    return {
        **environment,
        "WANDB_MODE": "disabled",
        "SWANLAB_MODE": "disabled",
        "NEPTUNE_MODE": "debug",
        "CLEARML_OFFLINE_MODE": "1",
        "COMET_START_ONLINE": "0",
        "COMET_OFFLINE_DIRECTORY": str(scratch / "comet"),
        "MLFLOW_TRACKING_URI": (scratch / "mlflow").as_uri(),
        "MLFLOW_ALLOW_FILE_STORE": "true",
    }
