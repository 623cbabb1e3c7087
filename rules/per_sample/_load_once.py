"""The fix that moves a load into a cached function."""

import libcst as cst

from loaderlint import Context, Fix, Kind, Route, bindings, syntax
from loaderlint.provisional import Content, Held, Reload

from .. import _moved_code

_UNHASHABLE = (Kind.LIST, Kind.DICT, Kind.SET, Kind.ARRAY, Kind.TENSOR, Kind.FRAME, Kind.SERIES)
_OPEN = (Kind.FILE, Kind.HDF5)
_PARSERS = ("loads", "safe_load", "split", "splitlines", "convert")
_MOST_KEPT = 8


def load_once(ctx: Context, reload: Reload, route: Route) -> Fix | None:
    load = _with_parsing(reload.node)
    if not reload.is_cacheable or _is_changed(ctx, reload, load, route):
        return None
    opening = _opening(load)
    parts: list[cst.CSTNode] = [*opening.items, load] if opening else [load]
    inputs = _inputs(ctx, parts)
    if inputs is None or _moved_code.needs_local_import(parts, route.function):
        return None
    if any(ctx.value(each, route.frame).may_be(*_UNHASHABLE, *_OPEN) for each in inputs):
        return None
    if any(_is_archive(ctx, each, route) for each in inputs):
        return None

    patch = ctx.patch()
    taken = {name.value for part in parts for name in syntax.walk(part, cst.Name)}
    parameters: dict[str, str] = {}
    for each in inputs:
        name = syntax.last_name(each).strip("_") if type(each) is not cst.Name else each.value
        while type(each) is not cst.Name and name in {*taken, *parameters.values()}:
            name += "_"
        parameters.setdefault(syntax.dotted(each), name)
    renamed = {each: parameters[syntax.dotted(each)] for each in inputs}
    body = f"return {_moved_code.rewritten(patch, load, renamed)}"
    if opening:
        items = ", ".join(_moved_code.rewritten(patch, item, renamed) for item in opening.items)
        body = _moved_code.function(f"with {items}", [body])
    targets = [syntax.last_name(each).strip("_") for each in syntax.targets_of(load)]
    name = f"_cached_{next(filter(None, targets), reload.noun.split()[-1].lower())}"
    cache = f"@{patch.library('functools', load)}.lru_cache(maxsize={_MOST_KEPT})\n"
    header = f"def {name}({', '.join(parameters.values())})"
    name = patch.helper(name, cache + _moved_code.function(header, [body]), load)
    call = f"{name}({', '.join(parameters)})"
    line = syntax.statement_of(load)
    if opening and type(line) is cst.SimpleStatementLine:
        patch.replace_statement(opening, _moved_code.rewritten(patch, line.body[0], {load: call}))
    else:
        patch.replace(load, call)
    return patch.fix("Load it once in each process, through a cache", safe=False)


def _with_parsing(load: cst.CSTNode) -> cst.CSTNode:
    """`json.loads(file.read())` for `file.read()`: the parsing costs more than the reading."""
    call = syntax.parent(syntax.parent(load) or load)
    if type(call) is not cst.Call or syntax.last_name(call) not in _PARSERS:
        return load
    others = (arg.value for arg in call.args if arg.value is not load)
    return call if all(type(each) is cst.SimpleString for each in others) else load


def _opening(load: cst.CSTNode) -> cst.With | None:
    """The `with` that opens a file for this load and nothing else."""
    line = syntax.statement_of(load)
    block = syntax.parent(line)
    opening = syntax.parent(block) if block else None
    if type(opening) is not cst.With or type(line) is not cst.SimpleStatementLine:
        return None
    names = [item.asname.name for item in opening.items if item.asname]
    uses = [
        use
        for name in names
        if type(name) is cst.Name
        for use in bindings.occurrences(name)
        if use is not name and not syntax.is_target(use) and name in bindings.reaching(use)
    ]
    is_alone = len(opening.body.body) == len(line.body) == 1
    return opening if is_alone and uses and all(syntax.contains(load, u) for u in uses) else None


def _inputs(ctx: Context, parts: list[cst.CSTNode]) -> list[cst.CSTNode] | None:
    """The variables and attributes to pass; None if one is not a plain value."""
    found: list[cst.CSTNode] = []
    for name in _moved_code.free_locals(*parts):
        node: cst.CSTNode = name
        while type(above := syntax.parent(node)) is cst.Attribute:
            if getattr(syntax.parent(above), "func", None) is above:
                break
            node = above
        if ctx.classes.is_self(node) or type(above) is cst.Subscript:
            return None
        if type(above) is cst.Arg and above.star:
            return None
        found.append(node)
    return found


def _is_archive(ctx: Context, node: cst.CSTNode, route: Route) -> bool:
    opened = {each.name for each in ctx.value(node, route.frame)}
    return bool(opened & {"numpy.load", "zipfile.ZipFile"})


def _is_changed(ctx: Context, reload: Reload, load: cst.CSTNode, route: Route) -> bool:
    """Whether a sample writes to what is loaded, which later samples would then see."""
    read = ctx.storage.read_by(reload.node, route.frame) if type(reload.node) is cst.Call else None
    is_nested = load is not reload.node or (read is not None and read.content is Content.OBJECT)
    return ctx.storage.may_be_changed(Held(load, route), is_nested=is_nested)
