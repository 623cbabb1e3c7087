"""Takes a sample or a batch apart and fingerprints it, without running the program's code."""

from __future__ import annotations

import sys
import zlib
from collections import UserDict
from collections.abc import Iterator
from itertools import islice
from typing import Any

from .. import digests

SCALARS = (str, bytes, int, float, complex, type(None))
_MOST_PARTS = 16
_DEEPEST = 4
_USUAL_ELEMENTS = 1024


def is_tensor(value: Any) -> bool:
    return issubclass(type(value), sys.modules["torch"].Tensor)


def is_array(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return is_tensor(value) or (numpy is not None and issubclass(type(value), numpy.ndarray))


def is_scalar(value: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return issubclass(type(value), (*SCALARS, numpy.generic) if numpy else SCALARS)


def attributes(value: Any) -> dict[str, Any]:
    try:
        return dict(object.__getattribute__(value, "__dict__"))
    except (AttributeError, TypeError):
        return {}


def fields(value: Any) -> dict[str, Any]:
    """The arrays, scalars and lists of scalars in it, by paths such as `[0]['label']`."""
    return dict(islice(_fields(value, "", 0), _MOST_PARTS))


def _fields(value: Any, path: str, depth: int) -> Iterator[tuple[str, Any]]:
    kind = type(value)
    if issubclass(kind, UserDict):
        yield from _fields(value.data, path, depth)
    elif is_array(value) or is_scalar(value) or depth == _DEEPEST or _is_flat(value):
        yield path, value
    elif issubclass(kind, (dict, list, tuple)):
        parts = dict.items(value) if issubclass(kind, dict) else enumerate(value)
        for key, part in islice(parts, _MOST_PARTS):
            yield from _fields(part, f"{path}[{key!r}]", depth + 1)
    else:
        own = islice(attributes(value).items(), _MOST_PARTS)
        inner = (each for name, part in own for each in _fields(part, f"{path}.{name}", depth + 1))
        yield from [each for each in inner if is_array(each[1])] or [(path, value)]


def _is_flat(value: Any) -> bool:
    """Token ids or texts, as opposed to the fields of a sample."""
    if type(value) not in (list, tuple) or not all(map(is_scalar, value[:_MOST_PARTS])):
        return False
    return type(value) is list or len(value) > _MOST_PARTS


def fingerprints(value: Any) -> dict[str, str]:
    return {path: fingerprint(field) for path, field in fields(value).items()}


def fingerprint(field: Any, elements: int = _USUAL_ELEMENTS) -> str:
    """Of at most about so many elements, spread evenly. Empty for an object of unknown kind."""
    if is_array(field):
        field = thinned(field, elements)
        if field is None or is_tensor(field) or not field.dtype.hasobject:
            return digests.describe(field)[0].digest
        field = field.tolist()
    if is_scalar(field):
        field = [field]
    if type(field) not in (list, tuple):
        return ""
    items = [e[:elements] if type(e) in (str, bytes) else e for e in _spread(field, elements)]
    return f"{len(field)}:{zlib.crc32(ascii(list(filter(is_scalar, items))).encode())}"


def thinned(array: Any, elements: int) -> Any:
    """A flat array of at most about so many of its elements. None if it has no plain layout."""
    if not is_tensor(array):
        # Spread over a mapped file, each element would be a read from disk.
        is_mapped = issubclass(type(array), sys.modules["numpy"].memmap)
        return array.flat[:elements] if is_mapped else array.flat[:: _step(array.size, elements)]
    torch, step = sys.modules["torch"], _step(array.numel(), elements)
    if array.layout != torch.strided or array.is_nested or array.is_meta:
        return None
    if array.is_contiguous():
        return array.detach().view(-1)[::step]
    return array.detach().take(torch.arange(0, array.numel(), step, device=array.device))


def _spread(items: Any, count: int) -> Any:
    return items[:: _step(len(items), count)]


def _step(size: int, count: int) -> int:
    """It shares no small factor with a row's length, so as not to stay in one column."""
    return 1 if size <= count else size // count // 30 * 30 + (7 if size < 7 * count else 31)


def type_name(value: Any) -> str:
    kind = type(value)
    module = str(kind.__module__)
    return kind.__qualname__ if module == "builtins" else f"{module}.{kind.__qualname__}"


def describe(value: Any) -> dict[str, Any]:
    """Its type, dtype and size, but never its contents."""
    facts: dict[str, Any] = {"type": type_name(value)}
    if is_tensor(value):
        shape = None if value.is_nested else list(value.shape)
        size = value.numel() * value.element_size()
        dtype = str(value.dtype).removeprefix("torch.")
        facts.update(dtype=dtype, shape=shape, bytes=size, device=value.device.type)
    elif is_array(value) or (is_scalar(value) and type(value).__module__ == "numpy"):
        facts.update(dtype=value.dtype.name, shape=list(value.shape), bytes=value.nbytes)
    elif type(value) in (list, tuple, dict, range):
        facts["length"] = len(value)
        items = list(islice(value.values(), 64) if type(value) is dict else _spread(value, 64))
        facts["item_types"] = sorted(set(map(type_name, items)))
        if items and is_array(items[0]):
            facts["first_item"] = describe(items[0])
    elif (pandas := sys.modules.get("pandas")) and type(value) in (pandas.DataFrame, pandas.Series):
        facts.update(shape=list(value.shape), index=type_name(value.index))
        if value.ndim == 1:
            facts["dtype"] = str(value.dtype)
        else:
            facts["columns"] = {str(name): str(e) for name, e in islice(value.dtypes.items(), 64)}
    return facts


def describe_fields(value: Any) -> dict[str, Any]:
    described = {path: describe(field) for path, field in fields(value).items()}
    return {"type": type_name(value), "fields": described}
