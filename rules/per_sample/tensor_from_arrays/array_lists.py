"""Infers a list's items, also where a collate function takes them out of its batch."""

import libcst as cst

from loaderlint import UNKNOWN, Context, Kind, Route, Value, Values, bindings, syntax

_DEEPEST = 6


def list_items(ctx: Context, listed: cst.CSTNode, route: Route, depth: int = 0) -> Values:
    """What the items of a list or tuple may be."""
    if depth > _DEEPEST:
        return UNKNOWN
    if _is_batch(listed, route):
        return _samples(ctx, route)
    if (position := _unzipped(listed, route)) is not None:
        return _item(ctx, _samples(ctx, route), position)
    found = []
    for whole in ctx.value(listed, route.frame):
        if whole.kind not in (Kind.LIST, Kind.TUPLE):
            found.append(UNKNOWN if whole.kind is Kind.UNKNOWN else Values([Value(Kind.OBJECT)]))
        elif (items := ctx.containers.elements(Values([whole]))).known:
            found.append(items)
        elif isinstance(whole.node, cst.ListComp):
            found.append(_loop_value(ctx, whole.node.elt, route, depth + 1))
        elif whole.name == "list" and whole.call and whole.call.args:
            found.append(list_items(ctx, whole.call.args[0].value, route, depth + 1))
        else:
            for addition in ctx.containers.additions(whole):
                match addition:
                    case cst.Call(args=[item, *_]) if syntax.last_name(addition) == "append":
                        found.append(_loop_value(ctx, item.value, route, depth + 1))
                    case cst.Call():
                        found.append(UNKNOWN)
    return Values.union(found)


def is_from_batch(listed: cst.CSTNode, route: Route) -> bool:
    """Whether it has one item for each sample of a batch, and so is never empty."""
    origin = bindings.origin_of(listed) or listed
    if type(origin) is cst.ListComp and not (origin.for_in.ifs or origin.for_in.inner_for_in):
        origin = origin.for_in.iter
    return _is_batch(origin, route) or _unzipped(origin, route) is not None


def _loop_value(ctx: Context, node: cst.CSTNode, route: Route, depth: int) -> Values:
    """What a loop's variable, or an item of it, may be."""
    if isinstance(node, cst.Subscript) and (index := syntax.single_index(node)):
        key = ctx.value(index).constant
        return (
            UNKNOWN if key is None else _item(ctx, _loop_value(ctx, node.value, route, depth), key)
        )
    target, position = _only_target(node)
    if not (target and isinstance(loop := syntax.parent(target), (cst.For, cst.CompFor))):
        return UNKNOWN
    items = list_items(ctx, loop.iter, route, depth + 1)
    return items if position is None else _item(ctx, items, position)


def _item(ctx: Context, wholes: Values, key: object) -> Values:
    return Values.union(ctx.containers.item(whole, key) for whole in wholes)


def _samples(ctx: Context, route: Route) -> Values:
    """What the dataset returns, for the loader that this collate function is handed to."""
    call = syntax.given_to(route.site) if route.site else None
    found = []
    for loader in ctx.value(call).of(Kind.LOADER) if call else ():
        for dataset in ctx.loaders.datasets(loader):
            cls = dataset.instance_of
            method = ctx.classes.method(cls, "__getitem__") if cls else None
            frame = ctx.calls.frame(method, receiver=dataset) if method else None
            found.append(ctx.values.returned(frame) if frame else UNKNOWN)
    return Values.union(found) or UNKNOWN


def _is_batch(node: cst.CSTNode, route: Route) -> bool:
    """Whether it is the parameter in which a collate function gets its samples."""
    call = syntax.given_to(route.site) if route.site and not route.caller else None
    if call is None or syntax.argument(call, "collate_fn") is not route.site:
        return False
    first = syntax.parameters(route.function)[route.frame.receiver is not None :][:1]
    return type(node) is cst.Name and bindings.reaching(node) == [each.name for each in first]


def _unzipped(node: cst.CSTNode, route: Route) -> int | None:
    """The position of `b` in `a, b = zip(*batch)`."""
    target, position = _only_target(node)
    value = syntax.assigned_value(target) if target else None
    if isinstance(value, cst.Call) and syntax.dotted(value.func) == "list" and value.args:
        value = value.args[0].value
    match value:
        case cst.Call(cst.Name("zip"), [cst.Arg(batch, star="*")]) if _is_batch(batch, route):
            return position
    return None


def _only_target(node: cst.CSTNode) -> tuple[cst.CSTNode | None, int | None]:
    """The one target that binds a variable and, if that is a tuple, the variable's position."""
    targets = bindings.reaching(node) if type(node) is cst.Name else []
    if len(targets) != 1:
        return None, None
    element = syntax.parent(targets[0])
    if type(element) is cst.Element and type(names := syntax.parent(element)) is cst.Tuple:
        return names, names.elements.index(element)
    return targets[0], None
