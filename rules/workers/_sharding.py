"""Whether a stream's own code, a subclass or a wrapper divides its samples among workers."""

import re
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from loaderlint import Context, Use, syntax

_WORKER_WORDS = re.compile(
    r"apply_sharding|worker_?(?:info|id|idx|index|rank)|_by_worker|sharding_filter|getpid"
    r"|current_process"
)
_KEEPING_WHOLE = frozenset(
    {"len", "print", "isinstance", "iter", "next", "list", "dict", "append", "ChainDataset"}
)
_NEAREST_FILES = 12


def knows_of_workers(ctx: Context, cls: cst.ClassDef) -> bool:
    """Whether the class, or anything that it runs per sample, asks which worker it is in."""
    functions = (route.function for route in ctx.reach.from_dataset(cls))
    return any(map(asks_for_worker, (*ctx.classes.lineage(cls), *functions)))


def asks_for_worker(definition: cst.CSTNode) -> bool:
    """Whether the text of this function or class asks which worker it is in."""
    return bool(_WORKER_WORDS.search(syntax.block_text(definition)))


def names_worker(call: cst.CSTNode) -> bool:
    """Whether a call is named like `get_worker_info` or `split_by_worker`."""
    return bool(_WORKER_WORDS.search(syntax.last_name(call)))


def divider(ctx: Context, cls: cst.ClassDef) -> str:
    """The name of a subclass or wrapper that may divide this class's samples, if any."""
    classes = ctx.classes
    for heir in classes.subclasses(cls):
        if classes.method(heir, "__iter__") is not classes.method(cls, "__iter__"):
            return heir.name.value
        if any(_WORKER_WORDS.search(syntax.text(each)) for each in classes.methods(heir)):
            return heir.name.value
    for call in _constructions(ctx, cls):
        for use in ctx.dataflow.follow_object(Use(call)).uses:
            owner = syntax.enclosing_class(use.node)
            iterates = owner and owner is not cls and classes.defines(owner, "__iter__")
            if owner and iterates and knows_of_workers(ctx, owner):
                return owner.name.value
            if (taker := use.given_to or use.method_call) and _may_wrap(ctx, taker):
                return syntax.last_name(taker)
    return ""


def _constructions(ctx: Context, cls: cst.ClassDef) -> Iterator[cst.Call]:
    """The calls, in the nearest files, that are named like the class or a subclass."""
    for each in (cls, *ctx.classes.subclasses(cls)):
        name = each.name.value
        for module in islice(ctx.project.dependents(syntax.module_of(each), name), _NEAREST_FILES):
            for block in module.parts_with(name):
                calls = module.parse(block).all(cst.Call)
                yield from (call for call in calls if syntax.last_name(call) == name)


def _may_wrap(ctx: Context, call: cst.Call) -> bool:
    """Whether a call that is given a stream may divide it."""
    if callees := ctx.calls.callees(call):
        return any(asks_for_worker(each.function) for each in callees)
    return not (syntax.last_name(call) in _KEEPING_WHOLE or ctx.loaders.built_by(call))
