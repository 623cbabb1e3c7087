from collections.abc import Iterable

from loaderlint import Context, Finding, Rule


class FrozenOrder(Rule):
    """A training loader gives the same batches in the same order in every epoch.

    ## What it reports

    `loaderlint profile` alone reports this, as a note at the loader: two or more epochs of one
    model's training began with the same samples. The loader does not shuffle, or the program seeds
    it again before each epoch.

    It stays silent on evaluation, on a run of one epoch, on streams, on a sampler that chooses the
    order, on data that is shuffled elsewhere or comes from `random_split`, and on a loop that
    carries a hidden state from batch to batch.

    ## Why

    Each sample always has the same companions, so gradients and batch statistics repeat their
    errors. If the data is sorted by class, source or time, the model ends every epoch fitted to
    the last kind.

    ## Example

    ```python
    from torch.utils.data import DataLoader


    def train(dataset, epochs, step):
        loader = DataLoader(dataset, batch_size=64)
        for epoch in range(epochs):
            for batch in loader:
                step(batch)
    ```

    ## Remedy

    ```python
    from torch.utils.data import DataLoader


    def train(dataset, epochs, step):
        loader = DataLoader(dataset, batch_size=64, shuffle=True)
        for epoch in range(epochs):
            for batch in loader:
                step(batch)
    ```

    ## Fix safety

    There is no fix.

    ## When to ignore it

    Where the order is the point, as in a curriculum, in online learning, or with a model that
    keeps its state between batches.
    """

    code = "LL415"
    name = "frozen-order"
    gate = ()
    reads = "runs"

    def check(self, ctx: Context) -> Iterable[Finding]:
        return ()
