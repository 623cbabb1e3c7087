"""LL104: a loader fetches the rows of in-memory arrays one by one."""

from collections.abc import Iterator

from loaderlint import Context, Finding, Kind, Rule, Severity, guards

from .array_datasets import Table, find_fetch
from .gather_batches import gather_batches


class PerSampleFetch(Rule):
    """A loader fetches the rows of in-memory arrays one by one.

    ## What it reports

    A `DataLoader` that batches a `TensorDataset`, an array, or a dataset whose `__getitem__` only
    indexes, casts and scales arrays in memory, also behind `Subset` and `random_split`. It is a
    note, since the cost depends on how wide the rows are and on how long a step takes.

    It stays silent on transforms, I/O, a custom `collate_fn`, `__getitems__`, batches of one,
    subclasses of `DataLoader`, and unit tests.

    ## Why

    The loader makes a Python call and a tensor for every row, and then stacks them. One
    `index_select` gives the same batch for a fraction of that. Workers make it slower still:
    sending a batch between processes costs more than gathering it.

    ## Example

    ```python
    from torch.utils.data import DataLoader, TensorDataset


    def train(model, features, labels):
        for x, y in DataLoader(TensorDataset(features, labels), batch_size=1024, shuffle=True):
            model.update(x, y)
    ```

    ## Remedy

    Index once for each batch. The automatic fix does so behind the loader's own interface.

    ```python
    import torch


    def train(model, features, labels):
        for index in torch.randperm(len(features)).split(1024):
            model.update(features.index_select(0, index), labels.index_select(0, index))
    ```

    ## Fix safety

    Unsafe, because it inserts a class, `BatchedLoader`, which gathers in the main process and
    starts no workers. The batches, their order and the random state stay the same, and so do
    `len()`, `batch_size`, `sampler` and `dataset`. It runs on torch 1.7 and later.

    The class repeats the indexing of your `__getitem__` in its `gatherer` method, for tensors,
    numeric arrays and pandas columns with unique integer labels. On first use, and when an
    attribute of the dataset is replaced, it compares up to 32 rows with `dataset[i]`. If they
    differ, if `__getitem__` draws random numbers, or if a column or the dataset is of another kind,
    it warns and loads as `DataLoader` does. An edit that changes only a few rows can escape that
    check.

    The fix is withheld for `ConcatDataset`, a `batch_sampler`, columns that are all Python lists,
    an `assert` on the rows, a `worker_init_fn` that may change the dataset, and programs that use
    Accelerate or Ray Train, which rebuild the loader.

    ## When to ignore it

    Where a step takes far longer than loading its batch. `loaderlint profile` shows the share, and
    `loaderlint validate` measures the fix.
    """

    code = "LL104"
    name = "per-sample-fetch"
    gate = ("DataLoader", "def gatherer")

    def check(self, ctx: Context) -> Iterator[Finding]:
        loaders = (e for e in ctx.built_loaders() if e.call and not guards.is_in_test(e.call))
        fetches = [fetch for loader in loaders if (fetch := find_fetch(ctx, loader))]
        for fetch, fix in zip(fetches, gather_batches(ctx, fetches), strict=True):
            table = fetch.tables[0]
            message = f"The rows of {_describe(table)} are in memory, but are fetched one by one"
            workers = ctx.loaders.has_workers(fetch.loader)
            if workers is not False:
                message += f"; {'its' if workers else 'any'} workers make that slower still"
            remedy = "gather each batch with one indexing operation"
            if not table.can_gather:
                remedy = f"keep the columns as tensors and {remedy}"
            yield ctx.finding(
                fetch.call,
                message,
                severity=Severity.NOTE,
                remedy=remedy,
                related=[(table.getitem, "this only indexes and casts")],
                fix=fix,
            )


def _describe(table: Table) -> str:
    if cls := table.dataset.instance_of:
        return f"`{cls.name.value}`"
    nouns = {Kind.TENSOR: "a tensor", Kind.ARRAY: "an array"}
    return nouns.get(table.dataset.kind, "a `TensorDataset`")
