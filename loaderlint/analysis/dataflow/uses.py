"""A place that a value reaches."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.frequency.reach import Route
from loaderlint.analysis.inference.values import Frame, Value


class Use(NamedTuple):
    """An expression that is a followed value, contains it, or is made from it."""

    node: cst.CSTNode
    route: Route | None = None
    """The calls that lead into its function. None stands for any caller."""
    keys: tuple[object, ...] = ()
    """Where the value lies in the expression's containers, innermost first. None is any place."""
    is_derived: bool = False
    """Whether it is the result of an operation on the value, such as a part or a view."""
    is_collected: bool = False
    """Whether it has been collected over the passes of a loop that makes the value."""

    @classmethod
    def of(cls, value: Value) -> Use:
        """The expression that made an inferred value."""
        assert value.node is not None
        return cls(value.node, _route_into(value.frame))

    def at(self, node: cst.CSTNode) -> Use:
        """The same value at another expression."""
        return self._replace(node=node)

    def derived(self, result: cst.CSTNode) -> Use:
        """The result of an operation on it."""
        return self._replace(node=result, keys=(), is_derived=True)

    def inside(self, container: cst.CSTNode, *keys: object) -> Use:
        """A container that it is put in."""
        return self._replace(node=container, keys=(*self.keys, *keys))

    def taken_out(self, item: cst.CSTNode) -> Use:
        """An item of its outermost container."""
        return self._replace(node=item, keys=self.keys[:-1])

    @property
    def frame(self) -> Frame | None:
        return self.route.frame if self.route else None

    @property
    def stack(self) -> list[Use]:
        """Itself, then each call that leads to it."""
        route = self.route
        return [self, *Use(route.site, route.caller).stack] if route and route.site else [self]

    @property
    def calls(self) -> tuple[cst.Call, ...]:
        """The calls that lead to it, outermost first."""
        return tuple(each.node for each in self.stack[:0:-1] if type(each.node) is cst.Call)

    @property
    def loops(self) -> list[cst.CSTNode]:
        """The loops, and calls such as `map`, that repeat it or a call on its route."""
        return [
            loop
            for step in self.stack
            for loop in (step.node, *syntax.enclosing_loops(step.node))
            if loop is not step.node or syntax.last_name(loop) in syntax.MAPS
        ]

    def is_repeated_with(self, other: Use) -> bool:
        """Whether it runs within one of another use's loops."""
        return any(syntax.contains(loop, step.node) for loop in other.loops for step in self.stack)

    @property
    def attribute(self) -> cst.Attribute | None:
        """`value.name`, if that is how it is used."""
        above = syntax.parent(self.node)
        return above if type(above) is cst.Attribute and not self.keys else None

    @property
    def method_call(self) -> cst.Call | None:
        """`value.name(...)`, if that is how it is used."""
        call = syntax.parent(self.attribute) if self.attribute else None
        return call if type(call) is cst.Call and call.func is self.attribute else None

    @property
    def given_to(self) -> cst.Call | None:
        """The call that it is an argument of, also within a container."""
        return syntax.given_to(self.node)


def is_local(name: cst.Name) -> bool:
    """Whether the variable belongs to the scope that mentions it, or to a comprehension."""
    scope = bindings.defining_scope(name)
    return scope is syntax.scope_of(name) or type(scope) in syntax.COMPREHENSIONS


def _route_into(frame: Frame | None) -> Route | None:
    if frame is None or frame.call is None:
        return None
    return Route(frame, None, frame.call, _route_into(frame.caller))
