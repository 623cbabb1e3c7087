"""Translates expressions."""

import ast
from collections.abc import Callable, Sequence
from typing import Any

import libcst as cst

from loaderlint.source.lazy import regex
from loaderlint.source.translation import makers as make
from loaderlint.source.translation.operators import OPERATORS
from loaderlint.source.translation.spelling import Spelling, UntranslatableError

ASYNCHRONOUS = cst.Asynchronous()
_COMMA, _COLON = cst.Comma(), cst.Colon()
_LEFT, _RIGHT = (cst.LeftParen(),), (cst.RightParen(),)
_COMMA_FOLLOWS = regex(r"[\s\\)]*,")
_PLAIN_STRING = regex(r'[rRbBuU]*" *"')


class Expressions(Spelling):
    def expression(self, node: ast.expr) -> Any:
        start = self.line_starts[node.lineno] + node.col_offset
        if start not in self.opened:
            if type(node) is ast.Name:
                return make.name(node.id)
            return _TRANSLATORS[type(node)](self, node)
        count = self.parentheses_around(start, self.end(node))
        result = _TRANSLATORS[type(node)](self, node)
        if count:
            make.fill(result, "lpar", (*_LEFT * count, *result.lpar))
            make.fill(result, "rpar", (*result.rpar, *_RIGHT * count))
        return result

    def optional(self, node: ast.expr | None) -> Any:
        return None if node is None else self.expression(node)

    def annotation(self, node: ast.expr | None) -> cst.Annotation | None:
        return None if node is None else make.annotation(self.expression(node))

    def arguments(
        self, given: Sequence[ast.expr], keywords: Sequence[ast.keyword], end: int
    ) -> list[cst.Arg]:
        """Those of a call or a class, whose closing parenthesis ends at `end`."""
        self.arguments_end = end
        found = []
        for each in given:
            if type(each) is ast.Starred:
                found.append(make.argument(self.expression(each.value), None, "*"))
            else:
                found.append(make.argument(self.expression(each), None, ""))
        if keywords:
            if given and type(given[-1]) is ast.Starred:
                if self.start(given[-1]) > self.start(keywords[0]):
                    raise UntranslatableError
            for keyword in keywords:
                value = self.expression(keyword.value)
                name, star = (make.label(keyword.arg), "") if keyword.arg else (None, "**")
                found.append(make.argument(value, name, star))
        if end in self.comma_ends:
            make.fill(found[-1], "comma", _COMMA)
        return found

    def parameters(self, node: ast.arguments) -> cst.Parameters:
        if node.posonlyargs:
            raise UntranslatableError
        named = node.args
        defaults = [*[None] * (len(named) - len(node.defaults)), *node.defaults]
        positional = list(map(self._parameter, named, defaults))
        keyword_only = list(map(self._parameter, node.kwonlyargs, node.kw_defaults))
        star: cst.Param | cst.ParamStar | cst.MaybeSentinel = cst.MaybeSentinel.DEFAULT
        if node.vararg or keyword_only:
            star = self._parameter(node.vararg, None, "*") if node.vararg else cst.ParamStar()
        rest = self._parameter(node.kwarg, None, "**") if node.kwarg else None
        return make.parameters(positional, star, keyword_only, rest)

    def bare_tuple(self, parts: Sequence[ast.expr], end: int) -> cst.Tuple:
        elements = self._elements(parts, self.masked[end - 1] == ",")
        return make.tuple_(elements, (), ())

    def _parameter(self, node: ast.arg, default: ast.expr | None, star: str = "") -> cst.Param:
        name, annotation = make.name(node.arg), self.annotation(node.annotation)
        result = make.parameter(name, annotation, self.optional(default), star)
        if _COMMA_FOLLOWS.match(self.masked, self.end(default or node)):
            make.fill(result, "comma", _COMMA)
        return result

    def _name(self, node: ast.Name) -> cst.Name:
        return make.name(node.id)

    def _attribute(self, node: ast.Attribute) -> cst.Attribute:
        return make.attribute(self.expression(node.value), make.label(node.attr))

    def _call(self, node: ast.Call) -> cst.Call:
        function = self.expression(node.func)
        return make.call(function, self.arguments(node.args, node.keywords, self.end(node)))

    def _constant(self, node: ast.Constant) -> cst.BaseExpression:
        kind = type(node.value)
        if kind is str or kind is bytes:
            return self._string(node)
        text = self.code[self.start(node) : self.end(node)]
        if kind is int:
            return make.integer(text)
        if kind is float or kind is complex:
            return make.float_(text) if kind is float else cst.Imaginary(text)
        return cst.Ellipsis() if text == "..." else make.name(text)

    def _string(self, node: ast.Constant | ast.JoinedStr) -> cst.BaseExpression:
        """Python saw only blanks, so the parts of an f-string or of several are parsed here."""
        start, end = self.start(node), self.end(node)
        text = self.code[start:end]
        is_closed = text[-1] == self.code[self.masked.find('"', start)]
        if is_closed and _PLAIN_STRING.fullmatch(self.masked, start, end):
            return make.string(text)
        parsed = cst.parse_expression(f"({text})")
        make.fill(parsed, "lpar", ())
        make.fill(parsed, "rpar", ())
        return parsed

    def _subscript(self, node: ast.Subscript) -> cst.Subscript:
        value, within = self.expression(node.value), node.slice
        parts = [within]
        if type(within) is ast.Tuple and not self._has_parentheses(within):
            parts = within.elts
        elements = [make.subscript_element(self._slice(part)) for part in parts]
        if self.comma_ends and self.end(node) in self.comma_ends:
            make.fill(elements[-1], "comma", _COMMA)
        return make.subscript(value, elements)

    def _slice(self, node: ast.expr) -> cst.BaseSlice:
        if type(node) is not ast.Slice:
            return make.index(self.expression(node))
        optional = self.optional
        result = make.slice_(optional(node.lower), optional(node.upper), optional(node.step))
        text = self.masked[self.start(node) : self.end(node)]
        if text[-1] == ":" and (node.upper or text[:-1].rstrip().endswith(":")):
            make.fill(result, "second_colon", _COLON)
        return result

    def _has_parentheses(self, node: ast.Tuple) -> bool:
        """They may also be the first element's, as in `(a), b`."""
        if not node.elts:
            return True
        first = self.start(node.elts[0])
        opened = self.masked.count("(", self.start(node), first)
        return opened > 0 and opened > self.parentheses_around(first, self.end(node.elts[0]))

    def _elements(self, parts: Sequence[ast.expr], ends_in_comma: bool) -> list[cst.BaseElement]:
        found: list[cst.BaseElement] = [
            cst.StarredElement(self.expression(part.value))
            if type(part) is ast.Starred
            else make.element(self.expression(part))
            for part in parts
        ]
        if ends_in_comma:
            make.fill(found[-1], "comma", _COMMA)
        return found

    def _tuple(self, node: ast.Tuple) -> cst.Tuple:
        end = self.end(node)
        if not self._has_parentheses(node):
            return self.bare_tuple(node.elts, end)
        return make.tuple_(self._elements(node.elts, end in self.comma_ends), _LEFT, _RIGHT)

    def _list(self, node: ast.List) -> cst.List:
        return make.list_(self._elements(node.elts, self.end(node) in self.comma_ends))

    def _set(self, node: ast.Set) -> cst.Set:
        return cst.Set(self._elements(node.elts, self.end(node) in self.comma_ends))

    def _dict(self, node: ast.Dict) -> cst.Dict:
        entries: list[cst.BaseDictElement] = [
            make.dict_element(self.expression(key), self.expression(value))
            if key
            else cst.StarredDictElement(self.expression(value))
            for key, value in zip(node.keys, node.values, strict=True)
        ]
        if self.end(node) in self.comma_ends:
            make.fill(entries[-1], "comma", _COMMA)
        return cst.Dict(entries)

    def _binary(self, node: ast.BinOp) -> cst.BinaryOperation:
        left, right = self.expression(node.left), self.expression(node.right)
        return make.binary_operation(left, OPERATORS[type(node.op)], right)

    def _boolean(self, node: ast.BoolOp) -> Any:
        result, operator = self.expression(node.values[0]), OPERATORS[type(node.op)]
        for right in node.values[1:]:
            result = make.boolean_operation(result, operator, self.expression(right))
        return result

    def _unary(self, node: ast.UnaryOp) -> cst.UnaryOperation:
        return make.unary_operation(OPERATORS[type(node.op)], self.expression(node.operand))

    def _comparison(self, node: ast.Compare) -> cst.Comparison:
        targets = [
            make.comparison_target(OPERATORS[type(operator)], self.expression(right))
            for operator, right in zip(node.ops, node.comparators, strict=True)
        ]
        return make.comparison(self.expression(node.left), targets)

    def _clauses(self, clauses: Sequence[ast.comprehension]) -> cst.CompFor:
        first = clauses[0]
        return make.clause(
            self.expression(first.target),
            self.expression(first.iter),
            [cst.CompIf(self.expression(test)) for test in first.ifs],
            self._clauses(clauses[1:]) if len(clauses) > 1 else None,
            ASYNCHRONOUS if first.is_async else None,
        )

    def _generator(self, node: ast.GeneratorExp) -> cst.GeneratorExp:
        left, right = ((), ()) if self.end(node) == self.arguments_end else (_LEFT, _RIGHT)
        element, clauses = self.expression(node.elt), self._clauses(node.generators)
        return cst.GeneratorExp(element, clauses, left, right)

    def _list_comprehension(self, node: ast.ListComp) -> cst.ListComp:
        return make.list_comprehension(self.expression(node.elt), self._clauses(node.generators))

    def _set_comprehension(self, node: ast.SetComp) -> cst.SetComp:
        return cst.SetComp(self.expression(node.elt), self._clauses(node.generators))

    def _dict_comprehension(self, node: ast.DictComp) -> cst.DictComp:
        key, value = self.expression(node.key), self.expression(node.value)
        return cst.DictComp(key, value, self._clauses(node.generators))

    def _conditional(self, node: ast.IfExp) -> cst.IfExp:
        test, body = self.expression(node.test), self.expression(node.body)
        return make.conditional(test, body, self.expression(node.orelse))

    def _lambda(self, node: ast.Lambda) -> cst.Lambda:
        return cst.Lambda(self.parameters(node.args), self.expression(node.body))

    def _named(self, node: ast.NamedExpr) -> cst.NamedExpr:
        return cst.NamedExpr(self.expression(node.target), self.expression(node.value))

    def _await(self, node: ast.Await) -> cst.Await:
        return cst.Await(self.expression(node.value))

    def _yield(self, node: ast.Yield | ast.YieldFrom) -> cst.Yield:
        value = self.optional(node.value)
        return cst.Yield(cst.From(value) if type(node) is ast.YieldFrom else value)


# A `KeyError` here means syntax that only LibCST's parser can read.
_TRANSLATORS: dict[type[ast.expr], Callable[[Expressions, Any], Any]] = {
    ast.Name: Expressions._name,
    ast.Attribute: Expressions._attribute,
    ast.Call: Expressions._call,
    ast.Constant: Expressions._constant,
    ast.JoinedStr: Expressions._string,
    ast.Subscript: Expressions._subscript,
    ast.Tuple: Expressions._tuple,
    ast.List: Expressions._list,
    ast.Set: Expressions._set,
    ast.Dict: Expressions._dict,
    ast.BinOp: Expressions._binary,
    ast.BoolOp: Expressions._boolean,
    ast.UnaryOp: Expressions._unary,
    ast.Compare: Expressions._comparison,
    ast.GeneratorExp: Expressions._generator,
    ast.ListComp: Expressions._list_comprehension,
    ast.SetComp: Expressions._set_comprehension,
    ast.DictComp: Expressions._dict_comprehension,
    ast.IfExp: Expressions._conditional,
    ast.Lambda: Expressions._lambda,
    ast.NamedExpr: Expressions._named,
    ast.Await: Expressions._await,
    ast.Yield: Expressions._yield,
    ast.YieldFrom: Expressions._yield,
}
