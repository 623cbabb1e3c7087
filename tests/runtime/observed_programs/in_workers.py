"""Faults and look-alikes in workers. A loader's line says what must be observed."""

import random
from itertools import count, islice

import numpy as np
import torch
from common import Made, Stream, fit, look, summary
from torch.utils.data import DataLoader, get_worker_info

TWO = {"batch_size": 4, "num_workers": 2, "multiprocessing_context": "fork"}
TWICE = [number // 2 for number in range(64)]


def stride(self):
    info = get_worker_info()
    return self.rows[info.id :: info.num_workers]


def take_share(worker):
    get_worker_info().dataset.first = worker


def seed_by_worker(worker):
    np.random.seed(worker)


def seed_by_torch(_):
    get_worker_info().dataset.rng = np.random.default_rng(get_worker_info().seed)


def augmented(_):
    worker = get_worker_info().id
    rng = random.Random(worker)
    return ((rng.random(), number) for number in range(32))


def streams():
    def start(loader):
        look(islice(loader, 12), 1)

    def shuffled(rng):
        return rng.sample(range(32), 32)

    look(DataLoader(Stream(lambda _: range(32)), **TWO), 1)  # LL402: 2 workers gave the same 32
    look(DataLoader(Stream(augmented), worker_init_fn=seed_by_worker, **TWO), 1)  # LL402
    look(DataLoader(Stream(lambda _: shuffled(random)), **TWO), 1)  # LL402: in its own order
    start(DataLoader(Stream(lambda _: count()), **TWO))  # LL402: the same first
    look(DataLoader(Stream(stride, rows=TWICE), **TWO), 1)
    stream = Stream(lambda self: TWICE[self.first :: 2], first=0)
    look(DataLoader(stream, worker_init_fn=take_share, **TWO), 1)
    look(DataLoader(Stream(lambda _: [0] * 32), **TWO), 1)
    look(DataLoader(Stream(lambda _: random.choices(range(20), k=64)), **TWO), 1)
    start(DataLoader(Stream(lambda _: ((random.random(), n % 3) for n in count())), **TWO))
    look(DataLoader(Stream(lambda _: range(32)), **TWO | {"num_workers": 1}), 1)
    stream = Stream(lambda self: stride(Made(rows=shuffled(self.rng))), rng=random.Random(0))
    fit(DataLoader(stream, **TWO))
    stream = Stream(lambda self: iter(self.rng.random, None), rng=random.Random(0))
    fit(islice(DataLoader(stream, **TWO), 12), 1)  # LL403


def generators():
    def noisy():
        return Made(lambda self, _: self.rng.normal(size=999)[0], rng=np.random.default_rng(0))

    def by_index(self, index):
        self.rng.seed(index)
        return self.rng.random()

    def lazy(self, _):
        self.rng = self.rng or torch.Generator().manual_seed(0)
        return torch.rand(1, generator=self.rng)

    plain, mixed = Made(lambda *_: np.random.rand()), {"shuffle": True, **TWO}
    fit(DataLoader(noisy(), **mixed))  # LL403: `rng` gave the same numbers in 2 workers and in 2
    fit(DataLoader(Made(lazy, rng=None), persistent_workers=True, **mixed))  # LL403: in 2 workers
    fit(DataLoader(plain, worker_init_fn=seed_by_worker, **mixed))  # LL403: numbers in 2 epochs
    fit(DataLoader(plain, worker_init_fn=seed_by_worker, **mixed), 1)
    fit(DataLoader(plain, worker_init_fn=seed_by_worker, persistent_workers=True, **mixed))
    fit(DataLoader(plain, **mixed))
    fit(DataLoader(noisy(), worker_init_fn=seed_by_torch, **mixed))
    look(DataLoader(noisy(), **TWO))
    fit(DataLoader(Made(by_index, rng=random.Random(0)), sampler=range(32), **TWO))
    fit(DataLoader(Made(rng=random.Random(0)), **mixed))


def mutation():
    def rows(stored):
        return Made(lambda self, index: self.rows[index].add_(1), rows=stored)

    look(DataLoader(rows(torch.rand(32, 3)), persistent_workers=True, **TWO))  # LL407
    look(DataLoader(rows(torch.rand(32, 3).share_memory_()), **TWO))  # LL407
    look(DataLoader(rows(torch.rand(32, 3)), **TWO))


streams()
generators()
mutation()
print(summary())
