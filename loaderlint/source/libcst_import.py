"""Imports LibCST in under half its usual time, which is much of what checking one file costs."""

import copy
import dataclasses
import sys
from functools import cached_property, partial
from importlib import import_module
from types import ModuleType
from typing import Any

_NO_METHODS = {"init": False, "eq": False, "repr": False, "frozen": False}
# What the package imports only to export it: a third of its time.
_DEFERRED = (
    *("libcst._parser.entrypoints", "libcst._parser.types.config", "libcst.helpers"),
    *("libcst.metadata.base_provider", "libcst.metadata.wrapper"),
)
# Compiling a constructor takes about as long as this many calls without one.
_CALLS_BEFORE_COMPILING = 50


def import_libcst() -> None:
    """Call this before what needs LibCST is imported. If that is too late, only time is lost.

    `dataclass` compiles seven methods for each of some 170 kinds of node. LibCST has its own
    `__eq__`, `__hash__` and `__repr__`, `nodes` removes the two that freeze a node, and few
    kinds are ever made by their `__init__`.
    """
    if "libcst" in sys.modules:
        return
    original: Any = dataclasses.dataclass

    def without_methods(cls: type | None = None, /, **options: bool) -> Any:
        def decorate(cls: type) -> Any:
            if not any(base.__name__ == "CSTNode" for base in cls.__mro__):
                return original(cls, **options)
            # Without a docstring, `dataclass` would work out the signature to make one.
            cls.__doc__ = cls.__doc__ or cls.__name__
            made = original(cls, **options | _NO_METHODS)
            if options.get("init", True) and "__init__" not in vars(made):
                made.__init__ = _LateInit(made)
            return _with_place(made) if cls.__name__ == "CSTNode" else made

        return decorate(cls) if cls else decorate

    dataclasses.dataclass = without_methods
    stand_ins = {name: _StandIn(name) for name in _DEFERRED}
    sys.modules.update(stand_ins)
    try:
        import libcst
    finally:
        dataclasses.dataclass = original
        for stand_in in stand_ins.values():
            stand_in.withdraw()
    _export_on_demand(libcst)


class _StandIn(ModuleType):
    """A module that is not imported yet. It stands for each of its members too."""

    def __getattr__(self, name: str) -> object:
        is_for_export = sys._getframe(1).f_globals["__name__"] == "libcst"
        if name.startswith("__") and (is_for_export or name != "__path__"):
            raise AttributeError(name)
        if is_for_export:
            return self
        # Any other importer means to use it, or a module inside it.
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def _export_on_demand(package: ModuleType) -> None:
    members = vars(package)
    homes = {name: each.__name__ for name, each in members.items() if type(each) is _StandIn}
    subpackages = {name.split(".")[1] for name in _DEFERRED}

    def load(name: str) -> object:
        if name in subpackages:
            return import_module(f"{package.__name__}.{name}")
        if name not in homes:
            raise AttributeError(f"module {package.__name__!r} has no attribute {name!r}")
        return members.setdefault(name, getattr(import_module(homes[name]), name))

    for name in homes:
        del members[name]
    members["__getattr__"] = load


class _LateInit:
    """A dataclass's `__init__`, compiled once it is much used or is inspected."""

    def __init__(self, cls: Any) -> None:
        self._cls = cls
        self._calls = 0

    def __get__(self, node: object, owner: type | None = None) -> Any:
        # Newer versions of `inspect` give the class as the node.
        if node is None or isinstance(node, type) or self._calls >= _CALLS_BEFORE_COMPILING:
            return self._function.__get__(node, owner)
        self._calls += 1
        return partial(self._fill, node)

    def _fill(self, node: Any, /, *args: object, **keywords: object) -> None:
        fields = dataclasses.fields(self._cls)
        values = {field.name: value for field, value in zip(fields, args, strict=False)}
        unused = dict(keywords)
        for field in fields[len(args) :]:
            if field.name in unused:
                values[field.name] = unused.pop(field.name)
            elif field.default is not dataclasses.MISSING:
                values[field.name] = field.default
            elif field.default_factory is not dataclasses.MISSING:
                values[field.name] = field.default_factory()
        if unused or not len(args) <= len(fields) == len(values):
            # The arguments do not fit, and the real constructor says how.
            self._function(node, *args, **keywords)
        for name, value in values.items():
            setattr(node, name, value)
        node.__post_init__()

    @cached_property
    def _function(self) -> Any:
        fields = [(f.name, f.type, copy.copy(f)) for f in dataclasses.fields(self._cls)]
        members = {"__post_init__": self._cls.__post_init__, "__doc__": self._cls.__doc__}
        twin: Any = dataclasses.make_dataclass(
            "Twin", fields, namespace=members, eq=False, repr=False
        )
        twin.__init__.__qualname__ = f"{self._cls.__name__}.__init__"
        return twin.__init__


def _with_place(base: type) -> Any:
    """The base of all nodes, with a slot in which each can keep its place in its tree."""
    # Its `__init_subclass__` looks for it under its own name.
    setattr(sys.modules[base.__module__], base.__name__, base)
    members = {"__slots__": ("place",), "__module__": base.__module__, "__doc__": base.__doc__}
    return type(base.__name__, (base,), members)
