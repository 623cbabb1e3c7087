"""Where a value goes: forwards through variables, containers and calls, into a dataset."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.dataflow.flow import parameter_for
from loaderlint.analysis.frequency.reach import Route
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind

Carries = Callable[[cst.CSTNode, cst.CSTNode], bool]
"""Whether the result of an operation, the second node, still holds its operand, the first."""

MAPS = frozenset({"map", "imap", "imap_unordered", "starmap", "submit", "delayed", "apply"})
_ADDING = frozenset({"append", "extend", "add", "insert", "update", "setdefault", "put"})
_JOINING = frozenset({"concatenate", "cat", "concat", "vstack", "hstack", "dstack", "append"})
_WRAPPERS = frozenset(
    {cst.List, cst.Tuple, cst.Set, cst.Dict, cst.DictElement, cst.StarredElement, cst.From}
    | {cst.StarredDictElement, cst.BooleanOperation}
)
_OPERATORS = frozenset({cst.BinaryOperation, cst.UnaryOperation, cst.Comparison})
_MOST_STEPS = 600
_DEEPEST_CALL = 6


class Held(NamedTuple):
    """An expression that holds the value, or something made from it."""

    node: cst.CSTNode
    route: Route
    position: int | None = None
    """Its place, if the expression is a tuple."""
    is_gathered: bool = False
    """It has been collected over the passes of a loop."""

    def at(self, node: cst.CSTNode) -> Held:
        return Held(node, self.route, self.position, self.is_gathered)


class Kept(NamedTuple):
    name: str
    """The dataset's attribute. Empty for an argument of a library base class."""
    place: cst.CSTNode
    is_gathered: bool


def chain(node: cst.CSTNode, route: Route) -> list[Held]:
    """The node, then each call that leads to it."""
    found = [Held(node, route)]
    while route.caller and route.site:
        found.append(Held(route.site, route.caller))
        route = route.caller
    return found


class Flow:
    """Follows one value. `routes` are the functions that may read the attributes it reaches."""

    def __init__(
        self,
        values: Inference,
        start: Held,
        carries: Carries,
        routes: Sequence[Route] = (),
        loops: Sequence[cst.CSTNode] = (),
    ) -> None:
        self._values = values
        self._classes = values.classes
        self._calls = values.calls
        self._carries = carries
        self._routes = routes
        self._loops = loops
        self.kept: list[Kept] = []
        seen = {start: None}
        pending = deque([start])
        while pending and len(seen) < _MOST_STEPS:
            for held in self._next(pending.popleft()):
                if held not in seen:
                    seen[held] = None
                    pending.append(held)
        self.holders = list(seen)
        self.nodes = list(dict.fromkeys(held.node for held in seen))

    def _next(self, held: Held) -> Iterator[Held]:
        node = held.node
        above = syntax.parent(node)
        if above is None:
            return
        if targets := syntax.targets_of(node):
            for target in targets:
                yield from self._bound(held.at(target))
            if type(above) is cst.NamedExpr:
                yield held.at(above)
        elif type(above) in _WRAPPERS or (type(above) is cst.IfExp and node is not above.test):
            yield held.at(above)
        elif type(above) in syntax.COMPREHENSIONS and node is not getattr(above, "key", None):
            yield self._gathered(held).at(above)
        elif type(above) in (cst.Return, cst.Lambda):
            yield from self._returned(held)
        elif type(above) is cst.Yield:
            yield from self._returned(self._gathered(held))
        else:
            yield from self._used(held, above)

    def _used(self, held: Held, above: cst.CSTNode) -> Iterator[Held]:
        node, outer = held.node, syntax.parent(above)
        result: cst.CSTNode | None = None
        if type(above) is cst.Element and isinstance(outer, (cst.Tuple, cst.List, cst.Set)):
            position = outer.elements.index(above) if type(outer) is cst.Tuple else None
            yield held._replace(node=outer, position=position)
        elif type(above) is cst.For or type(above) is cst.CompFor:
            if held.is_gathered or self._carries(node, above):
                yield from self._bound(held._replace(node=above.target, position=None))
        elif type(above) is cst.WithItem and above.asname:
            yield from self._bound(held.at(above.asname.name))
        elif type(above) is cst.AugAssign and node is above.value:
            if self._values.of(above.target, held.route.frame).may_be(Kind.LIST):
                yield from self._added(held, above.target)
        elif type(above) is cst.Arg and type(outer) is cst.Call:
            yield from self._passed(held, above, outer)
        elif type(above) is cst.Attribute:
            result = outer if type(outer) is cst.Call and outer.func is above else above
        elif type(above) is cst.Subscript:
            index = syntax.single_index(above)
            picked = int(index.value, 0) if type(index) is cst.Integer else None
            result = above if None in (held.position, picked) or held.position == picked else None
        elif type(above) in _OPERATORS or syntax.last_name(node) == "delayed":
            result = above
        if result is not None and not syntax.is_target(result) and self._carries(node, result):
            yield held._replace(node=result, position=None)

    def _passed(self, held: Held, arg: cst.Arg, call: cst.Call) -> Iterator[Held]:
        route = held.route
        name, on = syntax.last_name(call), syntax.receiver(call)
        if on and name in _ADDING and not self._values.library_name(call):
            if not self._classes.is_self(on):
                yield from self._added(held, on)
                return
        callees = self._calls.callees(call, route.frame)
        makes_object = name != "__init__" and any(
            syntax.function_name(each.function) in ("__init__", "forward") for each in callees
        )
        if callees and not makes_object and not arg.star:
            for frame in callees if len(chain(call, route)) < _DEEPEST_CALL else ():
                if param := parameter_for(arg, call, frame):
                    inner = Route(frame, route.dataset, call, route)
                    yield from self._bound(held._replace(node=param.name, route=inner))
        elif name == "__init__":
            self.kept.append(Kept("", call, held.is_gathered))
        elif self._carries(held.node, call):
            grown = {syntax.dotted(each) for each in syntax.targets_of(call)} - {""}
            parts = (*syntax.walk(call, cst.Name), *syntax.walk(call, cst.Attribute))
            if name in _JOINING and any(syntax.dotted(each) in grown for each in parts):
                held = self._gathered(held)
            yield held._replace(node=call, position=None)

    def _returned(self, held: Held) -> Iterator[Held]:
        site, caller = held.route.site, held.route.caller
        if site and caller:
            held = held._replace(node=site, route=caller)
            yield self._gathered(held) if syntax.last_name(site) in MAPS else held

    def _gathered(self, held: Held) -> Held:
        places = [each.node for each in chain(held.node, held.route)]
        is_repeated = any(syntax.contains(loop, at) for loop in self._loops for at in places)
        return held._replace(position=None, is_gathered=held.is_gathered or is_repeated)

    def _bound(self, held: Held) -> Iterator[Held]:
        """The reads that see an assignment to this target."""
        target = held.node
        if type(target) is cst.Name:
            for use in _reads_of(target):
                if target in bindings.reaching(use):
                    yield held.at(use)
        elif isinstance(target, (cst.Tuple, cst.List)):
            for position, element in enumerate(target.elements):
                if held.position in (None, position) and element.value not in _counters(target):
                    yield from self._bound(held._replace(node=element.value, position=None))
        elif self._classes.self_attribute(target):
            yield from self._stored(held)
        elif type(target) is cst.Subscript or type(target) is cst.Attribute:
            yield from self._added(held, target.value)

    def _added(self, held: Held, container: cst.CSTNode) -> Iterator[Held]:
        held = self._gathered(held)
        while not self._classes.self_attribute(container):
            if type(container) is cst.Name:
                yield from map(held.at, _reads_of(container))
                yield from self._to_caller(held, container)
                return
            if not isinstance(container, (cst.Attribute, cst.Subscript, cst.Call)):
                return
            container = container.func if isinstance(container, cst.Call) else container.value
        yield from self._stored(held.at(container))

    def _to_caller(self, held: Held, container: cst.Name) -> Iterator[Held]:
        """A container that was handed in is filled for the caller too."""
        route = held.route
        if type(route.site) is not cst.Call or route.caller is None:
            return
        listed = syntax.parameters(route.function)[route.frame.receiver is not None :]
        for position, param in enumerate(listed):
            if param.name in bindings.reaching(container):
                given = syntax.argument(route.site, container.value, position)
                spread = syntax.argument(route.site, "args")
                if route.frame.call is None and type(spread) is cst.Tuple:
                    given = next((each.value for each in spread.elements[position:]), None)
                if given is not None:
                    yield from self._added(held._replace(node=given, route=route.caller), given)

    def _stored(self, held: Held) -> Iterator[Held]:
        classes, route = self._classes, held.route
        name = classes.self_attribute(held.node)
        owner = syntax.enclosing_class(held.node)
        readers: Sequence[Route] = [route]
        if route.dataset and owner in classes.lineage(route.dataset):
            self.kept.append(Kept(name, held.node, held.is_gathered))
            readers = [route, *self._routes]
        elif syntax.function_name(route.function) == "__init__":
            yield from self._returned(held._replace(position=None))
        for reader in readers:
            for use in syntax.attributes_named(reader.function, name):
                is_read = classes.is_self(use.value) and _is_read(use)
                if is_read and syntax.contains(reader.function, use):
                    yield held._replace(node=use, route=reader)


def _reads_of(name: cst.Name) -> list[cst.Name]:
    function = syntax.enclosing_function(name)
    found = bindings.occurrences(name) if function else []
    return [each for each in found if syntax.contains(function or name, each) and _is_read(each)]


def _is_read(name: cst.CSTNode) -> bool:
    return not syntax.is_target(name) or type(syntax.parent(name)) is cst.AugAssign


def _counters(targets: cst.Tuple | cst.List) -> list[cst.BaseExpression]:
    """`i` in `for i, x in enumerate(...)`, and `key` in `for key, x in d.items()`."""
    source = getattr(syntax.parent(targets), "iter", None)
    is_keyed = source is not None and syntax.last_name(source) in ("enumerate", "items")
    return [targets.elements[0].value] if is_keyed else []
