"""Imports LibCST in about half its usual time, which is most of what checking one file costs."""

import dataclasses
import sys
from typing import Any

_ONLY_INIT = {"eq": False, "repr": False, "frozen": False}


def import_libcst() -> None:
    """Call this before what needs LibCST is imported. If that is too late, only time is lost.

    `dataclass` compiles seven methods for each of some 170 kinds of node. LibCST has its own
    `__eq__`, `__hash__` and `__repr__`, and `nodes` removes the two that freeze a node.
    """
    if "libcst" in sys.modules:
        return
    original: Any = dataclasses.dataclass

    def with_init_only(cls: type | None = None, /, **options: bool) -> Any:
        def decorate(cls: type) -> Any:
            is_node = any(base.__name__ == "CSTNode" for base in cls.__mro__)
            made = original(cls, **(options | _ONLY_INIT if is_node else options))
            return _with_place(made) if cls.__name__ == "CSTNode" else made

        return decorate(cls) if cls else decorate

    dataclasses.dataclass = with_init_only
    try:
        import libcst  # noqa: F401
    finally:
        dataclasses.dataclass = original


def _with_place(base: type) -> Any:
    """The base of all nodes, with a slot in which each can keep its place in its tree."""
    # Its `__init_subclass__` looks for it under its own name.
    setattr(sys.modules[base.__module__], base.__name__, base)
    members = {"__slots__": ("place",), "__module__": base.__module__, "__doc__": base.__doc__}
    return type(base.__name__, (base,), members)
