"""Describes a batch or a sample: its structure, dtypes, shapes and bytes."""

from __future__ import annotations

import ctypes
import hashlib
import sys
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_MOST_ITEMS = 16
_DEEPEST = 8
_SCALARS = (str, bytes, int, float, complex, type(None))


class Field(NamedTuple):
    path: str
    kind: str
    shape: list[int]
    digest: str


def describe(value: Any) -> list[Field]:
    return list(_fields(value, "", 0))


def _fields(value: Any, path: str, depth: int) -> Iterator[Field]:
    torch, numpy = sys.modules["torch"], sys.modules.get("numpy")
    kind = type(value).__name__
    if isinstance(value, torch.Tensor):
        yield from _tensor_fields(value, path, depth)
    elif numpy and isinstance(value, (numpy.ndarray, numpy.generic)):
        data = value.tobytes() if not value.dtype.hasobject else _flat(value.tolist(), depth)
        name = "text" if value.dtype.kind in "SU" else value.dtype
        yield Field(path, f"numpy {name}", list(value.shape), _hash(data))
    elif isinstance(value, _SCALARS):
        yield Field(path, kind, [], _hash(ascii(value).encode()))
    elif depth >= _DEEPEST:
        yield Field(path, kind, [], "")
    elif isinstance(value, (list, tuple)) and len(value) > _MOST_ITEMS:
        yield Field(path, kind, [len(value)], _hash(b"".join(_flat(v, depth) for v in value)))
    elif isinstance(value, (list, tuple)):
        yield Field(path, kind, [len(value)], "")
        for index, item in enumerate(value):
            yield from _fields(item, f"{path}[{index}]", depth + 1)
    elif isinstance(value, Mapping):
        yield Field(path, kind, [len(value)], "")
        for key, item in value.items():
            yield from _fields(item, f"{path}[{key!r}]", depth + 1)
    else:
        yield Field(path, kind, [], _hash(_flat(_state_of(value), depth)))


def _tensor_fields(tensor: Any, path: str, depth: int) -> Iterator[Field]:
    torch = sys.modules["torch"]
    kind = str(tensor.dtype)
    tensor = tensor.detach()
    if tensor.is_nested:
        yield Field(path, f"nested {kind}", [], _hash(_flat(tensor.unbind(), depth)))
        return
    if tensor.is_meta:
        data = b""
    elif tensor.layout != torch.strided:
        sparse = tensor.to_sparse().coalesce()
        kind, data = f"sparse {kind}", _flat([sparse.indices(), sparse.values()], depth)
    else:
        dense = tensor.cpu().resolve_conj().resolve_neg().contiguous()
        size = dense.numel() * dense.element_size()
        # NumPy may be absent, and lacks some of torch's dtypes.
        data = ctypes.string_at(dense.data_ptr(), size) if size else b""
    yield Field(path, kind, list(tensor.shape), _hash(data))


def _state_of(value: Any) -> Any:
    """What pickling would keep. It covers images, frames, dataclasses and graph batches."""
    if isinstance(value, (set, frozenset)):
        return sorted(map(ascii, value))
    if isinstance(value, (bytearray, memoryview)):
        return bytes(value)
    try:
        reduced = value.__reduce_ex__(4)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced[1:]]
    except Exception:
        return None


def _flat(value: Any, depth: int) -> bytes:
    return ascii(list(_fields(value, "", depth + 1))).encode()


def _hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
