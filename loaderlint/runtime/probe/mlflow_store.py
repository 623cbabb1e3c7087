"""Gives MLflow a temporary store, whichever one the program names. Downloads use the real one."""

from __future__ import annotations

import os
import sys
from contextvars import ContextVar
from importlib import import_module
from pathlib import Path
from typing import Any

from .overrides import Function, forcing, override, rewriting

REPLACED_URI_VARIABLE = "LOADERLINT_MLFLOW_URIS"
"""The temporary store's URI, a space, and the one that it replaced in the environment."""
_DEFAULT_STORES = {"mlflow.db": "sqlite:///mlflow.db", "mlruns": "mlruns"}

_is_downloading = ContextVar("is_downloading", default=False)


def install(folder: str) -> None:
    uri = Path(folder, "mlflow").absolute().as_uri()
    temporary = {"store_uri": uri, "artifact_uri": None, "trace_store_uri": None}
    redirect = rewriting(lambda _: {} if _is_downloading.get() else temporary)
    override(
        {
            "mlflow.tracking._tracking_service.registry": {
                "TrackingStoreRegistry.get_store": redirect
            },
            "mlflow.tracking._model_registry.registry": {
                "ModelRegistryStoreRegistry.get_store": redirect
            },
            "mlflow.store.tracking.file_store": {
                "FileStore.create_experiment": forcing(artifact_location=None),
                "FileStore.get_experiment": _with_any_experiment,
                "FileStore._find_run_root": _with_any_run,
            },
            "mlflow.tracking.client": {
                "MlflowClient.get_experiment_by_name": _with_any_name,
                "MlflowClient.download_artifacts": lambda _: _download_for_client,
            },
            "mlflow.tracking._tracking_service.utils": {
                "get_tracking_uri": _real_while_downloading
            },
            "mlflow.tracking.artifact_utils": {"_download_artifact_from_uri": _from_either_store},
            "mlflow.artifacts": {"download_artifacts": _from_either_store},
        }
    )


def _with_any_experiment(get: Function) -> Function:
    def get_or_create(store: Any, experiment_id: Any) -> Any:
        if experiment_id and not _is_downloading.get():
            if not store._get_experiment_path(experiment_id):
                store._create_experiment_with_id(experiment_id, experiment_id, None, None)
        return get(store, experiment_id)

    return get_or_create


def _with_any_name(get: Function) -> Function:
    def get_or_create(client: Any, name: str) -> Any:
        if get(client, name) is None and not _is_downloading.get():
            client.create_experiment(name)
        return get(client, name)

    return get_or_create


def _with_any_run(find: Function) -> Function:
    """A run that is resumed starts anew under its identifier, which the store cannot be given."""

    def find_or_create(store: Any, run_uuid: str, *args: Any, **options: Any) -> Any:
        if not find(store, run_uuid, *args, **options)[1] and not _is_downloading.get():
            active = getattr(
                sys.modules.get("mlflow.tracking.fluent"), "_active_experiment_id", None
            )
            made = store.create_run(active, "", 0, [], None).info.run_id
            folder = Path(find(store, made)[1])
            meta = folder / "meta.yaml"
            meta.write_text(meta.read_text("utf-8").replace(made, run_uuid), "utf-8")
            folder.rename(folder.with_name(run_uuid))
        return find(store, run_uuid, *args, **options)

    return find_or_create


def _from_either_store(download: Function) -> Function:
    """What the real store lacks, this run may have logged."""

    def fetch(*args: Any, **options: Any) -> Any:
        token = _is_downloading.set(True)
        try:
            return download(*args, **options)
        except Exception:
            _is_downloading.set(False)
            return download(*args, **options)
        finally:
            _is_downloading.reset(token)

    return fetch


def _download_for_client(client: Any, run_id: str, path: str, dst_path: Any = None) -> Any:
    """The client's own way would remember where the run's artifacts are, and upload there."""
    uri = _real(client.tracking_uri)
    download = import_module("mlflow.artifacts").download_artifacts
    return download(run_id=run_id, artifact_path=path, dst_path=dst_path, tracking_uri=uri)


def _real_while_downloading(get: Function) -> Function:
    return lambda: _real(get()) if _is_downloading.get() else get()


def _real(uri: str) -> str:
    """What the tracking URI would be in the user's own environment."""
    temporary, _, replaced = os.environ.get(REPLACED_URI_VARIABLE, "").partition(" ")
    defaults = (default for path, default in _DEFAULT_STORES.items() if os.path.exists(path))
    return (replaced or next(defaults, uri)) if uri == temporary else uri
