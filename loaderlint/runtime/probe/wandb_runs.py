"""Disables Weights & Biases, and stands in for what a program needs back from it."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from typing import Any

from .overrides import Function, answering, forcing, override, skipped

_SWEEP_ID = "disabled"
# What `wandb.Api` returns is live, whatever the mode.
_ARTIFACT_CHANGES = ("Artifact.delete", "Artifact.link", "Artifact.save", "Artifact.unlink")
_RUN_CHANGES = ("File.delete", "Run.delete", "Run.log_artifact", "Run.update", "Run.upload_file")


def install() -> None:
    sweep = _Sweep()
    override(
        {
            "wandb": {
                "init": sweep.disable_runs,
                "login": answering(_keep_key),
                "sweep": answering(sweep.create),
                "agent": answering(sweep.run_once),
                **dict.fromkeys(_ARTIFACT_CHANGES, skipped),
            },
            "wandb.apis.public": dict.fromkeys(_RUN_CHANGES, skipped),
        }
    )


class _Sweep:
    """A sweep of one run, in which each parameter has its first value."""

    def __init__(self) -> None:
        self._created: dict[str, Any] = {}
        self._current: dict[str, Any] = {}

    def create(self, given: dict[str, Any]) -> str:
        sweep = given["sweep"]
        self._created = _first_value(sweep() if callable(sweep) else sweep) or {}
        return _SWEEP_ID

    def run_once(self, given: dict[str, Any]) -> None:
        self._current = self._created
        try:
            if given.get("function"):
                given["function"]()
        finally:
            self._current = {}

    def disable_runs(self, init: Function) -> Function:
        disabled = forcing(mode="disabled")(init)

        def start(*args: Any, **options: Any) -> Any:
            run = disabled(*args, **options)
            if self._current:
                run.config.update(self._current, allow_val_change=True)
            _fetch_artifacts(run, options)
            return run

        return start


def _first_value(parameter: Mapping[str, Any]) -> Any:
    if "parameters" in parameter:
        return {name: _first_value(each) for name, each in parameter["parameters"].items()}
    if "values" in parameter:
        return parameter["values"][0]
    return next((parameter[key] for key in ("value", "min", "mu") if key in parameter), None)


def _keep_key(given: dict[str, Any]) -> bool:
    """Downloads need it."""
    for name, variable in (("key", "WANDB_API_KEY"), ("host", "WANDB_BASE_URL")):
        if given.get(name):
            os.environ[variable] = given[name]
    return True


def _fetch_artifacts(run: Any, options: Mapping[str, Any]) -> None:
    """A disabled run's `use_artifact` returns None. The public API reads, and records nothing."""
    wandb: Any = sys.modules["wandb"]
    scope = {name: options[name] for name in ("entity", "project") if options.get(name)}

    def use_artifact(artifact_or_name: Any, type: str | None = None, *_: Any, **__: Any) -> Any:
        if not isinstance(artifact_or_name, str):
            return artifact_or_name
        return wandb.Api(scope).artifact(artifact_or_name, type)

    run.use_artifact = wandb.use_artifact = use_artifact
