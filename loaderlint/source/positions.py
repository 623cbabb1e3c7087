"""Finds where LibCST's nodes stand in the text.

`PositionProvider` is many times slower and drifts where LibCST does not round-trip. This
matches each generated token against the real text instead. It subclasses a private class;
a test compares the result with `ast`.
"""

import libcst as cst
from libcst._nodes.internal import CodegenState

from loaderlint.source.edits import Span
from loaderlint.source.parsing import ParsedBlock


class _Aligner(CodegenState):
    def __init__(self, code: str, base: int) -> None:
        super().__init__(default_indent="", default_newline="\n")
        self.spans: dict[cst.CSTNode, Span] = {}
        self._code = code
        self._base = base
        self._cursor = 0
        self._in_comment = False
        self._token_starts: list[int] = []
        self._last_end = 0
        self._first_tokens: list[int] = []

    def add_indent_tokens(self) -> None:
        pass

    def add_token(self, value: str) -> None:
        token = value.strip(" \t\f\n\\")
        if not token or (start := self._code.find(token, self._cursor)) < 0:
            return
        self._cursor = start + len(token)
        if not self._in_comment:
            self._token_starts.append(self._base + start)
            self._last_end = self._base + self._cursor

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._in_comment = type(node) is cst.Comment
        self._first_tokens.append(len(self._token_starts))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self._in_comment = False
        first = self._first_tokens.pop()
        if first < len(self._token_starts):
            self.spans[node] = Span(self._token_starts[first], self._last_end)


def spans_of(parsed: ParsedBlock, start: int) -> dict[cst.CSTNode, Span]:
    """Each node from its first token to its last, its own parentheses and comma included."""
    aligner = _Aligner(parsed.code, start)
    for statement in parsed.statements:
        statement._codegen(aligner)
    return aligner.spans
