"""Small programs with one known finding each, for the tests of the front ends."""

import json

CLEAN = """\
from torch.utils.data import DataLoader


def train(net, loader: DataLoader):
    for batch in loader:
        net.update(batch)
"""

# LL101 at 6:17, with an unsafe fix.
WARNING = """\
from torch.utils.data import DataLoader


def train(net, loader: DataLoader):
    for step in range(1000):
        batch = next(iter(loader))
        net.update(batch)
"""

# LL101 at 7:17, since the loader does not shuffle.
ERROR = WARNING.replace("loader: DataLoader):", "data):\n    loader = DataLoader(data, 8)")

# LL002 at 1:11, with a safe fix.
NOTE = "size = 1  # loaderlint: ignore[LL101]\n"

DRAW = "batch = next(iter(loader))"


def notebook(*cells, **metadata):
    """Code cells, or Markdown ones where the text starts with `##`."""
    return json.dumps(
        {
            "cells": [_cell(text) for text in cells],
            "metadata": metadata or {"language_info": {"name": "python"}},
            "nbformat": 4,
            "nbformat_minor": 4,
        },
        indent=1,
        ensure_ascii=False,
    )


def _cell(text):
    cell = {"metadata": {"tags": ["kept"]}, "source": text.splitlines(True)}
    if text.startswith("##"):
        return {"cell_type": "markdown", **cell}
    output = {"name": "stdout", "output_type": "stream", "text": ["loss 0.10 ✓\n"]}
    return {"cell_type": "code", "execution_count": 3, "outputs": [output], **cell}
