"""Reads from a frame's bytecode what it is calling.

Python handles a signal only after a call, on a loop's way back or as a function begins. By then a
C function, or a Python one that ends in an operator, has left no frame to show for its time.
"""

from __future__ import annotations

import dis
import inspect
import sys
from bisect import bisect_right
from functools import cache
from types import CodeType, FrameType, FunctionType, MethodType
from typing import Any, NamedTuple

from . import frames

_NAME_LOADS = ("LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_NAME")
_ATTRIBUTE_LOADS = ("LOAD_ATTR", "LOAD_METHOD")
_CALL_PARTS = ("PRECALL", "KW_NAMES", "PUSH_NULL", "EXTENDED_ARG")
_INSTANT = ("LOAD_", "STORE_FAST", "JUMP_", *_CALL_PARTS)


class Callee(NamedTuple):
    name: str
    value: Any
    """None unless it is reached by a variable and its attributes."""
    owner: Any
    """The object or module that it is an attribute of, if that is known."""


def is_starting(frame: FrameType) -> bool:
    """Then the time was spent by its caller, before the call."""
    return frame.f_lasti < 0 or dis.opname[frame.f_code.co_code[frame.f_lasti]] == "RESUME"


def last_callee(frame: FrameType, *, is_calling: bool) -> Callee | None:
    """What has just returned to this frame. With `is_calling`, its next call has already begun."""
    names, is_direct = _last_call(frame.f_code, frame.f_lasti, is_calling)
    if not names:
        return None
    value, owner = frames.variable(frame, names[0]) if names[0] else None, None
    for name in names[1:]:
        # No property or `__getattr__` is run.
        value, owner = inspect.getattr_static(value, name, None), value
    # Any other callable would have let the signal in as it returned.
    if is_direct or type(value) in (FunctionType, MethodType):
        return Callee(names[-1], value, owner)
    return None


@cache
def last_row(code: CodeType) -> int:
    return max(row or 0 for _, row in dis.findlinestarts(code))


@cache
def _instructions(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


@cache
def _last_call(code: CodeType, offset: int, is_calling: bool) -> tuple[tuple[str, ...], bool]:
    """The callee's dotted name, and whether the call is the instruction at that offset."""
    instructions = _instructions(code)
    index = bisect_right([each.offset for each in instructions], offset) - 1
    index += instructions[index].opname == "PRECALL"
    if _is_call(instructions[index]) and not is_calling:
        return _callee_names(instructions[: index + 1]), True
    while index > 0 and not instructions[index].is_jump_target:
        index -= 1
        if _is_call(instructions[index]):
            return _callee_names(instructions[: index + 1]), False
        if not instructions[index].opname.startswith(_INSTANT):
            break
    return (), False


def _is_call(instruction: dis.Instruction) -> bool:
    return instruction.opname.startswith("CALL") and "INTRINSIC" not in instruction.opname


def _callee_names(instructions: list[dis.Instruction]) -> tuple[str, ...]:
    """Of the call that ends the list. The first is empty where an expression stands for it."""
    call = instructions.pop()
    has_self_slot = sys.version_info[:2] > (3, 10) or call.opname == "CALL_METHOD"
    arguments = -_stack_effect(call) - has_self_slot
    if instructions and instructions[-1].opname == "PRECALL":
        arguments -= _stack_effect(instructions.pop())
    while instructions and arguments > 0:
        arguments -= _stack_effect(instructions.pop())
    if arguments:
        return ()
    names: list[str] = []
    for each in reversed(instructions):
        if each.opname.startswith(_NAME_LOADS):
            # From Python 3.13, one instruction may load two variables.
            return (each.argval[-1] if type(each.argval) is tuple else each.argval, *names)
        if each.opname in _ATTRIBUTE_LOADS:
            names.insert(0, each.argval)
        elif each.opname not in _CALL_PARTS:
            break
    return ("", *names) if names else ()


def _stack_effect(instruction: dis.Instruction) -> int:
    return dis.stack_effect(instruction.opcode, instruction.arg)
