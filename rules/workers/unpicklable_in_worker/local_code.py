"""The lambdas, local functions and local classes that a loader would send to its workers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import (
    Context,
    Kind,
    Value,
    Values,
    syntax,
)

_SENT_ARGUMENTS = ("collate_fn", "worker_init_fn", "dataset")
_HOLDERS = re.compile(r"partial|Lambda|Compose\w*|Random(?:Apply|Choice|Order)|OneOf")
_CALLING_AT_ONCE = frozenset({"key", "is_valid_file"})
_OWN_PICKLING = ("__getstate__", "__reduce__", "__reduce_ex__")
_DEEPEST_HOLDER = 5
_LONGEST_LEAD_IN = 500


class Unpicklable(NamedTuple):
    definition: cst.CSTNode
    """The lambda, or the local function or class."""
    argument: str
    """The loader's parameter through which it is sent."""
    loader: Value


class LocalCode:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def unpicklable(self, loader: Value) -> Iterator[Unpicklable]:
        """The lambdas, local functions and local classes that a loader would send."""
        loaders = self._ctx.loaders
        for name in _SENT_ARGUMENTS:
            given = (
                loaders.datasets(loader) if name == "dataset" else loaders.argument(loader, name)
            )
            yield from (Unpicklable(each, name, loader) for each in self._local_parts(given, 0))

    def _local_parts(self, values: Values, depth: int) -> Iterator[cst.CSTNode]:
        for value in values if depth < _DEEPEST_HOLDER else ():
            if value.kind is Kind.FUNCTION and value.source:
                yield from self._local_parts(Values([value.source]), depth + 1)
            elif value.owner and _is_local(value.owner):
                yield value.owner
            elif value.kind not in (Kind.FUNCTION, Kind.CLASS):
                yield from self._local_parts(self._held_by(value), depth + 1)

    def _held_by(self, value: Value) -> Values:
        """What pickling the value pickles too, where that may be a function."""
        if value.kind in (Kind.LIST, Kind.TUPLE) and not value.name:
            return self._ctx.containers.elements(Values([value]))
        if cls := value.instance_of:
            if any(self._ctx.classes.defines(cls, name) for name in _OWN_PICKLING):
                return Values()
            if constructor := self._ctx.classes.method(cls, "__init__"):
                frame = self._ctx.classes.frame_in(constructor, value)
                return Values.union(
                    self._ctx.values.assigned(each, frame)
                    for each in syntax.walk_own(constructor, cst.Attribute)
                    if syntax.is_target(each) and _may_hold_function(each)
                    if self._ctx.values.can_run(each, frame)
                )
        if value.call and (value.kind is Kind.DATASET or _HOLDERS.fullmatch(value.short_name)):
            args = (
                a
                for a in value.call.args
                if not (a.keyword and a.keyword.value in _CALLING_AT_ONCE)
            )
            return Values.union(self._ctx.values.of(arg.value, value.frame) for arg in args)
        return Values()


def _is_local(definition: cst.CSTNode) -> bool:
    return type(definition) is cst.Lambda or syntax.enclosing_function(definition) is not None


def _may_hold_function(store: cst.Attribute) -> bool:
    """Working out every attribute of a dataset would parse all that loads its data."""
    value = syntax.assigned_value(store)
    if value is not None and syntax.walk(value, cst.Lambda):
        return type(value) is not cst.Call or bool(_HOLDERS.fullmatch(syntax.last_name(value)))
    return type(value) in (cst.Name, cst.IfExp) or "transform" in store.attr.value
