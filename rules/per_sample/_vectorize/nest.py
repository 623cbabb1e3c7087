"""A nest of loops as a grid: its axes, and what each variable of the body stands for."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, bindings, syntax

from .._withheld import WithheldError, require
from .script import Script

_ATOMS = (cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.Integer, cst.Float, cst.List)
_MEASURES = ("shape", "size", "dtype", "ndim", "device", "len")


@dataclass(eq=False)
class Axis:
    name: str
    stop: str
    size: Hashable
    """`ctx.arrays.size` of `stop`."""
    limits: tuple[Hashable, ...] = ()
    """Sizes that `stop` does not exceed."""
    bounds: tuple[cst.BaseExpression, ...] = ()
    """The arguments of `range`."""
    start: str = ""
    step: str = ""
    is_size: bool = True
    """`stop` is not negative."""
    cut: str = ""
    """The test that holds until a `break` ends the loop."""

    @property
    def is_plain(self) -> bool:
        return not (self.start or self.step)

    @property
    def arguments(self) -> str:
        start = self.start or ("0" if self.step else "")
        return ", ".join(filter(None, (start, self.stop, self.step)))


class Item(NamedTuple):
    """A loop variable that holds `sequence[axes]`."""

    sequence: cst.BaseExpression
    axes: tuple[Axis, ...]


class Nest:
    def __init__(self, ctx: Context, loop: syntax.Loop, script: Script) -> None:
        self._ctx, self._script = ctx, script
        self.loop = loop
        self.axes: list[Axis] = []
        self.headers: list[cst.For | cst.CompFor] = []
        self._variables: dict[cst.Name, Axis | Item] = {}
        self._arguments: dict[cst.Name, cst.BaseExpression] = {}
        self._seen: dict[cst.Name, cst.Name] = {}

    def follow(self, node: cst.CSTNode, assigned: Mapping[str, cst.Name]) -> None:
        """Settle which of several assignments each variable sees, on one path through the body."""
        for name in syntax.walk(node, cst.Name):
            self._seen.pop(name, None)
            if name.value in assigned:
                self._seen[name] = assigned[name.value]

    def variable(self, node: cst.CSTNode) -> Axis | Item | None:
        targets = bindings.reaching(node) if type(node) is cst.Name else []
        if isinstance(node, cst.Name) and self._seen.get(node) in targets:
            targets = [self._seen[node]]
        return self._variables.get(targets[0]) if len(targets) == 1 else None

    def definition(self, node: cst.CSTNode) -> cst.BaseExpression | None:
        """The expression behind a variable of the body, or behind a helper's parameter."""
        if type(node) is not cst.Name or self.variable(node):
            return None
        targets = bindings.reaching(node)
        if (seen := self._seen.get(node)) and seen in targets:
            require(syntax.assigned_value(seen))
            return syntax.assigned_value(seen)
        if targets and targets[0] in self._arguments:
            return self._arguments[targets[0]]
        if not any(syntax.contains(self.loop, each) for each in targets):
            return None
        value = syntax.assigned_value(targets[0])
        require(len(targets) == 1 and value and bindings.is_always_bound(node, targets))
        return value

    def resolved(self, node: cst.BaseExpression) -> cst.BaseExpression:
        value = self.definition(node)
        return self.resolved(value) if value else node

    def inlined(self, call: cst.Call) -> cst.BaseExpression | None:
        """What `self.helper(...)` returns, if that is one expression of its arguments."""
        classes, cls = self._ctx.classes, syntax.enclosing_class(call)
        name = classes.self_attribute(call.func)
        method = classes.method(cls, name) if cls and name else None
        if cls is None or method is None or method.decorators or not self._ctx.is_here(method):
            return None
        returns = syntax.walk(method, cst.Return)
        lines = [each for each in statements(method.body) if not _is_docstring(each)]
        own, *parameters = (each.name for each in syntax.parameters(method))
        given = syntax.positional(call)
        if lines != returns[:1] or not len(parameters) == len(given) == len(call.args):
            return None
        names = {each.value for each in syntax.walk(returns[0], cst.Name)}
        if not names <= {each.value for each in (own, *parameters)}:
            return None
        require(own.value == syntax.dotted(call.func).partition(".")[0])
        require(all(classes.method(heir, name) is method for heir in classes.subclasses(cls)))
        for parameter, value in zip(parameters, given, strict=True):
            require(self._arguments.setdefault(parameter, value) is value)
        return returns[0].value

    def expanded(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The node, and the expressions behind the variables in it."""
        yield node
        for name in syntax.walk(node, cst.Name):
            if value := self.definition(name):
                yield from self.expanded(value)

    def names_in(self, node: cst.CSTNode) -> Iterator[cst.Name]:
        return (name for part in self.expanded(node) for name in syntax.walk(part, cst.Name))

    def axes_of(self, node: cst.CSTNode) -> frozenset[Axis]:
        found = filter(None, map(self.variable, self.names_in(node)))
        return frozenset(a for v in found for a in (v.axes if isinstance(v, Item) else [v]))

    def mentions(self, node: cst.CSTNode) -> set[str]:
        """The variables and attributes whose contents, not only whose sizes, the node reads."""
        items = (v for v in map(self.variable, self.names_in(node)) if isinstance(v, Item))
        return {
            syntax.dotted(each)
            for part in (*self.expanded(node), *(item.sequence for item in items))
            for each in (*syntax.walk(part, cst.Name), *syntax.walk(part, cst.Attribute))
            if not _is_measured(each)
        }

    def spell(self, node: cst.CSTNode, *, enclosed: bool = False) -> str:
        """The node's text, with the body's variables written out."""
        if value := self.definition(node):
            return self.spell(value, enclosed=enclosed)
        text, start = syntax.text(node), syntax.span(node).start
        for name in sorted(syntax.walk(node, cst.Name), key=syntax.span, reverse=True):
            if value := self.definition(name):
                first, last = syntax.span(name)
                is_whole = type(syntax.parent(name)) is cst.Index and type(value) is not cst.Tuple
                inner = self.spell(value, enclosed=not is_whole)
                text = text[: first - start] + inner + text[last - start :]
        require("#" not in text and '"""' not in text and "'''" not in text)
        text = " ".join(line.strip().removesuffix("\\") for line in text.split("\n"))
        is_bare = type(node) not in _ATOMS and not getattr(node, "lpar", None)
        return f"({text})" if enclosed and is_bare else text

    def once(self, node: cst.CSTNode, preferred: str) -> str:
        """Like `spell`, for a bound or sequence: a call in it is made only once."""
        text = self.spell(node, enclosed=True)
        is_cheap = all(syntax.dotted(e.func) == "len" for e in syntax.walk(node, cst.Call))
        return text if is_cheap else self._script.shared(text, preferred)

    def bind(self, target: cst.CSTNode, meaning: Axis | Item) -> None:
        if not isinstance(target, cst.Name):
            raise WithheldError
        self._variables[target] = meaning


def statements(suite: cst.CSTNode) -> list[cst.CSTNode]:
    """A suite's statements, with each line taken apart."""
    if isinstance(suite, (cst.IndentedBlock, cst.SimpleStatementLine, cst.SimpleStatementSuite)):
        return [each for line in suite.body for each in statements(line)]
    return statements(suite.body) if isinstance(suite, cst.Else) else [suite]


def _is_docstring(statement: cst.CSTNode) -> bool:
    return isinstance(statement, cst.Expr) and type(statement.value) is cst.SimpleString


def _is_measured(node: cst.CSTNode) -> bool:
    above = syntax.parent(node)
    user = syntax.parent(above) if type(above) is cst.Arg else above
    return type(user) in (cst.Attribute, cst.Call) and syntax.last_name(user or node) in _MEASURES
