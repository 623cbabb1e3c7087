"""The fix that keeps copies of a batch, so that the loader's memory is let go."""

from collections.abc import Sequence

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, Values, bindings, syntax

from ..._copies import are_other_members
from ..._reasons import forbid
from .retention import Retained

_OF_TENSORS = ("numpy", "detach", "contiguous", "unsqueeze", "permute", "cpu")


def keep_copies(ctx: Context, kept: Retained, iterable: cst.BaseExpression, loaders: Values) -> Fix:
    """Copy each kept view or, where the step goes on to change it, the variable itself."""
    patch = ctx.patch()
    if not kept.parts:
        copy = patch.library("copy.deepcopy", iterable)
        patch.replace(iterable, f"map({copy}, {syntax.text(iterable)})")
    is_stock = all(ctx.loaders.argument(e, "collate_fn").surely(Kind.NONE) for e in loaders)
    rebound: set[str] = set()
    for view in kept.parts:
        variable = _variable_in(view.node)
        if view.node is variable:
            forbid(_gradient_request(variable), "asks for gradients, which a copy would not get")
        later = _later_escape(ctx, kept, view.node, is_stock=is_stock)
        if later is None:
            patch.replace(view.node, _copy(patch, view.node, view.kind, is_stock=is_stock))
        elif variable.value not in rebound:
            # What is kept has to see what the rest of the step does to the variable.
            if not _can_rebind(ctx, kept, variable, is_stock=is_stock):
                forbid(later, "may change the batch after it is kept, which a copy would miss")
            rebound.add(variable.value)
            is_tensor = syntax.last_name(syntax.parent(variable) or variable) in _OF_TENSORS
            kind = view.kind if view.node is variable else Kind.TENSOR if is_tensor else Kind.BATCH
            copied = _copy(patch, variable, kind, is_stock=is_stock)
            patch.insert_before(kept.node, f"{variable.value} = {copied}")
    return patch.fix("Keep a copy, and let the batch go", safe=False)


def _copy(patch: Patch, node: cst.CSTNode, kind: Kind, *, is_stock: bool) -> str:
    """The code for a copy. `is_stock` says that torch collates, and so makes arrays tensors."""
    text = syntax.text(node)
    members = {syntax.last_name(each) for each in syntax.walk(node, cst.Call)}
    if kind is Kind.ARRAY:
        return f'{text}.copy("K")'
    if kind is Kind.TENSOR and (is_stock or members.intersection(_OF_TENSORS)):
        return f"{text}.clone()"
    return f"{patch.library('copy.deepcopy', node)}({text})"


def _gradient_request(variable: cst.Name) -> cst.CSTNode | None:
    """`x.requires_grad = True` or `x.requires_grad_()`, before `x` is kept."""
    earlier = (
        e for e in bindings.occurrences(variable) if syntax.order(e) < syntax.order(variable)
    )
    members = (each for each in map(syntax.parent, earlier) if type(each) is cst.Attribute)
    return next((each for each in members if each.attr.value.startswith("requires_grad")), None)


def _variable_in(view: cst.CSTNode) -> cst.Name:
    """`x` in `np.asarray(x)[0].T`."""
    names = syntax.walk(view, cst.Name)
    return next(
        each for each in names if syntax.last_name(syntax.parent(each) or each) != "asarray"
    )


def _views(view: cst.CSTNode) -> list[cst.Name]:
    """The variable that the expression reads, then each that was read to assign the last."""
    variable = _variable_in(view)
    whole: cst.CSTNode = bindings.reaching(variable)[0]
    while not (value := syntax.assigned_value(whole)):
        above = syntax.parent(whole)
        if not isinstance(above, (cst.Element, cst.Tuple, cst.List)):
            return [variable]
        whole = above
    return [variable, *_views(value)]


def _later_escape(
    ctx: Context,
    kept: Retained,
    view: cst.CSTNode,
    *,
    is_stock: bool,
    ignored: Sequence[cst.Name] = (),
) -> cst.CSTNode | None:
    """A use that may write to the view's memory, once it has been kept."""
    keeping = [each.node for each in kept.parts]
    variables = _views(view)
    targets = [bindings.reaching(each)[0] for each in variables]
    # The members that torch collates have their own memory.
    others = [
        use
        for variable, target in zip(variables, targets, strict=True)
        for use in bindings.reads_of(target)
        if is_stock and (use is variable or are_other_members(use, variable))
    ]
    loops = syntax.enclosing_loops(kept.node)
    for target in targets:
        is_repeated = bool(loops) and not syntax.contains(loops[0], target)
        for use in ctx.aliasing.escapes(target, ignored=[*keeping, *others, *ignored]):
            is_later = syntax.order(use) > syntax.order(keeping[0]) or kept.container is None
            if (is_later or is_repeated) and not _is_kept_too(use):
                return use
    return None


def _is_kept_too(use: cst.CSTNode) -> bool:
    """Whether it is put in a container, rather than handed to code that runs on it."""
    above = syntax.parent(use)
    if type(above) is cst.Arg:
        return syntax.last_name(syntax.parent(above) or above) in ("append", "extend")
    if type(above) is cst.AugAssign:
        return above.value is use
    targets = syntax.targets_of(use)
    return (
        type(above) is cst.Return
        or any(type(each) is cst.Subscript for each in targets)
        or type(use) in syntax.COMPREHENSIONS
    )


def _can_rebind(ctx: Context, kept: Retained, variable: cst.Name, *, is_stock: bool) -> bool:
    """Whether every later write goes through this variable, and the step can assign it."""
    line = syntax.statement_of(kept.node)
    if kept.container is None or type(line) is not cst.SimpleStatementLine:
        return False
    target = bindings.reaching(variable)[0]
    # A collate function may give one tensor twice, and both that are kept then see a change.
    if not is_stock and any(map(_is_added, _uses_of_other_members(target))):
        return False
    reads = bindings.reads_of(target)
    own = [each for each in reads if syntax.order(each) > syntax.order(line)]
    return _later_escape(ctx, kept, variable, is_stock=is_stock, ignored=own) is None


def _uses_of_other_members(target: cst.Name) -> list[cst.Name]:
    """The uses of `y`, for the `x` in `x, y = batch`."""
    whole: cst.CSTNode = target
    while isinstance(above := syntax.parent(whole), (cst.Element, cst.Tuple, cst.List)):
        whole = above
    others = (each for each in syntax.walk(whole, cst.Name) if each is not target)
    return [use for each in others for use in bindings.occurrences(each)]


def _is_added(use: cst.Name) -> bool:
    return any(type(each) is cst.Arg and _is_kept_too(each.value) for each in syntax.ancestors(use))
