"""Values that are worked out on first use."""

import re
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")


class lazy(Generic[T]):
    """`functools.cached_property` without its lock, which in Python 3.11 triples the cost."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute = compute
        self._name = compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: object, owner: type | None = None) -> T:
        value = self._compute(instance)
        # Asking for `__dict__` would slow down every later access to the instance.
        setattr(instance, self._name, value)
        return value


class _Pattern:
    def __init__(self, text: str, flags: int) -> None:
        self._source = text, flags

    def __getattr__(self, name: str) -> object:
        value = self.__dict__[name] = getattr(re.compile(*self._source), name)
        return value


def regex(text: str, flags: int = 0) -> re.Pattern[str]:
    """Like `re.compile`. A check of one file uses few patterns, and compiling all takes long."""
    return cast(re.Pattern[str], _Pattern(text, flags))
