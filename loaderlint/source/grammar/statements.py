"""Runs of statements, and the statements that have a body."""

from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from loaderlint.source.errors import UnreadableError
from loaderlint.source.grammar import makers as make
from loaderlint.source.grammar.displays import ASYNCHRONOUS, as_target
from loaderlint.source.grammar.operators import BIT_OR, NAMED
from loaderlint.source.grammar.simple_statements import SimpleStatements
from loaderlint.source.grammar.tokens import END, RefusedError
from loaderlint.source.positions import Range

# `StopIteration` means that a line ended too early.
_REFUSALS = (
    *(RefusedError, StopIteration, UnreadableError),
    *(cst.ParserSyntaxError, cst.CSTValidationError),
)


def parse_quickly(
    code: str, masked: str
) -> tuple[Sequence[cst.BaseStatement], dict[cst.CSTNode, Range]] | None:
    """The statements, and where each one and each indented block stands.

    None if LibCST has to parse the code itself, or an expression is beyond the limits.
    """
    if not masked.isascii():
        return None
    try:
        parser = _Statements(code, masked)
        statements = parser.statements("")
    except _REFUSALS:
        return None
    return (statements, parser.ranges) if parser.upcoming[0] is None else None


class _Statements(SimpleStatements):
    def __init__(self, code: str, masked: str) -> None:
        super().__init__(code, masked)
        self.ranges: dict[cst.CSTNode, Range] = {}

    def statements(self, indent: str) -> list[cst.BaseStatement]:
        found = []
        while self.upcoming[0] == indent:
            start = self.upcoming[1]
            token = self.start_line()
            if token in _BY_KEYWORD:
                statement = _BY_KEYWORD[token](self, indent)
            else:
                statement = make.line(self.rest_of_line(token))
            self.ranges[statement] = start, self.line_end
            found.append(statement)
        return found

    def _suite(self, indent: str) -> cst.BaseSuite:
        """From the colon on."""
        if (token := self.past(":")) != END:
            return make.suite(self.rest_of_line(token))
        inner, start, _ = self.upcoming
        if not inner or inner == indent or not inner.startswith(indent):
            raise RefusedError
        block = make.indented_block(self.statements(inner))
        self.ranges[block] = start, self.line_end
        return block

    def _goes_on_with(self, word: str, indent: str) -> bool:
        """If the next line is this clause of the statement, move past its keyword."""
        if self.upcoming[0] != indent or self.upcoming_word() != word:
            return False
        self.start_line()
        self.token = next(self.rest)
        return True

    def _else(self, indent: str) -> cst.Else | None:
        return make.else_(self._suite(indent)) if self._goes_on_with("else", indent) else None

    def _if(self, indent: str, token: str | None = None) -> cst.If:
        test, body = self.expression(token or next(self.rest), NAMED), self._suite(indent)
        if self._goes_on_with("elif", indent):
            return make.if_(test, body, self._if(indent, self.token))
        return make.if_(test, body, self._else(indent))

    def _for(self, indent: str) -> cst.For:
        target, iterable = self.loop_target(), self.expressions(self.past("in"))
        return make.for_(target, iterable, self._suite(indent), self._else(indent), None)

    def _while(self, indent: str) -> cst.While:
        test = self.expression(next(self.rest), NAMED)
        return cst.While(test, self._suite(indent), self._else(indent))

    def _with(self, indent: str) -> cst.With:
        items: list[cst.WithItem] = []
        while not items or self.token == ",":
            # The parenthesis may be the statement's or an expression's.
            if (token := next(self.rest)) == "(" and not items:
                raise RefusedError
            item, name = self.expression(token), None
            if self.token == "as":
                name = make.as_name(as_target(self.expression(next(self.rest), BIT_OR)))
            items.append(make.with_item(item, name))
        return make.with_(items, self._suite(indent))

    def _try(self, indent: str) -> cst.Try:
        self.token = next(self.rest)
        body = self._suite(indent)
        handlers = []
        while self._goes_on_with("except", indent):
            caught = None if self.token == ":" else self.expression(self.token)
            name = make.as_name(self.name(next(self.rest))) if self.token == "as" else None
            space = cst.SimpleWhitespace(" " if caught else "")
            suite = self._suite(indent)
            handlers.append(cst.ExceptHandler(suite, caught, name, whitespace_after_except=space))
        otherwise = self._else(indent)
        final = cst.Finally(self._suite(indent)) if self._goes_on_with("finally", indent) else None
        return cst.Try(body, handlers, otherwise, final)

    def _asynchronous(self, indent: str) -> Any:
        if (token := next(self.rest)) not in ("def", "for", "with"):
            raise RefusedError
        statement = _BY_KEYWORD[token](self, indent)
        make.fill(statement, "asynchronous", ASYNCHRONOUS)
        return statement

    def _decorated(self, indent: str) -> cst.FunctionDef | cst.ClassDef:
        decorators, token = [], "@"
        while token == "@":
            decorators.append(make.decorator(self.expression(next(self.rest))))
            if self.token != END or self.upcoming[0] != indent:
                raise RefusedError
            token = self.start_line()
        definition = _BY_KEYWORD[token](self, indent) if token in _BY_KEYWORD else None
        if not isinstance(definition, cst.FunctionDef | cst.ClassDef):
            raise RefusedError
        make.fill(definition, "decorators", decorators)
        return definition

    def _function(self, indent: str) -> cst.FunctionDef:
        name = self.name(next(self.rest))
        if self.token != "(":
            raise RefusedError
        parameters, returns = self.parameters(")"), None
        self.token = next(self.rest)
        if self.token == "->":
            returns = make.annotation(self.expression(next(self.rest)))
        return make.function(name, parameters, self._suite(indent), returns)

    def _class(self, indent: str) -> cst.ClassDef:
        name = self.name(next(self.rest))
        if self.token != "(":
            return make.class_(name, self._suite(indent), (), ())
        arguments, self.token = self.arguments(), next(self.rest)
        if any(each.star or type(each.value) is cst.GeneratorExp for each in arguments):
            raise RefusedError
        bases = [each for each in arguments if not each.keyword]
        result = make.class_(name, self._suite(indent), bases, arguments[len(bases) :])
        make.fill(result, "lpar", cst.LeftParen())
        make.fill(result, "rpar", cst.RightParen())
        return result


_BY_KEYWORD: dict[str, Callable[[_Statements, str], Any]] = {
    "if": _Statements._if,
    "for": _Statements._for,
    "while": _Statements._while,
    "with": _Statements._with,
    "try": _Statements._try,
    "async": _Statements._asynchronous,
    "@": _Statements._decorated,
    "def": _Statements._function,
    "class": _Statements._class,
}
