from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Route, Rule, Severity, WorkerUse, syntax

from .._evidence import loader_place
from .devices import Devices


class CudaInDataset(Rule):
    """Samples are put on a GPU inside the dataset.

    ## What it reports

    `.cuda()`, `.to(device)`, `device=` or `map_location=` with a GPU, in code that runs per sample,
    or in the collate function of a loader with workers. It is an error with workers, and a warning
    if they are known to be spawned. It is a note where the workers or the device are not known.

    It stays silent where every known loader has no workers, and on `.to(other.device)`.

    ## Why

    A forked worker cannot use CUDA once its parent has, and fails with "Cannot re-initialize CUDA
    in forked subprocess". A spawned worker can, but holds a CUDA context of its own. Either way one
    small copy for each sample replaces one for each batch, and `pin_memory=True` fails.

    ## Example

    ```python
    import torch
    from torch.utils.data import DataLoader, Dataset


    class Traces(Dataset):
        def __getitem__(self, index):
            return torch.load(f"traces/{index}.pt").cuda()


    def predict(model):
        return [model(batch) for batch in DataLoader(Traces(), batch_size=8, num_workers=2)]
    ```

    ## Remedy

    Keep samples on the CPU, and move each batch in the loop.

    ```python
    import torch
    from torch.utils.data import DataLoader, Dataset


    class Traces(Dataset):
        def __getitem__(self, index):
            return torch.load(f"traces/{index}.pt")


    def predict(model):
        return [model(batch.cuda()) for batch in DataLoader(Traces(), batch_size=8, num_workers=2)]
    ```

    ## Fix safety

    There is no fix: every loop over the loader would have to change too.

    ## When to ignore it

    Where preparing a sample needs the GPU, and the loader has no workers or spawns them.
    """

    code = "LL405"
    name = "cuda-in-dataset"
    gate = ("*cuda", "to", "device", "map_location")
    reads = "dataset code"

    def check(self, ctx: Context) -> Iterator[Finding]:
        reported = set()
        for call, routes in (*ctx.sample_nodes(cst.Call), *ctx.collate_nodes(cst.Call)):
            found = [each for route in routes if (each := self._finding(ctx, call, route))]
            if found and (statement := syntax.statement_of(call)) not in reported:
                reported.add(statement)
                yield max(found, key=lambda each: list(Severity).index(each.severity))

    def _finding(self, ctx: Context, call: cst.Call, route: Route) -> Finding | None:
        if Devices(ctx).move(call, route.frame) is None:
            return None
        moves = {
            loader: move
            for loader in ctx.workers.loaders_of(route)
            for frame in ctx.workers.frames_under(loader, route)
            if (move := Devices(ctx).move(call, frame))
        }
        certain = ctx.workers.among([loader for loader, move in moves.items() if move.is_certain])
        use = certain if certain.has_workers else ctx.workers.among(list(moves))
        if use.has_workers is False or (use.loader is None and ctx.workers.loaders_of(route)):
            return None
        if route.dataset is None and use.loader is None:
            return None
        severity, effect = self._effect(ctx, use, is_certain=bool(certain.has_workers))
        return ctx.finding(
            call,
            f"{syntax.quote(call)} {effect}",
            severity=severity,
            help="Keep samples on the CPU, and move each batch after the loader has made it.",
            related=[loader_place(use)],
        )

    def _effect(self, ctx: Context, use: WorkerUse, *, is_certain: bool) -> tuple[Severity, str]:
        if not (is_certain and use.loader):
            return Severity.NOTE, "may use a GPU while loading, which fails in forked workers"
        method = ctx.spawning.start_method(use.loader, ctx.settings.start_method)
        if method in ("spawn", "forkserver"):
            return Severity.WARNING, "gives every worker a CUDA context of its own"
        return Severity.ERROR, "uses the GPU in a worker, which fails when workers are forked"
