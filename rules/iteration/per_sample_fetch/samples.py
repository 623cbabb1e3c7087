"""What a `__getitem__` returns in each of the dataset's modes, where it only indexes and casts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, syntax

from .fields import INDEX, Field, Translator, UnsupportedError, bare

_MOST_FIELDS = 200
_DEEPEST_BRANCH = 4
_RESERVED = frozenset({"dataset", "index", "i", "self"})


class Entry(NamedTuple):
    """One item of a `Group`."""

    value: Sample
    key: str = ""
    clause: str = ""
    """`for name, column in dataset.columns.items()`, for an entry that stands for several."""


class Group(NamedTuple):
    """A tuple, list or dict of fields."""

    entries: tuple[Entry, ...]
    is_dict: bool = False


class Branch(NamedTuple):
    """An `if` whose test is the same for every row."""

    test: cst.BaseExpression
    code: str
    then: Outcome
    otherwise: Outcome


Sample = Field | Group
Outcome = Sample | Branch | None
"""None stands for a way through the method that does more than index and cast."""
_Scope = dict[str, Sample]


def fields_in(outcome: Outcome) -> Iterator[Field]:
    """Every field, in all modes."""
    if isinstance(outcome, Field):
        yield outcome
    elif isinstance(outcome, Group):
        for entry in outcome.entries:
            yield from fields_in(entry.value)
    elif outcome is not None:
        yield from fields_in(outcome.then)
        yield from fields_in(outcome.otherwise)


def evaluate_getitem(ctx: Context, getitem: cst.FunctionDef) -> Outcome:
    """Run the method symbolically, with a row number for its index."""
    names = [each.name.value for each in syntax.parameters(getitem)]
    if len(names) != 2 or getitem.decorators:
        return None
    return _run(ctx, _steps(getitem.body), {names[0]: Field("dataset"), names[1]: INDEX}, 0)


def _run(ctx: Context, steps: Sequence[cst.CSTNode], scope: _Scope, depth: int) -> Outcome:
    """What these statements return."""
    try:
        for position, step in enumerate(steps):
            if type(step) is cst.Return and step.value:
                return _returned(ctx, step.value, scope)
            if type(step) is not cst.If:
                scope = _execute(ctx, step, scope)
            elif not _unwraps_index(step, scope):
                return _branch(ctx, step, steps[position + 1 :], scope, depth)
    except UnsupportedError:
        pass
    return None


def _returned(ctx: Context, value: cst.BaseExpression, scope: _Scope) -> Outcome:
    if not isinstance(value, cst.IfExp):
        return _sample(ctx, value, scope)
    code = bare(Translator(ctx, scope).invariant(value.test))
    then, otherwise = (_returned(ctx, each, scope) for each in (value.body, value.orelse))
    return Branch(value.test, code, then, otherwise)


def _branch(
    ctx: Context, step: cst.If, rest: Sequence[cst.CSTNode], scope: _Scope, depth: int
) -> Branch | None:
    code = bare(Translator(ctx, scope).invariant(step.test))
    if depth == _DEEPEST_BRANCH:
        return None
    then, otherwise = (
        _run(ctx, [*_steps(branch), *rest], scope, depth + 1) for branch in (step.body, step.orelse)
    )
    return Branch(step.test, code, then, otherwise) if then or otherwise else None


def _unwraps_index(step: cst.If, scope: _Scope) -> bool:
    """Whether it is `if torch.is_tensor(i): i = i.tolist()`, which changes nothing."""
    match step.test, _steps(step.body), step.orelse:
        case (
            cst.Call(args=[cst.Arg(value=cst.Name(value=name)), *_]),
            [cst.Assign(targets=[target], value=cst.Call(func=function, args=[]))],
            None,
        ):
            is_same = syntax.dotted(function) in (f"{name}.tolist", f"{name}.item")
            return is_same and syntax.dotted(target.target) == name and scope.get(name) is INDEX
    return False


def _execute(ctx: Context, step: cst.CSTNode, scope: _Scope) -> _Scope:
    """The variables after a statement."""
    match step:
        case cst.Pass() | cst.Assert() | cst.Expr(value=cst.SimpleString()):
            return scope
        case cst.Assign([cst.AssignTarget(target)], value):
            return _bind(ctx, target, _sample(ctx, value, scope), scope)
        case cst.AnnAssign(target, value=cst.BaseExpression() as given):
            return _bind(ctx, target, _sample(ctx, given, scope), scope)
    raise UnsupportedError


def _bind(ctx: Context, target: cst.BaseExpression, value: Sample, scope: _Scope) -> _Scope:
    """The variables after an assignment."""
    match target, value:
        case cst.Name(value=name), _:
            # `pair = [pair, pair]` doubles the fields with every line.
            if next(islice(fields_in(value), _MOST_FIELDS, None), None):
                raise UnsupportedError
            return {**scope, name: value}
        case cst.Tuple(elements=parts), Group(entries=entries, is_dict=False):
            if len(parts) == len(entries) and not any(entry.clause for entry in entries):
                for part, entry in zip(parts, entries, strict=True):
                    if type(part) is not cst.Element:
                        raise UnsupportedError
                    scope = _bind(ctx, part.value, entry.value, scope)
                return scope
        case cst.Subscript(value=cst.Name(value=name)) as item, _:
            whole, key = scope.get(name), syntax.single_index(item)
            is_alone = sum(each is whole for each in scope.values()) == 1
            if isinstance(whole, Group) and whole.is_dict and key and is_alone:
                added = Entry(value, Translator(ctx, scope).invariant(key))
                return {**scope, name: Group((*whole.entries, added), is_dict=True)}
    raise UnsupportedError


def _sample(ctx: Context, node: cst.BaseExpression, scope: _Scope) -> Sample:
    """The field, or group of fields, that an expression is."""
    match node:
        case cst.Name(value=name) if name in scope:
            return scope[name]
        case cst.Tuple(elements=parts) | cst.List(elements=parts):
            if any(type(part) is not cst.Element for part in parts):
                raise UnsupportedError
            return Group(tuple(Entry(_sample(ctx, part.value, scope)) for part in parts))
        case cst.Dict(elements=items):
            return Group(tuple(_item(ctx, item, scope) for item in items), is_dict=True)
        case cst.ListComp() | cst.DictComp():
            return _comprehension(ctx, node, scope)
        case cst.Call(cst.Name("dict"), args) if all(arg.keyword for arg in args):
            named = ((arg.keyword.value, arg.value) for arg in args if arg.keyword)
            entries = (Entry(_sample(ctx, value, scope), f'"{key}"') for key, value in named)
            return Group(tuple(entries), is_dict=True)
        case cst.Call(cst.Name("tuple" | "list"), [cst.Arg(items), *_]):
            if isinstance(items, (cst.GeneratorExp, cst.ListComp)):
                return _comprehension(ctx, items, scope)
    return Translator(ctx, scope).field(node)


def _item(ctx: Context, item: cst.CSTNode, scope: _Scope) -> Entry:
    if not isinstance(item, (cst.DictElement, cst.DictComp)):
        raise UnsupportedError
    return Entry(_sample(ctx, item.value, scope), Translator(ctx, scope).invariant(item.key))


def _comprehension(
    ctx: Context, node: cst.ListComp | cst.GeneratorExp | cst.DictComp, scope: _Scope
) -> Group:
    """One entry for each of the dataset's columns."""
    loop = node.for_in
    parts = [each.value for each in getattr(loop.target, "elements", ())] or [loop.target]
    names = [part.value for part in parts if type(part) is cst.Name]
    if loop.ifs or loop.inner_for_in or len(names) < len(parts) or _RESERVED & set(names):
        raise UnsupportedError
    clause = f"for {', '.join(names)} in {Translator(ctx, scope).invariant(loop.iter)}"
    scope = {**scope, **{name: Field(name) for name in names}}
    if isinstance(node, cst.DictComp):
        return Group((_item(ctx, node, scope)._replace(clause=clause),), is_dict=True)
    return Group((Entry(_sample(ctx, node.elt, scope), clause=clause),))


def _steps(suite: cst.CSTNode | None) -> list[cst.CSTNode]:
    """The simple and compound statements of a suite, in order."""
    match suite:
        case None:
            return []
        case cst.Else():
            return _steps(suite.body)
        case cst.IndentedBlock() | cst.SimpleStatementLine() | cst.SimpleStatementSuite():
            return [step for part in suite.body for step in _steps(part)]
    return [suite]
