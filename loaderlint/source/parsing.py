"""Parses one block with LibCST."""

import ast
import re
import sys
import warnings
from collections.abc import Sequence
from typing import NamedTuple

import libcst as cst

from loaderlint.source.blocks import Block
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError
from loaderlint.source.limits import check_limits
from loaderlint.source.quick_nodes import quick_nodes

# Trees within `limits` are walked by recursion, a few frames a level.
sys.setrecursionlimit(max(sys.getrecursionlimit(), 12_000))

_ASYNC_AS_NAME = re.compile(r"\basync\b(?![\s\\]+(?:def|for|with)\b)")
_UNPARSEABLE = re.compile("[\0\ud800-\udfff]")
_LONE_BACKSLASH = re.compile(r"(?<!\\\n)^[ \t]*\\$", re.MULTILINE)
_ERROR_ROW = re.compile(r"error at (\d+):(\d+)")
_PYTHON_2 = re.compile(r"""(?:^|:)[ \t]*(?:print|exec)[ \t]+["\w>]|\bur"|`|<>""", re.MULTILINE)


class ParsedBlock(NamedTuple):
    statements: Sequence[cst.CSTNode]
    code: str
    """What was parsed. Its offsets are the document's, less the block's start."""


def parse_block(document: Document, block: Block) -> ParsedBlock:
    """Parse a block. Of a class that has members, only the header is parsed."""
    end = block.body_start or block.end
    masked = document.masked.text[block.start : end]
    code = _repaired(document.code[block.start : end], masked)
    prefix = "if 1:\n" if code[0] in " \t" else ""
    suffix = f"{code[: len(code) - len(code.lstrip())]} pass\n" if block.body_start else "\n"
    try:
        check_limits(code, masked)
        with quick_nodes():
            body: Sequence[cst.CSTNode] = cst.parse_module(prefix + code + suffix).body
    except UnreadableError as error:
        raise UnreadableError(str(error), block.start + error.offset) from error
    except cst.ParserSyntaxError as error:
        raise _syntax_error(error, code, masked, block.start, len(prefix) > 0) from error
    except (KeyboardInterrupt, SystemExit):
        raise
    except BaseException as error:
        # A panic in the native parser is no Exception.
        cause = f"the parser cannot read it ({type(error).__name__})"
        raise UnreadableError(cause, block.start) from error
    if prefix and isinstance(wrapper := body[0], cst.If):
        body = [*wrapper.body.body, *body[1:]]
    return ParsedBlock(body, code + suffix)


def is_accepted_by_python(document: Document, block: Block) -> bool:
    """Whether the block is within the limits and valid for this interpreter. Ten times faster."""
    end = block.body_start or block.end
    code = document.code[block.start : end] + (" pass" if block.body_start else "")
    try:
        check_limits(code, document.masked.text[block.start : end])
        _parse_with_python(code, code[0] in " \t")
    except (UnreadableError, SyntaxError, ValueError, RecursionError, MemoryError):
        return False
    return True


def _parse_with_python(code: str, is_indented: bool) -> None:
    with warnings.catch_warnings(action="ignore"):
        ast.parse("if 1:\n" + code if is_indented else code)


def _repaired(code: str, masked: str) -> str:
    """Respell, at the same length, what is understood but that LibCST rejects."""
    if "async" in masked:
        for found in _ASYNC_AS_NAME.finditer(masked):
            code = f"{code[: found.start()]}asyn_{code[found.end() :]}"
    if "\\\n" in masked:
        for found in _LONE_BACKSLASH.finditer(masked):
            code = f"{code[: found.end() - 1]} {code[found.end() :]}"
    return _UNPARSEABLE.sub("?", code)


def _syntax_error(
    error: cst.ParserSyntaxError, code: str, masked: str, start: int, prefixed: bool
) -> UnreadableError:
    if old := _PYTHON_2.search(masked):
        at = old.end() - len(old[0].lstrip(": \t"))
        return UnreadableError("it is Python 2 syntax", start + at)
    return UnreadableError("it has a syntax error", start + _error_offset(error, code, prefixed))


def _error_offset(error: cst.ParserSyntaxError, code: str, prefixed: bool) -> int:
    # LibCST names the token after the fault, often a line too late; Python knows better.
    found = _ERROR_ROW.search(error.message)
    row = int(found[1]) if found else error.raw_line
    try:
        _parse_with_python(code, prefixed)
    except SyntaxError as exact:
        row = exact.lineno or row
    except (ValueError, RecursionError, MemoryError):
        pass
    lines = code.rstrip().split("\n")[: max(row - prefixed, 1)]
    return sum(len(line) + 1 for line in lines[:-1]) + len(lines[-1]) - len(lines[-1].lstrip())
