"""Reads chosen batches of a loader directly: in a worker, if the program would."""

from __future__ import annotations

import contextlib
import copy
import inspect
import json
import os
import stat
import sys
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from . import contents, digests, frames, seeding, streams
from .digests import Field
from .passes import is_stream
from .selection import Chosen, choose, integers
from .value_store import ValueStore


def read(
    loader: Any, count: int, store: ValueStore, *, rounds: int, in_worker: bool
) -> dict[str, Any]:
    """The second round repeats the first one's random numbers. The third has others."""
    with seeding.preserved():
        chosen = choose(loader, count)
        job = partial(_read_rounds, chosen, rounds, store)
        if in_worker:
            positions = _file_positions()
            (reading,) = _in_workers(loader, job, 1, through_loader=True)
            is_shared = loader.num_workers > 1
            reading["shared_files"] = _moved(positions) if is_shared else []
        else:
            reading = job(_Fetcher(loader, through_loader=True))
    is_batched = loader.batch_sampler is not None
    reading["batches"] = [
        {
            "parts": parts,
            "indices": digests.of_indices(each),
            "size": len(each) if is_batched else 1,
            "samples": integers(each, is_batched) if is_batched else [],
        }
        for parts, each in chosen
    ]
    reading["length"] = len(loader.dataset) if hasattr(loader.dataset, "__len__") else None
    return dict(reading)


def inspect_workers(loader: Any, seconds: float) -> dict[str, Any]:
    """Finds the generators that give the same numbers in two workers, in two epochs or as another.

    Of a stream it also reads what one worker alone gives, which is what the stream really holds.
    """
    positions = _file_positions()
    with seeding.preserved():
        job = partial(_draw, [] if is_stream(loader) else choose(loader, 1))
        epochs = range(1 if loader.persistent_workers else 2)
        count = min(2, loader.num_workers)
        workers = [each for epoch in epochs for each in _in_workers(loader, job, count, epoch)]
        _moved(positions)
        read_alone = partial(streams.read_alone, seconds)
        alone: Any = _in_workers(loader, read_alone, 1)[0] if is_stream(loader) else ([], None)
    _moved(positions)
    numbers = [each for drawn in workers for each in drawn.values()]
    repeated = {name for drawn in workers for name in drawn if numbers.count(drawn[name]) > 1}
    return {"repeated": sorted(repeated), "alone": alone}


class _Fetcher:
    def __init__(self, loader: Any, *, through_loader: bool = False) -> None:
        self.dataset, self.collate = loader.dataset, loader.collate_fn
        self.error = ""
        self._is_batched = loader.batch_sampler is not None
        is_usable = through_loader and self._is_batched and _makes_own_batches(loader)
        self._loader = _without_workers(loader) if is_usable else None
        # What such a loader does with a batch may be impossible in a worker, as using a GPU is.
        self._is_on_trial = bool(loader.num_workers)
        self._has_own_iter = _has_own_iter(loader)

    @property
    def is_faithful(self) -> bool:
        """It gives what the loader would, and does not bypass the user's `__iter__`."""
        return self._loader is not None or not self._has_own_iter

    def describe(self, indices: Any, seed: int, store: ValueStore | None = None) -> list[Field]:
        seeding.seed_now(seed)
        try:
            return digests.describe(self._fetch(indices, seed), store)
        except Exception as error:
            self.error = self.error or message(error)
            return digests.failure(error)

    def first_sample(self, indices: Any) -> list[Field]:
        return self.describe(list(indices)[:1] if self._is_batched else indices, 0)

    def _fetch(self, indices: Any, seed: int) -> Any:
        torch = sys.modules["torch"]
        if self._loader is not None:
            # A loader with an `__iter__` of its own may never call `__getitem__`.
            given = _Given(indices, seed)
            batcher = torch.utils.data.BatchSampler(given, len(given), False)
            vars(self._loader).update(sampler=given, batch_sampler=batcher)
            vars(self._loader).update(generator=torch.Generator())
            try:
                batch = next(iter(self._loader))
            except Exception:
                if given.is_used and not self._is_on_trial:
                    raise
            else:
                if given.is_used:
                    self._is_on_trial = False
                    return batch
            self._loader = None
            seeding.seed_now(seed)
        fetcher = torch.utils.data._utils.fetch._MapDatasetFetcher
        return fetcher(self.dataset, self._is_batched, self.collate, False).fetch(indices)


def _has_own_iter(loader: Any) -> bool:
    code = getattr(inspect.unwrap(type(loader).__iter__), "__code__", None)
    return code is not None and frames.is_users(code.co_filename)


def _makes_own_batches(loader: Any) -> bool:
    """With the user's `__iter__`, and from no iterator that it keeps going."""
    keeps_iterator = any(
        hasattr(type(value), "__next__") and name != "_iterator"
        for name, value in vars(loader).items()
    )
    return _has_own_iter(loader) and not keeps_iterator


def _without_workers(loader: Any) -> Any:
    alone = copy.copy(loader)
    vars(alone).update(num_workers=0, persistent_workers=False, prefetch_factor=None, timeout=0)
    vars(alone).update(pin_memory=False, _iterator=None)
    # A spawned worker need not be sent what is replaced for each batch.
    vars(alone).update(sampler=None, batch_sampler=None, generator=None)
    return alone


class _Given:
    """A sampler that knows whether it was asked."""

    def __init__(self, indices: Any, seed: int) -> None:
        self._indices: list[Any] = list(indices)
        self._seed = seed
        self.is_used = False

    def __len__(self) -> int:
        return len(self._indices)

    def __iter__(self) -> Iterator[Any]:
        self.is_used = True
        seeding.seed_now(self._seed)
        return iter(self._indices)


def _read_rounds(
    chosen: list[Chosen], rounds: int, store: ValueStore, fetcher: _Fetcher
) -> dict[str, Any]:
    def read_all(seed: int) -> list[list[Field]]:
        return [fetcher.describe(each.indices, seed + n, store) for n, each in enumerate(chosen)]

    results = []
    with seeding.preserved(contents.generators(fetcher.dataset, fetcher.collate).values()):
        first = fetcher.first_sample(chosen[0].indices) if rounds > 2 and chosen else []
        # Found again, as a dataset may make its generator on first use.
        own = contents.generators(fetcher.dataset, fetcher.collate).values()
        for number in range(rounds):
            with seeding.preserved(own if number == 0 else ()):
                results.append(read_all(1 if number < 2 else 1 + len(chosen)))
    return {
        "first_sample": first,
        "rounds": results,
        "error": fetcher.error,
        "is_faithful": fetcher.is_faithful,
    }


def _draw(chosen: list[Chosen], fetcher: _Fetcher) -> dict[str, str]:
    """For each generator that reading draws from, its next numbers after that."""

    def upcoming() -> dict[str, str]:
        own = contents.generators(fetcher.dataset, fetcher.collate)
        shared = seeding.global_generators()
        own = {name: each for name, each in own.items() if each is not shared["torch"]}
        return {name: seeding.upcoming(each) for name, each in {**shared, **own}.items()}

    before = upcoming()
    with contextlib.suppress(Exception):
        for each in chosen[:8]:
            fetcher._fetch(each.indices, 0)
        if not chosen:
            stream = iter(fetcher.dataset)
            for _ in range(8):
                next(stream)
    return {name: numbers for name, numbers in upcoming().items() if numbers != before.get(name)}


class _Errand:
    """A dataset whose every item is the result of a job, done in a worker like the loader's own."""

    def __init__(
        self, fetcher: _Fetcher, init: Any, job: Callable[[_Fetcher], Any], count: int
    ) -> None:
        self._fetcher, self._init, self._job, self._count = fetcher, init, job, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, _: int) -> str:
        worker = sys.modules["torch.utils.data"].get_worker_info()
        object.__setattr__(worker, "dataset", self._fetcher.dataset)
        try:
            if self._init:
                self._init(worker.id)
            return json.dumps([self._job(self._fetcher), None])
        except Exception as error:
            # Raised here, it would leave these workers running.
            return json.dumps([None, message(error)])


def _in_workers(
    loader: Any,
    job: Callable[[_Fetcher], Any],
    count: int,
    seed: int = 0,
    *,
    through_loader: bool = False,
) -> list[Any]:
    torch = sys.modules["torch"]
    results = torch.utils.data.DataLoader(
        _Errand(_Fetcher(loader, through_loader=through_loader), loader.worker_init_fn, job, count),
        batch_size=None,
        num_workers=count,
        multiprocessing_context=loader.multiprocessing_context,
        generator=torch.Generator().manual_seed(seed),
    )
    answers = [json.loads(each) for each in results]
    for _, error in answers:
        if error:
            raise RuntimeError(f"in a worker, {error}")
    return [result for result, _ in answers]


def message(error: Exception) -> str:
    """A worker's error has its traceback in its message."""
    return f"{type(error).__name__}: {error}".strip().splitlines()[-1]


def _file_positions() -> dict[int, int]:
    """Of the regular files that this process has open for reading."""
    positions = {}
    with contextlib.suppress(OSError, ImportError):
        import fcntl

        for descriptor in map(int, os.listdir("/dev/fd")):
            with contextlib.suppress(OSError):
                is_read = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE != os.O_WRONLY
                if descriptor > 2 and is_read and stat.S_ISREG(os.fstat(descriptor).st_mode):
                    positions[descriptor] = os.lseek(descriptor, 0, os.SEEK_CUR)
    return positions


def _moved(positions: dict[int, int]) -> list[str]:
    """The files whose position a worker has moved for this process too. It is put back."""
    moved = []
    for descriptor, now in _file_positions().items():
        if positions.get(descriptor, now) != now:
            os.lseek(descriptor, positions[descriptor], os.SEEK_SET)
            moved.append(os.path.basename(os.path.realpath(f"/dev/fd/{descriptor}")))
    return moved
