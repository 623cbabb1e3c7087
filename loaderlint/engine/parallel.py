"""Maps a function over files in forked workers, and outlives any of them."""

import contextlib
import multiprocessing
import signal
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from itertools import chain
from typing import Any, TypeVar

from loaderlint.engine.errors import UsageError

T = TypeVar("T")

_work: Callable[[str], Any]


def map_in_workers(
    work: Callable[[str], T], batches: list[list[str]], jobs: int, if_lost: Callable[[str], T]
) -> Iterator[T]:
    """Results in any order. A file whose worker dies even on its own gets `if_lost`."""
    global _work
    _work = work
    unfinished = yield from _attempt(batches, jobs)
    while unfinished:
        # One worker takes them in order, so the first that is left is the one that killed it.
        unfinished = yield from _attempt([[path] for path in unfinished], 1)
        if unfinished:
            yield if_lost(unfinished.pop(0))


def _attempt(batches: list[list[str]], jobs: int) -> Generator[Any, None, list[str]]:
    """Yields the results, and returns the files that a dying worker left without one."""
    finished = set()
    with contextlib.ExitStack() as stack:
        futures = {}
        try:
            pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("fork"), _start_worker)
            stack.callback(pool.shutdown, cancel_futures=True)
            stack.push(_end_workers_on_failure)
            with contextlib.suppress(BrokenProcessPool):
                for number, batch in enumerate(batches):
                    futures[pool.submit(_run_batch, batch)] = number
        except (OSError, NotImplementedError):
            # The system has no process or semaphore to give.
            _end_workers()
            yield from map(_work, chain(*batches))
            return []
        for future in as_completed(futures):
            if future.exception() is None or isinstance(future.exception(), UsageError):
                finished.add(futures[future])
                yield from future.result()
    return [
        path for number, batch in enumerate(batches) if number not in finished for path in batch
    ]


def _end_workers_on_failure(kind: type[BaseException] | None, *_: object) -> None:
    if kind:
        _end_workers()


def _end_workers() -> None:
    for process in multiprocessing.active_children():
        process.terminate()


def _start_worker() -> None:
    # The parent answers Ctrl-C.
    signal.signal(signal.SIGINT, signal.SIG_IGN)


def _run_batch(paths: Sequence[str]) -> list[Any]:
    return [_work(path) for path in paths]
