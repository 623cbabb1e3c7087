"""Answers for the Hugging Face Hub when a program would change something on it. Reads get there."""

from __future__ import annotations

import contextlib
import inspect
from concurrent.futures import Future
from importlib import import_module
from typing import Any

from .imports import after_import
from .overrides import Function, answering, apply, arguments_of, override, skipped

# `HfApi` gains methods with each release, and starts their names with what they do.
_WRITING_VERBS = (
    *("add", "batch", "change", "comment", "copy", "create", "delete", "duplicate", "edit"),
    *("hide", "merge", "move", "pause", "permanently", "preupload", "rename", "request"),
    *("restart", "set", "super", "update", "upload"),
)
_NO_COMMIT = "0" * 40
_EMPTY_CARD = "---\n{}\n---\n"

_created: set[str] = set()


def install() -> None:
    after_import("huggingface_hub.hf_api", _override_api)
    # These read the repository between their writes, and it may not be there.
    push = answering(_commit)
    override(
        {
            "datasets.arrow_dataset": {"Dataset.push_to_hub": push},
            "datasets.iterable_dataset": {"IterableDataset.push_to_hub": push},
            "datasets.dataset_dict": {
                "DatasetDict.push_to_hub": push,
                "IterableDatasetDict.push_to_hub": push,
            },
            "huggingface_hub.repocard": {
                "RepoCard.load": _load_card,
                "RepoCard.push_to_hub": push,
                "metadata_update": push,
            },
            "huggingface_hub.repository": {"Repository.git_push": skipped},
            "huggingface_hub._login": {"login": _without_prompt},
        }
    )


def _override_api(module: Any) -> None:
    names = (name for name in vars(module.HfApi) if name.partition("_")[0] in _WRITING_VERBS)
    apply({f"HfApi.{name}": _pretend for name in names}, module)


def _pretend(method: Function) -> Function:
    def pretend(*args: Any, **options: Any) -> Any:
        given = arguments_of(method, args, options)
        result = _result(str(inspect.signature(method).return_annotation), given)
        if not given.get("run_as_future"):
            return result
        future: Future[Any] = Future()
        future.set_result(result)
        return future

    return pretend


def _result(annotation: str, given: dict[str, Any]) -> Any:
    if "CommitInfo" in annotation:
        return _commit(given)
    if "RepoUrl" in annotation and "repo_id" in given:
        return _repository(given)
    if annotation in ("None", str(inspect.Signature.empty)):
        return None
    from unittest.mock import MagicMock

    return MagicMock()


def _repository(given: dict[str, Any]) -> Any:
    name = given["repo_id"]
    if "/" not in name:
        owner = "user"
        with contextlib.suppress(Exception):
            owner = given["self"].whoami(given.get("token"))["name"]
        name = f"{owner}/{name}"
    _created.update((name, given["repo_id"]))
    return _api().RepoUrl(_url(name, given.get("repo_type")))


def _commit(given: dict[str, Any]) -> Any:
    url = _url(given.get("repo_id", "repository"), given.get("repo_type"))
    return _api().CommitInfo(
        commit_url=f"{url}/commit/{_NO_COMMIT}",
        commit_message=given.get("commit_message") or "",
        commit_description=given.get("commit_description") or "",
        oid=_NO_COMMIT,
        pr_url=f"{url}/discussions/1" if given.get("create_pr") else None,
    )


def _url(name: str, kind: str | None) -> str:
    prefix = "" if kind in (None, "model") else f"{kind}s/"
    return f"{_api().HfApi().endpoint}/{prefix}{'/'.join(['user', *name.split('/')][-2:])}"


def _api() -> Any:
    return import_module("huggingface_hub.hf_api")


def _load_card(load: Function) -> Function:
    """transformers reads the card of a repository that it has just created."""

    def load_or_make(cls: Any, repo_id_or_path: Any, *args: Any, **options: Any) -> Any:
        try:
            return load(cls, repo_id_or_path, *args, **options)
        except Exception:
            if repo_id_or_path not in _created:
                raise
            return cls(_EMPTY_CARD)

    return load_or_make


def _without_prompt(login: Function) -> Function:
    """A token is still taken, as downloads may need it. It is kept from git's credential store."""

    def log_in(token: str | None = None, *_: Any, **__: Any) -> None:
        if token:
            login(token)

    return log_in
