from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Rule, Severity, syntax

from .local_code import LocalCode, Unpicklable


class UnpicklableInWorker(Rule):
    """A lambda or local function is sent to workers.

    ## What it reports

    A lambda, or a function or class defined inside a function, that a loader with workers is given
    as its `collate_fn`, its `worker_init_fn`, its dataset or one of the dataset's transforms. It is
    a note, or an error where the source or the `start-method` setting shows that workers are not
    forked.

    It stays silent without workers, and where they are known to be forked.

    ## Why

    Workers that are not forked receive these objects by pickle, which finds functions and classes
    by their module-level name. The first pass fails with "Can't pickle local object". That is so on
    macOS and Windows, on Linux from Python 3.14, and under `torch.multiprocessing.spawn`.

    ## Example

    ```python
    from torch.utils.data import DataLoader


    def batches(dataset):
        return DataLoader(dataset, num_workers=4, collate_fn=lambda samples: samples[0])
    ```

    ## Remedy

    Define it at module level. Use `functools.partial` for what it took from the enclosing function.

    ```python
    from torch.utils.data import DataLoader


    def first(samples):
        return samples[0]


    def batches(dataset):
        return DataLoader(dataset, num_workers=4, collate_fn=first)
    ```

    ## Fix safety

    There is no fix.

    ## When to ignore it

    Where workers are always forked. `start-method = "fork"` in the settings says so once.
    """

    code = "LL408"
    name = "unpicklable-in-worker"
    gate = ("*Loader", "num_workers")

    def check(self, ctx: Context) -> Iterator[Finding]:
        reported = set()
        loaders = (each for each in ctx.built_loaders() if ctx.workers.of_loader(each) is not False)
        for found in (each for loader in loaders for each in LocalCode(ctx).unpicklable(loader)):
            if found.definition not in reported and (finding := self._finding(ctx, found)):
                reported.add(found.definition)
                yield finding

    def _finding(self, ctx: Context, found: Unpicklable) -> Finding | None:
        loader = found.loader
        if ctx.workers.is_off_by_default(loader):
            return None
        method = ctx.spawning.start_method(loader, ctx.settings.start_method)
        if method == "fork" or loader.call is None:
            return None
        definition = found.definition
        given = syntax.argument(loader.call, found.argument) or loader.call
        is_lambda = type(definition) is cst.Lambda
        name = syntax.last_name(getattr(definition, "name", definition))
        what = "A lambda" if is_lambda else f"`{name}`, defined inside a function,"
        role = "in the dataset" if found.argument == "dataset" else f"in `{found.argument}`"
        is_certain = method is not None and bool(ctx.workers.of_loader(loader))
        where = (
            f"workers started by {method}" if method else "workers on macOS, Windows or Python 3.14"
        )
        return ctx.finding(
            definition if is_lambda and ctx.is_here(definition) else given,
            f"{what} {role} cannot be pickled, so {where} fail to start",
            severity=Severity.ERROR if is_certain else Severity.NOTE,
            help="Define it at module level, with `functools.partial` for its extra arguments.",
            related=[(definition, "defined here"), (loader.call, "sent to workers here")],
        )
