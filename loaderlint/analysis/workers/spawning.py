"""What goes wrong when workers start as new interpreters instead of as forks."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.batches.passes import Passes
from loaderlint.analysis.dataflow.flow import calls_into
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind, Value, Values
from loaderlint.analysis.pipeline.loaders import Loaders
from loaderlint.source.blocks import Block
from loaderlint.source.lazy import regex
from loaderlint.source.masking import words_of
from loaderlint.source.module import Module
from loaderlint.source.tree import module_of

BY_POSITION = r"*Loader ~Loader\((?:[^,=()]+,){6}"
"""The gate for a loader that is given its `collate_fn` without the keyword."""
_SENT_FUNCTIONS = ("collate_fn", "worker_init_fn")
_HELD_LAMBDA = regex(
    r"(?:Lambda\(|self\.\w+ *=|transforms? *=|Compose\(\[|Data[Ss]et\w*\(.*)\s*lambda\b"
    r"|\n +lambda\b"
)
_LAMBDA = regex(r"lambda\b")
_LOCAL_DATASET = regex(r"\n[ \t]+(?:class \w+\(.*Dataset|def \w*transform\w*\((?!self))")
_ASSIGNED = regex(r"^[ \t]*+([\w, ]++)=(?!=)", re.MULTILINE)
_RUNS = regex(r"train|fit|run|main|eval.|test|valid|predict")
_HOLDERS = regex(r"partial|Lambda|Compose\w*|Random(?:Apply|Choice|Order)|OneOf")
_CALLING_AT_ONCE = frozenset({"key", "is_valid_file"})
_OWN_PICKLING = ("__getstate__", "__reduce__", "__reduce_ex__")
_LAUNCHERS = ("torch.multiprocessing.spawn", "torch.multiprocessing.spawn.spawn")
_MAIN_GUARD = regex(r"if\b[^:]*\b__name__\b")
_DEEPEST_HOLDER = 5
_DEEPEST_CALL = 3


class Unpicklable(NamedTuple):
    definition: cst.CSTNode
    """The lambda, or the local function or class."""
    argument: str
    """The loader's parameter through which it is sent."""
    loader: Value


class ImportTimePass(NamedTuple):
    node: cst.CSTNode
    """The iterable at module level, or the call there that leads to the pass."""
    loader: Value


class Spawning:
    def __init__(self, values: Inference, loaders: Loaders, passes: Passes) -> None:
        self._values = values
        self._project = values.project
        self._classes = values.classes
        self._calls = values.calls
        self._containers = values.containers
        self._loaders = loaders
        self._passes = passes

    def start_method(self, loader: Value, configured: str | None) -> str | None:
        """`fork`, `spawn` or `forkserver`: from the source, else from the settings."""
        context = self._loaders.argument(loader, "multiprocessing_context")
        if not context.surely(Kind.NONE):
            methods = {self._method_of(each) for each in context}
            return methods.pop() if len(methods) == 1 else None
        assert loader.node is not None
        chains = self._passes.chains(loader.node, calls_into(loader.frame))
        places = [node for chain in chains for node in chain]
        modules = list(dict.fromkeys(map(module_of, places)))
        chosen = {
            None if _is_optional(call) else self._first_argument(call, None)
            for module in modules
            for call in _calls_named(module, "set_start_method")
        }
        if chosen:
            return chosen.pop() if len(chosen) == 1 else None
        functions = set(map(syntax.enclosing_function, places))
        launched = (each for module in modules for each in self._launched(module))
        # A process that was spawned spawns its own children too.
        return "spawn" if any(each.owner in functions for each in launched) else configured

    def unpicklable(self, path: str) -> Iterator[Unpicklable]:
        """The lambdas, local functions and local classes that a file's loaders would send."""
        module = self._project.module(path)
        if module is None:
            return
        names = [*_SENT_FUNCTIONS]
        gate = [f"num_workers {name}" for name in names]
        if self._may_hold_local_code(module):
            names, gate = [*names, "dataset"], ["num_workers"]
        loaders = self._loaders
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

    def passes_at_import(self, path: str) -> Iterator[ImportTimePass]:
        """The passes over loaders that importing the file would start."""
        module = self._project.module(path)
        if module is None or not _has_loader_word(module.document.text):
            return
        for block in _unguarded_runs(module):
            for statement in module.parse(block).statements:
                for node, loader in self._passes_in(statement, None, 0):
                    tests = (test for test, _ in syntax.conditions(node))
                    if not any("__name__" in syntax.text(test) for test in tests):
                        yield ImportTimePass(node, loader)

    def _may_hold_local_code(self, module: Module) -> bool:
        """Whether the file, or one that it imports, may put a lambda in a dataset."""
        project = self._project
        imports = (each for same in module.imports.values() for each in same)
        dotted = dict.fromkeys(name for each in imports for name in (each.module, each.target))
        paths = filter(None, (project.index.resolve(module.path, each) for each in dotted))
        modules = [module, *filter(None, map(project.module, paths))]
        return bool(_LOCAL_DATASET.search(module.document.text)) or any(map(_holds_lambda, modules))

    def _passes_in(
        self, region: cst.CSTNode, frame: Frame | None, depth: int
    ) -> Iterator[tuple[cst.CSTNode, Value]]:
        calls = syntax.walk_own(region, cst.Call)
        iterables = [
            *(each.iter for each in syntax.walk_own(region, cst.For)),
            *(each.iter for each in syntax.walk_own(region, cst.CompFor)),
            *(call for call in calls if syntax.last_name(call) == "iter"),
        ]
        for iterable in iterables:
            for loader in self._loaders.iterated_by(iterable, frame):
                yield iterable, loader
        for call in calls if depth < _DEEPEST_CALL else ():
            if not _may_lead_to_pass(call):
                continue
            for callee in self._calls.likely_callees(call, frame):
                name = syntax.function_name(callee.function)
                if name not in ("forward", "__init__") and not syntax.is_generator(callee.function):
                    inner = self._passes_in(callee.function, callee, depth + 1)
                    yield from ((call, loader) for _, loader in inner)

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
            return self._containers.elements(Values([value]))
        if cls := value.instance_of:
            if any(self._classes.defines(cls, name) for name in _OWN_PICKLING):
                return Values()
            if constructor := self._classes.method(cls, "__init__"):
                frame = self._classes.frame_in(constructor, value)
                return Values.union(
                    self._values.assigned(each, frame)
                    for each in syntax.walk_own(constructor, cst.Attribute)
                    if syntax.is_target(each) and _may_hold_function(each)
                    if self._values.can_run(each, frame)
                )
        if value.call and (value.kind is Kind.DATASET or _HOLDERS.fullmatch(value.short_name)):
            args = (
                a
                for a in value.call.args
                if not (a.keyword and a.keyword.value in _CALLING_AT_ONCE)
            )
            return Values.union(self._values.of(arg.value, value.frame) for arg in args)
        return Values()

    def _method_of(self, context: Value) -> str | None:
        if context.short_name == "get_context" and context.call:
            return self._first_argument(context.call, context.frame)
        return context.literal if isinstance(context.literal, str) else None

    def _first_argument(self, call: cst.Call, frame: Frame | None) -> str | None:
        given = syntax.argument(call, "method", 0)
        method = self._values.of(given, frame).constant if given else None
        return method if isinstance(method, str) else None

    def _launched(self, module: Module) -> Iterator[Value]:
        """The functions that `torch.multiprocessing.spawn` runs."""
        for call in _calls_named(module, "spawn"):
            if self._values.library_name(call) in _LAUNCHERS:
                if function := syntax.argument(call, "fn", 0):
                    is_direct = not _is_optional(call)
                    yield from (self._values.of(function).of(Kind.FUNCTION) if is_direct else ())


def _unguarded_runs(module: Module) -> Iterator[Block]:
    """The top-level statements whose text suggests that they may iterate a loader."""
    unguarded = [
        block
        for block in module.plain_statements
        if not _MAIN_GUARD.match(block.text) and ("for" in block.text or "(" in block.text)
    ]
    names: set[str] = set()

    def is_about_loaders(block: Block) -> bool:
        return _has_loader_word(block.text) or bool(names and not names.isdisjoint(block.words))

    # A block counts once, but may be about loaders by a name that is bound below it.
    counted = set()
    for block in module.statements * 2 if unguarded else ():
        if block not in counted and is_about_loaders(block):
            counted.add(block)
            assigned = " ".join(_ASSIGNED.findall(block.text)) if block.kind == "other" else ""
            names |= {block.name, *words_of(assigned)}
    for block in unguarded:
        if is_about_loaders(block):
            likely = (each for each in block.words if each in names or _RUNS.search(each))
            runs = any(each.islower() and f"{each}(" in block.text for each in likely)
            if runs or block.words & {"for", "iter"}:
                yield block


def _holds_lambda(module: Module) -> bool:
    text = module.document.text
    # The pattern is slow, so it sees only the lines that lead up to a lambda.
    for found in _LAMBDA.finditer(text) if module.holds("lambda") else ():
        last = len(text[: found.start()].rstrip())
        if _HELD_LAMBDA.search(text, max(text.rfind("\n", 0, last), 0), found.end()):
            return True
    return False


def _has_loader_word(text: str) -> bool:
    return "oader" in text or "num_workers" in text


def _calls_named(module: Module, name: str) -> Iterator[cst.Call]:
    for block in module.gated([name]):
        for node in module.parse(block).all(cst.Call):
            if syntax.last_name(node) == name:
                yield node


def _is_optional(call: cst.Call) -> bool:
    tests = (syntax.text(test) for test, _ in syntax.conditions(call))
    return any("__name__" not in test and "get_start_method" not in test for test in tests)


def _is_local(definition: cst.CSTNode) -> bool:
    return type(definition) is cst.Lambda or syntax.enclosing_function(definition) is not None


def _may_hold_function(store: cst.Attribute) -> bool:
    """Working out every attribute of a dataset would parse all that loads its data."""
    value = syntax.assigned_value(store)
    if value is not None and syntax.walk(value, cst.Lambda):
        return type(value) is not cst.Call or bool(_HOLDERS.fullmatch(syntax.last_name(value)))
    return type(value) in (cst.Name, cst.IfExp) or "transform" in store.attr.value


def _may_lead_to_pass(call: cst.Call) -> bool:
    """Functions, and methods that are named for a run."""
    if syntax.receiver(call) is None:
        return not syntax.last_name(call)[:1].isupper()
    return bool(_RUNS.search(syntax.last_name(call)))
