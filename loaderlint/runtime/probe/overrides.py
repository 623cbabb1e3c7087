"""Replaces functions of a library once the program has imported it."""

from __future__ import annotations

import contextlib
import inspect
import sys
from collections.abc import Callable, Mapping
from functools import partial, wraps
from types import MethodType
from typing import Any

from .imports import after_import

Function = Callable[..., Any]
Override = Callable[[Function], Function]
"""Given a library's function, returns the one to call in its place."""


def override(table: Mapping[str, Mapping[str, Override]]) -> None:
    """By module, and then by a name such as `init` or `Run.__init__`."""
    for module, overrides in table.items():
        after_import(module, partial(apply, overrides))


def apply(overrides: Mapping[str, Override], module: Any) -> None:
    """A name that this version of the library lacks is passed over."""
    replaced = {}
    for path, replace in overrides.items():
        class_name, _, name = path.rpartition(".")
        owner = getattr(module, class_name, None) if class_name else module
        found: Any = inspect.getattr_static(owner, name, None) if owner else None
        is_wrapped = isinstance(found, (classmethod, staticmethod))
        original = found.__func__ if is_wrapped else found
        if callable(original):
            new = wraps(original)(replace(original))
            setattr(owner, name, type(found)(new) if is_wrapped else new)
            replaced[id(original)] = new
    _rebind(replaced)


def _rebind(replaced: Mapping[int, Function]) -> None:
    """Libraries export a function from several modules, some as a method of one instance."""
    for module in list(sys.modules.values()) if replaced else ():
        with contextlib.suppress(AttributeError):
            # Any other way of asking would load a lazy module.
            namespace = object.__getattribute__(module, "__dict__")
            for name, value in list(namespace.items()):
                if id(value) in replaced:
                    namespace[name] = replaced[id(value)]
                elif type(value) is MethodType and id(value.__func__) in replaced:
                    namespace[name] = MethodType(replaced[id(value.__func__)], value.__self__)


def answering(answer: Callable[[dict[str, Any]], Any]) -> Override:
    """The function is not called. `answer` makes its result from its arguments, by name."""
    return lambda function: lambda *args, **options: answer(arguments_of(function, args, options))


def returning(result: Any) -> Override:
    return lambda _: lambda *args, **options: result


skipped = returning(None)


def rewriting(rewrite: Callable[[dict[str, Any]], Mapping[str, Any]]) -> Override:
    """`rewrite` gives arguments to change. Those that the function does not have are left out."""

    def replace(function: Function) -> Function:
        def call(*args: Any, **options: Any) -> Any:
            names, values = list(inspect.signature(function).parameters), list(args)
            for name, value in rewrite(arguments_of(function, args, options)).items():
                if name in names[: len(args)]:
                    values[names.index(name)] = value
                elif name in names or name in options:
                    options[name] = value
            return function(*values, **options)

        return call

    return replace


def forcing(**changes: Any) -> Override:
    return rewriting(lambda _: changes)


def arguments_of(function: Function, args: Any, options: Mapping[str, Any]) -> dict[str, Any]:
    """Those that were given. Decorators may take more of them than the signature shows."""
    return {**dict(zip(inspect.signature(function).parameters, args)), **options}
