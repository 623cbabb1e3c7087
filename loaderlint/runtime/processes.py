"""Measures the memory and open files of a run's processes."""

import contextlib
from collections.abc import Collection
from typing import NamedTuple

import psutil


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
