"""The time spent building each loader's dataset, outside `next()`.

The probe samples every line between waits. Those that count are the backward slice of the loader's
dataset argument: the statements that its value comes from.
"""

import ast
from collections import Counter
from collections.abc import Iterator
from functools import cache, partial
from itertools import pairwise
from typing import NamedTuple

from loaderlint.runtime.profiling.statements import Function, Scope, Statements, blocks_of, rows_of
from loaderlint.runtime.recording import Place, Trace

Stack = tuple[Place, ...]

_FILLING_METHODS = ("append", "extend", "insert", "add", "update", "sort", "setup", "prepare_data")


class Setup(NamedTuple):
    """Building the datasets of the loaders that played one role."""

    builds: tuple[dict[Stack, float], ...] = ()
    """For each, the seconds by the user's stack."""

    @property
    def seconds(self) -> float:
        return sum(sum(each.values()) for each in self.builds)

    @property
    def repeated_seconds(self) -> float:
        """What a longer run pays again: the later builds, and as much of the first."""
        first, *later = [sum(each.values()) for each in self.builds] or [0.0]
        return sum(later) + min(first, sum(later) / len(later)) if later else 0.0

    @property
    def slowest_line(self) -> Place | None:
        lines: Counter[Place] = Counter()
        for build in self.builds:
            for stack, seconds in build.items():
                lines[stack[0]] += round(seconds * 1e6)
        return max(lines, key=lines.__getitem__, default=None)


def setups_in(trace: Trace, statements: Statements) -> list[Setup]:
    """For each of the trace's loaders. What two loaders share is charged to the first."""
    slices = cache(partial(_Slice, statements))
    unclaimed: dict[Stack, float] = {}
    claimed = {}
    for number, build in trace.builds.items():
        for stack, seconds in build.spent.items():
            unclaimed[stack] = unclaimed.get(stack, 0) + seconds
        own = filter(slices(build.stack, build.library_calls).includes, list(unclaimed))
        claimed[number] = {stack: unclaimed.pop(stack) for stack in own}
    # A loader that another process built has no build here.
    return [
        Setup(tuple(claimed[number] for number in loader.builds if number in claimed))
        for loader in trace.loaders
    ]


class _Slice:
    """The lines that a dataset comes from, in the functions on the stack that built its loader."""

    def __init__(
        self, statements: Statements, stack: Stack, library_calls: tuple[str, ...]
    ) -> None:
        self._statements = statements
        self._lines: set[Place] = set()
        self._callees = {outer: statements.scope_at(inner) for inner, outer in pairwise(stack)}
        self._followed: set[tuple[ast.AST, str]] = set()
        if stack:
            self._follow_outwards(stack, library_calls)

    def includes(self, stack: Stack) -> bool:
        """In `train(Data())`, building the argument counts and the rest of `train` does not."""
        return any(
            place in self._lines
            and not (inner and self._statements.scope_at(inner) is self._callees.get(place))
            for inner, place in pairwise((None, *stack))
            if place
        )

    def _follow_outwards(self, stack: Stack, library_calls: tuple[str, ...]) -> None:
        scope = self._statements.scope_at(stack[0])
        if library_calls:
            # Hugging Face's `Trainer` takes datasets, and builds their loaders itself.
            wanted = "train_dataset" if "get_train_dataloader" in library_calls else "eval_dataset"
            keywords = (each for each in ast.walk(scope) if isinstance(each, ast.keyword))
            values = [each.value for each in keywords if each.arg == wanted]
        else:
            calls = list(self._calls_at(stack[0]))
            calls = [each for each in calls if "load" in _called_name(each).lower()] or calls
            values = [value for call in calls[:1] for value in _arguments(call, 0, "dataset")]
        for place, caller in pairwise((*stack, None)):
            if place is None or not values:
                return
            self._lines.update(Place(place.path, row) for each in values for row in rows_of(each))
            for value in values:
                self._follow(value, place)
            scope = self._statements.scope_at(place)
            values = list(self._passed_to(scope, caller)) if caller else []

    def _calls_at(self, place: Place) -> Iterator[ast.Call]:
        for statement, _, _ in self._statements.around(place)[-1:]:
            calls = (each for each in ast.walk(statement) if isinstance(each, ast.Call))
            yield from (call for call in calls if place.row in rows_of(call))

    def _passed_to(self, function: Scope, caller: Place) -> Iterator[ast.expr]:
        """The caller's arguments for those parameters that the dataset comes from."""
        if isinstance(function, Function):
            given = function.args
            names = [each.arg for each in (*given.posonlyargs, *given.args, *given.kwonlyargs)]
            names = [name for name in names if name not in ("self", "cls")]
            for call in self._calls_at(caller):
                if function.name in (_called_name(call), "__init__"):
                    for position, name in enumerate(names):
                        if (function, name) in self._followed:
                            yield from _arguments(call, position, name)

    def _follow(self, value: ast.AST, place: Place) -> None:
        """Take in what binds or fills the names that the value reads, and so on backwards."""
        pending = [(value, place)]
        while pending:
            value, place = pending.pop()
            for name in _names_in(value):
                scope = self._scope_of(name, place)
                if (scope, name) in self._followed:
                    continue
                self._followed.add((scope, name))
                for source in _definitions(scope).get(name, ()):
                    self._lines.update(Place(place.path, row) for row in rows_of(source))
                    pending.append((source, Place(place.path, source.lineno)))

    def _scope_of(self, name: str, place: Place) -> ast.AST:
        for statement, _, _ in reversed(self._statements.around(place)):
            if isinstance(statement, ast.ClassDef) and name.startswith("self."):
                return statement
            if isinstance(statement, Function) and not name.startswith("self."):
                parameters = (e.arg for e in ast.walk(statement.args) if isinstance(e, ast.arg))
                if name in _definitions(statement) or name in parameters:
                    return statement
        return self._statements.module(place.path)


@cache
def _definitions(scope: ast.AST) -> dict[str, list[ast.stmt | ast.expr]]:
    """By name, the code that binds or fills it. A class stands for the `self` of its methods."""
    found: dict[str, list[ast.stmt | ast.expr]] = {}
    pending = [scope]
    while pending:
        node = pending.pop()
        if node is scope or isinstance(scope, ast.ClassDef) or not isinstance(node, Function):
            pending += (statement for block in blocks_of(node) for statement in block)
        for target, source in _writes(node):
            for name in _written_names(target):
                found.setdefault(name, []).append(source)
    return found


def _writes(node: ast.AST) -> list[tuple[ast.expr, ast.stmt | ast.expr]]:
    """Each target of a statement, with the code that gives it its value."""
    match node:
        case ast.Assign():
            return [(target, node) for target in node.targets]
        case ast.AugAssign() | ast.AnnAssign():
            return [(node.target, node)]
        case ast.For():
            return [(node.target, node.iter)]
        case ast.With():
            return [(e.optional_vars, e.context_expr) for e in node.items if e.optional_vars]
        case ast.Expr(ast.Call(ast.Attribute(receiver, method))) if method in _FILLING_METHODS:
            return [(receiver, node)]
    return []


def _written_names(target: ast.expr) -> Iterator[str]:
    match target:
        case ast.Name(name):
            yield name
        case ast.Attribute(ast.Name("self"), attribute):
            yield f"self.{attribute}"
        case ast.Attribute(inner) | ast.Subscript(inner) | ast.Starred(inner):
            yield from _written_names(inner)
        case ast.Tuple(parts) | ast.List(parts):
            for part in parts:
                yield from _written_names(part)


def _names_in(value: ast.AST) -> Iterator[str]:
    for node in ast.walk(value):
        match node:
            case ast.Attribute(ast.Name("self"), attribute, ast.Load()):
                yield f"self.{attribute}"
            case ast.Name(name, ast.Load()):
                yield name


def _called_name(call: ast.Call) -> str:
    return getattr(call.func, "id", None) or getattr(call.func, "attr", "")


def _arguments(call: ast.Call, position: int, keyword: str) -> list[ast.expr]:
    by_keyword = [each.value for each in call.keywords if each.arg == keyword]
    return by_keyword or call.args[position : position + 1]
