"""The branch that takes a growing array's first piece: `if a is None: a = x`."""

import re
from typing import NamedTuple

import libcst as cst

from loaderlint import bindings, syntax
from loaderlint.provisional import Growth, carriers, naming, spelled_like

_EMPTY = re.compile(r"None|\[\]|[\w.]+\((?:0|\[\]|\(0,?\))?(?:, dtype=[\w.]+)?\)")
_EMPTINESS = {
    True: r"X is None|X == None|len\(X\) (?:==|<=) 0|X\.(?:size|numel\(\)|shape\[0\]) == 0|X\.empty"
    r"|not len\(X\)|not X\.size",
    False: r"X is not None|X != None|len\(X\)(?: (?:>|!=) 0)?|X\.size(?: (?:>|!=) 0)?|not X\.empty",
}


class FirstPass(NamedTuple):
    """`if test: a = piece`, beside the join."""

    holder: cst.If | cst.IfExp
    test: cst.BaseExpression
    start: cst.CSTNode
    piece: cst.BaseExpression


def of(growth: Growth) -> FirstPass | None:
    value = growth.statement.value
    if type(value) is cst.IfExp and not growth.starts:
        if growth.join is value.body or growth.join is value.orelse:
            other = value.orelse if growth.join is value.body else value.body
            found = FirstPass(value, value.test, other, other)
            return found if _holds_once(growth, found) else None
    if value is not growth.join or len(growth.starts) != 1:
        return None
    start = syntax.parent(syntax.parent(growth.starts[0]) or value)
    for test, _ in syntax.conditions(growth.starts[0])[:1]:
        holder = syntax.parent(test)
        if type(holder) is cst.If and type(start) is cst.Assign and len(start.targets) == 1:
            found = FirstPass(holder, test, start, start.value)
            return found if _holds_once(growth, found) else None
    return None


def _holds_once(growth: Growth, choice: FirstPass) -> bool:
    """Whether the test asks only for the outer loop's counter, or for what its branch changes."""
    branch = syntax.parent(syntax.statement_of(choice.start)) or choice.start
    changed = {syntax.dotted(growth.target).partition(".")[0], "None", "True", "False", "len"}
    if isinstance(choice.holder, cst.If):
        names = syntax.walk(branch, cst.Name)
        changed |= {
            each.value
            for each in names
            if syntax.is_target(each) or carriers.is_changed_in_place(each)
        }
    names = [each for each in syntax.walk(choice.test, cst.Name) if each.value not in changed]
    return all(_is_counter(each, growth.loops[-1]) for each in names)


def _is_counter(name: cst.Name, loop: cst.For | cst.While) -> bool:
    counters: list[cst.CSTNode] = [each.target for each in syntax.walk(loop, cst.AugAssign)]
    if isinstance(loop, cst.For):
        called = {
            syntax.last_name(each)
            for source in naming.origins(loop.iter)
            for each in syntax.walk(source, cst.Call)
        }
        if called & {"enumerate", "range", "trange"}:
            counters += syntax.walk(loop.target, cst.Name)[:1]
    within = [each for each in bindings.reaching(name) if syntax.contains(loop, each)]
    return bool(within) and all(each in counters for each in within)


def starts_empty(growth: Growth) -> bool:
    """Whether the loop finds the array unset or empty, so that its first piece replaces nothing."""
    loop = growth.loops[-1]
    scope = syntax.scope_of(loop)
    region = loop if type(scope) is cst.Module else scope
    stores = [each for each in spelled_like(growth.target, region) if syntax.is_target(each)]
    if type(growth.target) is cst.Name:
        stores = [*bindings.bindings_in(scope, growth.target.value)]
    before = bindings.visible_at(loop, [each for each in stores if not syntax.contains(loop, each)])
    if not before:
        return type(growth.target) is cst.Name and not syntax.enclosing_loops(loop)
    values = [syntax.assigned_value(each) for each in before]
    is_each_time = all(syntax.enclosing_loops(e) == syntax.enclosing_loops(loop) for e in before)
    return is_each_time and all(value and _EMPTY.fullmatch(syntax.text(value)) for value in values)


def collapsed(growth: Growth, choice: FirstPass) -> list[cst.CSTNode] | None:
    """The statements that can stand for the whole test, if both branches then do the same."""
    holder = choice.holder
    if not syntax.same(choice.piece, growth.parts[1]):
        return None
    if not isinstance(holder, cst.If):
        line = syntax.statement_of(holder)
        return [growth.statement] if len(syntax.walk(line, cst.Assign)) == 1 else None
    if type(holder.orelse) is not cst.Else or syntax.statement_of(holder) is not holder:
        return None
    branches = [_simple_statements(each) for each in (holder.body, holder.orelse.body)]
    rests = [
        [syntax.text(s) for s in each if s not in (choice.start, growth.statement)]
        for each in branches
    ]
    joining = next((each for each in branches if growth.statement in each), None)
    return joining if all(branches) and rests[0] == rests[1] else None


def _simple_statements(suite: cst.BaseSuite) -> list[cst.CSTNode]:
    """Empty unless the suite has nothing else."""
    lines = [each for each in suite.body if type(each) is cst.SimpleStatementLine]
    return [each for line in lines for each in line.body] if len(lines) == len(suite.body) else []


def tests_emptiness(test: cst.BaseExpression, target: str) -> bool | None:
    """True for a test that holds while the array is empty, False for the opposite."""
    for answer, pattern in _EMPTINESS.items():
        if re.fullmatch(pattern.replace("X", re.escape(target)), syntax.text(test)):
            return answer
    return None
