"""Gives every run the same random numbers."""

from __future__ import annotations

import os
import random
import sys

from .imports import after_import


def seed_on_import() -> None:
    rank = os.environ.get("RANK", "")
    seed = int(rank) if rank.isdecimal() else 0
    random.seed(seed)
    after_import("numpy.random", lambda module: module.seed(seed))
    after_import("torch", lambda module: module.manual_seed(seed))


def seed_now(seed: int) -> None:
    random.seed(seed)
    sys.modules["torch"].manual_seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed)
