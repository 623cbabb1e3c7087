"""The lambdas, local functions and local classes that a loader would send to its workers."""

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import (
    Context,
    Kind,
    Module,
    Value,
    Values,
    syntax,
)

BY_POSITION = r"*Loader ~Loader\((?:[^,=()]+,){6}"
"""The gate for a loader that is given its `collate_fn` without the keyword."""
_SENT_FUNCTIONS = ("collate_fn", "worker_init_fn")
_HELD_LAMBDA = re.compile(
    r"(?:Lambda\(|self\.\w+ *=|transforms? *=|Compose\(\[|Data[Ss]et\w*\(.*)\s*lambda\b"
    r"|\n +lambda\b"
)
_LAMBDA = re.compile(r"lambda\b")
_LOCAL_DATASET = re.compile(r"\n[ \t]+(?:class \w+\(.*Dataset|def \w*transform\w*\((?!self))")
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

    def unpicklable(self, path: str) -> Iterator[Unpicklable]:
        """The lambdas, local functions and local classes that a file's loaders would send."""
        module = self._ctx.project.module(path)
        if module is None:
            return
        names = [*_SENT_FUNCTIONS]
        gate = [f"num_workers {name}" for name in names]
        if self._may_hold_local_code(module):
            names, gate = [*names, "dataset"], ["num_workers"]
        loaders = self._ctx.loaders
        blocks = module.gated([*gate, BY_POSITION])
        calls = (call for block in blocks for call in module.parse(block).all(cst.Call))
        for loader in filter(None, map(loaders.built_by, calls)):
            for name in names:
                given = (
                    loaders.datasets(loader)
                    if name == "dataset"
                    else loaders.argument(loader, name)
                )
                yield from (Unpicklable(each, name, loader) for each in self._local_parts(given, 0))

    def _may_hold_local_code(self, module: Module) -> bool:
        """Whether the file, or one that it imports, may put a lambda in a dataset."""
        project = self._ctx.project
        imports = (each for same in module.imports.values() for each in same)
        dotted = dict.fromkeys(name for each in imports for name in (each.module, each.target))
        paths = filter(None, (project.index.resolve(module.path, each) for each in dotted))
        modules = [module, *filter(None, map(project.module, paths))]
        return bool(_LOCAL_DATASET.search(module.document.text)) or any(map(_holds_lambda, modules))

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


def _holds_lambda(module: Module) -> bool:
    text = module.document.text
    # The pattern is slow, so it sees only the lines that lead up to a lambda.
    for found in _LAMBDA.finditer(text) if module.holds("lambda") else ():
        floor = max(found.start() - _LONGEST_LEAD_IN, 0)
        last = floor + len(text[floor : found.start()].rstrip())
        if _HELD_LAMBDA.search(text, max(text.rfind("\n", floor, last), floor), found.end()):
            return True
    return False


def _is_local(definition: cst.CSTNode) -> bool:
    return type(definition) is cst.Lambda or syntax.enclosing_function(definition) is not None


def _may_hold_function(store: cst.Attribute) -> bool:
    """Working out every attribute of a dataset would parse all that loads its data."""
    value = syntax.assigned_value(store)
    if value is not None and syntax.walk(value, cst.Lambda):
        return type(value) is not cst.Call or bool(_HOLDERS.fullmatch(syntax.last_name(value)))
    return type(value) in (cst.Name, cst.IfExp) or "transform" in store.attr.value
