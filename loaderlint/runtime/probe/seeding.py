"""Gives every run the same random numbers."""

from __future__ import annotations

import contextlib
import os
import random
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from .imports import after_import


def seed_on_import() -> None:
    rank = os.environ.get("RANK", "")
    seed = int(rank) if rank.isdecimal() else 0
    random.seed(seed)
    after_import("numpy.random", lambda module: module.seed(seed))
    after_import("torch", lambda module: module.manual_seed(seed))


def seed_now(seed: int) -> None:
    random.seed(seed)
    sys.modules["torch"].default_generator.manual_seed(seed)
    if "numpy.random" in sys.modules:
        sys.modules["numpy.random"].seed(seed)


def global_generators() -> dict[str, Any]:
    generators = {"random": random, "torch": sys.modules["torch"].default_generator}
    if "numpy.random" in sys.modules:
        generators["numpy.random"] = sys.modules["numpy.random"]
    return generators


def is_generator(value: Any) -> bool:
    numpy = sys.modules.get("numpy.random")
    kinds: tuple[type, ...] = (random.Random, sys.modules["torch"].Generator)
    kinds += (numpy.Generator, numpy.RandomState) if numpy else ()
    return issubclass(type(value), kinds) and type(value) is not random.SystemRandom


def _state_of(generator: Any) -> Any:
    getter = getattr(generator, "getstate", None) or getattr(generator, "get_state", None)
    return getter() if getter else generator.bit_generator.state


def _set_state(generator: Any, state: Any) -> None:
    if setter := getattr(generator, "setstate", None) or getattr(generator, "set_state", None):
        setter(state)
    else:
        generator.bit_generator.state = state


@contextlib.contextmanager
def preserved(generators: Iterable[Any] = ()) -> Iterator[None]:
    """Whatever the block draws, these generators and the global ones end as they began."""
    states = [(each, _state_of(each)) for each in (*global_generators().values(), *generators)]
    try:
        yield
    finally:
        for generator, state in states:
            _set_state(generator, state)


def upcoming(generator: Any) -> str:
    """The numbers that it will draw next. Generators with unequal states may agree in them."""
    torch = sys.modules["torch"]
    with preserved([generator]):
        if isinstance(generator, torch.Generator):
            return repr(torch.rand(4, generator=generator, device=generator.device).tolist())
        return repr([float(generator.random()) for _ in range(2)])
