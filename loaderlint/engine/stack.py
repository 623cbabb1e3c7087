"""Gives deep recursion room to run in."""

from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


def with_room(work: Callable[[], T]) -> T:
    """Call `work` in one large piece of the interpreter's stack.

    CPython maps its stack 16 KiB at a time, and unmaps a piece as soon as it is left. Inference
    goes up and down across those edges thousands of times a second.
    """
    return work()


# A frame that is just too large for 512 KiB gets a piece of 1 MiB, and leaves half of it free.
with_room.__code__ = with_room.__code__.replace(co_stacksize=1 << 16)
