"""What the programs share. `LOG` sums up all that a run draws and computes."""

import hashlib
import random

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

LOG = hashlib.sha256()
torch.manual_seed(0)
np.random.seed(0)
random.seed(0)


class Model:
    def __init__(self):
        self.weight = torch.nn.Parameter(torch.zeros(1))
        self.optimizer = torch.optim.SGD([self.weight], lr=0.1)

    def look(self, batch):
        LOG.update(repr(batch).encode())

    def learn(self, batch):
        self.look(batch)
        self.weight.grad = torch.ones(1)
        self.optimizer.step()


def fit(loader, epochs=2, before=lambda epoch: None, model=None):
    model = model or Model()
    for epoch in range(epochs):
        before(epoch)
        for batch in loader:
            model.learn(batch)


def look(loader, passes=2):
    model = Model()
    for _ in range(passes):
        for batch in loader:
            model.look(batch)


def summary():
    return f"{LOG.hexdigest()} {torch.rand(1).item()} {np.random.rand()} {random.random()}"


class Made(Dataset):
    """Its samples come from a function, and its attributes from keywords."""

    def __init__(self, make=lambda self, index: index, size=32, **attributes):
        self.make, self.size = make, size
        vars(self).update(attributes)

    def __len__(self):
        return self.size

    def __getitem__(self, index):
        return self.make(self, index)


class Stream(IterableDataset):
    def __init__(self, make, **attributes):
        self.make = make
        vars(self).update(attributes)

    def __iter__(self):
        return iter(self.make(self))
