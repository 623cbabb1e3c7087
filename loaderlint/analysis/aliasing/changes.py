"""Code anywhere in the project that may change a frame or a list, and when it does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.aliasing import operations
from loaderlint.analysis.aliasing.sources import Sources
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.dataflow.dataflow import Dataflow
from loaderlint.analysis.dataflow.flow import Extent
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.frequency.reach import Reach
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind

_Origin = tuple[cst.CSTNode, cst.CSTNode]
"""An expression that a dataset's attribute may come from, and where in its scope that happens."""


class Changes:
    """Finds writes through any alias. Unknown code may change an object, but not a part of one."""

    def __init__(
        self,
        values: Inference,
        dataflow: Dataflow,
        chains: CallChains,
        reach: Reach,
        sources: Sources,
    ) -> None:
        self._values = values
        self._dataflow = dataflow
        self._chains = chains
        self._reach = reach
        self._sources = sources
        self._known: dict[tuple[cst.CSTNode, ...], list[cst.CSTNode]] = {}
        self._first: dict[tuple[cst.ClassDef, str], cst.CSTNode | None] = {}

    def of(self, *nodes: cst.CSTNode) -> list[cst.CSTNode]:
        """The places that may write to what these expressions give, or the calls to them."""
        if nodes not in self._known:
            flow = self._dataflow.follow([*map(Use, nodes)], self._transfer, Extent.POSSIBLE)
            self._known[nodes] = [
                use.stack[-1].node
                for use in flow.uses
                if self._is_write(use)
                or use in flow.unfinished
                or (use in flow.escapes and self._is_lost(use))
            ]
        return self._known[nodes]

    def after_construction(self, cls: cst.ClassDef, name: str) -> cst.CSTNode | None:
        """A place that may replace a dataset's attribute or write to it, once it is built."""
        if (cls, name) not in self._first:
            self._first[cls, name] = next(self._after_construction(cls, name), None)
        return self._first[cls, name]

    def only_in_construction(self, cls: cst.ClassDef) -> set[cst.CSTNode | None]:
        """The constructor, and the methods that nothing else calls."""
        found: set[cst.CSTNode | None] = set()
        for route in self._reach.construction(cls):
            callers = map(syntax.enclosing_function, self._chains.mentions(route.function))
            is_constructor = syntax.function_name(route.function) == "__init__"
            if syntax.owner_class(route.function) in self._values.classes.lineage(cls):
                if is_constructor or all(each in found for each in callers):
                    found.add(route.function)
        return found

    def _after_construction(self, cls: cst.ClassDef, name: str) -> Iterator[cst.CSTNode]:
        building = self.only_in_construction(cls)
        uses = self._dataflow.attributes.of(cls, name)
        for use in uses:
            is_own = self._values.classes.self_attribute(use)
            for each in [use] if syntax.is_target(use) else self.of(use):
                if not is_own or syntax.enclosing_function(each) not in building:
                    yield each
        origins: list[_Origin] = [(v, each) for each in uses if (v := syntax.assigned_value(each))]
        if any(type(value) is cst.Name for value, _ in origins):
            origins += self._given_indirectly(cls)
        seen = set(origins)
        for origin, taken_at in origins:
            for source in self._sources.of(origin, beyond=self._beyond):
                since = source if syntax.is_target(source) else None
                for each in self.of(*self._other_uses(source)):
                    is_building = syntax.enclosing_function(each) in building
                    if not is_building and self._chains.may_follow(each, taken_at, since):
                        yield each
                origins += (new := [each for each in self._passed(source) if each not in seen])
                seen.update(new)

    def _given_indirectly(self, cls: cst.ClassDef) -> Iterator[_Origin]:
        """The arguments of the calls that may build it through a registry or `partial`."""
        handed = [each for each in self._chains.mentions(cls) if type(each) is not cst.Call]
        for call in self._chains.nodes_near(cls, cst.Call) if handed else ():
            is_partial = any(arg.value in handed for arg in call.args)
            callees = self._values.of(call.func).of(Kind.CLASS)
            if is_partial or any(each.owner is cls for each in callees):
                yield from ((arg.value, call) for arg in call.args)

    def _passed(self, target: cst.CSTNode) -> Iterator[_Origin]:
        calls, function = self._values.calls, syntax.enclosing_function(target)
        if function and type(target) is cst.Name and type(syntax.parent(target)) is cst.Param:
            for site in calls.callers(function):
                given = calls.argument(function, target.value, site)
                spread = [arg.value for arg in site.call.args if arg.star]
                yield from ((each, site.call) for each in ([given] if given else spread))

    def _beyond(self, node: cst.CSTNode) -> list[cst.CSTNode] | None:
        """What an attribute is assigned, or a called function returns."""
        if uses := self._attribute_uses(node):
            return [value for value in map(syntax.assigned_value, uses) if value]
        if callees := self._values.calls.likely_callees(node) if type(node) is cst.Call else []:
            returns = (r for each in callees for r in syntax.walk_own(each.function, cst.Return))
            return [each.value for each in returns if each.value]
        return None

    def _other_uses(self, source: cst.CSTNode) -> Sequence[cst.CSTNode]:
        """The reads of the variable, import or attribute that a value comes from."""
        if type(source) is not cst.Name:
            return [each for each in self._attribute_uses(source) if not syntax.is_target(each)]
        if syntax.is_target(source):
            return bindings.reads_of(source)
        is_imported = source.value in syntax.module_of(source).imports
        is_data = is_imported and not self._values.library_name(source)
        return bindings.occurrences(source) if is_data and not bindings.reaching(source) else []

    def _attribute_uses(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        if type(node) is not cst.Attribute:
            return []
        owners = filter(None, {each.instance_of: None for each in self._values.of(node.value)})
        return [use for cls in owners for use in self._dataflow.attributes.of(cls, node.attr.value)]

    def _transfer(self, use: Use, operation: cst.CSTNode) -> Use | None:
        values = self._values
        call = use.given_to
        is_unknown = call is not None and not operations.model_of(values, call).memory
        # What a class of the project does with it is followed through its attributes.
        if call and is_unknown and (use.is_derived or values.of(call.func).surely(Kind.CLASS)):
            return None
        if not operations.sharing(values, use.node, operation, is_nested=bool(use.keys)):
            return None
        # What is followed may be a container, of which the dataset has an item.
        found = values.of(use.node).of(Kind.DICT, Kind.LIST, Kind.TUPLE)
        items = (values.containers.item(each, None) for each in found)
        is_whole = any(not each.surely(Kind.STRING, Kind.INT, Kind.FLOAT) for each in items)
        is_whole |= not (found or use.attribute or type(operation) is cst.Subscript)
        result = use.derived(operation)
        return result._replace(is_derived=use.is_derived or is_unknown or not is_whole)

    def _is_write(self, use: Use) -> bool:
        if use.method_call and syntax.last_name(use.method_call) == "pipe":
            # `frame.pipe(f)` hands the frame itself to `f`.
            return True
        if use.keys or not operations.is_write(self._values, use.node):
            return False
        if not (use.is_derived and type(use.node) is cst.Name and syntax.is_target(use.node)):
            return True
        # `label -= 1` on a part is far more often a number's than a view's.
        given = filter(None, map(syntax.assigned_value, bindings.reaching(use.node)))
        return any(self._values.of(each).may_be(Kind.SERIES, Kind.ARRAY) for each in given)

    def _is_lost(self, use: Use) -> bool:
        """Whether project code that was not followed gets the object itself."""
        call, values = use.given_to, self._values
        if call is None or use.is_derived:
            return not use.is_derived
        name, on = syntax.last_name(call), syntax.receiver(call)
        if values.library_name(call) or name == "__init__":
            return False
        # Methods such as `merge` and `fit` only read, also on an object of unknown type.
        is_reading = models.member(Kind.FRAME, name).memory or models.is_hint(name)
        is_library = on and all(each.name and not each.owner for each in values.of(on))
        is_modelled = operations.model_of(values, call).memory and is_reading
        return not (is_library or is_modelled or operations.is_known(values, call))
