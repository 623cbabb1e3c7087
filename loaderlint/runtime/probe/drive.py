"""The program behind `pkg.data:make_dataset`: call the function, then draw until stopped."""

from __future__ import annotations

import os
import sys
from importlib import import_module
from typing import Any

from . import frames, sites


def main(target: str, batch_size: str) -> None:
    location, _, name = target.rpartition(":")
    if location.endswith(".py"):
        folder, filename = os.path.split(os.path.abspath(location))
        sys.path.insert(0, folder)
        location = filename.removesuffix(".py")
    sys.argv[1:] = []
    function = getattr(import_module(location), name, None)
    if not callable(function):
        sys.exit(f"{location} has no function called {name}")
    loader = _as_loader(function(), function, int(batch_size))
    while sum(1 for _ in loader):
        pass


def _as_loader(made: Any, function: Any, batch_size: int) -> Any:
    data = import_module("torch.utils.data")
    if isinstance(made, data.DataLoader):
        return made
    is_stream = isinstance(made, data.IterableDataset)
    is_indexed = hasattr(made, "__getitem__") and hasattr(made, "__len__")
    if isinstance(made, (tuple, dict, str)) or not (is_stream or is_indexed):
        kind = type(made).__name__
        sys.exit(f"{function.__name__} must return one dataset or DataLoader, not {kind}")
    loader = data.DataLoader(made, batch_size=batch_size, shuffle=not is_stream)
    code = getattr(function, "__code__", None) or getattr(function.__init__, "__code__", None)
    if code:
        sites.assign(loader, (frames.absolute(code.co_filename), code.co_firstlineno))
    return loader


if __name__ == "__main__":
    main(*sys.argv[1:])
