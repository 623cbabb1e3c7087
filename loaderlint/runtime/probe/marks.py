"""Plants calls in a syntax tree that prove that a fix's code ran."""

from __future__ import annotations

import ast
from collections.abc import Collection, Iterator
from typing import NamedTuple

MARK_FUNCTION = "__loaderlint_mark__"
_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)


class _Statement(NamedTuple):
    node: ast.stmt
    siblings: list[ast.stmt]
    scopes: tuple[ast.stmt, ...]
    """The functions and classes around it, outermost first."""


def plant(tree: ast.Module, name: str, row: int, changed: Collection[int]) -> list[str]:
    """Returns the marks that must all fire for the fix to count as run.

    One is for the changes, those beside the finding if there are any. The other is for a helper
    that the fix defines: a loader that is built and never drawn from proves nothing.
    """
    statements = list(_statements(tree, ()))
    runnable = [each for each in statements if _does_work(each.node)]
    helpers = [
        node for node in tree.body if isinstance(node, _DEFINITIONS) and node.lineno in changed
    ]
    helpers = [node for node in helpers if all(each in changed for each in _rows(node))]
    in_helpers = [each for each in runnable if each.scopes and each.scopes[0] in helpers]
    edited = [
        each
        for each in runnable
        if each not in in_helpers and any(own in changed for own in _own_rows(each.node))
    ]
    around = [each for each in statements if row in _rows(each.node)][-1:]
    beside = [each for each in edited if around and each.scopes == around[0].scopes]
    found = [
        each for each in runnable if around and (each == around[0] or around[0].node in each.scopes)
    ]
    groups = {
        f"{name}/change": beside or edited or found,
        f"{name}/helper": [e for e in in_helpers if not isinstance(e.scopes[-1], ast.ClassDef)],
    }
    for mark, group in groups.items():
        for node, siblings, _ in group:
            call = ast.parse(f"{MARK_FUNCTION}({mark!r})").body[0]
            for part in ast.walk(call):
                ast.copy_location(part, node)
            siblings.insert(siblings.index(node), call)
    return [mark for mark, group in groups.items() if group]


def _statements(parent: ast.AST, scopes: tuple[ast.stmt, ...]) -> Iterator[_Statement]:
    for _, children in ast.iter_fields(parent):
        for child in children if isinstance(children, list) else ():
            if isinstance(child, ast.stmt):
                yield _Statement(child, children, scopes)
                inner = (*scopes, child) if isinstance(child, _DEFINITIONS) else scopes
                yield from _statements(child, inner)
            elif isinstance(child, ast.AST) and not isinstance(child, ast.expr):
                yield from _statements(child, scopes)


def _does_work(node: ast.stmt) -> bool:
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return not is_docstring and not isinstance(node, (*_DEFINITIONS, ast.Import, ast.ImportFrom))


def _rows(node: ast.stmt) -> range:
    return range(node.lineno, (node.end_lineno or node.lineno) + 1)


def _own_rows(node: ast.stmt) -> range:
    """Of a compound statement, only the header."""
    body = getattr(node, "body", None)
    return range(node.lineno, max(body[0].lineno, node.lineno + 1)) if body else _rows(node)
