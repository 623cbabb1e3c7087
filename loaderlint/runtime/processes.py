"""Measures the memory and open files of a run's processes."""

import contextlib
import ctypes
import os
from collections.abc import Collection
from typing import NamedTuple

import psutil

_LIBPROC = "/usr/lib/libproc.dylib"


class Footprint(NamedTuple):
    memory: int = 0
    """Private bytes, with those of the workers. 0 means unmeasured: a part could not be read."""
    descriptors: int = 0

    @classmethod
    def of(cls, owners: Collection[int]) -> "Footprint":
        parts, descriptors = [], 0
        for pid in owners:
            parts.append(private_bytes(pid))
            with contextlib.suppress(psutil.Error):
                owner = psutil.Process(pid)
                workers = (w.pid for w in owner.children(recursive=True) if w.pid not in owners)
                parts += (private_bytes(worker, alone=True) for worker in workers)
                descriptors += owner.num_fds() if psutil.POSIX else 0
        return cls(0 if None in parts else sum(filter(None, parts)), descriptors)


def private_bytes(pid: int, *, alone: bool = False) -> int | None:
    """Memory that no file backs. With `alone`, without what is still shared since a fork.

    The resident size will not do: it counts a mapped file, which the system can drop at any time.
    0 if the process is gone, and None if the system does not tell.
    """
    try:
        if psutil.MACOS:
            return _physical_footprint(pid)
        process = psutil.Process(pid)
        if not psutil.LINUX:
            return getattr(process.memory_full_info(), "uss", None)
        return sum(
            region.pss
            if region.path.startswith("/dev/shm/")
            else min(region.anonymous, region.private_dirty if alone else region.anonymous)
            for region in process.memory_maps()
        )
    except (psutil.NoSuchProcess, ProcessLookupError):
        return 0
    except (psutil.Error, OSError):
        return None


def written_bytes(pid: int) -> int:
    """Memory that a worker has allocated, or copied by writing to it. Cheap to ask.

    0 if the process is gone, or the system does not tell.
    """
    if not psutil.LINUX:
        return private_bytes(pid) or 0
    try:
        # psutil's sum of these counts mapped files in.
        with open(f"/proc/{pid}/smaps_rollup", encoding="ascii") as file:
            sizes = dict(line.split()[:2] for line in file)
        return min(int(sizes["Private_Dirty:"]), int(sizes["Anonymous:"])) << 10
    except (OSError, KeyError):
        return 0


class _ResourceUsage(ctypes.Structure):
    """`rusage_info_v0` of macOS's <sys/resource.h>."""

    _fields_ = (
        ("uuid", ctypes.c_uint8 * 16),
        ("earlier", ctypes.c_uint64 * 7),
        ("phys_footprint", ctypes.c_uint64),
        ("later", ctypes.c_uint64 * 2),
    )


def _physical_footprint(pid: int) -> int:
    """What Activity Monitor calls Memory. psutil's figure needs root for any other process."""
    usage, version = _ResourceUsage(), 0
    if ctypes.CDLL(_LIBPROC, use_errno=True).proc_pid_rusage(pid, version, ctypes.byref(usage)):
        number = ctypes.get_errno()
        raise OSError(number, os.strerror(number))
    return int(usage.phys_footprint)
