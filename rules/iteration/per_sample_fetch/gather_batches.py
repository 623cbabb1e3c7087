"""The fix that replaces a `DataLoader` with one that gathers whole batches."""

from collections.abc import Iterator, Sequence

import libcst as cst

from loaderlint import Context, Fix, Kind, Withheld, attempt, require, syntax

from .array_datasets import Fetch
from .batched_loader import SUBSET_CLAUSE
from .define_loader import define_loader
from .gather_clauses import clause_for
from .samples import fields_in


def gather_batches(ctx: Context, fetches: Sequence[Fetch]) -> Iterator[Fix | Withheld]:
    """A fix for each loader. They share one class, which serves all of them."""
    obstacles = [attempt(_require_fixable, ctx, fetch, fetches) for fetch in fetches]
    fixable = [fetch for fetch, obstacle in zip(fetches, obstacles, strict=True) if not obstacle]
    clauses = [str(clause_for(table)) for fetch in fixable for table in fetch.tables]
    features = {feature for fetch in fixable for feature in _features(ctx, fetch)}
    if "subset" in features:
        clauses.insert(0, SUBSET_CLAUSE.strip())
    if any("{" in clause for clause in clauses) and features & {"check", "pin"}:
        features.add("dict")
    if any("self.look_up(" in clause for clause in clauses):
        features.add("lookup")
    if any("self.as_numbers(" in clause for clause in clauses):
        features.add("numbers")

    def replace_loader(fetch: Fetch) -> Fix:
        patch = ctx.patch()
        name = define_loader(ctx, patch, dict.fromkeys(clauses), features, fetch.call)
        patch.replace(fetch.call.func, name)
        message = f"Gather whole batches with `{name}`"
        if ctx.loaders.has_workers(fetch.loader) is not False:
            message += ", in the main process, since workers would cancel the gain"
        return patch.fix(message, safe=False)

    for fetch, obstacle in zip(fetches, obstacles, strict=True):
        yield obstacle or attempt(replace_loader, fetch)


def _require_fixable(ctx: Context, fetch: Fetch, fetches: Sequence[Fetch]) -> None:
    """Withhold the fix unless `BatchedLoader` can stand in for this loader."""
    loader = fetch.loader
    is_joined = "ConcatDataset" in fetch.wrappers
    require(not is_joined, "a batch may span the parts of a `ConcatDataset`")
    require(all(arg.star != "*" for arg in fetch.call.args), "the arguments are passed with `*`")
    batch_samplers = ctx.loaders.argument(loader, "batch_sampler")
    require(batch_samplers.surely(Kind.NONE), "the loader has a `batch_sampler`")
    clauses = {clause_for(table) for each in fetches for table in each.tables}
    for table in fetch.tables:
        require(table.can_gather, "the columns are Python lists")
        if cls := table.dataset.instance_of:
            name, own = cls.name.value, clause_for(table)
            require(ctx.classes.defines(cls, "__len__"), f"`{name}` has no `__len__`")
            require(
                not _asserts_on_rows(table.getitem),
                f"an `assert` in `{name}` would no longer see each row",
            )
            is_alone = all(other.test != own.test or other == own for other in clauses)
            require(is_alone, f"two datasets called `{name}` could not be told apart")
    is_rebuilt = ctx.loaders.is_rebuilt(loader)
    require(not is_rebuilt, "Accelerate or Ray may rebuild it as an ordinary loader")
    require(
        ctx.loaders.has_workers(loader) is False or not ctx.workers.may_adapt_dataset(loader),
        "its `worker_init_fn` may change the dataset, and would no longer run",
    )


def _asserts_on_rows(getitem: cst.FunctionDef | None) -> bool:
    """Whether `__getitem__` asserts something of more than its index and the dataset's size."""
    if getitem is None:
        return False
    allowed = {"len", "isinstance", "int", *(p.name.value for p in syntax.parameters(getitem))}
    return any(
        syntax.walk(each.test, cst.Subscript)
        or any(name.value not in allowed for name in syntax.walk(each.test, cst.Name))
        or any(map(syntax.receiver, syntax.walk(each.test, cst.Call)))
        for each in syntax.walk(getitem, cst.Assert)
    )


def _features(ctx: Context, fetch: Fetch) -> Iterator[str]:
    """The parts of `BatchedLoader` that this loader needs."""
    loader = fetch.loader
    names = {each.short_name for each in ctx.loaders.argument(loader, "sampler")}
    fields = [field for table in fetch.tables for field in fields_in(table.outcome)]
    has_series = any(table.may_have_series for table in fetch.tables)
    # A label, or a row number that is part of the sample, must have the type that the sampler gave.
    minds_index_type = has_series or any(each.one == "i" for each in fields)
    needs = {
        "numpy": any(table.has_numpy for table in fetch.tables),
        "pandas": has_series,
        "pin": ctx.loaders.argument(loader, "pin_memory").truth is not False,
        "workers": ctx.loaders.has_workers(loader) is not False,
        "persistent": ctx.workers.persist(loader) is not False,
        "shuffle": ctx.loaders.argument(loader, "shuffle").truth is not False
        or "RandomSampler" in names,
        "listed": "SubsetRandomSampler" in names and not minds_index_type,
        "check": any(table.getitem for table in fetch.tables),
        "subset": bool(fetch.wrappers),
    }
    return (feature for feature, is_needed in needs.items() if is_needed)
