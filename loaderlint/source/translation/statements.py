"""Translates statements."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from loaderlint.source.lazy import regex
from loaderlint.source.positions import Range
from loaderlint.source.translation import makers as make
from loaderlint.source.translation.expressions import ASYNCHRONOUS, Expressions
from loaderlint.source.translation.operators import AUGMENTED
from loaderlint.source.translation.spelling import UntranslatableError

_SEMICOLON = regex(r"((?:[ \t]|\\\n)*;)(?:[ \t]|\\\n)*")
_WITH_PARENTHESIS = regex(r"(?:async[\s\\]+)?with[\s\\]*\(")


def translate(
    tree: ast.Module, code: str, masked: str
) -> tuple[Sequence[cst.BaseStatement], dict[cst.CSTNode, Range]] | None:
    """The statements, and where each one and each indented block stands.

    `tree` is what Python made of `masked`. None if LibCST has to parse `code` itself.
    """
    if not masked.isascii():
        return None
    translator = _Statements(code, masked)
    try:
        return translator.statements(tree.body), translator.ranges
    except (UntranslatableError, KeyError, cst.ParserSyntaxError, cst.CSTValidationError):
        return None


class _Statements(Expressions):
    def __init__(self, code: str, masked: str) -> None:
        super().__init__(code, masked)
        self.ranges: dict[cst.CSTNode, Range] = {}
        self._has_semicolons = ";" in masked

    def statements(self, nodes: Sequence[ast.stmt]) -> list[cst.BaseStatement]:
        found: list[Any] = []
        continues = -1
        for node in nodes:
            start, end = self.start(node), self.end(node)
            if simple := _SIMPLE.get(type(node)):
                small = [simple(self, node)]
                if start == continues:
                    before = found.pop()
                    small, start = [*before.body, *small], self.ranges.pop(before)[0]
                if self._has_semicolons and (semicolon := _SEMICOLON.match(self.masked, end)):
                    make.fill(small[-1], "semicolon", cst.Semicolon())
                    end, continues = semicolon.end(1), semicolon.end()
                statement = make.line(small)
            else:
                statement = _COMPOUND[type(node)](self, node)
                if decorators := getattr(node, "decorator_list", None):
                    start = self.masked.rfind("@", 0, self.start(decorators[0]))
            self.ranges[statement] = start, end
            found.append(statement)
        return found

    def _suite(self, nodes: Sequence[ast.stmt]) -> cst.BaseSuite:
        body: list[Any] = self.statements(nodes)
        first = nodes[0]
        line = self.line_starts[first.lineno]
        is_continued = self.masked[line - 2] == "\\"
        if is_continued or self.masked[line : line + first.col_offset].strip():
            return cst.SimpleStatementSuite(body[0].body)
        block = make.indented_block(body)
        self.ranges[block] = self.ranges[body[0]][0], self.ranges[body[-1]][1]
        return block

    def _else(self, nodes: Sequence[ast.stmt]) -> cst.Else | None:
        return make.else_(self._suite(nodes)) if nodes else None

    def _expression_statement(self, node: ast.Expr) -> cst.Expr:
        return make.expression_statement(self.expression(node.value))

    def _assign(self, node: ast.Assign) -> cst.Assign:
        targets = [make.assignment_target(self.expression(each)) for each in node.targets]
        return make.assignment(targets, self.expression(node.value))

    def _augment(self, node: ast.AugAssign) -> cst.AugAssign:
        target, value = self.expression(node.target), self.expression(node.value)
        return make.augmented_assignment(target, AUGMENTED[type(node.op)], value)

    def _declare(self, node: ast.AnnAssign) -> cst.AnnAssign:
        annotation = cst.Annotation(self.expression(node.annotation))
        return cst.AnnAssign(self.expression(node.target), annotation, self.optional(node.value))

    def _return(self, node: ast.Return) -> cst.Return:
        return make.return_(self.optional(node.value))

    def _raise(self, node: ast.Raise) -> cst.Raise:
        cause = cst.From(self.expression(node.cause)) if node.cause else None
        return cst.Raise(self.optional(node.exc), cause)

    def _assert(self, node: ast.Assert) -> cst.Assert:
        return cst.Assert(self.expression(node.test), self.optional(node.msg))

    def _delete(self, node: ast.Delete) -> cst.Del:
        end = self.end(node)
        if len(node.targets) > 1 or self.masked[end - 1] == ",":
            return cst.Del(self.bare_tuple(node.targets, end))
        return cst.Del(self.expression(node.targets[0]))

    def _parsed(self, node: ast.stmt) -> cst.BaseSmallStatement:
        line = cst.parse_statement(self.code[self.start(node) : self.end(node)] + "\n")
        return cst.ensure_type(line, cst.SimpleStatementLine).body[0]

    def _if(self, node: ast.If) -> cst.If:
        rest = node.orelse
        is_elif = rest and type(rest[0]) is ast.If and self.masked[self.start(rest[0])] == "e"
        otherwise = _COMPOUND[ast.If](self, rest[0]) if is_elif else self._else(rest)
        return make.if_(self.expression(node.test), self._suite(node.body), otherwise)

    def _for(self, node: ast.For | ast.AsyncFor) -> cst.For:
        return make.for_(
            self.expression(node.target),
            self.expression(node.iter),
            self._suite(node.body),
            self._else(node.orelse),
            ASYNCHRONOUS if type(node) is ast.AsyncFor else None,
        )

    def _while(self, node: ast.While) -> cst.While:
        test = self.expression(node.test)
        return cst.While(test, self._suite(node.body), self._else(node.orelse))

    def _with(self, node: ast.With | ast.AsyncWith) -> cst.With:
        # `ast` does not show whether the parenthesis is the statement's or an expression's.
        if _WITH_PARENTHESIS.match(self.masked, self.start(node)):
            raise UntranslatableError
        items = [
            cst.WithItem(
                self.expression(item.context_expr),
                cst.AsName(self.expression(item.optional_vars)) if item.optional_vars else None,
            )
            for item in node.items
        ]
        is_async = type(node) is ast.AsyncWith
        return cst.With(items, self._suite(node.body), ASYNCHRONOUS if is_async else None)

    def _try(self, node: ast.Try) -> cst.Try:
        handlers = [
            cst.ExceptHandler(
                self._suite(handler.body),
                self.optional(handler.type),
                cst.AsName(make.name(handler.name)) if handler.name else None,
                whitespace_after_except=cst.SimpleWhitespace(" " if handler.type else ""),
            )
            for handler in node.handlers
        ]
        final = cst.Finally(self._suite(node.finalbody)) if node.finalbody else None
        return cst.Try(self._suite(node.body), handlers, self._else(node.orelse), final)

    def _decorators(
        self, node: ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
    ) -> list[cst.Decorator]:
        if getattr(node, "type_params", None):
            raise UntranslatableError
        return [cst.Decorator(self.expression(each)) for each in node.decorator_list]

    def _function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> cst.FunctionDef:
        return make.function(
            make.name(node.name),
            self.parameters(node.args),
            self._suite(node.body),
            self._decorators(node),
            self.annotation(node.returns),
            ASYNCHRONOUS if type(node) is ast.AsyncFunctionDef else None,
        )

    def _class(self, node: ast.ClassDef) -> cst.ClassDef:
        listed: list[ast.expr | ast.keyword] = [*node.bases, *node.keywords]
        colon = self.masked.find(":", self.end(listed[-1]) if listed else self.start(node))
        end = self.masked.rfind(")", self.start(node), colon) + 1
        arguments = self.arguments(node.bases, node.keywords, end)
        result = cst.ClassDef(
            make.name(node.name),
            self._suite(node.body),
            arguments[: len(node.bases)],
            arguments[len(node.bases) :],
            self._decorators(node),
        )
        if end:
            make.fill(result, "lpar", cst.LeftParen())
            make.fill(result, "rpar", cst.RightParen())
        return result


_SIMPLE: dict[type[ast.stmt], Callable[[_Statements, Any], cst.BaseSmallStatement]] = {
    ast.Expr: _Statements._expression_statement,
    ast.Assign: _Statements._assign,
    ast.AugAssign: _Statements._augment,
    ast.AnnAssign: _Statements._declare,
    ast.Return: _Statements._return,
    ast.Raise: _Statements._raise,
    ast.Assert: _Statements._assert,
    ast.Delete: _Statements._delete,
    ast.Pass: lambda *_: cst.Pass(),
    ast.Break: lambda *_: cst.Break(),
    ast.Continue: lambda *_: cst.Continue(),
    **dict.fromkeys((ast.Import, ast.ImportFrom, ast.Global, ast.Nonlocal), _Statements._parsed),
}
_COMPOUND: dict[type[ast.stmt], Callable[[_Statements, Any], Any]] = {
    ast.If: _Statements._if,
    ast.While: _Statements._while,
    ast.Try: _Statements._try,
    ast.ClassDef: _Statements._class,
    **dict.fromkeys((ast.For, ast.AsyncFor), _Statements._for),
    **dict.fromkeys((ast.With, ast.AsyncWith), _Statements._with),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), _Statements._function),
}
