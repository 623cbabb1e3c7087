from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Rule, Severity, Value, syntax

from .resharding import Resharding


class ShardedTwice(Rule):
    """A loader with a `DistributedSampler` is prepared by Accelerate, which shards it again.

    ## What it reports

    A `DistributedSampler` in a loader that is given to `accelerator.prepare`: an error, or a note
    where the sampler and the call stand behind different conditions. And one that
    `_get_train_sampler` returns to Hugging Face's Trainer: a warning, since only the versions built
    on Accelerate prepare it.

    It stays silent on loaders that are not prepared, on `num_replicas=1`, and under Lightning and
    Fabric, which keep such a sampler as it is.

    ## Why

    The sampler gives each of N processes one Nth of the data, and Accelerate keeps one Nth of those
    batches. An epoch covers one Nth of the dataset, and nothing says so.

    ## Example

    ```python
    from accelerate import Accelerator
    from torch.utils.data import DataLoader, DistributedSampler


    def batches(dataset):
        accelerator = Accelerator()
        loader = DataLoader(dataset, batch_size=32, sampler=DistributedSampler(dataset))
        return accelerator.prepare(loader)
    ```

    ## Remedy

    Leave the sharding to Accelerate, or keep the sampler and do not prepare the loader.

    ```python
    from accelerate import Accelerator
    from torch.utils.data import DataLoader


    def batches(dataset):
        accelerator = Accelerator()
        loader = DataLoader(dataset, batch_size=32, shuffle=True)
        return accelerator.prepare(loader)
    ```

    ## Fix safety

    There is no fix: epochs become N times as long, which changes the schedule.

    ## When to ignore it

    Where the sampler's replicas are not Accelerate's processes, such as separate jobs that each
    take a part of the data.
    """

    code = "LL410"
    name = "sharded-twice"
    gate = ("*Distributed *Sampler",)

    def check(self, ctx: Context) -> Iterator[Finding]:
        samplers = ctx.samplers
        for call in ctx.nodes(cst.Call):
            if (sampler := samplers.distributed(call)) and Resharding(ctx).may_meet_accelerate(
                sampler
            ):
                variants = filter(Resharding(ctx).splits, samplers.variants(sampler))
                found = (self._finding(ctx, call, each) for each in variants)
                if finding := next(filter(None, found), None):
                    yield finding

    def _finding(self, ctx: Context, call: cst.Call, sampler: Value) -> Finding | None:
        samplers = ctx.samplers
        flow = samplers.flow(sampler)
        if hook := Resharding(ctx).trainer_hook(flow):
            return _report(ctx, call, Severity.WARNING, hook, "Trainer prepares its loader")
        for loader in samplers.loaders(flow):
            if prepare := Resharding(ctx).accelerate_call(ctx.passes.flow(loader)):
                own, other = _conditions(call), _conditions(prepare)
                if any((test, not holds) in other for test, holds in own):
                    continue
                is_doubtful = bool(own - other) and bool(other - own)
                severity = Severity.NOTE if is_doubtful else Severity.ERROR
                return _report(ctx, call, severity, prepare, "prepared here")
        return None


def _conditions(node: cst.CSTNode) -> set[tuple[str, bool]]:
    found = set()
    for test, holds in syntax.conditions(node):
        if type(test) is cst.UnaryOperation and isinstance(test.operator, cst.Not):
            test, holds = test.expression, not holds
        found.add((syntax.text(test), holds))
    return found


def _report(
    ctx: Context, call: cst.Call, severity: Severity, cause: cst.CSTNode, label: str
) -> Finding:
    return ctx.finding(
        call,
        f"Accelerate shards what this `{syntax.last_name(call)}` has already sharded: with N"
        " processes an epoch covers one Nth of the data",
        severity=severity,
        help="Use `shuffle=True` in place of the sampler, or do not prepare the loader.",
        related=[(cause, label)],
    )
