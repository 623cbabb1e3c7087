"""Runs one piece of work in a forked process while this one does something else."""

import contextlib
import marshal
import os
import threading
from collections.abc import Callable
from typing import Any, BinaryIO, Generic, Self, TypeVar, cast

T = TypeVar("T")


class Background(Generic[T]):
    """The result must be plain data. Work that is not done by a process is done by `result`."""

    def __init__(self, work: Callable[[], T], *, is_worth_it: bool) -> None:
        self._work = work
        self._child = 0
        self._pipe: BinaryIO | None = None
        if is_worth_it and hasattr(os, "fork") and threading.active_count() == 1:
            with contextlib.suppress(OSError):
                self._start()

    def result(self) -> T:
        try:
            return cast(T, marshal.loads(self._pipe.read() if self._pipe else b""))
        except EOFError:
            return self._work()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._pipe:
            self._pipe.close()
        if self._child:
            with contextlib.suppress(ChildProcessError):
                os.waitpid(self._child, 0)

    def _start(self) -> None:
        reading, writing = os.pipe()
        self._pipe = os.fdopen(reading, "rb")
        with open(writing, "wb") as out:
            self._child = os.fork()
            if self._child == 0:
                try:
                    self._pipe.close()
                    out.write(marshal.dumps(cast(Any, self._work())))
                    out.flush()
                finally:
                    os._exit(0)
