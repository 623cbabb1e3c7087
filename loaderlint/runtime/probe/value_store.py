"""Keeps the values behind the digests of batches, so that loaderlint can say how two differ."""

from __future__ import annotations

import contextlib
import ctypes
import os
import sys
from typing import Any

POOLED_SUFFIX, PARTS_SUFFIX = ".pooled", ".json"
LARGEST_ARRAY = 8 << 20
"""In bytes. Of a larger tensor, only the means of blocks of each row are kept."""
_BLOCKS = 1024
_MOST_BYTES = 2 << 30


class ValueStore:
    """One file for each digest. The runs of a validation share the folder."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._room = _MOST_BYTES

    def keep(self, name: str, data: Any) -> None:
        path = os.path.join(self._folder, name)
        if len(data) > min(self._room, LARGEST_ARRAY) or os.path.exists(path):
            return
        # A run may be killed at any moment, and a full disk is no failure of the program's.
        with contextlib.suppress(OSError):
            with open(f"{path}.{os.getpid()}", "wb") as file:
                self._room -= file.write(data)
            os.replace(file.name, path)

    def keep_pooled(self, digest: str, tensor: Any) -> None:
        """Every element counts toward one mean, so a wrong one still shows."""
        name = digest + POOLED_SUFFIX
        if not (tensor.is_complex() or os.path.exists(os.path.join(self._folder, name))):
            pool = sys.modules["torch"].nn.functional.adaptive_avg_pool1d
            rows = tensor.reshape(1, len(tensor), -1)
            pooled = pool(rows.double(), min(_BLOCKS, rows.shape[-1]))
            self.keep(name, bytes_of(pooled))


def bytes_of(tensor: Any) -> Any:
    """A view of a contiguous tensor's memory. NumPy may be absent, and lacks some dtypes."""
    size = tensor.numel() * tensor.element_size()
    return (ctypes.c_char * size).from_address(tensor.data_ptr())
