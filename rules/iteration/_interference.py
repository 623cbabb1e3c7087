"""Whether a loader's data may change while a pass over it is under way."""

from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Kind, Route, Value, Values, bindings, models, syntax

_PARTS = ("dataset", "sampler", "batch_sampler")
_CONTAINERS = (Kind.LIST, Kind.DICT, Kind.SET, Kind.TENSOR, Kind.ARRAY, Kind.FRAME)
_MUTATORS = models.words(lambda each: each.changes)


def is_changed_in(
    ctx: Context, region: cst.CSTNode, iterable: cst.BaseExpression, loaders: Values
) -> bool:
    """Whether the loader's dataset or sampler, or the data in those, may be altered there."""
    wholes = [
        part
        for loader in loaders
        for argument in _PARTS
        for whole in ctx.loaders.argument(loader, argument)
        for part in (whole, *ctx.datasets.unwrapped(Values([whole])))
    ]
    parts = {each.node for each in wholes if each.node}
    stored = {data.node for each in loaders for data in _data_of(ctx, each) if data.node}
    names = {syntax.dotted(target) for part in parts for target in syntax.targets_of(part)}
    if root := syntax.root_name(iterable):
        names.add(root.value)

    def is_among(node: cst.BaseExpression, made_by: set[cst.CSTNode]) -> bool:
        if made_by and any(each.node in made_by for each in ctx.value(node)):
            return True
        return isinstance(node, (cst.Attribute, cst.Subscript)) and is_among(node.value, made_by)

    def is_part(node: cst.BaseExpression) -> bool:
        path = [node, *syntax.walk(node, cst.Attribute), *syntax.walk(node, cst.Name)]
        is_named = any(syntax.last_name(e) in _PARTS or syntax.same(e, iterable) for e in path)
        return is_named or is_among(node, parts)

    def may_reach_parts(call: cst.Call) -> bool:
        """Whether the call is worth following, as the model's and optimizer's are not."""
        on = syntax.receiver(call)
        if on is None or ctx.classes.is_self(on):
            return True
        given = map(syntax.dotted, (on, *(arg.value for arg in call.args)))
        return any(each and each in names for each in given)

    calls = filter(may_reach_parts, syntax.walk_own(region, cst.Call))
    starts = (Route(frame, None) for call in calls for frame in ctx.calls.callees(call))
    called = (route.function for route in ctx.reach.follow(starts))
    for inner in (region, *(each for each in called if syntax.function_name(each) != "__init__")):
        for changed, how in _changes(inner):
            if how == "set_epoch" or (syntax.dotted(changed) and is_part(changed)):
                return True
            is_write = how in ("", *_MUTATORS) or how.endswith("_")
            if is_write and syntax.dotted(changed) and is_among(changed, stored):
                return True
    return False


def _data_of(ctx: Context, loader: Value) -> Iterator[Value]:
    """The lists and arrays that went into the loader's dataset, and the globals that it reads."""
    given = syntax.argument(loader.call, "dataset", 0) if loader.call else None
    reads = list(ctx.dataflow.inputs(given, loader.frame)) if given else []
    for dataset in ctx.loaders.datasets(loader):
        if dataset.call:
            reads += ctx.dataflow.inputs(dataset.call, dataset.frame)
    values = [each for node, frame in reads for each in ctx.value(node, frame)]
    for dataset in dict.fromkeys(each for each in values if each.kind is Kind.DATASET):
        for route in ctx.workers.sample_routes(dataset):
            names = syntax.walk(route.function, cst.Name)
            shared = (each for each in names if type(bindings.defining_scope(each)) is cst.Module)
            values += (each for name in shared for each in ctx.value(name))
    return (each for each in values if each.kind in _CONTAINERS)


def _changes(region: cst.CSTNode) -> Iterator[tuple[cst.BaseExpression, str]]:
    """Each object that may be changed there, and the method that does it, if it is one."""
    accesses: list[cst.Attribute | cst.Subscript] = [
        *syntax.walk(region, cst.Attribute),
        *syntax.walk(region, cst.Subscript),
    ]
    for node in accesses:
        above = syntax.parent(node)
        if syntax.is_target(node) or type(above) is cst.Del:
            yield node.value, ""
        elif type(above) is cst.Call and above.func is node and _may_mutate(node):
            yield node.value, syntax.last_name(node)
    for statement in syntax.walk(region, cst.AugAssign):
        if type(statement.target) is cst.Name:
            yield statement.target, ""
    for call in syntax.walk(region, cst.Call):
        if syntax.last_name(call) in ("shuffle", "setattr"):
            yield from ((each, "shuffle") for each in syntax.positional(call)[:1])


def _may_mutate(method: cst.CSTNode) -> bool:
    """Whether a method may change its object, as far as its name tells."""
    name = syntax.last_name(method)
    return not name.startswith(("__", "get", "num", "size", "decode", "inverse", "keys", "items"))
