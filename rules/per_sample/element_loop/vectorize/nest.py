"""A nest of loops as a grid: its axes, and what each variable of the body stands for."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Interval, Kind, Withheld, bindings, require, syntax

from .script import Script, enclosed

_ATOMS = (cst.Name, cst.Attribute, cst.Subscript, cst.Call, cst.Integer, cst.Float, cst.List)
_ANY = Interval()
_LONGEST_EXPRESSION = 300
_MEASURES = ("shape", "size", "dtype", "ndim", "device", "len")


@dataclass(eq=False)
class Axis:
    name: str
    stop: str
    size: Hashable
    """The symbolic size of `stop`."""
    limits: tuple[Hashable, ...] = ()
    """Sizes that `stop` does not exceed."""
    bounds: tuple[cst.BaseExpression, ...] = ()
    """The arguments of `range`."""
    values: Interval = _ANY
    has_passes: bool = False
    """The loop is surely not empty."""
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
    def guard(self) -> str:
        """A test for whether there is any pass."""
        if not self.is_plain:
            return f"range({self.arguments})"
        return enclosed(self.stop) if self.is_size else f"{enclosed(self.stop)} > 0"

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
        self._axes: dict[cst.CSTNode, frozenset[Axis]] = {}
        """Answers of `axes_of`, until a variable comes to stand for something else."""

    def follow(self, node: cst.CSTNode, assigned: Mapping[str, cst.Name]) -> None:
        """Settle which of several assignments each variable sees, on one path through the body."""
        self._axes.clear()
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
        if type(node) is not cst.Name or self.variable(node) or syntax.is_target(node):
            return None
        targets = bindings.reaching(node)
        if (seen := self._seen.get(node)) and seen in targets:
            targets = [seen]
        elif targets and targets[0] in self._arguments:
            return self._arguments[targets[0]]
        elif not any(syntax.contains(self.loop, each) for each in targets):
            return None
        elif len(targets) > 1 or not bindings.is_always_bound(node, targets):
            raise Withheld(f"`{node.value}` may keep its value from an earlier pass")
        value = syntax.assigned_value(targets[0])
        require(value, f"`{node.value}` comes from unpacking")
        return value

    def resolved(self, node: cst.BaseExpression) -> cst.BaseExpression:
        value = self.definition(node)
        return self.resolved(value) if value else node

    def inlined(self, call: cst.Call) -> cst.Subscript | None:
        """What `self.helper(...)` returns, if that is one look-up by its arguments."""
        classes, cls = self._ctx.classes, syntax.enclosing_class(call)
        name = classes.self_attribute(call.func)
        method = classes.method(cls, name) if cls and name else None
        if method is None or method.decorators or not self._ctx.is_here(method):
            return None
        match [each for each in statements(method.body) if not _is_docstring(each)]:
            case [cst.Return(cst.Subscript() as returned)] if not syntax.walk(returned, cst.Call):
                variables = [each.name for each in syntax.parameters(method)]
            case _:
                return None
        given = syntax.positional(call)
        names = {each.value for each in syntax.walk(returned, cst.Name)}
        if (
            not len(variables) - 1 == len(given) == len(call.args)
            or not {each.value for each in variables[1:]} <= names <= {e.value for e in variables}
            or variables[0].value != syntax.dotted(call.func).partition(".")[0]
            or len(self._ctx.value(call.func)) > 1
            or not self._ctx.value(call.func).surely(Kind.FUNCTION)
        ):
            return None
        for parameter, value in zip(variables[1:], given, strict=True):
            is_first = self._arguments.setdefault(parameter, value) is value
            require(is_first, f"`{name}` is called more than once in a pass")
        self._axes.clear()
        return returned

    def expanded(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The node, and the expressions behind the variables in it, each once."""
        found = {node: None}
        pending = [node]
        while pending:
            for name in syntax.walk(pending.pop(), cst.Name):
                if (value := self.definition(name)) and value not in found:
                    found[value] = None
                    pending.append(value)
        return list(found)

    def sequences_in(self, node: cst.CSTNode) -> list[cst.BaseExpression]:
        """The sequences whose items the node names."""
        meanings = map(self.variable, syntax.walk(node, cst.Name))
        return [each.sequence for each in meanings if isinstance(each, Item)]

    def outer_values(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The variables and attributes from outside the loop whose contents the node reads."""
        for name in syntax.walk(node, cst.Name):
            whole: cst.CSTNode = name
            if not bindings.reaching(name) or self.variable(name) or self.definition(name):
                continue
            if self._ctx.classes.is_self(name) and (above := syntax.parent(name)):
                whole = above
            if not _is_measured(whole):
                yield whole

    def names_in(self, node: cst.CSTNode) -> Iterator[cst.Name]:
        return (name for part in self.expanded(node) for name in syntax.walk(part, cst.Name))

    def axes_of(self, node: cst.CSTNode) -> frozenset[Axis]:
        """The loops that the node's value varies with."""
        if node not in self._axes:
            found: set[Axis] = set()
            for name in syntax.walk(node, cst.Name):
                if meaning := self.variable(name):
                    found.update(meaning.axes if isinstance(meaning, Item) else [meaning])
                elif value := self.definition(name):
                    found |= self.axes_of(value)
            self._axes[node] = frozenset(found)
        return self._axes[node]

    def mentions(self, node: cst.CSTNode) -> set[str]:
        """The variables and attributes whose contents, not only whose sizes, the node reads."""
        parts = self.expanded(node)
        return {
            syntax.dotted(each)
            for part in (*parts, *(e for each in parts for e in self.sequences_in(each)))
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
                require(len(text) <= _LONGEST_EXPRESSION, "the array form would be too long")
        is_one_line = "\n" not in text or not any(e in text for e in ("#", '"""', "'''"))
        require(is_one_line, f"{syntax.quote(node)} holds a comment or a long string")
        text = " ".join(line.strip().removesuffix("\\") for line in text.split("\n"))
        is_bare = type(node) not in _ATOMS and not getattr(node, "lpar", None)
        return f"({text})" if enclosed and is_bare else text

    def once(self, node: cst.CSTNode, preferred: str, *, enclosed: bool = True) -> str:
        """Like `spell`, for a bound or sequence: a call in it is made only once."""
        text = self.spell(node, enclosed=enclosed)
        is_cheap = all(syntax.dotted(e.func) == "len" for e in syntax.walk(node, cst.Call))
        return text if is_cheap else self._script.shared(text, preferred)

    def bind(self, target: cst.CSTNode, meaning: Axis | Item) -> None:
        if not isinstance(target, cst.Name):
            raise Withheld(f"the loop unpacks its items into {syntax.quote(target)}")
        self._variables[target] = meaning
        self._axes.clear()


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
