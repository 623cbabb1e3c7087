"""The accelerator, if the program uses one."""

from __future__ import annotations

import contextlib
import multiprocessing
import platform
import sys
from collections.abc import Iterator, Mapping
from time import perf_counter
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
    torch, device = sys.modules["torch"], active_device()
    if device == "cuda":
        for index in _gpus_in_use():
            torch.cuda.synchronize(index)
    elif device == "mps":
        torch.mps.synchronize()


def _gpus_in_use() -> list[int]:
    """Synchronizing any other, even the current one, would take its memory for a context."""
    torch = sys.modules["torch"]
    is_used = getattr(torch._C, "_cuda_hasPrimaryContext", torch.cuda.memory_reserved)
    return [index for index in range(torch.cuda.device_count()) if is_used(index)]


def copy_to(batch: Any, device: str) -> None:
    if isinstance(batch, Mapping):
        batch = list(batch.values())
    if isinstance(batch, (list, tuple)):
        for item in batch:
            copy_to(item, device)
    elif hasattr(batch, "to"):
        batch.to(device, non_blocking=True)


def copy_seconds(batch: Any) -> float | None:
    """How long the batch's tensors take to reach the accelerator, if one is in use.

    The program's own copy cannot be timed, as it also waits for the kernels before it.
    """
    if (device := active_device()) == "cpu":
        return None
    with contextlib.suppress(Exception):
        tensors = [each for each in _tensors(batch) if each.device.type == "cpu"]
        target = f"cuda:{_gpus_in_use()[0]}" if device == "cuda" else device
        synchronize()
        start = perf_counter()
        for tensor in tensors:
            tensor.detach().to(target)
        synchronize()
        return perf_counter() - start if tensors else None
    return None


def _tensors(batch: Any) -> Iterator[Any]:
    if isinstance(batch, sys.modules["torch"].Tensor):
        yield batch
    elif isinstance(batch, (Mapping, list, tuple)):
        for item in batch.values() if isinstance(batch, Mapping) else batch:
            yield from _tensors(item)


def platform_facts() -> dict[str, Any]:
    torch = sys.modules["torch"]
    device = active_device()
    method = multiprocessing.get_start_method(allow_none=True)
    gpus = _gpus_in_use() if device == "cuda" else []
    return {
        "device": device,
        "accelerator": torch.cuda.get_device_name(gpus[0]) if gpus else None,
        "torch": str(torch.__version__),
        "python": platform.python_version(),
        "start_method": method or multiprocessing.get_all_start_methods()[0],
    }
