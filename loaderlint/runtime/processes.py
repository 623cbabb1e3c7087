"""Keeps track of every process that a run starts, measures them, and ends them."""

import contextlib
import os
import signal
import time
from collections.abc import Collection, Iterable
from typing import NamedTuple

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


class Footprint(NamedTuple):
    memory: int = 0
    """Private bytes, with those of the workers."""
    descriptors: int = 0

    @classmethod
    def of(cls, owners: Collection[int]) -> "Footprint":
        memory = descriptors = 0
        for pid in owners:
            with contextlib.suppress(psutil.Error):
                owner = psutil.Process(pid)
                workers = (w.pid for w in owner.children(recursive=True) if w.pid not in owners)
                memory += private_bytes(pid) + sum(private_bytes(w, alone=True) for w in workers)
                descriptors += owner.num_fds() if psutil.POSIX else 0
        return cls(memory, descriptors)


def private_bytes(pid: int, *, alone: bool = False) -> int:
    """Memory that no file backs. With `alone`, without what is still shared since a fork.

    The resident size will not do: it counts a mapped file, which the system can drop at any time.
    """
    try:
        process = psutil.Process(pid)
        if not psutil.LINUX:
            return int(process.memory_full_info().uss)
        return sum(
            region.pss
            if region.path.startswith("/dev/shm/")
            else min(region.anonymous, region.private_dirty if alone else region.anonymous)
            for region in process.memory_maps()
        )
    except (psutil.Error, OSError):
        return 0


def written_bytes(pid: int) -> int:
    """Memory that a worker has allocated, or copied by writing to it. Cheap to ask. 0 if gone."""
    if not psutil.LINUX:
        return private_bytes(pid)
    try:
        # psutil's sum of these counts mapped files in.
        with open(f"/proc/{pid}/smaps_rollup", encoding="ascii") as file:
            sizes = dict(line.split()[:2] for line in file)
        return min(int(sizes["Private_Dirty:"]), int(sizes["Anonymous:"])) << 10
    except (OSError, KeyError):
        return 0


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
