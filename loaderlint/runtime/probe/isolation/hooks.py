"""Replaces functions with hooks, which stay off until the process is a run.

The process that runs are forked from imports torch and other libraries with the hooks in place, so
that the names that they bind lead to the hooks too.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Sequence
from functools import partial, update_wrapper
from types import FunctionType
from typing import Any

from ..imports import after_import

# `from builtins import open as ...`, in modules that may be imported before the probe.
_ALIASES_OF_OPEN = {"io": "open", "tokenize": "_builtin_open", "bz2": "_builtin_open"}
_CAPABILITIES = ("supports_dir_fd", "supports_fd", "supports_follow_symlinks")

_are_on = False

Hook = Callable[..., Any]
"""It is given the real function, and then the caller's arguments."""


def turn_on() -> None:
    global _are_on
    _are_on = True


def replace(owners: Sequence[Any], name: str, hook: Hook) -> None:
    """Hook the function that these modules or classes have under this name."""
    real = getattr(owners[0], name)

    def function(*args: Any, **options: Any) -> Any:
        return hook(real, *args, **options) if _are_on else real(*args, **options)

    update_wrapper(function, real, updated=())
    is_method = isinstance(owners[0], type) or isinstance(real, FunctionType)
    new = function if is_method else _Builtin(function, owners[0].__name__)
    for owner in owners:
        setattr(owner, name, new)
    for capable in (getattr(os, each) for each in _CAPABILITIES):
        if real in capable:
            capable.add(new)
    aliases = [(sys.modules.get(module), alias) for module, alias in _ALIASES_OF_OPEN.items()]
    # Before Python 3.11, pathlib keeps its own references.
    aliases.append((getattr(sys.modules.get("pathlib"), "_NormalAccessor", None), name))
    for owner, alias in aliases:
        if getattr(owner, alias, None) is real:
            setattr(owner, alias, staticmethod(new) if isinstance(owner, type) else new)


def replace_on_import(target: str, hook: Hook) -> None:
    """Hook `module:function` or `module:Class.method`, if the library's version has it."""
    module, _, dotted = target.partition(":")
    after_import(module, partial(_replace_dotted, dotted, hook))


def _replace_dotted(dotted: str, hook: Hook, owner: Any) -> None:
    *outer, name = dotted.split(".")
    for each in outer:
        owner = getattr(owner, each, None)
    if owner is not None and hasattr(owner, name):
        replace((owner,), name, hook)


class Arguments:
    """A call's arguments, each reached by its position or its keyword."""

    def __init__(self, args: Sequence[Any], options: dict[str, Any]) -> None:
        self._args, self._options = list(args), options

    def get(self, position: int, keyword: str, default: Any = None) -> Any:
        is_positional = position < len(self._args)
        return self._args[position] if is_positional else self._options.get(keyword, default)

    def set(self, position: int, keyword: str, value: Any) -> None:
        if position < len(self._args):
            self._args[position] = value
        else:
            self._options[keyword] = value

    def pass_to(self, function: Callable[..., Any]) -> Any:
        return function(*self._args, **self._options)


class _Builtin:
    """Like a built-in function, it takes no `self` when stored in a class, and pickles by name."""

    __name__: str

    def __init__(self, function: Callable[..., Any], module: str) -> None:
        self._function = function
        update_wrapper(self, function)
        self.__module__ = module

    def __call__(self, /, *args: Any, **options: Any) -> Any:
        return self._function(*args, **options)

    def __instancecheck__(self, instance: object) -> bool:
        """It may stand for a native class."""
        return isinstance(instance, vars(self)["__wrapped__"].__wrapped__)

    def __reduce__(self) -> str:
        return self.__name__
