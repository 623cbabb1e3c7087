"""Turns off the trackers and uploads that no environment variable can.

A variable only sets a default, which an argument in the program overrides.
"""

from __future__ import annotations

import os
from typing import Any

from . import hub_uploads, mlflow_store, object_stores, wandb_runs
from .overrides import answering, forcing, override, returning, rewriting, skipped

_NEPTUNE_CLASSES = ("Run", "Model", "ModelVersion", "Project")
_TRACKIO_REMOTES = dict.fromkeys(("space_id", "server_url", "dataset_id", "bucket_id"))

_same_artifact = answering(lambda given: given["artifact"])


def install(folder: str) -> None:
    """`folder` is this run's own, and is removed after it."""
    events, aim = os.path.join(folder, "tensorboard"), os.path.join(folder, "aim")
    tensorboard = {"FileWriter.__init__": forcing(log_dir=events, logdir=events)}
    neptune = {f"{name}.__init__": rewriting(_neptune_in_memory) for name in _NEPTUNE_CLASSES}
    override(
        {
            "aim.sdk.repo": {
                "Repo.__init__": forcing(path=aim, init=True),
                "Repo.from_path": forcing(path=aim, init=True),
                # A run that is resumed starts anew under its hash.
                "Repo.run_exists": returning(True),
            },
            "clearml": {
                "Task.set_offline": skipped,
                "Task.execute_remotely": skipped,
                # These can raise in offline mode.
                "OutputModel.update_weights": answering(
                    lambda given: given.get("weights_filename")
                ),
                "OutputModel.update_weights_package": skipped,
                "OutputModel.publish": skipped,
                "StorageManager.upload_file": answering(lambda given: given["remote_url"]),
                "StorageManager.upload_folder": answering(lambda given: given["remote_url"]),
            },
            "comet_ml": {
                "start": forcing(online=False),
                "login": skipped,
                "init": skipped,
                # These raise unless the experiment is online.
                "Experiment.log_artifact": _same_artifact,
                "OfflineExperiment.log_artifact": _same_artifact,
            },
            "dvclive.live": {
                "get_dvc_repo": skipped,
                "Live.__init__": forcing(save_dvc_exp=False),
                "Live.cache": skipped,
            },
            "neptune": neptune,
            "neptune_scale": {"Run.__init__": forcing(mode="disabled")},
            "swanlab": {"init": forcing(mode="disabled"), "login": returning(True)},
            "tensorboardX.writer": tensorboard,
            "torch.utils.tensorboard.writer": tensorboard,
            "trackio": {
                "init": rewriting(_trackio_locally),
                "import_csv": forcing(**_TRACKIO_REMOTES),
                "import_tf_events": forcing(**_TRACKIO_REMOTES),
                "sync": answering(lambda given: given.get("space_id") or given["project"]),
                "freeze": answering(lambda given: given.get("new_space_id") or given["space_id"]),
            },
            "trackio.alerts": {"send_webhook": skipped},
            "trackio.utils": {"resolve_space_id_and_server_url": returning((None, None))},
        }
    )
    hub_uploads.install()
    mlflow_store.install(folder)
    object_stores.install()
    wandb_runs.install()


def _neptune_in_memory(given: dict[str, Any]) -> dict[str, Any]:
    if given.get("mode") == "read-only":
        return {}
    # A model that is not fetched by its identifier needs something else to go by.
    names = {"key": "OFFLINE", "model": "OFFLINE-OFFLINE"} if given.get("with_id") else {}
    return {"mode": "debug", "with_id": None, **names}


def _trackio_locally(given: dict[str, Any]) -> dict[str, Any]:
    return {**_TRACKIO_REMOTES, **({"resume": "allow"} if given.get("resume") == "must" else {})}
