"""Faults and look-alikes on two ranks. A loader's line says what must be observed."""

from itertools import islice

import lightning
import torch
from accelerate import Accelerator
from common import Made, Model, Stream, fit, look
from torch.utils.data import DataLoader, DistributedSampler

TWICE = [number // 2 for number in range(64)]
accelerator = Accelerator(cpu=True)
rank = accelerator.process_index


def endless(loader):
    while True:
        yield from loader


def by_hand():
    fit(DataLoader(Made(), 4, shuffle=True))  # LL412: 2 ranks began with the same batches
    fit(DataLoader(Stream(lambda _: range(32)), 4), 1)  # LL412
    look(DataLoader(Made(), 4))
    fit(DataLoader(Made(lambda *_: 0), 4), 1)
    stored = Made(lambda self, index: self.rows[index], rows=torch.arange(32))
    own = {"batch_size": 4, "shuffle": True, "generator": torch.Generator().manual_seed(rank)}
    fit(DataLoader(stored, **own))  # LL412: each of 2 ranks drew all 32 samples
    fit(islice(endless(DataLoader(stored, **own)), 20), 1)
    fit(DataLoader(Made(lambda *_: torch.rand(1, generator=own["generator"])), **own))
    doubled = Made(lambda _, index: TWICE[index], 64)
    fit(DataLoader(doubled, 4, sampler=DistributedSampler(doubled, shuffle=False)))
    fit(DataLoader(Stream(lambda self: TWICE[self.first :: 2], first=rank), 4), 1)
    fit(DataLoader(Made(lambda self, i: (self.first + i, i % 2), first=32 * rank), 4), 1)
    model = Model()
    for batch in DataLoader(Made(), 4):
        model.learn(batch[rank::2])


def with_accelerate():
    fit(accelerator.prepare(DataLoader(Made(), 4, shuffle=True)))
    fit(accelerator.prepare(DataLoader(Stream(lambda _: range(32)), 4)), 1)


class Module(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.zeros(1))

    def training_step(self, batch):
        return (self.weight * batch).sum()

    def validation_step(self, batch):
        pass

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.1)


def with_lightning():
    def trainer(**options):
        quiet = dict.fromkeys(("logger", "enable_checkpointing", "enable_progress_bar"), False)
        return lightning.Trainer(accelerator="cpu", devices=2, max_epochs=2, **quiet, **options)

    held_out = DataLoader(Made(), 4)
    loader = DataLoader(Made(), 4, shuffle=True)
    trainer(val_check_interval=2).fit(Module(), loader, held_out)
    loader = DataLoader(Made(), 4, shuffle=True, generator=torch.Generator())  # LL412
    trainer(use_distributed_sampler=False).fit(Module(), loader)


by_hand()
with_accelerate()
with_lightning()
