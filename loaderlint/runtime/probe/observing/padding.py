"""Measures the padding in a batch of token ids."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

from . import values

_LEAST_VOCABULARY = 8
_MEASURES_PER_THINNING = 8


class Meter:
    """Measures ever fewer of the batches, each for those up to the next, until one is not text."""

    def __init__(self, write: Callable[..., None]) -> None:
        self._write = write
        self._measures = 0
        self._until_next = 1

    def offer(self, batch: Any) -> None:
        self._until_next -= 1
        if self._until_next:
            return
        with contextlib.suppress(Exception):
            if found := _measure(batch):
                self._until_next = 1 << self._measures // _MEASURES_PER_THINNING
                self._measures += 1
                self._write(weight=self._until_next, **found)


def _measure(batch: Any) -> dict[str, int] | None:
    """None if the batch holds no padded text."""
    tensors = {path: e for path, e in values.fields(batch).items() if values.is_tensor(e)}
    ids = {path: each for path, each in tensors.items() if _may_be_ids(each)}
    path = next((each for each in ids if "input_ids" in each), None)
    if path is None:
        # Without a name, only the batch's main input is taken for text, and not its labels.
        path = next(iter(tensors), "")
        if path not in ids or ids[path].numel() < max(each.numel() for each in tensors.values()):
            return None
    tokens = ids[path].cpu()
    mask = tensors.get(path.replace("input_ids", "attention_mask"))
    if mask is not None and mask is not ids[path] and mask.shape == tokens.shape:
        is_real = mask.cpu() != 0
    else:
        is_real = tokens != tokens[:, -1].mode().values
        if len(tokens[:4].unique()) < _LEAST_VOCABULARY:
            return None
    # Padding is one run at an end of each row.
    if (is_real[:, 1:] != is_real[:, :-1]).sum(1).gt(1).float().mean() > 0.1:
        return None
    lengths = is_real.sum(1)
    rows, width = tokens.shape
    return {"rows": rows, "width": width, "longest": int(lengths.max()), "real": int(lengths.sum())}


def _may_be_ids(tensor: Any) -> bool:
    torch = sys.modules["torch"]
    is_plain = tensor.layout == torch.strided and not tensor.is_nested
    is_integer = tensor.dtype in (torch.int64, torch.int32)
    return is_plain and is_integer and tensor.ndim == 2 and bool(tensor.numel())
