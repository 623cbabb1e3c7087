"""Turns experiment trackers off through the environment, for runs whose outputs are discarded.

What a program can override, or no variable reaches, is left to `probe/trackers.py`.
"""

from collections.abc import Mapping
from pathlib import Path

from loaderlint.runtime.probe.mlflow_store import REPLACED_URI_VARIABLE

# Each names a run, or a place to send one, that is out of this run's reach.
_DROPPED = {
    *("CLEARML_TASK_ID", "CLEARML_PROC_MASTER_ID", "TRAINS_TASK_ID", "TRAINS_PROC_MASTER_ID"),
    *("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID", "MLFLOW_ACTIVE_MODEL_ID"),
    *("TRACKIO_SPACE_ID", "TRACKIO_SERVER_URL", "TRACKIO_WEBHOOK_URL"),
    *("TRACKIO_DATASET_ID", "TRACKIO_BUCKET_ID", "TRACKIO_REGISTRY_BUCKET_ID"),
}


def without_trackers(environment: Mapping[str, str], scratch: Path) -> dict[str, str]:
    """The whole environment for such a run. `scratch` is a folder that is emptied after each."""
    mlflow = (scratch / "mlflow").as_uri()
    return {
        **{name: value for name, value in environment.items() if name not in _DROPPED},
        "CLEARML_OFFLINE_MODE": "1",
        "COMET_AUTO_LOG_DISABLE": "1",
        "COMET_ERROR_TRACKING_ENABLE": "0",
        "COMET_OFFLINE_DIRECTORY": str(scratch / "comet"),
        "COMET_START_ONLINE": "0",
        "DVC_STUDIO_OFFLINE": "true",
        # With it, gcsfs writes to some buckets by gRPC, where the probe does not look.
        "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
        "MLFLOW_ALLOW_FILE_STORE": "true",
        "MLFLOW_DISABLE_TELEMETRY": "true",
        "MLFLOW_TRACKING_URI": mlflow,
        REPLACED_URI_VARIABLE: f"{mlflow} {environment.get('MLFLOW_TRACKING_URI', '')}",
        "NEPTUNE_MODE": "debug",
        "SWANLAB_MODE": "disabled",
        "TRACKIO_DIR": str(scratch / "trackio"),
        "WANDB_ERROR_REPORTING": "false",
        "WANDB_MODE": "disabled",
    }
