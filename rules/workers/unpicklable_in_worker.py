import re
from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Kind, Rule, Severity, Value, Values, syntax

_CALLBACKS = ("collate_fn", "worker_init_fn")
_HOLDERS = re.compile(r"partial|Lambda|Compose\w*|Random(?:Apply|Choice|Order)|OneOf")
_CALLED_AT_ONCE = frozenset({"key", "is_valid_file"})
_OWN_PICKLING = ("__getstate__", "__reduce__", "__reduce_ex__")
_DEEPEST_HOLDER = 5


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
        for loader in ctx.built_loaders():
            if ctx.workers.of_loader(loader) is False or ctx.workers.is_off_by_default(loader):
                continue
            sent = {name: ctx.loaders.argument(loader, name) for name in _CALLBACKS}
            for name, values in {**sent, "dataset": ctx.loaders.datasets(loader)}.items():
                for local in _local_parts(ctx, values, 0):
                    if local not in reported and (finding := _finding(ctx, loader, name, local)):
                        reported.add(local)
                        yield finding


def _finding(ctx: Context, loader: Value, argument: str, local: cst.CSTNode) -> Finding | None:
    method = ctx.workers.start_method(loader, ctx.settings.start_method)
    if method == "fork" or loader.call is None:
        return None
    given = syntax.argument(loader.call, argument) or loader.call
    is_lambda = type(local) is cst.Lambda
    name = syntax.last_name(getattr(local, "name", local))
    what = "A lambda" if is_lambda else f"`{name}`, defined inside a function,"
    role = "in the dataset" if argument == "dataset" else f"in `{argument}`"
    where = f"started by {method}" if method else "on macOS, Windows or Python 3.14"
    return ctx.finding(
        local if is_lambda and ctx.is_here(local) else given,
        f"{what} {role} cannot be pickled, so workers {where} fail to start",
        severity=Severity.ERROR if method and ctx.workers.of_loader(loader) else Severity.NOTE,
        help="Define it at module level, with `functools.partial` for its extra arguments.",
        related=[(local, "defined here"), (loader.call, "sent to workers here")],
    )


def _local_parts(ctx: Context, values: Values, depth: int) -> Iterator[cst.CSTNode]:
    """The lambdas, local functions and local classes that pickling the values would meet."""
    for value in values if depth < _DEEPEST_HOLDER else ():
        if value.kind is Kind.FUNCTION and value.source:
            yield from _local_parts(ctx, Values([value.source]), depth + 1)
        elif value.owner and _is_local(value.owner):
            yield value.owner
        elif value.kind not in (Kind.FUNCTION, Kind.CLASS):
            yield from _local_parts(ctx, _held_by(ctx, value), depth + 1)


def _held_by(ctx: Context, value: Value) -> Values:
    """What pickling the value pickles too, where that may be a function."""
    if value.kind in (Kind.LIST, Kind.TUPLE) and not value.name:
        return ctx.containers.elements(Values([value]))
    if cls := value.instance_of:
        if any(ctx.classes.defines(cls, name) for name in _OWN_PICKLING):
            return Values()
        if constructor := ctx.classes.method(cls, "__init__"):
            frame = ctx.classes.frame_in(constructor, value)
            return Values.union(
                ctx.values.assigned(each, frame)
                for each in syntax.walk_own(constructor, cst.Attribute)
                if syntax.is_target(each) and _may_hold_function(each)
                if ctx.values.can_run(each, frame)
            )
    if value.call and (value.kind is Kind.DATASET or _HOLDERS.fullmatch(value.short_name)):
        args = (
            a for a in value.call.args if not (a.keyword and a.keyword.value in _CALLED_AT_ONCE)
        )
        return Values.union(ctx.value(arg.value, value.frame) for arg in args)
    return Values()


def _is_local(definition: cst.CSTNode) -> bool:
    return type(definition) is cst.Lambda or syntax.enclosing_function(definition) is not None


def _may_hold_function(store: cst.Attribute) -> bool:
    """Whether it is worth working out, as doing so for all would parse much of the project."""
    value = syntax.assigned_value(store)
    if value is not None and syntax.walk(value, cst.Lambda):
        return type(value) is not cst.Call or bool(_HOLDERS.fullmatch(syntax.last_name(value)))
    return type(value) in (cst.Name, cst.IfExp) or "transform" in store.attr.value
