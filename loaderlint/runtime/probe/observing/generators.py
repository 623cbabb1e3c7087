"""Tells whether two random generators are at about the same place in one sequence."""

from __future__ import annotations

import heapq
import random
import sys
from array import array
from typing import Any

from .. import contents, seeding

_MOST_GENERATORS = 16
_WINDOW = 2048
_LANDMARKS = 4


def within_reach(dataset: Any, collate: Any) -> dict[str, Any]:
    """The global generators and those that the loader holds, by name."""
    found = seeding.global_generators()
    for name, each in contents.generators(dataset, collate).items():
        if len(found) < _MOST_GENERATORS and all(each is not other for other in found.values()):
            found[name if name not in found else f"self.{name}"] = each
    return found


def position(generator: Any) -> list[int]:
    """Its next number, and then the smallest of those to come.

    Two generators that have drawn a little more or less of one sequence share the smallest.
    """
    numbers = _coming(generator)
    return [*numbers[:1], *heapq.nsmallest(_LANDMARKS, numbers)]


def _coming(generator: Any) -> list[int]:
    """They are drawn from a copy."""
    torch = sys.modules["torch"]
    if isinstance(generator, torch.Generator):
        if generator.device.type != "cpu":
            return []
        copy = torch.Generator()
        copy.set_state(generator.get_state())
        numbers = torch.empty(_WINDOW, dtype=torch.int32, device="cpu").random_(generator=copy)
        return list(numbers.tolist())
    if hasattr(generator, "getstate"):
        twin = random.Random(0)
        twin.setstate(generator.getstate())
        return array("I", twin.randbytes(4 * _WINDOW)).tolist()
    is_legacy = hasattr(generator, "get_state")
    state = generator.get_state(legacy=False) if is_legacy else generator.bit_generator.state
    bits = getattr(sys.modules["numpy.random"], state["bit_generator"])(0)
    bits.state = state
    return list(bits.random_raw(_WINDOW).tolist())
