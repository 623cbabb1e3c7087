"""The fix for LL104."""

import re
from collections.abc import Iterator, Sequence
from textwrap import dedent, indent

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, Span, bindings, syntax
from loaderlint.analysis.rows import Fetch

from . import _batched_loader as template
from ._gather_clauses import clause_for

_WORKER_OPTIONS = (
    *("num_workers", "persistent_workers", "prefetch_factor", "timeout", "worker_init_fn"),
    *("multiprocessing_context", "in_order"),
)
_WITHOUT_WORKERS = {
    "num_workers": 0,
    "persistent_workers": False,
    "prefetch_factor": None,
    "timeout": 0,
    "multiprocessing_context": None,
}
_WORKERS_POSITION = 5
_MODULES = {"np": "numpy", "torch": "torch", "random": "random", "warnings": "warnings"}


def gather_batches(ctx: Context, fetches: Sequence[Fetch]) -> Iterator[Fix | None]:
    """A fix for each loader. They share one class, which serves all of them."""
    fixable = [fetch for fetch in fetches if _can_fix(ctx, fetch, fetches)]
    clauses = [str(clause_for(table)) for fetch in fixable for table in fetch.tables]
    features = {feature for fetch in fixable for feature in _features(ctx, fetch)}
    if "subset" in features:
        clauses.insert(0, template.SUBSET_CLAUSE.strip())
    if any(re.search(r"[ \[]\{", clause) for clause in clauses):
        features.add("dict")
    calls = [fetch.loader.call for fetch in fixable if fetch.loader.call]
    for fetch in fetches:
        if fetch not in fixable or (call := fetch.loader.call) is None:
            yield None
            continue
        patch = ctx.patch()
        name = _define(ctx, patch, list(dict.fromkeys(clauses)), features, calls)
        yield _switch_over(ctx, patch, fetch, call, name) if name else None


def _can_fix(ctx: Context, fetch: Fetch, fetches: Sequence[Fetch]) -> bool:
    loader, call = fetch.loader, fetch.loader.call
    if call is None or "ConcatDataset" in fetch.wrappers or any(a.star == "*" for a in call.args):
        return False
    if len(syntax.positional(call)) > _WORKERS_POSITION + 1:
        return False
    if not ctx.loaders.argument(loader, "batch_sampler").surely(Kind.NONE):
        return False
    # Two classes of one name could not be told apart.
    clauses = {clause_for(table) for each in fetches for table in each.tables}
    for table in fetch.tables:
        cls, own = table.dataset.instance_of, clause_for(table)
        if not table.can_gather or (cls and not ctx.classes.defines(cls, "__len__")):
            return False
        if any(other.test == own.test and other != own for other in clauses):
            return False
    return not ctx.rows.is_rebuilt_by_accelerate(loader)


def _features(ctx: Context, fetch: Fetch) -> Iterator[str]:
    loader = fetch.loader
    samplers = ctx.loaders.argument(loader, "sampler")
    names = {each.short_name for each in samplers}
    is_open = samplers.may_be(Kind.UNKNOWN)
    needs = {
        "numpy": any(table.has_numpy for table in fetch.tables),
        "pin": ctx.loaders.argument(loader, "pin_memory").truth is not False,
        "sized": ctx.rows.measures_iterators(loader),
        "shuffle": ctx.loaders.argument(loader, "shuffle").truth is not False
        or "RandomSampler" in names
        or is_open,
        "subset_sampler": "SubsetRandomSampler" in names or is_open,
        "subset": bool(fetch.wrappers),
    }
    return (feature for feature, is_needed in needs.items() if is_needed)


def _define(
    ctx: Context, patch: Patch, clauses: list[str], features: set[str], calls: list[cst.Call]
) -> str | None:
    """Write the class, or extend the one that an earlier fix wrote. Returns its name."""
    first = min(calls, key=syntax.order)
    *_, top, module = first, *syntax.ancestors(first)
    if any(bindings.bindings_in(module, name) for name in template.BUILTINS):
        return None
    existing = next(_gather_methods(ctx), None)
    cls = existing and syntax.owner_class(existing)
    if not (existing and cls):
        body = indent("\n".join([*clauses, "return None"]), " " * 8)
        code = f"{template.HEAD}{body}\n\n{template.machinery(features)}"
        return patch.helper(template.NAME, _spelled(patch, code, top), first)
    is_above = syntax.order(cls) < syntax.order(first)
    return cls.name.value if is_above and _extend(ctx, patch, existing, clauses, features) else None


def _gather_methods(ctx: Context) -> Iterator[cst.FunctionDef]:
    for function in ctx.nodes(cst.FunctionDef):
        if function.name.value == "_rows" and (cls := syntax.owner_class(function)):
            if cls.name.value.startswith(template.NAME):
                yield from filter(None, [ctx.classes.method(cls, "gather")])


def _extend(
    ctx: Context, patch: Patch, gather: cst.FunctionDef, clauses: list[str], features: set[str]
) -> bool:
    """False if the class would need more than clauses, and has been edited by hand."""
    cls = syntax.owner_class(gather) or gather
    members = ctx.classes.methods(cls) if isinstance(cls, cst.ClassDef) else []
    following = [each for each in members if syntax.order(each) > syntax.order(gather)]
    if not following or not isinstance(gather.body, cst.IndentedBlock):
        return False
    start = ctx.document.line_start(syntax.span(following[0].decorators[0]).start)
    region = Span(start, syntax.span(following[-1]).end)
    written = ctx.document.text[region.start : region.end]
    present = template.features_of(written)

    def machinery(chosen: set[str], on: Patch) -> str:
        return _spelled(on, template.machinery(chosen), cls).replace(template.NAME, cls.name.value)

    if not features <= present:
        if not template.is_same_code(written, machinery(present, ctx.patch())):
            return False
        step = patch.indent_of(gather)
        code = machinery(features | present, patch)
        patch.replace(region, re.sub(r"(?m)^(?:    )+", lambda m: step * (len(m[0]) // 4), code))
    tests = [syntax.text(each.test) for each in gather.body.body if isinstance(each, cst.If)]
    new = [
        clause
        for clause in clauses
        if not any(
            template.is_same_code(f"if {test}:", _spelled(ctx.patch(), header, cls))
            for test in tests
            for header in clause.split("\n")[:1]
        )
    ]
    if new:
        patch.insert_before(gather.body.body[-1], _spelled(patch, dedent("\n".join(new)), cls))
    return True


def _spelled(patch: Patch, code: str, at: cst.CSTNode) -> str:
    def spelling(name: str) -> str:
        module = _MODULES.get(name)
        return patch.library(module or f"torch.utils.data.{name}", at, alias=name if module else "")

    return template.spelled(code, spelling)


def _switch_over(ctx: Context, patch: Patch, fetch: Fetch, call: cst.Call, name: str) -> Fix:
    patch.replace(call.func, name)
    message = f"Gather whole batches with `{name}`"
    if ctx.loaders.has_workers(fetch.loader) is False:
        return patch.fix(message, safe=False)
    _remove_workers(ctx, patch, fetch, call)
    # Workers that persist draw their seed once, not for each epoch, which shifts later shuffles.
    persists = ctx.loaders.argument(fetch.loader, "persistent_workers").truth is not False
    message += ", and remove the workers, which would cancel the gain"
    return patch.fix(message, safe=False, resamples=persists)


def _remove_workers(ctx: Context, patch: Patch, fetch: Fetch, call: cst.Call) -> None:
    removed = [arg for arg in call.args if arg.keyword and arg.keyword.value in _WORKER_OPTIONS]
    for given in syntax.positional(call)[_WORKERS_POSITION:]:
        patch.replace(given, "0")
    if removed:
        patch.remove_arguments(call, removed)
    for arg in (arg for arg in call.args if arg.star):
        options = ctx.value(arg.value)
        overrides = [
            f'"{option}": {value}'
            for option, value in _WITHOUT_WORKERS.items()
            if any(ctx.rows.may_hold(each, option) for each in options)
        ]
        if overrides:
            patch.replace(arg.value, f"{{**{syntax.text(arg.value)}, {', '.join(overrides)}}}")
