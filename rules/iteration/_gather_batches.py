"""The fix for LL104."""

from collections.abc import Iterator, Sequence

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, syntax
from loaderlint.provisional import Fetch

from ._batched_loader import SUBSET_CLAUSE
from ._define_loader import define_loader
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


def gather_batches(ctx: Context, fetches: Sequence[Fetch]) -> Iterator[Fix | None]:
    """A fix for each loader. They share one class, which serves all of them."""
    fixable = [fetch for fetch in fetches if _can_fix(ctx, fetch, fetches)]
    clauses = [str(clause_for(table)) for fetch in fixable for table in fetch.tables]
    features = {feature for fetch in fixable for feature in _features(ctx, fetch)}
    if "subset" in features:
        clauses.insert(0, SUBSET_CLAUSE.strip())
    if any("{" in clause for clause in clauses) and features & {"check", "pin"}:
        features.add("dict")
    calls = [fetch.loader.call for fetch in fixable if fetch.loader.call]
    for fetch in fetches:
        if fetch not in fixable or (call := fetch.loader.call) is None:
            yield None
            continue
        patch = ctx.patch()
        name = define_loader(
            ctx, patch, dict.fromkeys(clauses), features, min(calls, key=syntax.order)
        )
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
    needs = {
        "numpy": any(table.has_numpy for table in fetch.tables),
        "pin": ctx.loaders.argument(loader, "pin_memory").truth is not False,
        "sized": ctx.rows.measures_iterators(loader),
        "shuffle": ctx.loaders.argument(loader, "shuffle").truth is not False
        or "RandomSampler" in names,
        "listed": "SubsetRandomSampler" in names,
        "check": any(table.getitem for table in fetch.tables),
        "subset": bool(fetch.wrappers),
    }
    return (feature for feature, is_needed in needs.items() if is_needed)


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
