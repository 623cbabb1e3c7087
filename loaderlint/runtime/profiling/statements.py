"""The statement at a row of the program, and whether a run shows that it was executed."""

import ast
import warnings
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache
from typing import NamedTuple

from loaderlint.runtime.notebook_source import runnable_text
from loaderlint.runtime.recording import Place
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError

Function = ast.FunctionDef | ast.AsyncFunctionDef
Scope = ast.Module | Function

_JUMPS = (ast.Return, ast.Break, ast.Continue)


class Nesting(NamedTuple):
    """A statement, in its block, in the statement or module that has the block."""

    statement: ast.stmt
    block: list[ast.stmt]
    parent: ast.AST


class Statements:
    """The program's files, each parsed once. One that cannot be parsed has no statements."""

    def __init__(self) -> None:
        self.module = cache(_parse)
        self.around = cache(self._around)

    def _around(self, place: Place) -> list[Nesting]:
        """The statements that hold a row, outermost first. Of several on it, the first counts."""
        found: list[Nesting] = []
        parent: ast.AST = self.module(place.path)
        while getattr(parent, "lineno", 0) != place.row:
            inner = (Nesting(each, block, parent) for block in blocks_of(parent) for each in block)
            nesting = next((each for each in inner if place.row in rows_of(each.statement)), None)
            if not nesting:
                break
            found.append(nesting)
            parent = nesting.statement
        return found

    def scope_at(self, place: Place) -> Scope:
        """The innermost function whose rows include this one, or the module."""
        inner_first = (each.statement for each in reversed(self.around(place)))
        return next((e for e in inner_first if isinstance(e, Function)), self.module(place.path))


class Execution:
    """What is known to have run: the lines that were seen, and those that they imply."""

    def __init__(self, statements: Statements, seen: Iterable[Place], finished: Iterable[Place]):
        """The functions at the `finished` places also ran to their end."""
        self._statements = statements
        self._rows: dict[str, set[int]] = defaultdict(set)
        self._finished = set()
        for place in finished:
            self._finished.add(statements.scope_at(place))
            self._rows[place.path].add(place.row)
        for place in seen:
            self._rows[place.path].add(place.row)

    def includes(self, place: Place) -> bool:
        seen = self._rows[place.path]
        nestings = self._statements.around(place)
        if nestings and isinstance(nestings[-1].statement, Function | ast.ClassDef):
            return not seen.isdisjoint(rows_of(nestings[-1].statement))
        for statement, block, parent in reversed(nestings):
            if any(statement.lineno <= row < rows_of(block[-1]).stop for row in seen):
                return True
            earlier = block[: block.index(statement)]
            if any(isinstance(node, _JUMPS) for each in earlier for node in ast.walk(each)):
                return False
            if isinstance(parent, Function):
                return parent in self._finished
            if not (isinstance(parent, ast.For | ast.With | ast.Try) and block is parent.body):
                return False
        return place.row in seen


def blocks_of(node: ast.AST) -> Iterator[list[ast.stmt]]:
    for field in ("body", "orelse", "finalbody"):
        yield getattr(node, field, [])
    for clause in (*getattr(node, "handlers", ()), *getattr(node, "cases", ())):
        yield clause.body


def rows_of(node: ast.stmt | ast.expr) -> range:
    first = min(each.lineno for each in (node, *getattr(node, "decorator_list", ())))
    return range(first, (node.end_lineno or node.lineno) + 1)


def _parse(path: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(runnable_text(Document.read(path)))
    except (OSError, UnreadableError, SyntaxError, ValueError, RecursionError):
        return ast.Module([], [])
