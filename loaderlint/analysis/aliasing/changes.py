"""Code that may change the frame or list in a dataset's attribute, once the dataset is built."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.aliasing import carriers
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.dataflow.attributes import Attributes
from loaderlint.analysis.dataflow.flow import _parameter_for as parameter_for
from loaderlint.analysis.dataflow.uses import reads_of
from loaderlint.analysis.frequency.reach import Reach
from loaderlint.analysis.inference import library
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind
from loaderlint.analysis.syntax import module_of

_INDEXERS = ("iloc", "loc", "at", "iat")
_VIEWING = library.names("to_numpy asarray from_numpy DataFrame get items values enumerate zip")
_READING = library.names(
    """fit transform fit_transform predict merge join split isin format info drop fillna dropna
    rename astype sample sort_values reset_index set_index"""
)
_HOLDERS = (cst.Element, cst.DictElement, cst.List, cst.Tuple, cst.Dict, cst.ListComp, cst.DictComp)
_CHOICES = (cst.IfExp, cst.BooleanOperation)
_MOST_STEPS = 2000


class _Reference(NamedTuple):
    node: cst.CSTNode
    is_whole: bool = True
    """The object itself, or a container of it, rather than a column or a view."""
    site: cst.CSTNode | None = None
    """The call through which it was passed down."""


class _Origin(NamedTuple):
    node: cst.CSTNode
    taken_at: cst.CSTNode
    """Where, in the node's scope, the dataset gets it."""


class Changes:
    def __init__(
        self, values: Inference, chains: CallChains, reach: Reach, attributes: Attributes
    ) -> None:
        self._values = values
        self._classes = values.classes
        self._calls = values.calls
        self._containers = values.containers
        self._chains = chains
        self._reach = reach
        self._attributes = attributes
        self._known: dict[tuple[cst.ClassDef, str], cst.CSTNode | None] = {}

    def after_construction(self, cls: cst.ClassDef, name: str) -> cst.CSTNode | None:
        """A place that may replace the attribute or write to it, also through an alias."""
        if (cls, name) not in self._known:
            self._known[cls, name] = self._first_change(cls, name)
        return self._known[cls, name]

    def _first_change(self, cls: cst.ClassDef, name: str) -> cst.CSTNode | None:
        classes = self._classes
        building = self.only_in_construction(cls)
        uses = self._attributes.of(cls, name)
        for use in uses:
            found = [use] if syntax.is_target(use) else self._writes([use])
            for each in found:
                is_own = type(use) is cst.Attribute and classes.is_self(use.value)
                if not is_own or syntax.enclosing_function(each) not in building:
                    return each
        stored = ((syntax.assigned_value(each), each) for each in uses if syntax.is_target(each))
        origins = [_Origin(value, store) for value, store in stored if value]
        origins += (
            self._given_indirectly(cls) if any(type(e.node) is cst.Name for e in origins) else ()
        )
        # Every read of an attribute leads to the same uses, which are searched once.
        writes: dict[tuple[cst.CSTNode, ...], list[cst.CSTNode]] = {}
        for starts, taken_at, since in self._aliases(origins):
            if (key := tuple(starts)) not in writes:
                writes[key] = list(self._writes(starts))
            for each in writes[key]:
                is_building = syntax.enclosing_function(each) in building
                if not is_building and self._chains.may_follow(each, taken_at, since):
                    return each
        return None

    def of(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The places that may write to what an expression gives, at any time."""
        return self._writes([node])

    def of_variable(self, target: cst.Name, after: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The places that may write to a variable's object, once `after` has run."""
        chains = self._chains
        writes = self._writes([*reads_of(target)])
        return (each for each in writes if chains.may_follow(each, after, target))

    def only_in_construction(self, cls: cst.ClassDef) -> set[cst.CSTNode | None]:
        """The constructor, and the methods that nothing else calls."""
        found: set[cst.CSTNode | None] = set()
        for route in self._reach.construction(cls):
            callers = map(syntax.enclosing_function, self._chains.mentions(route.function))
            is_constructor = syntax.function_name(route.function) == "__init__"
            if syntax.owner_class(route.function) in self._classes.lineage(cls):
                if is_constructor or all(each in found for each in callers):
                    found.add(route.function)
        return found

    def _given_indirectly(self, cls: cst.ClassDef) -> Iterator[_Origin]:
        """The arguments of the calls that may build it through a registry or `partial`."""
        values = self._values
        handed = [each for each in self._chains.mentions(cls) if type(each) is not cst.Call]
        for call in self._chains.nodes_near(cls, cst.Call) if handed else ():
            is_partial = any(arg.value in handed for arg in call.args)
            if is_partial or any(
                e.owner is cls and e.kind is Kind.CLASS for e in values.of(call.func)
            ):
                yield from (_Origin(arg.value, call) for arg in call.args)

    def _aliases(
        self, pending: list[_Origin]
    ) -> Iterator[tuple[list[cst.CSTNode], cst.CSTNode, cst.CSTNode | None]]:
        """The uses of each variable or attribute that the values come from, and its assignment."""
        seen: set[_Origin] = set()
        while pending and len(seen) < _MOST_STEPS:
            if (origin := pending.pop()) in seen:
                continue
            seen.add(origin)
            node, taken_at = origin
            if type(node) is cst.Name:
                for target in bindings.reaching(node):
                    yield [*reads_of(target)], taken_at, target
                    pending += self._given(target, taken_at)
                if not bindings.reaching(node) and node.value in module_of(node).imports:
                    yield [*bindings.occurrences(node)], taken_at, None
            elif uses := self._attribute_uses(node):
                yield [each for each in uses if not syntax.is_target(each)], taken_at, None
                values = filter(None, map(syntax.assigned_value, uses))
                pending += (_Origin(each, taken_at) for each in values)
            else:
                pending += (_Origin(each, taken_at) for each in self._shared_with(node))

    def _given(self, target: cst.Name, taken_at: cst.CSTNode) -> Iterator[_Origin]:
        calls, function = self._calls, syntax.enclosing_function(target)
        if function and type(syntax.parent(target)) is cst.Param:
            for site in calls.callers(function):
                given = calls.argument(function, target.value, site)
                spread = [arg.value for arg in site.call.args if arg.star]
                yield from (_Origin(each, site.call) for each in ([given] if given else spread))
            return
        holder = next((a for a in syntax.ancestors(target) if hasattr(a, "iter")), None)
        if holder and syntax.contains(getattr(holder, "target", holder), target):
            yield _Origin(holder.iter, taken_at)
        for whole in (target, *syntax.ancestors(target)):
            if value := syntax.is_target(whole) and syntax.assigned_value(whole):
                yield _Origin(value, taken_at)
                return

    def _attribute_uses(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        if type(node) is not cst.Attribute:
            return []
        owners = {each.instance_of: None for each in self._values.of(node.value)}
        attributes = self._attributes
        return [use for cls in owners if cls for use in attributes.of(cls, node.attr.value)]

    def _shared_with(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The expressions whose object, or memory, this one may give."""
        values = self._values
        match node:
            case cst.IfExp():
                return [node.body, node.orelse]
            case cst.BooleanOperation():
                return [node.left, node.right]
            case cst.List() | cst.Tuple() | cst.Dict():
                return [each.value for each in node.elements]
            case cst.Attribute():
                return [node.value]
            case cst.Subscript():
                is_rows = syntax.last_name(node) in _INDEXERS or values.of(node.value).seems(
                    Kind.FRAME
                )
                return [] if is_rows and syntax.single_index(node) else [node.value]
            case cst.Call():
                given: list[cst.CSTNode] = [arg.value for arg in node.args]
                on, name = syntax.receiver(node), syntax.last_name(node)
                if callees := self._calls.likely_callees(node):
                    returns = (r for e in callees for r in syntax.walk_own(e.function, cst.Return))
                    return [each.value for each in returns if each.value]
                if values.library_name(node):
                    return given[:1] if name in _VIEWING else []
                if on and name in _VIEWING:
                    return [on]
                return [] if on and (name in _READING or self._is_frame(on)) else given
        return []

    def _writes(self, starts: list[cst.CSTNode]) -> Iterator[cst.CSTNode]:
        """The places that may write to what these expressions give, or the calls to them."""
        pending = [_Reference(each) for each in starts]
        seen: set[_Reference] = set()
        while pending:
            if (reference := pending.pop()) in seen:
                continue
            seen.add(reference)
            node, _, site = reference
            is_written = carriers.is_changed_in_place(node) or len(seen) > _MOST_STEPS
            following = None if is_written else self._following(reference)
            if following is None:
                yield site or node
                # An unknown function may also give it back.
                call = (
                    syntax.parent(above) if type(above := syntax.parent(node)) is cst.Arg else None
                )
                following = [_Reference(call, False, site)] if call else []
            pending += following or ()

    def _following(self, reference: _Reference) -> list[_Reference] | None:
        node, is_whole, site = reference
        above = syntax.parent(node)
        targets = syntax.targets_of(node)
        if isinstance(above, (cst.For, cst.CompFor)) and not self._is_frame(node):
            targets = [above.target]
        if targets:
            return self._bound(targets, reference)
        match above:
            case cst.Attribute():
                call = syntax.parent(above)
                if type(call) is not cst.Call or call.func is not above:
                    return [_Reference(above, False, site)]
                if above.attr.value == "pipe":
                    return None
                return [_Reference(call, False, site)] if above.attr.value in _VIEWING else []
            case cst.Subscript():
                is_cut = any(type(each.slice) is cst.Slice for each in above.slice[:1])
                if syntax.last_name(above) in _INDEXERS and not is_cut:
                    return None if _is_assigned_through(above) else []
                return [_Reference(above, is_whole and self._is_container(node), site)]
            case cst.Arg() if type(call := syntax.parent(above)) is cst.Call:
                return self._passed(reference, above, call)
            case cst.Return() if is_whole and (function := syntax.enclosing_function(node)):
                calls = [site] if site else self._chains.mentions(function)
                return [_Reference(each) for each in calls]
        is_held = isinstance(above, (*_HOLDERS, *_CHOICES))
        return [reference._replace(node=above)] if above and is_held else []

    def _bound(self, targets: list[cst.BaseExpression], value: _Reference) -> list[_Reference]:
        found: list[_Reference] = []
        for target in targets:
            while type(target) is cst.Subscript and not self._is_frame(target.value):
                target = target.value
            if isinstance(target, (cst.Tuple, cst.List)):
                found += self._bound([each.value for each in target.elements], value)
            elif type(target) is cst.Name:
                holders = [target] if syntax.is_target(target) else bindings.reaching(target)
                reads = (use for each in holders for use in reads_of(each) if use is not target)
                # `label -= 1` on a part is far more often a number's than a view's.
                kept = (e for e in reads if value.is_whole or not self._may_be_number(e))
                found += (value._replace(node=each) for each in kept)
            elif value.is_whole or type(syntax.assigned_value(target)) is not cst.Call:
                # A method other than a constructor runs in its own time.
                found += (
                    _Reference(use, value.is_whole, value.site if _is_in_constructor(use) else None)
                    for use in self._attribute_uses(target)
                    if not syntax.is_target(use) and use is not target
                )
        return found

    def _passed(self, value: _Reference, arg: cst.Arg, call: cst.Call) -> list[_Reference] | None:
        name, on = syntax.last_name(call), syntax.receiver(call)
        if callees := self._calls.likely_callees(call):
            params = [parameter_for(arg, call, each) for each in callees]
            if value.is_whole and None in params:
                return None
            reads = (use for each in params if each for use in reads_of(each.name))
            return [_Reference(use, value.is_whole, value.site or call) for use in reads]
        if self._values.library_name(call):
            return [value._replace(node=call)] if name in _VIEWING else []
        if on and name == "append":
            return self._bound([on], value)
        is_reading = on is not None and not self._classes.is_self(on) and name in _READING
        return None if value.is_whole and not is_reading and name != "__init__" else []

    def _is_frame(self, node: cst.CSTNode) -> bool:
        is_indexer = type(node) is cst.Attribute and node.attr.value in _INDEXERS
        return is_indexer or self._values.of(node).seems(Kind.FRAME, Kind.SERIES)

    def _is_container(self, node: cst.CSTNode) -> bool:
        found = self._values.of(node).of(Kind.DICT, Kind.LIST, Kind.TUPLE)
        items = (self._containers.item(each, None) for each in found)
        return any(not each.surely(Kind.STRING, Kind.INT, Kind.FLOAT) for each in items)

    def _may_be_number(self, use: cst.Name) -> bool:
        if not syntax.is_target(use):
            return False
        values = filter(None, map(syntax.assigned_value, bindings.reaching(use)))
        return not any(self._values.of(e).may_be(Kind.SERIES, Kind.ARRAY) for e in values)


def _is_assigned_through(row: cst.CSTNode) -> bool:
    """`frame.iloc[i]["a"] = 0`, which older pandas carries out on the frame."""
    while isinstance(above := syntax.parent(row), (cst.Attribute, cst.Subscript)):
        row = above
    return syntax.is_target(row)


def _is_in_constructor(node: cst.CSTNode) -> bool:
    function = syntax.enclosing_function(node)
    return function is not None and syntax.function_name(function) == "__init__"
