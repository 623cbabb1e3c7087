"""Tuples, lists, sets, dicts and comprehensions, and what may be assigned to."""

from typing import Any

import libcst as cst

from loaderlint.source.grammar import makers as make
from loaderlint.source.grammar.expressions import COMMA, Expressions
from loaderlint.source.grammar.operators import AUGMENTED, BIT_OR, NAMED, OR, TEST
from loaderlint.source.grammar.tokens import CONSTANTS, END, RefusedError

ASYNCHRONOUS = cst.Asynchronous()
_LIST_ENDS = frozenset({END, ";", "=", ":", "in", ")", "]", "}", *AUGMENTED})
_LEFT, _RIGHT = (cst.LeftParen(),), (cst.RightParen(),)
_CLAUSE_STARTS = frozenset({"for", "async"})


class Displays(Expressions):
    def expressions(self, token: str, weakest: int = TEST) -> Any:
        """One expression, or a tuple without parentheses."""
        if token != "*":
            first = self.expression(token, weakest)
            if self.token != ",":
                return first
            return make.tuple_(self._elements(make.element(first), weakest), (), ())
        starred = self._element(token, weakest)
        if self.token != ",":
            raise RefusedError
        return make.tuple_(self._elements(starred, weakest), (), ())

    def value(self, token: str, weakest: int = TEST) -> Any:
        """Like `expressions`, where a `yield` may stand too."""
        if token != "yield":
            return self.expressions(token, weakest)
        token = self.token = next(self.rest)
        if token == "from":
            return cst.Yield(cst.From(self.expression(next(self.rest))))
        return cst.Yield(None if token in _LIST_ENDS else self.expressions(token))

    def loop_target(self) -> Any:
        return as_target(self.expressions(next(self.rest), BIT_OR))

    def display(self, opener: str) -> Any:
        """From after the opening bracket up to and including the closing one."""
        token = self.token = next(self.rest)
        if opener == "(":
            node, closer = self._parenthesized(token), ")"
        elif opener == "[":
            node, closer = self._list(token), "]"
        else:
            node, closer = self._braced(token), "}"
        if self.token != closer:
            raise RefusedError
        return node

    def clauses(self) -> cst.CompFor:
        is_async = self.token == "async"
        if (next(self.rest) if is_async else self.token) != "for":
            raise RefusedError
        target = self.loop_target()
        iterable = self.expression(self.past("in"), OR)
        tests = []
        while self.token == "if":
            tests.append(make.clause_test(self.expression(next(self.rest), OR)))
        inner = self.clauses() if self.token in _CLAUSE_STARTS else None
        return make.clause(target, iterable, tests, inner, ASYNCHRONOUS if is_async else None)

    def _parenthesized(self, token: str) -> Any:
        if token == ")":
            return make.tuple_([], _LEFT, _RIGHT)
        node = self.value(token, NAMED)
        if self.token in _CLAUSE_STARTS:
            if type(node) in (cst.Tuple, cst.Yield) and not node.lpar:
                raise RefusedError
            return make.generator(node, self.clauses(), _LEFT, _RIGHT)
        make.fill(node, "lpar", (*_LEFT, *node.lpar))
        make.fill(node, "rpar", (*node.rpar, *_RIGHT))
        return node

    def _list(self, token: str) -> cst.List | cst.ListComp:
        if token == "]":
            return make.list_([])
        first = self._element(token, NAMED)
        if self.token in _CLAUSE_STARTS and token != "*":
            return make.list_comprehension(first.value, self.clauses())
        return make.list_(self._elements(first, NAMED))

    def _braced(self, token: str) -> cst.BaseExpression:
        if token == "}":
            return make.dict_([])
        if token == "**":
            return self._dict(self._entry(token))
        first = self._element(token, TEST)
        if self.token == ":" and token != "*":
            value = self.expression(next(self.rest))
            if self.token in _CLAUSE_STARTS:
                return cst.DictComp(first.value, value, self.clauses())
            return self._dict(make.dict_element(first.value, value))
        if self.token in _CLAUSE_STARTS and token != "*":
            return cst.SetComp(first.value, self.clauses())
        return cst.Set(self._elements(first, TEST))

    def _dict(self, first: cst.BaseDictElement) -> cst.Dict:
        entries = [first]
        while self.token == ",":
            token = self.token = next(self.rest)
            if token == "}":
                make.fill(entries[-1], "comma", COMMA)
            else:
                entries.append(self._entry(token))
        return make.dict_(entries)

    def _entry(self, token: str) -> cst.BaseDictElement:
        if token == "**":
            return cst.StarredDictElement(self.expression(next(self.rest), BIT_OR))
        return make.dict_element(self.expression(token), self.expression(self.past(":")))

    def _elements(self, first: cst.BaseElement, weakest: int) -> list[cst.BaseElement]:
        found = [first]
        while self.token == ",":
            token = self.token = next(self.rest)
            if token in _LIST_ENDS:
                make.fill(found[-1], "comma", COMMA)
            else:
                found.append(self._element(token, weakest))
        return found

    def _element(self, token: str, weakest: int) -> cst.BaseElement:
        if token == "*":
            return cst.StarredElement(self.expression(next(self.rest), BIT_OR))
        return make.element(self.expression(token, weakest))


def as_target(node: Any) -> Any:
    """The node, if it can be assigned to."""
    kind = type(node)
    if kind is cst.Name:
        if node.value in CONSTANTS:
            raise RefusedError
    elif kind is cst.Tuple or kind is cst.List:
        for element in node.elements:
            as_target(element.value)
    elif kind is not cst.Attribute and kind is not cst.Subscript:
        raise RefusedError
    return node
