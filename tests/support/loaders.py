"""What the property-based tests of the loader rules share."""

import os
import random
import sys
import warnings
from collections import Counter
from textwrap import indent

import numpy as np
import torch

from support import check, fix, run

IMPORTS = """
import contextlib
import random

import numpy as np
import torch
from torch.utils import data
from torch.utils.data import DataLoader, Dataset, IterableDataset, Subset, TensorDataset
"""


def nest(code, levels=1):
    return indent(code, "    " * levels)


def contents(value):
    """Something comparable that holds the types, dtypes, strides and bytes."""
    if isinstance(value, dict):
        return "dict", [(key, contents(each)) for key, each in value.items()]
    if isinstance(value, (list, tuple)):
        return type(value).__name__, [contents(each) for each in value]
    if isinstance(value, torch.Tensor):
        strides = [step for step, n in zip(value.stride(), value.shape, strict=True) if n > 1]
        return value.dtype, value.shape, strides, repr(value.tolist())
    return type(value).__name__, repr(value)


def outcome(source):
    """What a program puts in `seen`, how it ends, its warnings, and the random state it leaves."""
    torch.manual_seed(0)
    random.seed(0)
    np.random.seed(0)
    seen, ending, loaded = [], None, set(sys.modules)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            run(source, seen=seen, contents=contents)
        except Exception as error:
            ending = type(error)
    # Persistent workers live as long as their loader.
    for name in set(sys.modules) - loaded:
        if name.startswith("program_"):
            vars(sys.modules.pop(name)).clear()
    state = torch.rand(1).item(), random.random(), np.random.rand()
    return seen, ending, state, [str(each.message) for each in caught]


def check_property(code, count, generate, compare):
    """Call `compare(source, fixed, facts)` for each generated program that gets a fix.

    Returns how many there were of each applicability, and of each label that `compare` returns.
    """
    tally = Counter()
    for seed in range(count * int(os.environ.get("LOADERLINT_TEST_ROUNDS", "1"))):
        source, facts = generate(random.Random(seed))
        findings = check(source, code)
        assert all(each.fix or each.fix_withheld for each in findings)
        fixes = [each.fix for each in findings if each.fix]
        tally["programs"] += 1
        tally[fixes[0].applicability if fixes else "withheld" if findings else "silent"] += 1
        if fixes:
            fixed = fix(source, code, measured=True)
            try:
                tally[compare(source, fixed, facts) or "compared"] += 1
            except AssertionError as error:
                error.add_note(f"seed {seed}:\n{source}")
                raise
    print(code, dict(tally))
    return tally
