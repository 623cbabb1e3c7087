"""String literals. Their tokens are blank, so they are read from the code."""

import re
from typing import Any

import libcst as cst
from libcst import native  # type: ignore[attr-defined]

from loaderlint.source.brackets import bracket_balance
from loaderlint.source.grammar import makers as make
from loaderlint.source.grammar.displays import Displays
from loaderlint.source.grammar.tokens import END, RefusedError, tokens_of
from loaderlint.source.limits import check_limits

_PLAIN_PREFIXES = frozenset({"", "r", "b", "u", "rb", "br", "R"})
# Splitting gives text, and then for each field its code, conversion and format, and more text.
_FIELD = re.compile(r"\{([\w.()\[\]+*/, -]{1,100})(?:!([rsa]))?(?::([\w.,<>^+% -]+))?\}")
_UNUSUAL_TEXT = re.compile(r"[{}]|\\[^nrt]|\\\Z")

_Place = tuple[int, int, int]
"""A literal's start, opening quote and end."""


class Strings(Displays):
    _strings_end = 0

    def string(self, token: str) -> Any:
        """One literal, or several side by side. LibCST parses any that are unusual."""
        places = [self._place_of(token)]
        while self.token[-1:] == '"':
            places.append(self._place_of(self.token))
        whole = self._single(*places[0]) if len(places) == 1 else self._joined(places)
        if whole:
            return whole
        (start, opening, _), (*_, end) = places[0], places[-1]
        if self._code[start:opening].lower().strip("rbuft"):
            raise RefusedError
        check_limits(self._code[start:end], self._masked[start:end])
        parsed = native.parse_expression(f"({self._code[start:end]})")
        make.fill(parsed, "lpar", ())
        make.fill(parsed, "rpar", ())
        return parsed

    def _place_of(self, token: str) -> _Place:
        opening = self._masked.find('"', self._strings_end)
        start = opening - token.find('"')
        self._strings_end = start + len(token)
        self.token = next(self.rest)
        return start, opening, self._strings_end

    def _joined(self, places: list[_Place]) -> cst.BaseExpression | None:
        # Bytes may be joined only to bytes, and an unclosed triple quote is masked as two strings.
        has_bytes = any("b" in self._code[start:opening] for start, opening, _ in places)
        if has_bytes or '"""' in self._masked[places[0][0] : places[-1][2]]:
            return None
        *others, whole = [self._single(*place) for place in places]
        for left in reversed(others):
            whole = left and whole and make.concatenation(left, whole)
        return whole

    def _single(self, start: int, opening: int, end: int) -> cst.BaseExpression | None:
        code = self._code
        prefix, quote = code[start:opening], code[opening]
        if end - opening < 2 or code[end - 1] != quote or code[end - 2] == "\\":
            return None
        if prefix in _PLAIN_PREFIXES:
            return make.string(code[start:end])
        content = code[opening + 1 : end - 1]
        parts = self._parts(content) if prefix == "f" and quote not in content else None
        return make.format_string(parts, prefix + quote, quote) if parts else None

    def _parts(self, content: str) -> list[cst.BaseFormattedStringContent] | None:
        pieces = _FIELD.split(content)
        if any(map(_UNUSUAL_TEXT.search, pieces[::4])):
            return None
        fields = pieces[1::4]
        if not all(each.isascii() and not bracket_balance(each, 0, len(each)) for each in fields):
            return None
        outside = self.token, self.rest
        parts: list[cst.BaseFormattedStringContent] = []
        for at in range(0, len(pieces), 4):
            if at:
                parts.append(self._field(*pieces[at - 3 : at]))
            if pieces[at]:
                parts.append(make.format_text(pieces[at]))
        self.token, self.rest = outside
        return parts

    def _field(self, code: str, conversion: str | None, form: str | None) -> Any:
        self.rest = iter(tokens_of(code.strip()))
        expression = self.expression(next(self.rest))
        if self.token != END:
            raise RefusedError
        return make.format_field(expression, conversion, form and [make.format_text(form)])
