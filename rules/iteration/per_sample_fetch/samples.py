"""What a `__getitem__` returns in each of the dataset's modes, where it only indexes and casts."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, syntax

from .fields import INDEX, Field, Fields, NotPlainError, bare

_MOST_FIELDS = 200
_DEEPEST_SWITCH = 4
_RESERVED = frozenset({"dataset", "index", "i", "self"})


class Entry(NamedTuple):
    value: Sample
    key: str = ""
    clause: str = ""
    """`for name, column in dataset.columns.items()`, for an entry that stands for several."""


class Group(NamedTuple):
    """A tuple, list or dict of fields."""

    entries: tuple[Entry, ...]
    is_dict: bool = False


class Switch(NamedTuple):
    """An `if` whose test is the same for every row."""

    test: cst.BaseExpression
    code: str
    then: Outcome
    otherwise: Outcome


Sample = Field | Group
Outcome = Sample | Switch | None
"""None stands for a way through the method that does more than index and cast."""
_Scope = dict[str, Sample]


def fields_in(outcome: Outcome) -> Iterator[Field]:
    if isinstance(outcome, Field):
        yield outcome
    elif isinstance(outcome, Group):
        for entry in outcome.entries:
            yield from fields_in(entry.value)
    elif outcome is not None:
        yield from fields_in(outcome.then)
        yield from fields_in(outcome.otherwise)


class Samples:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._fields = Fields(ctx)

    def returned_by(self, getitem: cst.FunctionDef) -> Outcome:
        names = [each.name.value for each in syntax.parameters(getitem)]
        if len(names) != 2 or getitem.decorators:
            return None
        return self._run(_steps(getitem.body), {names[0]: Field("dataset"), names[1]: INDEX}, 0)

    def _run(self, steps: Sequence[cst.CSTNode], scope: _Scope, depth: int) -> Outcome:
        try:
            for position, step in enumerate(steps):
                if type(step) is cst.Return and step.value:
                    return self._returned(step.value, scope)
                if type(step) is not cst.If:
                    scope = self._after(step, scope)
                elif not self._is_about_tensor_indices(step, scope):
                    return self._switch(step, steps[position + 1 :], scope, depth)
        except NotPlainError:
            pass
        return None

    def _returned(self, value: cst.BaseExpression, scope: _Scope) -> Outcome:
        if not isinstance(value, cst.IfExp):
            return self._sample(value, scope)
        code = bare(self._fields.steady(value.test, _fields(scope)))
        then, otherwise = (self._returned(each, scope) for each in (value.body, value.orelse))
        return Switch(value.test, code, then, otherwise)

    def _switch(
        self, step: cst.If, rest: Sequence[cst.CSTNode], scope: _Scope, depth: int
    ) -> Switch | None:
        code = bare(self._fields.steady(step.test, _fields(scope)))
        if depth == _DEEPEST_SWITCH:
            return None
        then, otherwise = (
            self._run([*_steps(branch), *rest], scope, depth + 1)
            for branch in (step.body, step.orelse)
        )
        return Switch(step.test, code, then, otherwise) if then or otherwise else None

    def _is_about_tensor_indices(self, step: cst.If, scope: _Scope) -> bool:
        """`if torch.is_tensor(i): i = i.tolist()`, from torch's tutorial, changes nothing."""
        match step.test, _steps(step.body), step.orelse:
            case (
                cst.Call(args=[cst.Arg(value=cst.Name(value=name)), *_]),
                [cst.Assign(targets=[target], value=cst.Call(func=function, args=[]))],
                None,
            ):
                is_same = syntax.dotted(function) in (f"{name}.tolist", f"{name}.item")
                return is_same and syntax.dotted(target.target) == name and scope.get(name) is INDEX
        return False

    def _after(self, step: cst.CSTNode, scope: _Scope) -> _Scope:
        match step:
            case cst.Pass() | cst.Assert() | cst.Expr(value=cst.SimpleString()):
                return scope
            case cst.Assign(targets=[cst.AssignTarget(target=target)], value=value):
                return self._bind(target, self._sample(value, scope), scope)
            case cst.AnnAssign(target=target, value=cst.BaseExpression() as given):
                return self._bind(target, self._sample(given, scope), scope)
        raise NotPlainError

    def _bind(self, target: cst.BaseExpression, value: Sample, scope: _Scope) -> _Scope:
        match target, value:
            case cst.Name(value=name), _:
                # `pair = [pair, pair]` doubles the fields with every line.
                if next(islice(fields_in(value), _MOST_FIELDS, None), None):
                    raise NotPlainError
                return {**scope, name: value}
            case cst.Tuple(elements=parts), Group(entries=entries, is_dict=False):
                if len(parts) == len(entries) and not any(entry.clause for entry in entries):
                    for part, entry in zip(parts, entries, strict=True):
                        if type(part) is not cst.Element:
                            raise NotPlainError
                        scope = self._bind(part.value, entry.value, scope)
                    return scope
            case cst.Subscript(value=cst.Name(value=name)) as item, _:
                whole, key = scope.get(name), syntax.single_index(item)
                is_alone = sum(each is whole for each in scope.values()) == 1
                if isinstance(whole, Group) and whole.is_dict and key and is_alone:
                    added = Entry(value, self._fields.steady(key, _fields(scope)))
                    return {**scope, name: Group((*whole.entries, added), is_dict=True)}
        raise NotPlainError

    def _sample(self, node: cst.BaseExpression, scope: _Scope) -> Sample:
        match node:
            case cst.Name(value=name) if name in scope:
                return scope[name]
            case cst.Tuple(elements=parts) | cst.List(elements=parts):
                if any(type(part) is not cst.Element for part in parts):
                    raise NotPlainError
                return Group(tuple(Entry(self._sample(part.value, scope)) for part in parts))
            case cst.Dict(elements=items):
                return Group(tuple(self._item(item, scope) for item in items), is_dict=True)
            case cst.ListComp() | cst.DictComp():
                return self._comprehension(node, scope)
            case cst.Call(args=args) if syntax.dotted(node.func) in ("tuple", "list", "dict"):
                if syntax.dotted(node.func) == "dict":
                    named = [(arg.keyword.value, arg.value) for arg in args if arg.keyword]
                    if len(named) == len(args):
                        entries = (Entry(self._sample(v, scope), f'"{k}"') for k, v in named)
                        return Group(tuple(entries), is_dict=True)
                elif args and isinstance(args[0].value, (cst.GeneratorExp, cst.ListComp)):
                    return self._comprehension(args[0].value, scope)
        return self._fields.of(node, _fields(scope))

    def _item(self, item: cst.CSTNode, scope: _Scope) -> Entry:
        if not isinstance(item, (cst.DictElement, cst.DictComp)):
            raise NotPlainError
        return Entry(self._sample(item.value, scope), self._fields.steady(item.key, _fields(scope)))

    def _comprehension(
        self, node: cst.ListComp | cst.GeneratorExp | cst.DictComp, scope: _Scope
    ) -> Group:
        """One entry for each of the dataset's columns."""
        loop = node.for_in
        parts = [each.value for each in getattr(loop.target, "elements", ())] or [loop.target]
        names = [part.value for part in parts if type(part) is cst.Name]
        if loop.ifs or loop.inner_for_in or len(names) < len(parts) or _RESERVED & set(names):
            raise NotPlainError
        clause = f"for {', '.join(names)} in {self._fields.steady(loop.iter, _fields(scope))}"
        scope = {**scope, **{name: Field(name) for name in names}}
        if isinstance(node, cst.DictComp):
            return Group((self._item(node, scope)._replace(clause=clause),), is_dict=True)
        return Group((Entry(self._sample(node.elt, scope), clause=clause),))


def _fields(scope: _Scope) -> dict[str, Field]:
    return {name: each for name, each in scope.items() if isinstance(each, Field)}


def _steps(suite: cst.CSTNode | None) -> list[cst.CSTNode]:
    match suite:
        case None:
            return []
        case cst.Else():
            return _steps(suite.body)
        case cst.IndentedBlock() | cst.SimpleStatementLine() | cst.SimpleStatementSuite():
            return [step for part in suite.body for step in _steps(part)]
    return [suite]
