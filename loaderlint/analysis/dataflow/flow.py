"""Forward dataflow: every place that a value reaches.

The engine knows the language: variables, containers, attributes, calls and returns. What an
operation such as `x.T` or `np.stack(x)` leaves of the value is for a transfer function to say.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.dataflow.attributes import Attributes
from loaderlint.analysis.dataflow.uses import Use, is_local
from loaderlint.analysis.frequency.reach import Route
from loaderlint.analysis.inference.calls import CallSite
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind

Transfer = Callable[[Use, cst.CSTNode], Use | None]
"""Given a use and an operation on it, the use that its result is, if any.

The operation is a call, attribute, subscript or operator. Any other node iterates over the value.
"""

_ADDING = frozenset({"append", "appendleft", "add", "insert", "setdefault", "put"})
_MERGING = frozenset({"extend", "update"})
_TAKING = frozenset({"get", "pop", "popleft", "setdefault"})
_ITERATING = frozenset({"list", "tuple", "sorted", "reversed", "iter", "enumerate", "zip"})
_INSPECTING = frozenset({"len", "isinstance", "hasattr", "print", "type", "next", "format"})
_CONTAINERS = (Kind.LIST, Kind.DICT, Kind.SET)
_OPERATORS = (cst.Call, cst.BinaryOperation, cst.UnaryOperation, cst.Comparison)
_MOST_USES = 2000
_DEEPEST_CALL = 5
_DEEPEST_NESTING = 4


class Extent(Enum):
    """How far a value is followed."""

    FUNCTION = auto()
    """Within its function. It escapes where it is returned, stored or passed."""
    DATASET = auto()
    """Into helpers, back along its route, and through attributes within a dataset's constructor."""
    PROJECT = auto()
    """To every call and attribute that inference connects with it. For findings."""
    POSSIBLE = auto()
    """Also to those on objects whose class is unknown. For fixes."""


class Store(NamedTuple):
    """Where a dataset keeps a followed value."""

    name: str
    """The attribute. Empty for an argument of a library base class."""
    place: cst.CSTNode
    is_collected: bool


class Flow:
    """The uses of one value, nearest first. `ctx.dataflow.follow` makes one."""

    def __init__(
        self,
        values: Inference,
        chains: CallChains,
        attributes: Attributes,
        transfer: Transfer,
        extent: Extent,
        construction: Sequence[Route],
        starts: Sequence[Use],
        ignored: Collection[cst.CSTNode],
    ) -> None:
        self._values = values
        self._classes = values.classes
        self._calls = values.calls
        self._chains = chains
        self._attributes = attributes
        self._transfer = transfer
        self._extent = extent
        self._construction = construction
        self._starts = starts
        self.stores: list[Store] = []
        """For `Extent.DATASET`."""
        self.escapes: set[Use] = set()
        """The uses that hand it to code into which it is not followed, a library's included."""
        self.unfinished: set[Use] = set()
        """Those of the escapes at which a limit ended the search."""
        self.is_complete = True
        """False if code that was not seen may get it, also through a global or an attribute."""
        seen: dict[Use, Use | None] = {each: None for each in starts if each.node not in ignored}
        pending = deque(seen)
        while pending:
            use = pending.popleft()
            for each in self._steps(use):
                if each in seen or each.node in ignored:
                    continue
                if len(seen) >= _MOST_USES or len(each.keys) > _DEEPEST_NESTING:
                    self._cut(use)
                else:
                    seen[each] = use
                    pending.append(each)
        self._came_from = seen
        self.uses = list(seen)
        self.nodes = list(dict.fromkeys(use.node for use in seen))

    def path_to(self, use: Use) -> list[Use]:
        """The uses by which the value first reached this one, from a start."""
        path = [use]
        while earlier := self._came_from[path[-1]]:
            path.append(earlier)
        return path[::-1]

    def _escape(self, use: Use) -> None:
        self.escapes.add(use)
        self.is_complete = False

    def _cut(self, use: Use) -> None:
        self._escape(use)
        self.unfinished.add(use)

    def _steps(self, use: Use) -> Iterator[Use]:
        node = use.node
        if type(node) is cst.Name and syntax.is_target(node):
            # Also after `x += 1`, which leaves an array or a list the same object.
            yield from self._variable(use)
            return
        match above := syntax.parent(node):
            case cst.Assign() | cst.AnnAssign() | cst.NamedExpr():
                for target in syntax.targets_of(node):
                    yield from self._bound(use.at(target), use)
                yield from [use.at(above)] if type(above) is cst.NamedExpr else ()
            case cst.WithItem(asname=cst.AsName(target)):
                yield from self._bound(use.at(target), use)
            case cst.AugAssign(target) if node is not target:
                if use.keys or self._values.of(target, use.frame).may_be(Kind.LIST):
                    for item in self._items(use, above):
                        yield from self._added(item.inside(target, None), use)
            case cst.IfExp() | cst.BooleanOperation() | cst.Await():
                yield from [use.at(above)] if getattr(above, "test", None) is not node else ()
            case cst.For(target) | cst.CompFor(target):
                for item in self._items(use, above):
                    yield from self._bound(item.at(target), use)
            case cst.From():
                yield from self._items(use, above)
            case cst.Element() | cst.DictElement() if display := syntax.parent(above):
                yield use.inside(display, self._key_in(display, above))
            case cst.StarredElement() | cst.StarredDictElement() if display := syntax.parent(above):
                self.is_complete &= bool(use.keys)
                yield from (item.inside(display, None) for item in self._items(use, above))
            case cst.ListComp() | cst.SetComp() | cst.GeneratorExp() | cst.DictComp():
                if node is not getattr(above, "key", None):
                    yield self._collected(use).inside(above, None)
            case cst.Return() | cst.Lambda():
                yield from self._returned(use, use)
            case cst.Yield():
                yield from self._returned(self._collected(use).inside(node, None), use)
            case cst.Subscript() if syntax.is_read(above):
                yield from self._subscripted(use, above)
            case cst.Attribute() if syntax.is_read(above):
                yield from self._member(use, above)
            case cst.Arg() if call := use.given_to:
                yield from self._passed(use, above, call)
            case cst.BinaryOperation(operator=cst.Add() | cst.Multiply()) if use.keys:
                yield use.taken_out(above).inside(above, None)
            case cst.Param() | cst.Match() | cst.Raise() | cst.Decorator():
                self._escape(use)
            case _ if isinstance(above, _OPERATORS):
                self.is_complete &= type(above) is not cst.BinaryOperation
                yield from self._result(use, above)

    def _result(self, use: Use, operation: cst.CSTNode) -> list[Use]:
        return [result] if (result := self._transfer(use, operation)) else []

    def _items(self, use: Use, at: cst.CSTNode) -> list[Use]:
        """What iterating over it gives."""
        return [use.taken_out(at)] if use.keys else self._result(use, at)

    def _collected(self, use: Use) -> Use:
        return use._replace(is_collected=use.is_collected or use.is_repeated_with(self._starts[0]))

    def _key(self, index: cst.CSTNode | None) -> object:
        is_literal = type(index) in (cst.Integer, cst.SimpleString)
        return self._values.of(index).constant if index and is_literal else None

    def _key_in(self, display: cst.CSTNode, element: cst.CSTNode) -> object:
        if type(element) is cst.DictElement:
            return self._key(element.key)
        elements: Sequence[cst.CSTNode] = getattr(display, "elements", ())
        is_shifted = any(type(each) is cst.StarredElement for each in elements)
        # A list may be reordered later, which only a finding can afford to overlook.
        is_fixed = type(display) is cst.Tuple or self._extent is Extent.PROJECT
        return elements.index(element) if is_fixed and not is_shifted else None

    def _subscripted(self, use: Use, subscript: cst.Subscript) -> Iterator[Use]:
        index = syntax.single_index(subscript)
        if not use.keys or len(subscript.slice) > 1:
            yield from self._result(use, subscript)
        elif index is None:
            yield use.taken_out(subscript).inside(subscript, None)
        elif _may_match(self._key(index), use.keys[-1]):
            yield use.taken_out(subscript)

    def _member(self, use: Use, attribute: cst.Attribute) -> Iterator[Use]:
        name, call = attribute.attr.value, Use(use.node).method_call
        if call and name == "items":
            yield from (each.inside(call, 1, None) for each in self._items(use, call))
        elif call and use.keys and name in _TAKING:
            yield use.taken_out(call)
        elif call and use.keys and name in ("values", "copy"):
            yield use.taken_out(call).inside(call, None) if name == "values" else use.at(call)
        else:
            yield from self._result(use, call or attribute)

    def _passed(self, use: Use, arg: cst.Arg, call: cst.Call) -> Iterator[Use]:
        name, on = syntax.last_name(call), syntax.receiver(call)
        library = self._values.library_name(call)
        is_entered = not library and self._extent is not Extent.FUNCTION
        if callees := is_entered and self._calls.callees(call, use.frame):
            for callee in callees:
                yield from self._entered(use, arg, call, callee)
        elif library in _ITERATING and not arg.star and not arg.keyword:
            place = {"enumerate": (1,), "zip": (call.args.index(arg),)}.get(library, ())
            self.is_complete &= bool(items := self._items(use, call))
            for item in items:
                # An iterator over a followed iterable, such as a loader, stands for that.
                is_item = bool(use.keys) or item.is_derived
                yield item.inside(call, *place, None) if is_item else item
        elif library == "next" and use.keys:
            yield use.taken_out(call)
        elif library == "dict" and (arg.keyword or use.keys):
            yield use.inside(call, arg.keyword.value) if arg.keyword else use.at(call)
        elif on and not library and name in _ADDING | _MERGING and not self._classes.is_self(on):
            if name not in ("append", "extend") and not self._values.of(on).seems(*_CONTAINERS):
                self._escape(use)
            for item in self._items(use, call) if name in _MERGING and not arg.keyword else [use]:
                yield from self._added(item.inside(on, None), use)
        else:
            self.escapes.add(use)
            if name == "__init__":
                self.stores.append(Store("", call, use.is_collected))
            yield from (results := self._result(use, call))
            if self.is_complete and not results and name not in _INSPECTING:
                self.is_complete = self._values.objects.built_by(call) is not None

    def _entered(self, use: Use, arg: cst.Arg, call: cst.Call, callee: Frame) -> Iterator[Use]:
        name = syntax.function_name(callee.function)
        param = _parameter_for(arg, call, callee) if callee.call else None
        # An object may wrap what it is given, and a layer's result is made from its input.
        is_operation = name in ("__init__", "forward") and syntax.last_name(call) != "__init__"
        if is_operation or param is None:
            yield from self._result(use, call)
        if param is None or (is_operation and self._extent is Extent.DATASET):
            self._escape(use)
        elif len(use.stack) > _DEEPEST_CALL:
            self._cut(use)
        else:
            route = Route(callee, use.route.dataset if use.route else None, call, use.route)
            yield from self._variable(use._replace(node=param.name, route=route))

    def _returned(self, use: Use, source: Use) -> Iterator[Use]:
        function, route = syntax.enclosing_function(use.node), use.route
        is_confined = self._extent in (Extent.FUNCTION, Extent.DATASET)
        cls = syntax.owner_class(function) if function else None
        if route and route.site and (route.caller or not is_confined):
            result = use._replace(node=route.site, route=route.caller)
            is_mapped = syntax.last_name(route.site) in syntax.MAPS and not route.frame.call
            yield self._collected(result).inside(route.site, None) if is_mapped else result
        elif function is None or is_confined:
            self._escape(source)
        elif cls and any(each.endswith("property") for each in syntax.decorators(function)):
            yield from self._attribute_reads(use, cls, syntax.function_name(function))
        elif self._extent is Extent.POSSIBLE:
            # A hook's mentions are those of its class, and its result goes to a framework.
            mentions = self._chains.mentions(function)
            results = (e for e in mentions if not self._values.of(e).may_be(Kind.CLASS))
            yield from self._moved(use._replace(route=None), results)
        else:
            sites = self._calls.callers(function)
            self.is_complete &= cls is None and self._calls.is_closed(function)
            yield from self._moved(use._replace(route=None), (site.call for site in sites))

    def _bound(self, use: Use, source: Use) -> Iterator[Use]:
        """The reads that see an assignment of `source` to `use.node`."""
        match target := use.node:
            case cst.Name():
                if self._extent is Extent.FUNCTION and not is_local(target):
                    self._escape(source)
                yield from self._variable(use)
            case cst.Tuple(elements) | cst.List(elements):
                key = use.keys[-1] if use.keys else None
                for element in elements:
                    if _may_match(self._key_in(target, element), key):
                        is_rest = type(element) is cst.StarredElement
                        for item in self._items(use, target):
                            item = item.inside(target, None) if is_rest else item
                            yield from self._bound(item.at(element.value), source)
            case cst.Subscript(container):
                key = self._key(syntax.single_index(target))
                yield from self._added(use.inside(container, key), source)
            case cst.Attribute():
                yield from self._stored(use, target, source)

    def _variable(self, use: Use) -> Iterator[Use]:
        target = use.node
        assert type(target) is cst.Name
        scope = bindings.defining_scope(target)
        self.is_complete &= type(scope) not in (cst.Module, cst.ClassDef)
        if type(scope) is cst.ClassDef:
            yield from self._attribute_reads(use, scope, target.value)
        yield from self._moved(use, bindings.reads_of(target))

    def _added(self, use: Use, source: Use) -> Iterator[Use]:
        """The reads of a container, `use.node`, that `source` is put in."""
        if self._extent is Extent.FUNCTION:
            self._escape(source)
            return
        use = self._collected(use)
        match container := use.node:
            case cst.Name():
                if self.is_complete:
                    self.is_complete = self._values.of(container).surely(*_CONTAINERS)
                for target in bindings.reaching(container):
                    yield from self._variable(use.at(target))
                    if type(syntax.parent(target)) is cst.Param:
                        yield from self._added_for_caller(use, target.value, source)
            case cst.Call(cst.Attribute(whole)):
                yield from self._added(use.inside(whole, None), source)
            case cst.Subscript() | cst.Attribute():
                yield from self._bound(use, source)
            case _:
                self._escape(source)

    def _added_for_caller(self, use: Use, parameter: str, source: Use) -> Iterator[Use]:
        route = use.route
        if route is None or type(call := route.site) is not cst.Call:
            return
        # `Process(target=fill, args=(items,))`
        if route.frame.call is None and type(spread := syntax.argument(call, "args")) is cst.Tuple:
            call = call.with_changes(args=[cst.Arg(each.value) for each in spread.elements])
        site = CallSite(call, route.frame.receiver)
        if given := self._calls.argument(route.function, parameter, site):
            yield from self._added(use._replace(node=given, route=route.caller), source)

    def _stored(self, use: Use, attribute: cst.Attribute, source: Use) -> Iterator[Use]:
        classes, name = self._classes, attribute.attr.value
        self.is_complete = False
        if self._extent is Extent.FUNCTION:
            self._escape(source)
            return
        if self._extent is not Extent.DATASET:
            for cls in dict.fromkeys(each.owner for each in self._values.of(attribute.value)):
                if type(cls) is cst.ClassDef:
                    yield from self._attribute_reads(use, cls, name)
        elif not classes.self_attribute(attribute):
            yield from self._added(use.inside(attribute.value, None), source)
        elif (route := use.route) and route.dataset:
            if syntax.enclosing_class(attribute) in classes.lineage(route.dataset):
                self.stores.append(Store(name, attribute, use.is_collected))
                for each in self._construction:
                    reads = self._attributes.in_function(each.function, name)
                    yield from (
                        use._replace(node=e, route=each) for e in reads if syntax.is_read(e)
                    )
            elif syntax.function_name(route.function) == "__init__":
                yield from self._returned(use.inside(attribute, None), source)
        beside = syntax.attributes_named(attribute, name)
        yield from self._moved(
            use, (e for e in beside if syntax.is_read(e) and syntax.same(e, attribute))
        )

    def _attribute_reads(self, use: Use, cls: cst.ClassDef, name: str) -> Iterator[Use]:
        self.is_complete = False
        if self._extent in (Extent.PROJECT, Extent.POSSIBLE):
            uses = self._attributes.of(cls, name, surely=self._extent is Extent.PROJECT)
            yield from self._moved(use, filter(syntax.is_read, uses))

    def _moved(self, use: Use, nodes: Iterable[cst.CSTNode]) -> Iterator[Use]:
        """The same value at other nodes. Those in another scope may run on any route."""
        scope = syntax.scope_of(use.node)
        for node in nodes:
            is_beside = syntax.scope_of(node) is scope
            yield use._replace(node=node, route=use.route if is_beside else None)


def _may_match(key: object, other: object) -> bool:
    return key is None or other is None or key == other


def _parameter_for(arg: cst.Arg, call: cst.Call, callee: Frame) -> cst.Param | None:
    listed = syntax.parameters(callee.function)[callee.receiver is not None :]
    if arg.keyword:
        named = (*listed, *callee.function.params.kwonly_params)
        return next((each for each in named if each.name.value == arg.keyword.value), None)
    pairs = zip(listed, syntax.positional(call), strict=False)
    return next((each for each, given in pairs if given is arg.value), None)
