"""The classes, dtypes and sizes that a run showed of a loader, as the profile's JSON has them."""

from typing import Any

from loaderlint.runtime.observed.records import Event, Observed
from loaderlint.runtime.recording import Place
from loaderlint.runtime.wording import place_as_json


def data_as_json(loader: Observed) -> dict[str, Any]:
    facts = loader.facts
    return {
        "loader_class": facts["class"],
        "batch_size": facts["batch_size"],
        "samplers": facts["samplers"],
        "collate": facts["collate"],
        "dataset": _dataset_as_json(facts["dataset"]) | {"length": facts["length"]},
        "sample": loader.sample,
        "batch": loader.batch,
    }


def _dataset_as_json(dataset: Event) -> dict[str, Any]:
    return dataset | {
        "method": dataset["method"] and place_as_json(Place(*dataset["method"])),
        "datasets": list(map(_dataset_as_json, dataset["datasets"])),
    }
