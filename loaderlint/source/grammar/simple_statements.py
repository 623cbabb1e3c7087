"""The statements that have no body."""

from collections.abc import Callable
from typing import Any

import libcst as cst
from libcst import native  # type: ignore[attr-defined]

from loaderlint.source.grammar import makers as make
from loaderlint.source.grammar.displays import as_target
from loaderlint.source.grammar.operators import AUGMENTED
from loaderlint.source.grammar.strings import Strings
from loaderlint.source.grammar.tokens import END, RefusedError

_ENDS = (END, ";")
_UNPACKING = (cst.Tuple, cst.List)
_SEMICOLON = cst.Semicolon()


class SimpleStatements(Strings):
    def rest_of_line(self, token: str) -> list[cst.BaseSmallStatement]:
        found = []
        while True:
            found.append(_BY_KEYWORD.get(token, SimpleStatements._assignment)(self, token))
            if self.token == END:
                return found
            token = self.past(";")
            make.fill(found[-1], "semicolon", _SEMICOLON)
            if token == END:
                return found

    def _assignment(self, token: str) -> cst.BaseSmallStatement:
        """Or an expression that stands alone."""
        value = self.value(token)
        token = self.token
        if token == "=":
            targets = []
            while self.token == "=":
                targets.append(make.assignment_target(as_target(value)))
                value = self.value(next(self.rest))
            return make.assignment(targets, value)
        if token != ":" and token not in AUGMENTED:
            return make.expression_statement(value)
        if type(as_target(value)) in _UNPACKING:
            raise RefusedError
        if token in AUGMENTED:
            return make.augmented_assignment(value, AUGMENTED[token], self.value(next(self.rest)))
        annotation = make.annotation(self.expression(next(self.rest)))
        assigned = self.value(next(self.rest)) if self.token == "=" else None
        return cst.AnnAssign(value, annotation, assigned)

    def _return(self, _: str) -> cst.Return:
        token = self.token = next(self.rest)
        return make.return_(None if token in _ENDS else self.expressions(token))

    def _raise(self, _: str) -> cst.Raise:
        token = self.token = next(self.rest)
        error = None if token in _ENDS else self.expression(token)
        cause = cst.From(self.expression(next(self.rest))) if self.token == "from" else None
        return cst.Raise(error, cause)

    def _assert(self, _: str) -> cst.Assert:
        test = self.expression(next(self.rest))
        return cst.Assert(test, self.expression(next(self.rest)) if self.token == "," else None)

    def _delete(self, _: str) -> cst.Del:
        target = self.expressions(next(self.rest))
        for element in getattr(target, "elements", ()):
            if type(element) is cst.StarredElement or type(element.value) in _UNPACKING:
                raise RefusedError
        return cst.Del(as_target(target))

    def _bare(self, token: str) -> cst.BaseSmallStatement:
        self.token = next(self.rest)
        return _BARE[token]()

    def _declaration(self, token: str) -> cst.BaseSmallStatement:
        """An import, `global` or `nonlocal`. They are few, and so are left to LibCST."""
        tokens = [token]
        while (token := next(self.rest)) not in _ENDS:
            tokens.append(token)
        self.token = token
        statement: cst.BaseSmallStatement = native.parse_statement(" ".join(tokens) + "\n").body[0]
        return statement


_BARE: dict[str, Callable[[], cst.BaseSmallStatement]] = {
    "pass": cst.Pass,
    "break": cst.Break,
    "continue": cst.Continue,
}
_BY_KEYWORD: dict[str, Callable[[SimpleStatements, str], Any]] = {
    "return": SimpleStatements._return,
    "raise": SimpleStatements._raise,
    "assert": SimpleStatements._assert,
    "del": SimpleStatements._delete,
    **dict.fromkeys(_BARE, SimpleStatements._bare),
    **dict.fromkeys(("import", "from", "global", "nonlocal"), SimpleStatements._declaration),
}
