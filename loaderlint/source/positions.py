"""Finds where LibCST's nodes stand in the text.

`PositionProvider` is many times slower and drifts where LibCST does not round-trip. This
matches each generated token against the real text instead. It subclasses a private class;
a test compares the result with `ast`.
"""

import contextlib
from collections.abc import Iterable, Sequence
from functools import cached_property

import libcst as cst
from libcst._nodes.internal import CodegenState

from loaderlint.source.masking import without_comments

Range = tuple[int, int]


class Positions:
    """Each node from its first token to its last, its own parentheses and comma included."""

    def __init__(
        self,
        statements: Sequence[cst.CSTNode],
        code: str,
        start: int,
        known: dict[cst.CSTNode, Range],
    ) -> None:
        """The statements begin at `start`. Those that are `known` spare matching all the others."""
        self._start = start
        self._statements = statements
        self._code = code
        self._ranges = known

    def of(self, node: cst.CSTNode, ancestors: Iterable[cst.CSTNode]) -> Range:
        """Offsets count from `start`."""
        ranges = self._ranges
        if node not in ranges:
            if statement := next((each for each in ancestors if each in ranges), None):
                with contextlib.suppress(_BodyReachedError):
                    statement._codegen(_HeaderAligner(self._tokens, ranges[statement][0], ranges))
        if node not in ranges:
            aligner = _Aligner(self._tokens, self._start, ranges)
            for statement in self._statements:
                statement._codegen(aligner)
        start, end = ranges[node]
        return start - self._start, end - self._start

    @cached_property
    def _tokens(self) -> str:
        return without_comments(self._code)


class _Aligner(CodegenState):
    def __init__(self, code: str, start: int, ranges: dict[cst.CSTNode, Range]) -> None:
        super().__init__(default_indent="", default_newline="\n")
        self._ranges = ranges
        self._code = code
        self._cursor = start
        self._in_comment = False
        self._token_starts: list[int] = []
        self._first_tokens: list[int] = []

    def add_indent_tokens(self) -> None:
        pass

    def add_token(self, value: str) -> None:
        token = value.strip(" \t\f\n\\")
        if token and not self._in_comment and (start := self._code.find(token, self._cursor)) >= 0:
            self._cursor = start + len(token)
            self._token_starts.append(start)

    def before_codegen(self, node: cst.CSTNode) -> None:
        self._in_comment = type(node) is cst.Comment
        self._first_tokens.append(len(self._token_starts))

    def after_codegen(self, node: cst.CSTNode) -> None:
        self._in_comment = False
        first = self._first_tokens.pop()
        if first < len(self._token_starts):
            self._ranges.setdefault(node, (self._token_starts[first], self._cursor))


class _BodyReachedError(Exception):
    pass


class _HeaderAligner(_Aligner):
    def before_codegen(self, node: cst.CSTNode) -> None:
        if type(node) is cst.IndentedBlock:
            raise _BodyReachedError
        super().before_codegen(node)
