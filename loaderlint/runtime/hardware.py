"""Names the machine that the figures belong to."""

import contextlib
import os
import platform
import subprocess
import sys
from typing import NamedTuple

from loaderlint.runtime.recording import Recording


class Hardware(NamedTuple):
    cpu: str
    cores: int
    device: str = "cpu"
    accelerator: str | None = None
    torch: str | None = None
    python: str | None = None
    start_method: str | None = None

    @classmethod
    def of(cls, recording: Recording) -> "Hardware":
        return cls(_cpu(), _cores(), **recording.platform)

    def __str__(self) -> str:
        parts = (
            self.cpu,
            f"{self.cores} core" + "s" * (self.cores != 1),
            self.accelerator or ("no accelerator in use" if self.device == "cpu" else self.device),
            self.torch and f"torch {self.torch}",
            self.start_method and f"workers start by {self.start_method}",
        )
        return ", ".join(filter(None, parts))


def _cpu() -> str:
    with contextlib.suppress(OSError, subprocess.SubprocessError):
        if sys.platform == "darwin":
            query = ["sysctl", "-n", "machdep.cpu.brand_string"]
            return subprocess.check_output(query, text=True).strip()
        with open("/proc/cpuinfo", encoding="utf-8") as file:
            for line in file:
                if line.startswith("model name"):
                    return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
