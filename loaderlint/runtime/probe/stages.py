"""Names the stage of making a batch that a stack of frames is in."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator
from functools import cache, partial
from itertools import islice
from types import BuiltinFunctionType, CodeType, FrameType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from . import callees, frames

READ, TRANSFORM, GETITEM, COLLATE = "read", "transform", "getitem", "collate"
SAMPLER, STARTUP, TRANSFER, PIN = "sampler", "startup", "transfer", "pin"
BLOCKED = "blocked"
"""Waiting for workers. It is shared out among the stages that they were in."""
FROM_WORKERS, TO_DEVICE = "from workers", "to the device"
BOOKKEEPING = "DataLoader"

_FETCH_FILE = os.path.join("_utils", "fetch.py")
_FETCH_HOOKS = ("marked_fetch", "fetch_in_worker")
_SAMPLE_METHODS = ("__getitem__", "__getitems__", "__iter__")
_MOST_ITEMS = 64
_READING_NAME = re.compile(r"(?<![a-z])(?:im)?(?:load|read|decode)|Load|Read|Decode")
# By module or package, how the names of the functions that read or decode begin.
_READERS = {
    **dict.fromkeys(("io", "_io", "pathlib", "os", "posix", "nt"), ("open", "read", "pread")),
    **dict.fromkeys(("pickle", "_pickle", "json", "orjson", "ujson", "yaml"), ("load",)),
    **dict.fromkeys(("torch.serialization", "joblib", "torchaudio", "librosa"), ("load",)),
    "numpy": ("load", "fromfile", "genfromtxt"),
    "cv2": ("imread", "imdecode", "read", "grab", "VideoCapture"),
    "PIL": ("load",),
    "PIL.Image": ("open",),
    "pandas.io": ("read_",),
    "torchvision.io": ("read_", "decode_"),
    "SimpleITK": ("Read",),
    **dict.fromkeys(("h5py", "zarr", "lmdb", "sqlite3", "safetensors", "pyarrow.parquet"), ("",)),
    **dict.fromkeys(("zipfile", "tarfile", "gzip", "bz2", "lzma", "scipy.io"), ("",)),
    **dict.fromkeys(("imageio", "skimage.io", "tifffile", "rasterio", "nibabel"), ("",)),
    **dict.fromkeys(("pydicom", "soundfile", "wave", "av", "decord", "torchcodec"), ("",)),
    **dict.fromkeys(("fsspec", "botocore", "requests", "urllib.request"), ("",)),
}
# Functions of torch, Accelerate and the probe that run around the fetching of a batch.
_AROUND_FETCH = {
    "_next_index": (SAMPLER, ""),
    "_shutdown_workers": (STARTUP, ""),
    "pin_memory": (PIN, "pin_memory"),
    "send_to_device": (TRANSFER, TO_DEVICE),
    "copy_to": (TRANSFER, TO_DEVICE),
    "rebuild_storage_fd": (TRANSFER, FROM_WORKERS),
    "rebuild_storage_filename": (TRANSFER, FROM_WORKERS),
    "rebuild_tensor": (TRANSFER, FROM_WORKERS),
}


class Position(NamedTuple):
    """Where a sample found the program."""

    kind: str
    name: str
    """Empty for the loader's own dataset, sampler or collate function."""
    library: str
    """The package that the innermost of the user's lines had called."""
    lines: frames.Lines
    """The user's lines, innermost first."""


def position_of(leaf: FrameType) -> Position:
    is_calling = callees.is_starting(leaf)
    stack = _stack((leaf.f_back or leaf) if is_calling else leaf)
    users = [each for each in stack if _is_users(each)]
    fetch = next((n for n, each in enumerate(stack) if _is_fetch(each.f_code)), None)
    if fetch is None:
        kind, name = _around_fetch(stack, users)
    elif _is_collating(stack[fetch]):
        kind, name = COLLATE, ""
    else:
        kind, name = _in_dataset(stack[fetch:], is_calling)
    called = stack[stack.index(users[-1]) + 1 :] if users else []
    library = _module(called[0]).partition(".")[0] if called else ""
    return Position(kind, name, library, tuple(map(frames.place_of, reversed(users))))


def name_of(value: Any) -> str:
    """Of a callable, as a report shows it."""
    value = _unwrapped(value)
    if issubclass(type(value), (FunctionType, type, BuiltinFunctionType)):
        return str(value.__qualname__).rpartition("<locals>.")[2].strip("<>")
    return type(value).__name__


def _stack(leaf: FrameType) -> list[FrameType]:
    """From where the wait or a worker's fetch began, inwards."""
    stack: list[FrameType] = []
    for each in frames.outwards(leaf):
        name = each.f_code.co_name
        is_probes = each.f_code.co_filename.startswith(frames.PROBE_FOLDER)
        if not is_probes or name == "copy_to" or (name in _FETCH_HOOKS and not stack):
            stack.append(each)
        if is_probes and name in ("timed", "fetch_in_worker"):
            break
    return stack[::-1]


def _is_users(frame: FrameType) -> bool:
    return frames.is_users(frame.f_code.co_filename)


def _module(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__", ""))


def _is_fetch(code: CodeType) -> bool:
    is_torchs = code.co_name == "fetch" and code.co_filename.endswith(_FETCH_FILE)
    return is_torchs or code.co_name in _FETCH_HOOKS


def _is_collating(fetch: FrameType) -> bool:
    """A fetch ends with the call of `collate_fn`, and then frees the samples."""
    code = fetch.f_code
    return code.co_name in _FETCH_HOOKS or fetch.f_lineno == callees.last_row(code)


def _around_fetch(stack: list[FrameType], users: list[FrameType]) -> tuple[str, str]:
    names = [each.f_code.co_name for each in stack if not _is_users(each)]
    if known := next(filter(None, map(_AROUND_FETCH.get, names)), None):
        return known
    if "_try_get_data" in names:
        is_receiving = names[-1] in ("get", "_recv", "_recv_bytes")
        return (TRANSFER, FROM_WORKERS) if is_receiving else (BLOCKED, "")
    if any(_module(each).startswith("multiprocessing") for each in stack) and not users:
        return BLOCKED, ""
    if users and not (stack[-1] is not users[-1] and "__next__" in names):
        # A loader class of the user's that makes its batches itself.
        instance = frames.instance_of(users[0])
        if isinstance(instance, sys.modules["torch.utils.data"].DataLoader):
            return GETITEM, f"{type(instance).__name__}.{users[0].f_code.co_name}"
        return (SAMPLER if "sampler" in type(instance).__name__.lower() else GETITEM), ""
    return SAMPLER, BOOKKEEPING


def _in_dataset(stack: list[FrameType], is_calling: bool) -> tuple[str, str]:
    """The innermost callable that the dataset holds, or that such a callable holds in turn.

    Reading wins over all: Pillow decodes an image inside the first transform that looks at it.
    """
    holder = _Holder(frames.instance_of(stack[0]).dataset)
    stage = GETITEM, ""
    instance = None
    for caller, frame in zip(stack, stack[1:]):
        function = frame.f_code.co_name
        if not _is_users(frame) and (reader := _reader(_module(frame), function)):
            return READ, reader
        instance = frames.instance_of(frame)
        if held := holder.find(instance, frame.f_code):
            stage, holder = held[0], _Holder(held[1])
        elif instance is None or instance is holder.value:
            continue
        elif function in _SAMPLE_METHODS and (_is_users(frame) or _is_dataset(instance)):
            holder = _Holder(instance)
        elif _is_users(caller) and _is_transform(instance, function, holder.value, stage):
            stage, holder = _stage_named(name_of(instance)), _Holder(instance)
    is_own = _is_users(stack[-1]) or instance is holder.value
    callee = callees.last_callee(stack[-1], is_calling=is_calling) if is_own else None
    return (callee and _callee_stage(callee, holder)) or stage


class _Holder:
    """A dataset or a transform, with the callables that it holds."""

    def __init__(self, value: Any) -> None:
        self.value = value
        self._held = [(name, _unwrapped(each)) for name, each in _held_callables(value)]
        # A frame shows a function by its code, and an object as its `self`.
        self._ids = [id(e.__code__ if type(e) is FunctionType else e) for _, e in self._held]

    def find(self, instance: Any, code: Any) -> tuple[tuple[str, str], Any] | None:
        """The stage of the held object, or of the held function with this code, and itself."""
        for key in (id(instance), id(code)):
            if key in self._ids:
                held = self._held[: self._ids.index(key) + 1]
                names = [_held_name(*each) for each in held]
                count = names.count(names[-1])
                name = names[-1] if count == 1 else f"{names[-1]} #{count}"
                return _stage_named(name, held[-1][0]), held[-1][1]
        return None


def _held_name(attribute: str, value: Any) -> str:
    name = name_of(value)
    return attribute if name == "lambda" and attribute else name


def _is_dataset(value: Any) -> bool:
    return issubclass(type(value), sys.modules["torch.utils.data"].Dataset)


def _is_transform(instance: Any, function: str, holder: Any, stage: tuple[str, str]) -> bool:
    """Whether a callable that nothing holds, such as a global `Compose`, is a stage."""
    is_called = function in ("__call__", "_call_impl", "_wrapped_call_impl")
    is_inside_object = stage[0] != GETITEM and type(holder) is not FunctionType
    return is_called and not is_inside_object and not issubclass(type(instance), type)


def _callee_stage(callee: callees.Callee, holder: _Holder) -> tuple[str, str] | None:
    name, value, owner = callee
    target = _unwrapped(value)
    if type(owner) is ModuleType:
        module = owner.__name__
    elif type(target) in (FunctionType, BuiltinFunctionType):
        # OpenCV's functions name no module.
        module, name = target.__module__ or "cv2", target.__name__
    else:
        # Without an owner, it is a call such as `open(path).read()`.
        module = type(owner).__module__ if owner is not None else "io" if value is None else ""
    if reader := _reader(module, name):
        return READ, reader
    held = holder.find(target, target.__code__ if type(target) is FunctionType else None)
    return held[0] if held else None


@cache
def _reader(module: str, function: str) -> str:
    package = module.partition(".")[0]
    beginnings = _READERS.get(".".join(module.split(".")[:2])) or _READERS.get(package, ())
    if not function.startswith(beginnings):
        return ""
    is_any = beginnings == ("",)
    return package if is_any else f"{package.lstrip('_')}.{function}"


@cache
def _stage_named(name: str, attribute: str = "") -> tuple[str, str]:
    return READ if _READING_NAME.search(f"{name} {attribute}") else TRANSFORM, name


def _held_callables(holder: Any) -> Iterator[tuple[str, Any]]:
    """With the attribute of each, unless it is one of a list. No code of the holder's is run."""
    try:
        attributes = object.__getattribute__(holder, "__dict__")
    except AttributeError:
        return
    module = sys.modules.get(type(holder).__module__)
    is_open = _is_dataset(holder) or frames.is_users(getattr(module, "__file__", None) or "<")
    for name, value in list(attributes.items()):
        # The insides of a tokenizer or a network are no stages. The steps of a `Sequential` are.
        is_sequence = name == "_modules" and hasattr(type(holder), "__iter__")
        if not (is_open or is_sequence or "transform" in name):
            continue
        if callable(value):
            yield name, value
        elif issubclass(type(value), dict):
            yield from (("", e) for e in islice(dict.values(value), _MOST_ITEMS) if callable(e))
        elif type(value) in (list, tuple) and value and callable(value[0]):
            yield from (("", each) for each in value[:_MOST_ITEMS] if callable(each))


def _unwrapped(value: Any) -> Any:
    """The function inside a partial, a bound method or a decorator."""
    for _ in range(8):
        if type(value) is partial:
            value = value.func
        elif type(value) is MethodType:
            value = value.__func__
        elif type(value) is FunctionType and "__wrapped__" in vars(value):
            value = vars(value)["__wrapped__"]
        else:
            break
    return value
