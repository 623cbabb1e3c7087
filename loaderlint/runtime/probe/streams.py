"""Records the samples that each worker takes from a stream, to show repeats and losses."""

from __future__ import annotations

import sys
import time
from collections.abc import Iterator
from typing import Any

from .digests import describe
from .journal import Journal

_LEAST_SAMPLES, _MOST_SAMPLES = 8, 500


def _digests(sample: Any) -> dict[str, str]:
    return {each.path: each.digest for each in describe(sample) if each.digest}


def read_alone(seconds: float, fetcher: Any) -> tuple[list[dict[str, str]], int | None]:
    """The stream's first samples, and how many it has if there is time to count them."""
    deadline, samples, count = time.monotonic() + seconds, [], 0
    for count, sample in enumerate(fetcher.dataset, 1):
        if count <= _MOST_SAMPLES:
            samples.append(_digests(sample))
        if time.monotonic() > deadline and count >= _LEAST_SAMPLES:
            return samples, None
    return samples, count


def hook_fetcher(fetcher_class: Any, journal: Journal) -> None:
    """Only a worker's first pass is recorded."""
    get_worker_info = sys.modules["torch.utils.data"].get_worker_info
    fetch = fetcher_class.fetch
    noted: list[Any] = []
    samples: list[dict[str, str]] = []

    def noting(stream: Iterator[Any]) -> Iterator[Any]:
        for sample in stream:
            samples.append(_digests(sample))
            yield sample

    def noting_fetch(fetcher: Any, indices: Any) -> Any:
        if not noted and get_worker_info() is not None:
            noted.append(fetcher)
            fetcher.dataset_iter = noting(fetcher.dataset_iter)
        try:
            return fetch(fetcher, indices)
        finally:
            if samples:
                journal.write("streamed", samples=samples)
                samples.clear()

    fetcher_class.fetch = noting_fetch
