"""When two batches count as the same, and how a difference is told."""

import json
from collections import namedtuple
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from loaderlint.runtime.probe import value_store
from loaderlint.runtime.probe.digests import describe
from loaderlint.runtime.validation.batches import Comparer
from loaderlint.runtime.validation.values import Values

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


@pytest.fixture
def compare(tmp_path):
    def difference(before, after, **options):
        store = value_store.ValueStore(str(tmp_path))
        batches = (tuple(describe(each, store)) for each in (before, after))
        return Comparer(Values(str(tmp_path)), **options).difference(*batches)

    return difference


ONES = torch.ones(2, 3)
IDS = torch.tensor([[5, 6, 7, 0, 0], [8, 0, 0, 0, 0]])


@pytest.mark.parametrize(
    ("after", "reason"),
    [
        ([ONES.T.contiguous().T], None),
        ((ONES,), "batch is tuple, not list"),
        ([ONES.double()], "batch[0] is torch.float64, not torch.float32"),
        ([ONES.reshape(3, 2)], "batch[0] has shape (3, 2), not (2, 3)"),
        ([ONES + 1e-7], "batch[0] is rounded differently: 1.0000001, not 1.0 at [0, 0]"),
        ([ONES.triu()], "batch[0] has other values: 0.0, not 1.0 at [1, 0]"),
        ([ONES, ONES], "batch has shape (2,), not (1,)"),
    ],
)
def test_a_fix_must_match_bit_for_bit(compare, after, reason):
    found = compare([ONES], after)
    assert (found and found.text) == reason


def cut(width, *fields):
    return [each[:, :width] if each.ndim > 1 else each for each in fields]


@pytest.mark.parametrize(
    ("before", "after", "data"),
    [
        ([ONES, ["a"] * 20], (ONES, ("a",) * 20), None),
        ({"a": ONES, "b": 1}, {"b": 1, "a": ONES}, None),
        ({"a": ONES, "b": 1}, {"a": ONES}, "different"),
        (["a"] * 20, ["a"] * 19 + ["b"], "different"),
        (Graph(ONES), Graph(ONES + 1e-6), "close"),
        (0.1 + 0.2, 0.3, "close"),
        (ONES.bfloat16(), ONES.bfloat16() + 2**-7, "close"),
        (ONES * 1e-9, ONES * 2e-9, "different"),
        (ONES, ONES * torch.nan, "different"),
        (
            torch.tensor([torch.nan, torch.inf, 1]),
            torch.tensor([torch.nan, torch.inf, 1 + 1e-6]),
            "close",
        ),
        (torch.tensor([10**9]), torch.tensor([10**9 + 1]), "different"),
        ([IDS, IDS != 0], cut(3, IDS, IDS != 0), "repadded"),
        ([IDS, IDS == 0], cut(3, IDS, IDS == 0), "repadded"),
        ([IDS.flip(1), IDS.flip(1) != 0], [e.flip(1) for e in cut(3, IDS, IDS != 0)], "repadded"),
        ([IDS, torch.tensor([3, 1])], cut(3, IDS, torch.tensor([3, 1])), "repadded"),
        ([IDS, torch.tensor([1, 1])], cut(3, IDS, torch.tensor([1, 1])), "different"),
        ([IDS, IDS * 0], cut(3, IDS, IDS * 0), "different"),
        ([IDS, IDS != 0], cut(2, IDS, IDS != 0), "different"),
    ],
)
def test_how_the_batches_of_a_rewrite_relate(compare, before, after, data):
    found = compare(before, after, is_rewrite=True)
    assert (found and found.data) == data


def test_one_wrong_element_shows_in_a_tensor_that_is_too_large_to_keep(compare):
    large = torch.rand(3, value_store.LARGEST_ARRAY // 8)
    wrong = large.clone()
    wrong[2, 12345] += 1

    assert compare(large, large * (1 + 1e-6)).data == "close"
    assert (compare(large, wrong).data, compare(large, wrong).element) == ("different", (2,))
