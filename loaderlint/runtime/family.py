"""Keeps track of every process that a run starts, and ends them."""

import contextlib
import os
import signal
import time
from collections.abc import Iterable

import psutil

# They remove semaphores and shared memory, and exit by themselves when the rest have gone.
_CLEANERS = (".resource_tracker import main", "torch_shm_manager")
_PATIENCE = 2.0
_SHARED_MEMORY = "/dev/shm"
# torch and OpenMP name their files there after the process.
_BY_PID = ("torch", "__KMP_REGISTERED_LIB")


class Family:
    """A child may leave its group or outlive its parent, so groups and descent are both used."""

    def __init__(self) -> None:
        self._known: dict[int, psutil.Process | None] = {}
        self._groups: set[int] = set()
        self._earlier_shared = _shared_files()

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
        return list(filter(_is_alive, found.values()))

    def end(self) -> None:
        """Kill every member, and remove the shared memory that they would have."""
        members = self._freeze()
        mapped = {path for process in members for path in _mapped_files(process)}
        for process in members:
            with contextlib.suppress(psutil.Error):
                if not is_cleaner(process):
                    process.kill()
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
        own = tuple(f"{_SHARED_MEMORY}/{name}_{pid}_" for name in _BY_PID for pid in self._known)
        for path in _shared_files() - self._earlier_shared:
            if path in mapped or path.startswith(own):
                with contextlib.suppress(OSError):
                    os.unlink(path)

    def _freeze(self) -> list[psutil.Process]:
        """Stop them all first, so that none starts a child or reports the death of another."""
        frozen: dict[int, psutil.Process] = {}
        while running := [process for process in self.alive() if process.pid not in frozen]:
            self.adopt(process.pid for process in running)
            for process in running:
                frozen[process.pid] = process
                with contextlib.suppress(psutil.Error):
                    if not is_cleaner(process):
                        process.suspend()
        return list(frozen.values())


def _shared_files() -> set[str]:
    with contextlib.suppress(OSError):
        return {f"{_SHARED_MEMORY}/{name}" for name in os.listdir(_SHARED_MEMORY)}
    return set()


def _mapped_files(process: psutil.Process) -> set[str]:
    # psutil's `memory_maps` would also count every page, which takes far longer.
    with contextlib.suppress(OSError), open(f"/proc/{process.pid}/maps", "rb") as file:
        return {os.fsdecode(line.rstrip(b"\n").split(maxsplit=5)[-1]) for line in file}
    return set()


def _is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.Error:
        return False


def is_cleaner(process: psutil.Process) -> bool:
    try:
        return any(name in word for word in process.cmdline() for name in _CLEANERS)
    except psutil.Error:
        return False


def _await_exit(processes: list[psutil.Process]) -> None:
    deadline = time.monotonic() + _PATIENCE
    while any(map(_is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.005)
