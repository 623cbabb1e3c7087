"""The accelerator, if the program uses one."""

from __future__ import annotations

import multiprocessing
import platform
import sys
from collections.abc import Mapping
from typing import Any


def active_device() -> str:
    """Asking never starts a device that the program has not started."""
    torch = sys.modules["torch"]
    if torch.cuda.is_initialized():
        return "cuda"
    if sys.platform == "darwin" and torch.backends.mps.is_available():
        return "mps" if torch.mps.current_allocated_memory() else "cpu"
    return "cpu"


def synchronize() -> None:
    device = active_device()
    if device != "cpu":
        getattr(sys.modules["torch"], device).synchronize()


def copy_to(batch: Any, device: str) -> None:
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if isinstance(batch, (list, tuple)):
        for item in batch:
            copy_to(item, device)
    elif hasattr(batch, "to"):
        batch.to(device, non_blocking=True)


def platform_facts() -> dict[str, Any]:
    torch = sys.modules["torch"]
    device = active_device()
    method = multiprocessing.get_start_method(allow_none=True)
    return {
        "device": device,
        "accelerator": torch.cuda.get_device_name() if device == "cuda" else None,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "start_method": method or multiprocessing.get_all_start_methods()[0],
    }
