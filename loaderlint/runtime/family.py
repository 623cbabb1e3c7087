"""Keeps track of every process that a run starts, and ends them."""

import contextlib
import os
import signal
import time
from collections.abc import Iterable

import psutil

# They remove semaphores and shared memory, and exit by themselves when the rest have gone.
_CLEANERS = ("multiprocessing.resource_tracker", "torch_shm_manager")
_PATIENCE = 2.0


class Family:
    """A child may leave its group or outlive its parent, so groups and descent are both used."""

    def __init__(self) -> None:
        self._known: dict[int, psutil.Process | None] = {}
        self._groups: set[int] = set()

    def adopt(self, pids: Iterable[int]) -> None:
        for pid in pids:
            if pid not in self._known:
                self._known[pid] = None
                with contextlib.suppress(psutil.Error, ProcessLookupError):
                    self._known[pid] = psutil.Process(pid)
                    if hasattr(os, "getpgid") and os.getpgid(pid) == pid:
                        self._groups.add(pid)

    def alive(self) -> list[psutil.Process]:
        """Parents come before their children."""
        found: dict[int, psutil.Process] = {}
        for process in filter(None, self._known.values()):
            if process.pid not in found and _is_alive(process):
                found[process.pid] = process
                with contextlib.suppress(psutil.Error):
                    found.update((child.pid, child) for child in process.children(recursive=True))
        return list(found.values())

    def end(self) -> None:
        try:
            self._end()
        except KeyboardInterrupt:
            # A second Ctrl-C must not leave processes behind.
            self.end()
            raise

    def _end(self) -> None:
        members = self.alive()
        doomed = [process for process in members if not _is_cleaner(process)]
        # All are frozen first, so that none reports the death of another.
        for action in (psutil.Process.suspend, psutil.Process.kill):
            for process in doomed:
                with contextlib.suppress(psutil.Error):
                    action(process)
        _await_exit(members)
        for process in members:
            with contextlib.suppress(psutil.Error):
                process.kill()
        for group in self._groups:
            leader = self._known[group]
            is_reused = psutil.pid_exists(group) and not (leader and leader.is_running())
            with contextlib.suppress(OSError):
                if not is_reused:
                    os.killpg(group, signal.SIGKILL)
        _await_exit(members)


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def _is_cleaner(process: psutil.Process) -> bool:
    try:
        return any(name in word for word in process.cmdline() for name in _CLEANERS)
    except psutil.Error:
        return False


def _await_exit(processes: list[psutil.Process]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)
