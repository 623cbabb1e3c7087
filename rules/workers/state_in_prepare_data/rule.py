from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Rule, Severity, syntax

from .unshared_state import PreparedState


class StateInPrepareData(Rule):
    """Lightning's `prepare_data` sets state that only one process gets.

    ## What it reports

    An attribute that `prepare_data`, or a method that only it calls, assigns and that another
    method reads. It is an error where a `Trainer` in the project starts several processes, and
    otherwise a warning.

    It stays silent on downloads, on attributes that `setup` assigns too, and where the project
    calls `prepare_data` itself.

    ## Why

    Lightning runs `prepare_data` in one process of each node. On one device all is well. On
    several, the other processes fail with `AttributeError`, or go on with a placeholder.

    ## Example

    ```python
    import lightning as L
    import torch


    class Reviews(L.LightningDataModule):
        def prepare_data(self):
            self.rows = torch.load("reviews.pt")

        def train_dataloader(self):
            return torch.utils.data.DataLoader(self.rows, batch_size=32)
    ```

    ## Remedy

    Write files in `prepare_data`, and assign in `setup`, which every process runs.

    ```python
    import lightning as L
    import torch


    class Reviews(L.LightningDataModule):
        def setup(self, stage):
            self.rows = torch.load("reviews.pt")

        def train_dataloader(self):
            return torch.utils.data.DataLoader(self.rows, batch_size=32)
    ```

    ## Fix safety

    There is no fix: downloads must stay where they are, and only the assignments move.

    ## When to ignore it

    Where training never uses more than one process on a node.
    """

    code = "LL411"
    name = "state-in-prepare-data"
    gate = ("def prepare_data",)

    def check(self, ctx: Context) -> Iterator[Finding]:
        for hook in ctx.nodes(cst.FunctionDef):
            cls = syntax.owner_class(hook) if hook.name.value == "prepare_data" else None
            if cls is None or not PreparedState(ctx).is_lightning_module(cls):
                continue
            for store, read in PreparedState(ctx).unshared_state(cls):
                if not ctx.is_here(store):
                    continue
                trainer = PreparedState(ctx).several_processes(cls)
                yield ctx.finding(
                    store,
                    f"{syntax.quote(store)} is set by `prepare_data`, which runs in one process:"
                    " on several devices the others read it unset",
                    severity=Severity.ERROR if trainer else Severity.WARNING,
                    help="Write files in `prepare_data`, and assign in `setup`.",
                    related=[(read, "read in every process"), (trainer, "several processes")],
                )
