"""Lists of NumPy arrays, also those that a collate function takes out of its batch."""

from __future__ import annotations

import libcst as cst

from loaderlint import (
    NOTHING,
    UNKNOWN,
    Context,
    Kind,
    Layout,
    Route,
    Value,
    Values,
    bindings,
    syntax,
)

_DEEPEST = 6


class ArrayLists:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def rows(self, listed: cst.CSTNode, route: Route) -> list[Layout]:
        """The layouts of a list's items, if all that is known says they are arrays."""
        found = self.items(listed, route)
        known = found.known
        if not known.surely(Kind.ARRAY) or not all(
            map(self._ctx.values.layouts.has_dimensions, known)
        ):
            return []
        return [self._ctx.arrays.layout_of(each) for each in found if each.kind is not Kind.NONE]

    def items(self, listed: cst.CSTNode, route: Route) -> Values:
        return self._items(listed, route, 0)

    def is_from_batch(self, listed: cst.CSTNode, route: Route) -> bool:
        """Whether it has one item for each sample of a batch, and so is never empty."""
        origin = bindings.origin_of(listed) or listed
        if isinstance(origin, cst.ListComp) and not (
            origin.for_in.ifs or origin.for_in.inner_for_in
        ):
            origin = origin.for_in.iter
        return _is_batch(origin, route) or _unzipped(origin, route) is not None

    def _items(self, listed: cst.CSTNode, route: Route, depth: int) -> Values:
        if depth > _DEEPEST:
            return UNKNOWN
        if _is_batch(listed, route):
            return self._samples(route)
        if (position := _unzipped(listed, route)) is not None:
            return self._part(self._samples(route), position)
        found = []
        for whole in self._ctx.values.of(listed, route.frame):
            if whole.kind not in (Kind.LIST, Kind.TUPLE):
                found.append(
                    UNKNOWN if whole.kind is Kind.UNKNOWN else Values([Value(Kind.OBJECT)])
                )
            elif (items := self._ctx.containers.elements(Values([whole]))).known:
                found.append(items)
            elif isinstance(whole.node, cst.ListComp):
                found.append(self._value(whole.node.elt, route, depth + 1))
            elif whole.name == "list" and whole.call and whole.call.args:
                found.append(self._items(whole.call.args[0].value, route, depth + 1))
            else:
                added = (
                    e for e in self._ctx.containers.additions(whole) if isinstance(e, cst.Call)
                )
                found += (
                    self._value(call.args[0].value, route, depth + 1)
                    if syntax.last_name(call) == "append"
                    else UNKNOWN
                    for call in added
                )
        return Values.union(found)

    def _value(self, node: cst.CSTNode, route: Route, depth: int) -> Values:
        """A sample of the batch, or a part of one."""
        if isinstance(node, cst.Subscript) and (key := syntax.single_index(node)):
            constant = self._ctx.values.of(key).constant
            wholes = self._value(node.value, route, depth)
            return UNKNOWN if constant is None else self._part(wholes, constant)
        targets = bindings.reaching(node) if type(node) is cst.Name else []
        above = syntax.parent(targets[0]) if len(targets) == 1 else None
        position = None
        if isinstance(above, cst.Element) and isinstance(names := syntax.parent(above), cst.Tuple):
            position, above = names.elements.index(above), syntax.parent(names)
        if not isinstance(above, (cst.For, cst.CompFor)):
            return UNKNOWN
        items = self._items(above.iter, route, depth + 1)
        return items if position is None else self._part(items, position)

    def _part(self, wholes: Values, key: object) -> Values:
        return Values.union(self._ctx.containers.item(whole, key) for whole in wholes)

    def _samples(self, route: Route) -> Values:
        """What the dataset returns, for the loader that this collate function is handed to."""
        calls = (e for e in syntax.ancestors(route.site or route.function) if type(e) is cst.Call)
        call = next(calls, None)
        found = []
        for loader in self._ctx.values.of(call).of(Kind.LOADER) if call else NOTHING:
            for dataset in self._ctx.loaders.datasets(loader):
                cls = dataset.instance_of
                method = self._ctx.classes.method(cls, "__getitem__") if cls else None
                frame = self._ctx.calls.frame(method, receiver=dataset) if method else None
                found.append(self._ctx.values.returned(frame) if frame else UNKNOWN)
        return Values.union(found) or UNKNOWN


def _is_batch(node: cst.CSTNode, route: Route) -> bool:
    """Whether it is the parameter in which a collate function gets its samples."""
    arg = syntax.parent(route.site) if route.site and not route.caller else None
    if not isinstance(arg, cst.Arg) or not arg.keyword or arg.keyword.value != "collate_fn":
        return False
    first = syntax.parameters(route.function)[route.frame.receiver is not None :][:1]
    return type(node) is cst.Name and bindings.reaching(node) == [each.name for each in first]


def _unzipped(node: cst.CSTNode, route: Route) -> int | None:
    """The position of `b` in `a, b = zip(*batch)`."""
    targets = bindings.reaching(node) if type(node) is cst.Name else []
    element = syntax.parent(targets[0]) if len(targets) == 1 else None
    if isinstance(element, cst.Element) and isinstance(names := syntax.parent(element), cst.Tuple):
        value = syntax.assigned_value(names)
        if isinstance(value, cst.Call) and syntax.dotted(value.func) == "list" and value.args:
            value = value.args[0].value
        match value:
            case cst.Call(cst.Name("zip"), [cst.Arg(batch, star="*")]) if _is_batch(batch, route):
                return names.elements.index(element)
    return None
