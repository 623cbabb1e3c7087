"""Which batches, samples and rounds a tour keeps."""

import ast
import os
import random

import pytest
from torch.utils.data import DataLoader

from loaderlint.runtime.probe import rounds
from loaderlint.runtime.probe.passes import abridged_length, kept_positions
from loaderlint.runtime.probe.plan import FIRST, LAST, SHORT
from loaderlint.runtime.probe.selection import choose

ROUNDS = 200 * int(os.environ.get("LOADERLINT_TEST_ROUNDS", "1"))


def test_a_pass_keeps_its_ends_and_as_many_batches_as_its_length_says():
    generator = random.Random(0)
    for _ in range(ROUNDS):
        length, spread = int(10 ** generator.uniform(0, 6)), generator.choice([0, 0.5, 1.5])
        kept = kept_positions(length, spread)
        assert kept == sorted(set(kept)) and len(kept) == abridged_length(length, spread)
        assert (kept[0], kept[-1]) == (0, length - 1)


def test_a_dataset_is_read_at_its_ends_throughout_and_in_its_own_batch_sizes():
    generator = random.Random(0)
    for _ in range(ROUNDS):
        length, size = int(10 ** generator.uniform(0, 5)), generator.randint(1, 70)
        loader = DataLoader(range(length), size, shuffle=True, drop_last=generator.random() < 0.5)
        chosen = choose(loader, generator.randint(1, 8))

        read = sorted({index for each in chosen for index in each.indices})
        assert (read[0], read[-1]) == (0, length - 1)
        assert {index * 8 // length for index in read} == {n * 8 // length for n in range(length)}
        assert {FIRST, LAST} <= {part for each in chosen for part in each.parts}
        short = [len(each.indices) for each in chosen if SHORT in each.parts]
        assert short == [length % size] * bool(length % size and not loader.drop_last)
        assert {len(each.indices) for each in chosen} <= {min(size, length), *short}


@pytest.mark.parametrize(
    ("numbers", "draws", "expected"),
    [
        (range(200), True, [0, 1, 99, 100, 199]),
        (range(1, 31), True, [1, 2, 19, 20, 30]),
        (range(4), True, [0, 1, 2, 3]),
        (range(200), False, list(range(200))),
    ],
)
def test_only_a_loop_that_draws_batches_skips_rounds(numbers, draws, expected):
    progress, seen = rounds.Progress(), []
    for number in progress.abridged(numbers):
        seen.append(number)
        if draws:
            progress.begun.append("train")
            progress.drawn.append("train")
            progress.ended["train"] += 1
    assert seen == expected


def test_only_the_named_condition_comes_true_early():
    tree = ast.parse(
        "for n in range(1, 9):\n    if n and n % 7 == 0: due.append(n)\n"
        "    if n % 8 == 0: other.append(n)"
    )
    rounds.hasten(tree, ["n and n % 7 == 0"])
    names = {"due": [], "other": [], rounds.DUE_FUNCTION: rounds.Progress().is_due}
    exec(compile(tree, "program.py", "exec"), names)
    assert (names["due"], names["other"]) == ([2, 7], [8])
