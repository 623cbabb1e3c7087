import pytest
import torch

from support import check, fix, run

PROGRAM = """
import random

import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset


class Draws(Dataset):
    def __init__(self):
        self.rng = {generator}

    def __len__(self):
        return 4

    def __getitem__(self, index):
        return float({draw})


def draws():
    loader = DataLoader(Draws(), batch_size=None, num_workers=2{options})
    return [draw for epoch in range(2) for draw in loader]
"""
GENERATORS = {
    "random.Random(0)": "self.rng.random()",
    "np.random.RandomState(0)": "self.rng.rand()",
    "np.random.default_rng(0)": "self.rng.random()",
    "torch.Generator().manual_seed(0)": "torch.rand((), generator=self.rng)",
}


def program(generator="None", draw="np.random.rand()", options=""):
    return PROGRAM.format(generator=generator, draw=draw, options=options)


def draws(source):
    torch.manual_seed(0)
    return run(source).draws()


@pytest.mark.parametrize(("generator", "draw"), GENERATORS.items())
def test_a_stored_generator_repeats_until_fixed(generator, draw):
    source = program(generator, draw)
    fixed = fix(source, "LL403")
    assert len(set(draws(source))) == 2
    after = draws(fixed)
    assert len(set(after)) == 8
    assert draws(fixed) == after
    assert run(fixed).Draws()[0] == run(source).Draws()[0]


@pytest.mark.parametrize(
    ("seed", "persistent", "distinct"), [("n", False, 4), ("7", False, 2), ("7", True, 4)]
)
def test_a_fixed_seed_repeats_until_fixed(seed, persistent, distinct):
    options = f", persistent_workers={persistent}, worker_init_fn=lambda n: np.random.seed({seed})"
    source = program(options=options)
    assert len(set(draws(source))) == distinct
    assert len(set(draws(fix(source, "LL403")))) == 8


@pytest.mark.parametrize(
    "source",
    [
        program(draw="np.random.rand()"),
        program(draw="random.random()"),
        program(draw="torch.rand(())"),
        program(options=", persistent_workers=True, worker_init_fn=lambda n: np.random.seed(n)"),
    ],
    ids=["numpy", "random", "torch", "persistent and seeded by worker"],
)
def test_what_is_not_reported_does_not_repeat(source):
    assert check(source, "LL403") == []
    assert len(set(draws(source))) == 8
