"""The test that lets a growing array take its first piece: `if a is None: a = x`."""

import re

import libcst as cst

from loaderlint import bindings, syntax
from loaderlint.provisional import Growth

_EMPTINESS = {
    True: r"X is None|X == None|len\(X\) (?:==|<=) 0|X\.(?:size|numel\(\)|shape\[0\]) == 0|X\.empty"
    r"|not len\(X\)|not X\.size",
    False: r"X is not None|X != None|len\(X\)(?: (?:>|!=) 0)?|X\.size(?: (?:>|!=) 0)?|not X\.empty",
}
_AT_ZERO = {True: r"\w+ == 0|not \w+", False: r"\w+ (?:>|!=) 0|\w+"}


def emptiness_tests(growth: Growth) -> list[cst.BaseExpression]:
    """The tests by which the join runs only once the array has something.

    They give the same answers if the array stays at its first piece.
    """
    target = re.escape(syntax.text(growth.target))
    return [
        test
        for test, holds in _guards(growth)
        if re.fullmatch(_EMPTINESS[not holds].replace("X", target), syntax.text(test))
    ]


def comes_first(growth: Growth, start: cst.CSTNode) -> bool:
    """Whether this assignment of a first piece cannot run once a join has."""
    outer = growth.loops[-1]
    guards, emptiness = _guards(growth), emptiness_tests(growth)
    return any(
        syntax.Condition(test, not holds) in guards
        and (test in emptiness or _is_first_count(test, holds, outer))
        for test, holds in syntax.conditions(start, outer)
    )


def _guards(growth: Growth) -> list[syntax.Condition]:
    outer = growth.loops[-1]
    return [*syntax.conditions(growth.join, outer), *syntax.early_exits(growth.join, outer)]


def _is_first_count(test: cst.BaseExpression, holds: bool, loop: cst.For | cst.While) -> bool:
    """`i == 0`, for the counter of `enumerate(...)` or `range(n)`."""
    if not isinstance(loop, cst.For) or not re.fullmatch(_AT_ZERO[holds], syntax.text(test)):
        return False
    is_from_zero = type(loop.iter) is cst.Call and len(loop.iter.args) == 1
    counter = syntax.walk(loop.target, cst.Name)[:1]
    names = syntax.walk(test, cst.Name)
    return (
        is_from_zero
        and syntax.last_name(loop.iter) in ("enumerate", "range", "trange")
        and [bindings.reaching(each) for each in names] == [counter]
    )
