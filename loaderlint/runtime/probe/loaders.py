"""Hooks `DataLoader`, its subclasses and its workers."""

from __future__ import annotations

import itertools
import sys
from functools import partial, wraps
from typing import Any

from .plan import BATCH
from .recorder import Recorder, is_worker


class TimedIterator:
    """Stands in for a loader's iterator."""

    def __init__(self, recorder: Recorder, number: int, iterator: Any) -> None:
        vars(self).update(_recorder=recorder, _number=number, _inner=iterator)

    def __iter__(self) -> TimedIterator:
        return self

    def __next__(self) -> Any:
        if self._recorder.is_nested():
            return next(self._inner)
        return self._recorder.timed(self._number, BATCH, self._inner.__next__)

    def __len__(self) -> int:
        return len(self._inner)

    def __bool__(self) -> bool:
        return bool(self._inner)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._inner, name, value)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._inner)


def install(recorder: Recorder, module: Any) -> None:
    """`module` is `torch.utils.data.dataloader`."""
    loader_class = module.DataLoader
    _hook_init(recorder, loader_class)
    _hook_subclasses(recorder, loader_class)
    _hook_workers(recorder, module._MultiProcessingDataLoaderIter)
    _hook_cycle(recorder, loader_class)
    if recorder.plan.lines:
        for fetcher in module._utils.fetch._BaseDatasetFetcher.__subclasses__():
            _hook_fetch(recorder, fetcher)


def _hook_init(recorder: Recorder, loader_class: Any) -> None:
    init = loader_class.__init__

    @wraps(init)
    def noting_init(loader: Any, *args: Any, **options: Any) -> None:
        init(loader, *args, **options)
        place = recorder.sites.note_built(loader, sys._getframe(1))
        if not recorder.is_nested():
            recorder.number(place)
            if recorder.plan.workers is not None:
                _set_workers(loader, recorder.plan.workers)

    loader_class.__init__ = noting_init


def _set_workers(loader: Any, workers: int) -> None:
    # Through `vars`, as a loader refuses some assignments once it is built.
    vars(loader).update(
        num_workers=workers, prefetch_factor=(loader.prefetch_factor or 2) if workers else None
    )
    if not workers:
        vars(loader).update(persistent_workers=False, timeout=0)


def _hook_subclasses(recorder: Recorder, loader_class: Any) -> None:
    def hook_iter(cls: Any) -> None:
        start = cls.__iter__
        if hasattr(start, "is_timed"):
            return

        @wraps(start)
        def timed_iter(loader: Any) -> Any:
            if recorder.is_nested():
                return start(loader)
            return TimedIterator(recorder, *recorder.start_pass(loader, partial(start, loader)))

        vars(timed_iter)["is_timed"] = True
        cls.__iter__ = timed_iter

    def init_subclass(cls: Any, /, **options: Any) -> None:
        super(loader_class, cls).__init_subclass__(**options)
        hook_iter(cls)

    loader_class.__init_subclass__ = classmethod(init_subclass)
    pending = [loader_class]
    while pending:
        hook_iter(pending[0])
        pending = pending[1:] + pending[0].__subclasses__()


def _hook_workers(recorder: Recorder, iterator_class: Any) -> None:
    init = iterator_class.__init__

    @wraps(init)
    def noting_init(iterator: Any, loader: Any, *args: Any, **options: Any) -> None:
        init(iterator, loader, *args, **options)
        context = loader.multiprocessing_context
        recorder.journal.write(
            "workers",
            loader=recorder.thread.waiting_for,
            pids=[worker.pid for worker in iterator._workers],
            start_method=context and context.get_start_method(),
        )

    iterator_class.__init__ = noting_init


def _hook_cycle(recorder: Recorder, loader_class: Any) -> None:
    """After one pass `itertools.cycle` replays batches without asking the loader. They count."""
    real: Any = itertools.cycle

    class cycle(real):  # type: ignore[misc]
        def __new__(cls, iterable: Any) -> Any:
            if isinstance(iterable, loader_class) and not recorder.is_nested():
                started = recorder.start_pass(iterable, partial(real, iterable))
                return TimedIterator(recorder, *started)
            if type(iterable) is TimedIterator:
                return TimedIterator(recorder, iterable._number, real(iterable))
            return real.__new__(cls, iterable)

    cycle.__module__, cycle.__qualname__ = "itertools", "cycle"
    vars(itertools)["cycle"] = cycle
    # `from itertools import cycle` usually comes before `import torch`.
    for module in list(sys.modules.values()):
        namespace = getattr(module, "__dict__", {})
        if namespace.get("cycle") is real:
            namespace["cycle"] = cycle


def _hook_fetch(recorder: Recorder, fetcher_class: Any) -> None:
    fetch = fetcher_class.fetch

    def sampled_fetch(fetcher: Any, indices: Any) -> Any:
        recorder.sampler.start(None)
        try:
            return fetch(fetcher, indices)
        finally:
            recorder.sampler.stop()
            recorder.sampler.flush_if_due(recorder.journal)

    def either_fetch(fetcher: Any, indices: Any) -> Any:
        return (sampled_fetch if is_worker() else fetch)(fetcher, indices)

    fetcher_class.fetch = either_fetch
