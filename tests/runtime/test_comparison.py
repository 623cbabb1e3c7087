"""When two runs count as having had the same data."""

import json
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from loaderlint.runtime.probe.digests import describe
from loaderlint.runtime.probe.plan import BATCH
from loaderlint.runtime.recording import Batch, Ending, Recording, Trace, Wait
from loaderlint.runtime.validation.comparison import Data, compare

Pair = namedtuple("Pair", "x y")


@dataclass
class Graph:
    edges: torch.Tensor


@pytest.mark.parametrize(
    "make",
    [
        lambda n: torch.tensor([n], dtype=torch.bfloat16),
        lambda n: torch.tensor([[1.0, n], [2, 3]], requires_grad=True).T,
        lambda n: torch.tensor([n * 1j]).conj(),
        lambda n: torch.tensor([0, n]).to_sparse(),
        lambda n: torch.zeros(0, n),
        lambda n: np.array([n, "text"], dtype=object),
        lambda n: np.float32(n),
        lambda n: {"a": [Pair(None, str(n))]},
        lambda n: [torch.ones(1)] * 100 + [n],
        lambda n: Graph(torch.tensor([n])),
        lambda n: Image.new("L", (2, 2), n),
        lambda n: pd.DataFrame({"a": [n]}),
        lambda n: {n, 9},
    ],
)
def test_a_description_follows_the_value(make):
    assert json.dumps(describe(make(1))) == json.dumps(describe(make(1)))
    assert describe(make(1)) != describe(make(2))


def test_a_batch_that_holds_itself_can_be_described():
    batch = [1]
    batch.append(batch)
    assert describe(batch)[1].kind == "int"


def run_of(*batches, ending=Ending.FINISHED):
    trace = Trace(
        waits=[Wait(0, BATCH, 0, 1)] * len(batches),
        drawn=len(batches),
        batches=[Batch(0, tuple(describe(batch))) for batch in batches],
    )
    return Recording(ending, processes={1: trace})


ONES = torch.ones(2, 3)


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        (run_of([ONES], [ONES.T.contiguous().T]), ""),
        (run_of([ONES], ending=Ending.STOPPED), ""),
        (run_of([ONES]), "it drew 1 batches, not 2"),
        (run_of([ONES], (ONES,)), "in batch 2, batch is tuple, not list"),
        (
            run_of([ONES], [ONES.double()]),
            "in batch 2, batch[0] is torch.float64, not torch.float32",
        ),
        (run_of([ONES], [ONES.reshape(3, 2)]), "in batch 2, batch[0] has shape (3, 2), not (2, 3)"),
        (run_of([ONES], [ONES + 1e-7]), "in batch 2, batch[0] has other values"),
        (run_of([ONES], [ONES, ONES]), "in batch 2, batch has shape (2,), not (1,)"),
        (run_of(), "0 processes drew batches, not 1"),
    ],
)
def test_an_exact_fix_must_match_bit_for_bit(after, reason):
    found = compare(run_of([ONES], [ONES]), after, may_resample=False, is_deterministic=True)
    assert found == (Data.DIFFERENT if reason else Data.IDENTICAL, reason)
