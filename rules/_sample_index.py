"""Whether an index picks one row, as that of `__getitem__` does unless a program passes many."""

import re

import libcst as cst

from loaderlint import Context, Kind, attempt, bindings, require, syntax

_MANY = (Kind.LIST, Kind.TUPLE, Kind.RANGE, Kind.SERIES, Kind.FRAME)
_UNBATCHED = re.compile(r"\bbatch_size\s*=\s*None[^()]*sampler|sampler[^\n]*batch_size\s*=\s*None")
_DEEPEST = 6


def is_scalar_index(ctx: Context, index: cst.CSTNode, depth: int = 0) -> bool:
    """Whether the source shows one integer. Withholds the fix if it shows several."""
    found = ctx.value(index)
    if found.surely(Kind.INT) or depth > _DEEPEST:
        return depth <= _DEEPEST
    match index:
        # `if torch.is_tensor(index): index = index.tolist()` gives a number.
        case cst.Call(cst.Attribute(cst.Name() as whole, cst.Name("tolist" | "item")), []):
            return is_scalar_index(ctx, whole, depth + 1)
        case cst.BinaryOperation(left=left, right=right):
            return is_scalar_index(ctx, left, depth + 1) & is_scalar_index(ctx, right, depth + 1)
        case cst.Name() if targets := bindings.reaching(index):
            if False not in [_is_bound_to_scalar(ctx, each, depth + 1) for each in targets]:
                return True
    is_many = found.may_be(*_MANY) and not (type(index) is cst.Name and found.may_be(Kind.UNKNOWN))
    is_many |= bool(ctx.arrays.layout(index).rank) or syntax.last_name(index) == "slice"
    require(not is_many, f"{syntax.quote(index)} picks several rows")
    return False


def takes_rows(ctx: Context, subscript: cst.Subscript) -> bool:
    """Whether it is indexed as an array is, rather than by a key that may be a name."""
    index = syntax.single_index(subscript)
    return index is None or attempt(is_scalar_index, ctx, index) is not False


def _is_bound_to_scalar(ctx: Context, target: cst.Name, depth: int) -> bool:
    if value := syntax.assigned_value(target):
        return is_scalar_index(ctx, value, depth)
    function, cls = syntax.enclosing_function(target), syntax.enclosing_class(target)
    if not (function and cls) or syntax.function_name(function) != "__getitem__":
        return False
    if type(syntax.parent(target)) is not cst.Param or not _is_indexed_by_integers(ctx, cls):
        return False
    calls = filter(None, map(syntax.given_to, bindings.reads_of(target)))
    return "isinstance" not in map(syntax.last_name, calls)


def _is_indexed_by_integers(ctx: Context, cls: cst.ClassDef) -> bool:
    """Whether each index is one integer. Withholds the fix where a program passes many."""
    many = f"`{cls.name.value}` is indexed with several rows at once"
    for loader in ctx.loaders.over(cls):
        is_unbatched = ctx.loaders.argument(loader, "batch_size").surely(Kind.NONE)
        require(not is_unbatched or ctx.loaders.argument(loader, "sampler").surely(Kind.NONE), many)
    for index in map(syntax.single_index, _subscripts_of(ctx, cls)):
        is_plain = index is not None and not ctx.value(index).may_be(*_MANY)
        require(index and is_plain and not ctx.arrays.layout(index).rank, many)
    texts = (module.document.masked for module in ctx.chains.programs_with(cls))
    return not ctx.classes.defines(cls, "__getitems__") and not any(map(_UNBATCHED.search, texts))


def _subscripts_of(ctx: Context, cls: cst.ClassDef) -> list[cst.Subscript]:
    """Where an instance, or a `Subset` of one, is indexed by other than a literal."""
    return [
        each
        for each in ctx.chains.nodes_near(cls, cst.Subscript)
        if len(each.slice) == 1
        and type(syntax.single_index(each)) not in (cst.Integer, cst.SimpleString)
        for whole in ctx.datasets.unwrapped(ctx.value(each.value))
        if whole.instance_of and cls in ctx.classes.lineage(whole.instance_of)
    ]
