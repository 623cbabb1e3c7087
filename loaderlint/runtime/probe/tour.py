"""Follows each loader through a tour: where it was built, its passes and its direct readings."""

from __future__ import annotations

import contextlib
import os
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from functools import partial
from itertools import takewhile
from types import FrameType
from typing import Any

from . import contents, digests, frames, passes, readings, seeding
from .custom_loaders import CustomLoader
from .journal import Journal
from .passes import Pass, Precedent
from .plan import Tour
from .rounds import PROGRESS
from .value_store import ValueStore

_KEY = "_loaderlint_key"
_MOST_USES = 4


class _Visit:
    """The loaders that one chain of calls builds around one dataset, and frameworks' copies."""

    def __init__(self, key: str, role: str, loader: Any, write: Callable[..., None]) -> None:
        self.key, self.role = key, role
        self.write = partial(write, key=key)
        self.unfinished: Any = None if isinstance(loader, CustomLoader) else loader
        """The loader, while there is something to read from it when the run ends."""
        self.passes = 0
        self.starters: set[frames.Stack] = set()
        try:
            self.dataset: Callable[[], Any] = weakref.ref(loader.dataset)
        except TypeError:
            self.dataset = partial(lambda held: held, loader.dataset)


class Guide:
    """A role is the chain of calls that builds a loader, named so that a fix does not change it."""

    def __init__(self, tour: Tour, journal: Journal) -> None:
        self.rank = 0
        self._tour = tour
        self._journal = journal
        self._visits: dict[str, _Visit] = {}
        self._roles: dict[tuple[frames.Stack, str], str] = {}
        self._counts: Counter[str] = Counter()
        self._store = ValueStore(tour.values)
        self._passes = 0
        PROGRESS.on_skip = partial(self._write, "skipped")

    def _write(self, what: str, **facts: Any) -> None:
        self._journal.write("tour", what=what, **facts)

    def note_built(self, loader: Any, builder: FrameType) -> _Visit:
        is_custom = isinstance(loader, CustomLoader)
        stack = loader.stack if is_custom else frames.users_stack(builder)
        is_copy = not frames.is_users(builder.f_code.co_filename)
        # Transformers builds its training and evaluation loaders below one line of the user's.
        route = "" if is_custom else _library_calls(builder)
        for visit in reversed(self._visits.values()):
            is_alike = is_copy or visit.role == self._roles.get((stack, route))
            if is_alike and visit.dataset() is loader.dataset:
                break
        else:
            visit = self._add(loader, stack, route)
        vars(loader)[_KEY] = visit.key
        return visit

    def _add(self, loader: Any, stack: frames.Stack, route: str) -> _Visit:
        if (stack, route) not in self._roles:
            calls = "<".join(f"{os.path.basename(path)}:{name}" for path, _, name in stack)
            self._roles[stack, route] = self._numbered(calls)
        role = self._roles[stack, route]
        key = self._numbered(role)
        visit = self._visits[key] = _Visit(key, role, loader, self._write)
        PROGRESS.built += 1
        generators = seeding.global_generators().values()
        visit.write(
            "built",
            role=role,
            stack=stack,
            dataset=type(loader.dataset).__name__,
            is_stream=passes.is_stream(loader),
            is_custom=isinstance(loader, CustomLoader),
            code=_code_of(loader),
            random_state=digests.of_indices([seeding.upcoming(each) for each in generators]),
        )
        return visit

    def _numbered(self, name: str) -> str:
        self._counts[name] += 1
        return f"{name}#{self._counts[name]}"

    def _visit_of(self, loader: Any) -> _Visit:
        visit = self._visits.get(key_of(loader))
        return visit or self.note_built(loader, sys._getframe())

    def length_of(self, key: str, length: int) -> int:
        visit = self._visits.get(key)
        is_abridged = self._tour.is_abridged and not (visit and visit.role in self._tour.whole)
        return passes.abridged_length(length, self._tour.spread) if is_abridged else length

    def prepare(self, loader: Any) -> None:
        """Read it before its first two passes and before each new use, in the state it has then."""
        visit = self._visit_of(loader)
        if isinstance(loader, CustomLoader):
            return
        starter = frames.users_stack(sys._getframe())
        is_new_use = starter not in visit.starters and len(visit.starters) < _MOST_USES
        visit.starters.add(starter)
        if not self._tour.is_abridged or (visit.passes > 1 and not is_new_use):
            return
        if not passes.is_stream(loader):
            visit.unfinished = None
            self._read(visit, loader, [bool(loader.num_workers)], is_again=visit.passes > 0)
        if not visit.passes:
            self._inspect(visit, loader)

    def _inspect(self, visit: _Visit, loader: Any) -> None:
        if self._tour.inspects and loader.num_workers:
            with contextlib.suppress(Exception):
                visit.write(
                    "inspected", **readings.inspect_workers(loader, self._tour.stream_seconds)
                )

    def _read(
        self, visit: _Visit, loader: Any, ways: list[bool], *, is_again: bool = False
    ) -> None:
        """Each of `ways` says whether to read in a worker."""
        rounds = 1 if is_again else 3 if self._tour.inspects else 2
        visit.write("busy")
        for in_worker in ways:
            try:
                count = self._tour.read_batches
                reading = readings.read(
                    loader, count, self._store, rounds=rounds, in_worker=in_worker
                )
                break
            except Exception as error:
                reading = {"error": readings.message(error)}
        visit.write("reading", code=_code_of(loader), **reading)

    def begin(self, loader: Any, start: Callable[[Any], Any]) -> Pass:
        visit = self._visit_of(loader)
        number, visit.passes = visit.passes, visit.passes + 1
        write = partial(visit.write, number=number)
        # A fix keeps a loader's key. After a rewrite, only the order of the passes is known.
        names = f"{self.rank}/{visit.key}/{number}", f"{self.rank}/{self._passes}"
        self._passes += 1
        found = next(filter(None, map(self._tour.precedents.get, names)), None)
        precedent = Precedent(**found) if found else None
        toured = Pass(
            loader,
            visit.role,
            self._tour,
            write,
            number=number,
            store=self._store,
            precedent=precedent,
        )
        PROGRESS.begun.append(visit.role)
        with toured.active():
            toured.iterator = start(loader)
        return toured

    def note_workers(self, pids: list[int]) -> None:
        if passes.THREAD.active is not None:
            passes.THREAD.active.write("workers", pids=pids)

    def finish(self) -> None:
        """Read the loaders that the program has not drawn from, and give a stream a second pass."""
        for visit in list(self._visits.values()):
            loader, visit.unfinished = visit.unfinished, None
            if loader is None:
                continue
            if not (self._tour.is_abridged and visit.passes):
                self._inspect(visit, loader)
            if passes.is_stream(loader):
                self._follow(visit, loader)
            else:
                # As the interpreter shuts down, a worker may no longer start.
                ways = [True, False] if loader.num_workers else [False]
                self._read(visit, loader, ways)

    def _follow(self, visit: _Visit, loader: Any) -> None:
        try:
            while visit.passes < 2:
                seeding.seed_now(visit.passes)
                self.begin(loader, iter).follow()
        except Exception as error:
            visit.write("failed", error=readings.message(error))


def _library_calls(builder: FrameType) -> str:
    """The functions between the user's code and a loader that a library builds."""
    codes = (frame.f_code for frame in frames.outwards(builder))
    inner = takewhile(lambda code: not frames.is_users(code.co_filename), codes)
    return "<".join(code.co_name for code in inner)


def key_of(loader: Any) -> str:
    return str(vars(loader).get(_KEY, ""))


def _code_of(loader: Any) -> list[str]:
    held = ("dataset", "collate_fn", "worker_init_fn", "sampler", "batch_sampler")
    return contents.code_names(*(getattr(loader, name, None) for name in held))
