from collections.abc import Iterable

from loaderlint import Context, Finding, Rule


class UnshardedRanks(Rule):
    """Under distributed training, every rank draws the same data.

    ## What it reports

    `loaderlint profile` alone reports this, at the loader. It is an error where the ranks on this
    machine began to train on the same batches, and a warning where each went through the whole
    dataset in an epoch, in an order of its own.

    It stays silent on evaluation, on independent random streams, on a loop that takes its rank's
    part of each batch, and on a model that is itself divided among the ranks. It also does where a
    sampler or the dataset gives each rank a share, even if the shares are equal because the data
    holds duplicates.

    ## Why

    The ranks compute the same gradient and average it with itself. Training on eight devices then
    gives what one would give, at eight times the cost. `shuffle=True` does not help where all
    ranks have the same seed. With different seeds, an epoch is eight epochs long.

    ## Example

    ```python
    from torch.nn.parallel import DistributedDataParallel
    from torch.utils.data import DataLoader


    def train(model, dataset, epochs, step):
        model = DistributedDataParallel(model)
        loader = DataLoader(dataset, batch_size=64)
        for epoch in range(epochs):
            for batch in loader:
                step(model, batch)
    ```

    ## Remedy

    Use a `DistributedSampler`. A stream has to take its rank's share itself.

    ```python
    from torch.nn.parallel import DistributedDataParallel
    from torch.utils.data import DataLoader, DistributedSampler


    def train(model, dataset, epochs, step):
        model = DistributedDataParallel(model)
        sampler = DistributedSampler(dataset)
        loader = DataLoader(dataset, batch_size=64, sampler=sampler)
        for epoch in range(epochs):
            sampler.set_epoch(epoch)
            for batch in loader:
                step(model, batch)
    ```

    ## Fix safety

    There is no fix.

    ## When to ignore it

    Where the ranks are meant to see the same batches, as when each trains a model of its own or
    holds a part of one in a way that loaderlint does not know.
    """

    code = "LL412"
    name = "unsharded-ranks"
    gate = ()
    reads = "runs"

    def check(self, ctx: Context) -> Iterable[Finding]:
        return ()
