"""The fix for LL402: each worker keeps every n-th item."""

import libcst as cst

from loaderlint import Context, Fix, Patch, bindings, syntax
from loaderlint.provisional import Stream

_SHARE = '''
def worker_share(items):
    """The items that fall to this DataLoader worker; all of them where there are no workers."""
    worker = {get_worker_info}()
    if worker is None:
        return iter(items)
    return {islice}(items, worker.id, None, worker.num_workers)
'''
_COUNTING = (cst.Break, cst.Return, cst.AugAssign, cst.Nonlocal, cst.Global)


def stride_by_worker(
    ctx: Context, cls: cst.ClassDef, method: cst.FunctionDef, stream: Stream
) -> Fix | None:
    if not stream.is_ordered or ctx.classes.defines(cls, "__next__") or method.decorators:
        return None
    patch = ctx.patch()
    code = _SHARE.format(
        get_worker_info=patch.library("torch.utils.data.get_worker_info", method),
        islice=patch.library("itertools.islice", method),
    )
    share = patch.helper("worker_share", code, method)
    if (iterable := _independent_items(method)) is not None:
        text = syntax.text(iterable)
        is_bare = type(iterable) is cst.Tuple and not iterable.lpar
        patch.replace(iterable, f"{share}(({text}))" if is_bare else f"{share}({text})")
    elif len(syntax.parameters(method)) == 1 and not syntax.attributes_named(method, "__iter__"):
        _stride_results(patch, method, share)
    else:
        return None
    message = "Give each worker its share of the samples"
    return patch.fix(message, safe=False, resamples=True, corrects_data=True)


def _stride_results(patch: Patch, method: cst.FunctionDef, share: str) -> None:
    name, this = patch.fresh_name("_all_samples"), syntax.parameters(method)[0].name.value
    patch.replace(method.name, name)
    patch.insert_after(method, "")  # A blank line between the two methods.
    patch.insert_after(method, f"def __iter__({this}):\n    return {share}({this}.{name}())")


def _independent_items(method: cst.FunctionDef) -> cst.BaseExpression | None:
    """What `__iter__` goes through once, where skipping an item changes nothing for the rest."""
    yields, returns = syntax.walk_own(method, cst.Yield), syntax.walk_own(method, cst.Return)
    if not yields:
        return returns[0].value if len(returns) == 1 else None
    loops = {next(reversed(syntax.enclosing_loops(each)), None) for each in yields}
    if loops == {None} and len(yields) == 1 and isinstance(yields[0].value, cst.From):
        return yields[0].value.item
    loop = loops.pop()
    if loops or type(loop) is not cst.For or _carries_state(loop):
        return None
    return loop.iter


def _carries_state(loop: cst.For) -> bool:
    if any(syntax.walk(loop.body, kind) for kind in _COUNTING):
        return True
    if any(map(syntax.is_target, syntax.walk(loop.body, cst.Attribute))):
        return True
    source = syntax.root_name(loop.iter)
    for name in syntax.walk(loop.body, cst.Name):
        targets = bindings.reaching(name)
        is_outer = any(
            not syntax.contains(loop, each) and type(syntax.parent(each)) is not cst.Param
            for each in targets
            if syntax.enclosing_function(each)
        )
        is_carried = is_outer and any(syntax.contains(loop, each) for each in targets)
        is_source = source is not None and name.value == source.value
        if is_carried or (is_outer and (is_source or _is_filled(name))):
            return True
    changes = ("next", "append", "extend", "add", "readline")
    return any(
        syntax.last_name(call) in changes and not _is_own(syntax.receiver(call), loop)
        for call in syntax.walk(loop.body, cst.Call)
    )


def _is_filled(name: cst.Name) -> bool:
    above = syntax.parent(name)
    return type(above) is cst.Subscript and syntax.is_target(above)


def _is_own(container: cst.CSTNode | None, loop: cst.For) -> bool:
    targets = bindings.reaching(container) if type(container) is cst.Name else []
    return bool(targets) and all(syntax.contains(loop, each) for each in targets)
