"""Faults and look-alikes that need no workers. A loader's line says what must be observed."""

import random
from functools import partial
from itertools import islice

import numpy as np
import torch
from common import Made, Model, Stream, fit, look, summary
from torch.utils import data
from torch.utils.data import ConcatDataset, DataLoader, DistributedSampler, TensorDataset


def restarts():
    model = Model()
    stuck = DataLoader(Made(), 4)  # LL101: 9 passes in a row ended after one batch of 8, the same
    shuffled = DataLoader(Made(), 4, shuffle=True)  # LL101: 9 passes in a row
    whole = DataLoader(Made(), 32, shuffle=True)
    episodes = DataLoader(Made(), batch_sampler=[[1, 2, 3]])
    noise = DataLoader(Stream(lambda _: iter(random.random, None)), 4)
    for loader in (stuck, shuffled, whole, episodes, noise):
        for _ in range(9):
            batch = next(iter(loader))
            model.learn(batch)


def rebuilt_loaders():
    model, rows = Model(), Made()
    for _ in range(9):
        model.learn(next(iter(DataLoader(rows, 4))))  # LL101: 9 passes
    for _ in range(9):
        model.learn(next(iter(DataLoader(Made(), 4))))
    for task in range(9):
        model.learn(next(iter(DataLoader(rows, 4, sampler=range(task, 32)))))


def previews_and_refills():
    shown, loader = DataLoader(Made(), 4), DataLoader(Made(), 4, shuffle=True)
    fit(loader, 6, lambda _: next(iter(shown)))
    model, loader = Model(), DataLoader(Made(), 16, shuffle=True)
    batches = iter(loader)
    for _ in range(20):
        if (batch := next(batches, None)) is None:
            batch = next(batches := iter(loader))
        model.learn(batch)


def short_epochs():
    unshuffled = DataLoader(Made(size=64), 4)  # LL101: the same first 5 of 16 batches
    stream = DataLoader(Stream(lambda _: range(64)), 4)  # LL101: first 5 batches of a stream
    resumed = DataLoader(Stream(lambda self: self.rows, rows=iter(range(64))), 4)
    for loader in (unshuffled, stream, resumed, DataLoader(Made(size=64), 4, shuffle=True)):
        model = Model()
        for _ in range(3):
            for _, batch in zip(range(5), loader, strict=False):
                model.learn(batch)


def epochs_of_a_distributed_sampler():
    def share(**options):
        return {"batch_size": 4, "sampler": DistributedSampler(range(32), 2, 0, **options)}

    fit(DataLoader(Made(), **share()))  # LL401: 2 epochs began with the same batches
    loader = DataLoader(Made(), **share())  # LL401
    fit(loader, before=lambda _: loader.sampler.set_epoch(1))
    loader = DataLoader(Made(), **share())
    fit(loader, before=loader.sampler.set_epoch)
    fit(DataLoader(Made(), **share(shuffle=False)))
    look(DataLoader(Made(), **share()))
    loader = DataLoader(Made(), **share())
    look(loader, 1)
    fit(loader, 1)


def orders():
    fit(DataLoader(Made(), 4), 3)  # LL415: 3 epochs began with the same batches
    fit(DataLoader(Made(lambda _, i: (random.random(), i)), 4))  # LL415
    reseeded = DataLoader(Made(), 4, shuffle=True)  # LL415: although the loader shuffles
    fit(reseeded, before=lambda _: torch.manual_seed(1))
    fit(DataLoader(Made(), 4, shuffle=True))
    fit(DataLoader(Made(), 4), 1)
    fit(DataLoader(Made(), 32))
    fit(DataLoader(Made(lambda *_: 0), 4))
    fit(DataLoader(Made(lambda *_: random.random()), 4))
    fit(DataLoader(Made(), 4, sampler=range(31, 0, -1)))
    fit(DataLoader(Made(), 4, sampler=data.RandomSampler(range(32), replacement=True)))
    fit(DataLoader(data.random_split(Made(), [24, 8])[0], 4))
    rows = Made(lambda self, index: self.order[index], order=list(range(32)))
    fit(DataLoader(rows, 4), before=lambda _: random.shuffle(rows.order))
    sweep = DataLoader(Made(), 4, shuffle=True)
    for _ in range(3):
        fit(sweep, 1, lambda _: torch.manual_seed(1))


def held_out_data():
    model, held_out = Model(), DataLoader(Made(), 4)
    fit(DataLoader(Made(), 4, shuffle=True), 3, lambda _: look(held_out, 1), model)
    monitored = DataLoader(Made(), 4)
    for _ in range(2):
        others = iter(monitored)
        for batch in DataLoader(Made(), 4, shuffle=True):
            model.learn(batch)
            model.look(next(others))


def short_phases():
    model = Model()
    loaders = {"learn": DataLoader(Made(), 4, shuffle=True), "look": DataLoader(Made(), 4)}
    for phase in [*loaders] * 3:
        for batch in islice(loaders[phase], 3):
            getattr(model, phase)(batch)


def zipped():
    ordered = DataLoader(Made(), 4)  # LL415
    model, shuffled = Model(), DataLoader(Made(), 4, shuffle=True)
    for _ in range(2):
        for pair in zip(ordered, shuffled, strict=True):
            model.learn(pair)


def recurrence():
    model, loader, hidden = Model(), DataLoader(Made(), 4), 0
    for _ in range(2):
        for batch in loader:
            output, hidden = torch.aminmax(batch + hidden)
            model.learn(output)


class Store:
    def __init__(self, rows):
        self.rows = rows


def mutation():
    def noisy(self, index):
        row = self.rows[index]
        row += 1
        return row

    def copied(self, index):
        return noisy(Made(rows=self.rows.copy()), index)

    def cached(self, index):
        if not self.rows[index].any():
            self.rows[index] = index + 1
        return self.rows[index]

    def counted(self, index):
        self.reads[index] += 1
        self.last[index] = np.random.rand(3)
        return self.last[index].copy()

    def extended(self, index):
        self.rows[index]["ids"].append(0)
        return len(self.rows[index]["ids"])

    rows = partial(np.random.rand, 32, 3)
    look(DataLoader(Made(noisy, rows=rows()), 4))  # LL407: 12 rows of `Made.rows`
    look(DataLoader(Made(noisy, rows=torch.zeros(32)), 4, shuffle=True))  # LL407
    look(DataLoader(data.Subset(Made(noisy, rows=list(rows())), range(9, 29)), 4))  # LL407
    look(DataLoader(Made(extended, rows=[{"ids": [1, 2]} for _ in range(32)]), 4))  # LL407
    look(DataLoader(Made(lambda s, i: noisy(s.store, i), store=Store(rows())), 4))  # LL407: Store
    look(DataLoader(Made(noisy, rows=rows()), 4), 1)
    look(DataLoader(Made(copied, rows=rows()), 4))
    look(DataLoader(Made(cached, rows=np.zeros((32, 3))), 4), 3)
    look(DataLoader(Made(counted, reads=np.ones(32), last=np.zeros((32, 3))), 4), 3)
    look(DataLoader(Made(lambda s, i: s.rows[i].clamp_(0, 0.5), rows=torch.rand(32, 3)), 4), 3)
    labels = Made(lambda self, index: self.rows[index], rows=rows())
    fit(DataLoader(labels, 4, shuffle=True), 3, lambda _: labels.rows.fill(random.random()))


class Windows(data.Dataset):
    def __init__(self, transform=None):
        self.series, self.transform = np.random.rand(308, 2), transform

    def __len__(self):
        return 300

    def __getitem__(self, index):
        window = torch.from_numpy(self.series[index : index + 8]).float() / 2
        if self.transform:
            window = self.transform(window)
        return {"window": window, "next": self.series[index + 8, 0]}


class Batched(Windows):
    def __getitems__(self, indices):
        return [self.series[index] for index in indices]


def jitter(window):
    return window + np.random.rand()


def rows_in_memory():
    once, table = partial(look, passes=1), TensorDataset(torch.rand(300, 2))
    kind = globals()["windows".title()]
    once(DataLoader(kind(), 100))  # LL104: `Windows` only indexes and converts arrays in memory
    once(DataLoader(data.random_split(ConcatDataset([table] * 2), [500, 100])[0], 100))  # LL104
    once(DataLoader(kind(jitter), 100))
    once(DataLoader(kind(torch.nn.Tanh()), 100))
    once(DataLoader(kind(torch.fft.rfft), 100))
    once(DataLoader(Batched(), 100))
    once(DataLoader(kind(), 100, collate_fn=len))
    once(DataLoader(table, batch_size=None, sampler=[[0, 1], [2, 3]]))
    once(DataLoader(ConcatDataset([table, Made(lambda *_: (torch.rand(2),))]), 100))
    once(DataLoader(data.Subset(table, range(20)), 10))


def padding():
    def text(width, lengths, name="input_ids"):
        def make(_, index):
            length = lengths[index % len(lengths)]
            ids = torch.arange(index + 1, index + width + 1) * (torch.arange(width) < length)
            return {name: ids, "attention_mask": (ids > 0).long()} if name else (ids, 1)

        return Made(make)

    def dynamic(samples):
        return torch.nn.utils.rnn.pad_sequence([ids[ids > 0] for ids, _ in samples], True)

    once = partial(look, passes=1)
    once(DataLoader(text(100, [5, 15]), 4))  # LL208: 90% of the tokens are padding
    once(DataLoader(text(100, [5, 15], None), 4))  # LL208: 100 wide, and its longest text has 15
    once(DataLoader(text(100, [5, 95]), 4))
    once(DataLoader(text(100, [100]), 4))
    once(DataLoader(text(16, [5, 10]), 4))
    once(DataLoader(text(77, [5, 15]), 4))
    once(DataLoader(text(100, [5, 15], None), 4, collate_fn=dynamic))
    once(DataLoader(Made(lambda _, index: torch.eye(100, dtype=torch.long)[index]), 4))
    boxes = text(100, [5, 15], None)
    once(DataLoader(Made(lambda _, index: (torch.ones(3), boxes[index][0])), 4))


restarts()
rebuilt_loaders()
previews_and_refills()
short_epochs()
epochs_of_a_distributed_sampler()
orders()
held_out_data()
short_phases()
zipped()
recurrence()
mutation()
rows_in_memory()
padding()
print(summary())
