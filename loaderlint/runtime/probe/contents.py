"""Finds the user's code and the random generators that a loader holds."""

from __future__ import annotations

import dis
from collections import deque
from collections.abc import Iterator
from functools import partial
from itertools import islice
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from . import frames, seeding

_MOST_OBJECTS = 2000
_MOST_ITEMS = 64
_DEEPEST = 8
_PLAIN = (str, bytes, int, float, type(None), ModuleType)


def code_names(*roots: Any) -> list[str]:
    """The names of the classes and the user's functions that these objects may run."""
    names: set[str] = set()
    for _, value in _reachable(roots):
        if type(value) is FunctionType:
            names.update(value.__qualname__.split(".")[:1] if _is_users(value) else ())
        else:
            names.update(cls.__name__ for cls in type(value).__mro__)
    return sorted(names)


def users_code(*roots: Any) -> list[tuple[str, int, int]]:
    """The file and the first and last row of each function of the user's that these may run."""
    functions = (each for _, each in _reachable(roots) if type(each) is FunctionType)
    codes = (each.__code__ for each in functions if _is_users(each))
    return [
        (frames.absolute(code.co_filename), code.co_firstlineno, _last_row(code)) for code in codes
    ]


def reaches_class(root: Any, part_of_name: str) -> bool:
    return any(part_of_name in type(value).__name__ for _, value in _reachable((root,)))


def _last_row(code: CodeType) -> int:
    return max(row or 0 for _, row in dis.findlinestarts(code))


def generators(*roots: Any) -> dict[str, Any]:
    """By the attributes that lead to each."""
    return {path: value for path, value in _reachable(roots) if seeding.is_generator(value)}


def _reachable(roots: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    pending = deque(("", root, 0) for root in roots)
    seen: set[int] = set()
    while pending and len(seen) < _MOST_OBJECTS:
        path, value, depth = pending.popleft()
        if id(value) not in seen and not issubclass(type(value), _PLAIN):
            seen.add(id(value))
            yield path, value
            for name, part in _parts(value) if depth < _DEEPEST else ():
                pending.append((f"{path}.{name}".lstrip("."), part, depth + 1))


def _parts(value: Any) -> list[tuple[Any, Any]]:
    """No property or `__getattr__` is run."""
    kind = type(value)
    if kind in (list, tuple):
        return list(enumerate(value[:_MOST_ITEMS]))
    if kind is dict:
        return list(islice(value.items(), _MOST_ITEMS))
    if kind is partial:
        return [("func", value.func), ("args", value.args), ("keywords", value.keywords)]
    if kind is MethodType:
        return [("__self__", value.__self__), ("__func__", value.__func__)]
    if kind is FunctionType:
        names = value.__code__.co_names if _is_users(value) else ()
        return [(name, value.__globals__.get(name)) for name in names]
    if issubclass(kind, type):
        return []
    try:
        parts = list(object.__getattribute__(value, "__dict__").items())
    except AttributeError:
        return []
    for cls in kind.__mro__:
        if any(type(each) is FunctionType and _is_users(each) for each in vars(cls).values()):
            parts += vars(cls).items()
    return parts


def _is_users(function: Any) -> bool:
    return frames.is_users(function.__code__.co_filename)
