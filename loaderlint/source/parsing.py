"""Parses one block into LibCST's nodes."""

import ast
import re
import symtable
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst
from libcst import native  # type: ignore[attr-defined]

from loaderlint.source.blocks import Block
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError
from loaderlint.source.grammar.statements import parse_quickly
from loaderlint.source.limits import check_limits, check_size
from loaderlint.source.positions import Positions

# Trees within `limits` are walked by recursion, a few frames a level.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 12_000))

_FILE_NAME = "<loaderlint block>"
# Python warns of `"\d"` and the like, which are not loaderlint's to report.
warnings.filterwarnings("ignore", module=_FILE_NAME)

_PYTHON_REFUSES = (SyntaxError, ValueError, RecursionError, MemoryError)
_ASYNC_AS_NAME = re.compile(r"\basync\b(?![\s\\]+(?:def|for|with)\b)")
_UNPARSEABLE = re.compile("[\0\ud800-\udfff]")
_LONE_BACKSLASH = re.compile(r"(?<!\\\n)^[ \t]*\\$", re.MULTILINE)
_ERROR_ROW = re.compile(r"error at (\d+):(\d+)")
_PYTHON_2 = re.compile(r"""(?:^|:)[ \t]*(?:print|exec)[ \t]+["\w>]|\bur"|`|<>""", re.MULTILINE)


class ParsedBlock(NamedTuple):
    statements: Sequence[cst.CSTNode]
    positions: Positions
    """Its offsets are the document's, less the block's start."""


class _Source(NamedTuple):
    """A block as a program of its own. Of a class that has members, that is the header."""

    code: str
    masked: str
    prefix: str
    suffix: str

    @classmethod
    def of(cls, document: Document, block: Block) -> "_Source":
        masked = block.text[: block.body_start - block.start] if block.body_start else block.text
        code = document.code[block.start : block.start + len(masked)]
        if "async" in masked or "\\" in masked or "\0" in code or not code.isascii():
            code, masked = _repaired(code, masked), _repaired(masked, masked)
        indent = code[: len(code) - len(code.lstrip(" \t"))]
        suffix = f"{indent} pass\n" if block.body_start else "\n"
        return cls(code, masked, "if 1:\n" if indent else "", suffix)

    def whole(self, text: str) -> str:
        return f"{self.prefix}{text}{self.suffix}"


def parse_block(document: Document, block: Block) -> ParsedBlock:
    source = _Source.of(document, block)
    code = source.whole(source.code)
    try:
        check_size(source.masked)
        parsed = parse_quickly(code, source.whole(source.masked))
        if parsed is None:
            check_limits(source.code, source.masked)
        body, ranges = parsed or (native.parse_module(code).body, {})
    except UnreadableError as error:
        raise UnreadableError(str(error), block.start + error.offset) from error
    except cst.ParserSyntaxError as error:
        raise _syntax_error(error, source, block.start) from error
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # A panic in the native parser is no Exception.
        cause = f"the parser cannot read it ({type(error).__name__})"
        raise UnreadableError(cause, block.start) from error
    if source.prefix and isinstance(wrapper := body[0], cst.If):
        body = [*wrapper.body.body, *body[1:]]
    return ParsedBlock(body, Positions(body, code, len(source.prefix), ranges))


def is_accepted_by_python(document: Document, block: Block) -> bool:
    """Whether the block is within the limits and valid for this interpreter. Builds no tree."""
    source = _Source.of(document, block)
    try:
        check_limits(source.code, source.masked)
        # This parses too, but leaves the tree in C.
        symtable.symtable(source.whole(source.code), _FILE_NAME, "exec")
    except (UnreadableError, *_PYTHON_REFUSES):
        return False
    return True


def _repaired(code: str, masked: str) -> str:
    """Respell, at the same length, what is understood but that LibCST rejects."""
    for found in _ASYNC_AS_NAME.finditer(masked) if "async" in masked else ():
        code = f"{code[: found.start()]}asyn_{code[found.end() :]}"
    for found in _LONE_BACKSLASH.finditer(masked) if "\\\n" in masked else ():
        code = f"{code[: found.end() - 1]} {code[found.end() :]}"
    return code if code.isascii() and "\0" not in code else _UNPARSEABLE.sub("?", code)


def _syntax_error(error: cst.ParserSyntaxError, source: _Source, start: int) -> UnreadableError:
    if old := _PYTHON_2.search(source.masked):
        at = old.end() - len(old[0].lstrip(": \t"))
        return UnreadableError("it is Python 2 syntax", start + at)
    return UnreadableError("it has a syntax error", start + _error_offset(error, source))


def _error_offset(error: cst.ParserSyntaxError, source: _Source) -> int:
    # LibCST names the token after the fault, often a line too late; Python knows better.
    found = _ERROR_ROW.search(error.message)
    row = int(found[1]) if found else error.raw_line
    try:
        ast.parse(source.prefix + source.code, _FILE_NAME)
    except SyntaxError as exact:
        row = exact.lineno or row
    except _PYTHON_REFUSES:
        pass
    lines = source.code.rstrip().split("\n")[: max(row - bool(source.prefix), 1)]
    return sum(len(line) + 1 for line in lines[:-1]) + len(lines[-1]) - len(lines[-1].lstrip())
