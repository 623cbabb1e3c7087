from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Finding, Rule, Severity, guards, syntax


class DropLastInEval(Rule):
    """An evaluation loader drops its last samples.

    ## What it reports

    `drop_last=True` on a loader for validation, testing or prediction, also where one function
    builds the loaders of every split. It is a note, since nothing is lost where the batch size
    divides the number of samples.

    A loader counts as one for evaluation by its name, its dataset's name or split, the function
    that builds it, or its use under `no_grad`. It stays silent on training loaders and unit
    tests.

    ## Why

    Up to `batch_size - 1` samples are left out, so the score depends on the batch size and cannot
    be compared with one taken on the whole set.

    ## Example

    ```python
    from torch.utils.data import DataLoader


    def accuracy(model, test_set):
        test_loader = DataLoader(test_set, batch_size=256, drop_last=True)
        return sum(model.hits(batch) for batch in test_loader) / len(test_set)
    ```

    ## Remedy

    Keep the short batch, and weigh any mean of batch means by their sizes.

    ```python
    from torch.utils.data import DataLoader


    def accuracy(model, test_set):
        test_loader = DataLoader(test_set, batch_size=256)
        return sum(model.hits(batch) for batch in test_loader) / len(test_set)
    ```

    ## Fix safety

    There is no automatic fix: the model may rely on a fixed batch size.

    ## When to ignore it

    Where the model needs full batches, as with a recurrent state of fixed size or a contrastive
    loss, and the score only guides training.
    """

    code = "LL501"
    name = "drop-last-in-eval"
    gate = ("*Loader drop_last", "*Loader batch_sampler", "*Loader ***")

    def check(self, ctx: Context) -> Iterator[Finding]:
        for call in ctx.nodes(cst.Call):
            if (built := ctx.loaders.built_by(call)) is None:
                continue
            variants = ctx.loaders.variants(built)
            dropping = filter(ctx.batching.drops_last, variants)
            loader = next(filter(ctx.passes.is_for_evaluation, dropping), None)
            if loader is None or guards.is_in_test((loader.frame and loader.frame.call) or call):
                continue
            size = ctx.loaders.argument(loader, "batch_size").constant
            lost = f"up to {size - 1} samples" if isinstance(size, int) and size > 2 else "samples"
            named = syntax.targets_of(call)
            subject = syntax.quote(named[0]) if named else "This loader"
            caller = loader.frame.call if loader.frame and len(variants) > 1 else None
            yield ctx.finding(
                call,
                f"{subject} drops its last batch, which leaves {lost} out of the evaluation",
                severity=Severity.NOTE,
                help="Drop the last batch in training only.",
                related=[(caller, "built for evaluation here")],
            )
