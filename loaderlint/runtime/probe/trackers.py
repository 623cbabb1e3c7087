"""Turns off the trackers and uploads that no environment variable can."""

from __future__ import annotations

import os
from functools import partial
from typing import Any

from .imports import after_import


def install(folder: str) -> None:
    """`folder` is this run's own, and is removed after it."""
    after_import("torch.utils.tensorboard.writer", partial(_divert_events, folder))
    after_import("tensorboardX.writer", partial(_divert_events, folder))


def _divert_events(folder: str, writer: Any) -> None:
    """TensorBoard has no variable that turns it off."""
    init = writer.FileWriter.__init__

    def diverted_init(self: Any, _: Any = None, *args: Any, **options: Any) -> None:
        options = {key: options[key] for key in options.keys() - {"log_dir", "logdir"}}
        init(self, os.path.join(folder, "tensorboard"), *args, **options)

    writer.FileWriter.__init__ = diverted_init
