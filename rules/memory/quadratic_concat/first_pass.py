"""The test that lets a growing array take its first piece: `if a is None: a = x`."""

import re

import libcst as cst

from loaderlint import bindings, models, syntax

from .growth import Growth

_EMPTINESS = {
    True: r"X is None|X == None|len\(X\) (?:==|<=) 0|X\.(?:size|numel\(\)|shape\[0\]) == 0|X\.empty"
    r"|not len\(X\)|not X\.size",
    False: r"X is not None|X != None|len\(X\)(?: (?:>|!=) 0)?|X\.size(?: (?:>|!=) 0)?|not X\.empty",
}
_JOINS = models.words(lambda each: each.operation == "join")
_AT_ZERO = {True: r"\w+ == 0|not \w+", False: r"\w+ (?:>|!=) 0|\w+"}


def emptiness_tests(growth: Growth) -> list[cst.BaseExpression]:
    """The tests by which the join runs only once the array has something.

    They give the same answers if the array stays at its first piece.
    """
    guards = syntax.path_conditions(growth.join, growth.loops[-1])
    return [test for test, holds in guards if _asks_emptiness(test, growth.target, not holds)]


def comes_first(growth: Growth, start: cst.CSTNode) -> bool:
    """Whether this assignment of a first piece cannot run once a join has."""
    outer = growth.loops[-1]
    guards, emptiness = (
        syntax.path_conditions(growth.join, growth.loops[-1]),
        emptiness_tests(growth),
    )
    return any(
        syntax.Condition(test, not holds) in guards
        and (
            test in emptiness
            or _is_first_count(test, holds, outer)
            or _tests_sibling(test, holds, start)
        )
        for test, holds in syntax.conditions(start, outer)
    )


def _tests_sibling(test: cst.BaseExpression, holds: bool, start: cst.CSTNode) -> bool:
    """Whether it asks for another array, which starts in the same branch and then only grows."""
    names = [each for each in syntax.walk(test, cst.Name) if each.value not in ("len", "None")]
    if len(names) != 1 or not _asks_emptiness(test, names[0], holds):
        return False
    loop = syntax.enclosing_loops(start)[-1]
    branch = syntax.parent(syntax.statement_of(start)) or start
    stores = [each for each in syntax.find_same(names[0], loop) if syntax.is_target(each)]
    joins = [syntax.assigned_value(each) for each in stores if not syntax.contains(branch, each)]
    is_growing = all(
        each and syntax.last_name(each) in _JOINS and syntax.find_same(names[0], each)
        for each in joins
    )
    return is_growing and len(joins) < len(stores)


def _asks_emptiness(test: cst.CSTNode, array: cst.CSTNode, if_empty: bool) -> bool:
    """Whether the test asks if the array is empty, and then gives `if_empty`."""
    pattern = _EMPTINESS[if_empty].replace("X", re.escape(syntax.text(array)))
    return bool(re.fullmatch(pattern, syntax.text(test)))


def _is_first_count(test: cst.BaseExpression, holds: bool, loop: cst.For | cst.While) -> bool:
    """Whether the test is `i == 0`, for the counter of `enumerate(...)` or `range(n)`."""
    if not isinstance(loop, cst.For) or not re.fullmatch(_AT_ZERO[holds], syntax.text(test)):
        return False
    counted = loop.iter
    if type(counted) is cst.Call and syntax.last_name(counted) == "tqdm" and counted.args:
        counted = counted.args[0].value
    is_from_zero = type(counted) is cst.Call and len(counted.args) == 1
    counter = syntax.walk(loop.target, cst.Name)[:1]
    names = syntax.walk(test, cst.Name)
    return (
        is_from_zero
        and syntax.last_name(counted) in ("enumerate", "range", "trange")
        and [bindings.reaching(each) for each in names] == [counter]
    )
