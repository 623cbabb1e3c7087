"""Expressions, by the strength of their operators."""

from abc import ABC, abstractmethod
from typing import Any

import libcst as cst

from loaderlint.source.grammar import makers as make
from loaderlint.source.grammar import operators
from loaderlint.source.grammar.operators import COMPARISONS, NAMED, OR, STRENGTHS, TEST
from loaderlint.source.grammar.tokens import CONSTANTS, KEYWORDS, RefusedError, Tokens

COMMA = cst.Comma()
_COLON = cst.Colon()
_OPENERS = frozenset("([{")
_SLICE_ENDS = frozenset(":,]")
_STARS = frozenset({"*", "**"})


class Expressions(Tokens, ABC):
    @abstractmethod
    def display(self, opener: str) -> Any: ...

    @abstractmethod
    def clauses(self) -> cst.CompFor: ...

    @abstractmethod
    def string(self, token: str) -> Any: ...

    def expression(self, token: str, weakest: int = TEST) -> Any:
        """It ends before an operator that is weaker than `weakest`."""
        rest = self.rest
        node: Any
        if token.isidentifier() and token not in KEYWORDS:
            node, token = make.name(token), next(rest)
        else:
            node, token = self._operand(token, weakest), self.token
        while token in STRENGTHS:
            if token == ".":
                token = next(rest)
                if token in KEYWORDS or not token.isidentifier():
                    raise RefusedError
                node, token = make.attribute(node, make.label(token)), next(rest)
            elif token == "(":
                node, token = make.call(node, self.arguments()), next(rest)
            elif token == "[":
                node, token = make.subscript(node, self._indices()), next(rest)
            elif STRENGTHS[token] >= weakest:
                node, token = self._operation(node, token), self.token
            else:
                break
        self.token = token
        return node

    def arguments(self) -> list[cst.Arg]:
        """Those of a call or a class, from after its `(` up to and including its `)`."""
        rest = self.rest
        found: list[cst.Arg] = []
        has_keywords = has_options = False
        while (token := next(rest)) != ")":
            if token in _STARS:
                if token == "**":
                    has_keywords = has_options = True
                elif has_options:
                    raise RefusedError
                found.append(make.argument(self.expression(next(rest)), None, token))
            else:
                value = self.expression(token, NAMED)
                if self.token == "=" and is_variable(value):
                    has_keywords = True
                    found.append(make.argument(self.expression(next(rest)), value, ""))
                elif has_keywords:
                    raise RefusedError
                else:
                    found.append(make.argument(value, None, ""))
            if self.token != ",":
                return found if self.token == ")" else self._sole_generator(found)
        if found:
            make.fill(found[-1], "comma", COMMA)
        return found

    def parameters(self, closer: str) -> cst.Parameters:
        """Up to and including `closer`, which is a colon for a lambda."""
        positional: list[cst.Param] = []
        keyword_only: list[cst.Param] = []
        named = positional
        star: cst.Param | cst.ParamStar | cst.MaybeSentinel = cst.MaybeSentinel.DEFAULT
        others = None
        token = next(self.rest)
        while token != closer:
            if others or (token == "*" and named is keyword_only):
                raise RefusedError
            if token == "**":
                others = self._parameter(next(self.rest), "**", closer)
            elif token != "*":
                named.append(self._parameter(token, "", closer))
            elif (token := next(self.rest)) == ",":
                star, named, self.token = cst.ParamStar(), keyword_only, token
            else:
                star, named = self._parameter(token, "*", closer), keyword_only
            token = closer if self.token == closer else self.past(",")
        has_default = [each.default is not None for each in positional]
        if has_default != sorted(has_default) or (type(star) is cst.ParamStar and not keyword_only):
            raise RefusedError
        return make.parameters(positional, star, keyword_only, others)

    def _parameter(self, token: str, star: str, closer: str) -> cst.Param:
        name = self.name(token)
        annotation = default = None
        if self.token == ":" != closer:
            annotation = make.annotation(self.expression(next(self.rest)))
        if self.token == "=" and not star:
            default = self.expression(next(self.rest))
        parameter = make.parameter(name, annotation, default, star)
        if self.token == ",":
            make.fill(parameter, "comma", COMMA)
        return parameter

    def _operand(self, token: str, weakest: int) -> Any:
        if token[-1:] == '"':
            return self.string(token)
        if token in _OPENERS:
            node, self.token = self.display(token), next(self.rest)
            return node
        if token in operators.PREFIXES:
            operator, strength = operators.PREFIXES[token]
            if strength < weakest:
                raise RefusedError
            return make.unary_operation(operator, self.expression(next(self.rest), strength))
        if token == "lambda" and weakest <= TEST:
            return cst.Lambda(self.parameters(":"), self.expression(next(self.rest)))
        if token == "await" and weakest < operators.AWAIT:
            return cst.Await(self.expression(next(self.rest), operators.AWAIT))
        return self.literal(token)

    def _operation(self, left: Any, token: str) -> Any:
        if token in COMPARISONS:
            return self._comparison(left, token)
        if token == "if":
            test = self.expression(next(self.rest), OR)
            return make.conditional(test, left, self.expression(self.past("else")))
        if token == ":=":
            if not is_variable(left):
                raise RefusedError
            return cst.NamedExpr(left, self.expression(next(self.rest)))
        strength = STRENGTHS[token]
        right = self.expression(next(self.rest), operators.UNARY if token == "**" else strength + 1)
        join = make.boolean_operation if strength < operators.NOT else make.binary_operation
        return join(left, operators.BINARY[token], right)

    def _comparison(self, left: Any, token: str) -> cst.Comparison:
        targets = []
        while token in COMPARISONS:
            operator, self.token = COMPARISONS[token], next(self.rest)
            first = self.token
            if token == "not":
                first = self.past("in")
            elif token == "is" and first == "not":
                operator, first = operators.IS_NOT, next(self.rest)
            right = self.expression(first, operators.BIT_OR)
            targets.append(make.comparison_target(operator, right))
            token = self.token
        return make.comparison(left, targets)

    def _sole_generator(self, found: list[cst.Arg]) -> list[cst.Arg]:
        if len(found) > 1 or found[0].star or found[0].keyword:
            raise RefusedError
        generator = make.generator(found[0].value, self.clauses(), (), ())
        if self.token != ")":
            raise RefusedError
        return [make.argument(generator, None, "")]

    def _indices(self) -> list[cst.SubscriptElement]:
        """From after the `[` up to and including the `]`."""
        found = []
        token = next(self.rest)
        while True:
            lower = self._bound(token)
            if self.token == ":":
                found.append(make.subscript_element(self._slice(lower)))
            elif lower is None:
                raise RefusedError
            else:
                found.append(make.subscript_element(make.index(lower)))
            if self.token == "]":
                return found
            if (token := self.past(",")) == "]":
                make.fill(found[-1], "comma", COMMA)
                return found

    def _slice(self, lower: Any) -> cst.Slice:
        upper = self._bound(next(self.rest))
        if self.token != ":":
            return make.slice_(lower, upper, None)
        result = make.slice_(lower, upper, self._bound(next(self.rest)))
        make.fill(result, "second_colon", _COLON)
        return result

    def _bound(self, token: str) -> Any:
        if token not in _SLICE_ENDS:
            return self.expression(token)
        self.token = token
        return None


def is_variable(node: cst.CSTNode) -> bool:
    return type(node) is cst.Name and not node.lpar and node.value not in CONSTANTS
