"""Each process appends events to a file of its own, which loaderlint reads as it grows."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import Any

from .isolation.settings import Isolation

_LONGEST_PAUSE = 60.0


class Journal:
    def __init__(self, folder: str, isolation: Isolation | None = None) -> None:
        self.folder = folder
        # A run may know the user's files by their names in the mirror.
        self._mirror = json.dumps(isolation.mirror)[1:-1] if isolation else ""

    def write(self, kind: str, **fields: Any) -> None:
        line = json.dumps([kind, fields]).replace(self._mirror, "").encode() + b"\n"
        path = os.path.join(self.folder, f"{os.getpid()}.events")
        # Opened each time, as programs fork and close descriptors. A failure is not theirs.
        with contextlib.suppress(OSError), open(path, "ab", buffering=0) as file:
            file.write(line)

    def halt(self) -> None:
        """Wait to be ended. Exiting would make workers and the other ranks report errors."""
        self.write("halted")
        _wait_for_removal(self.folder)
        os._exit(0)


def _wait_for_removal(path: str) -> None:
    deadline = time.monotonic() + _LONGEST_PAUSE
    while os.path.exists(path) and time.monotonic() < deadline:
        time.sleep(0.005)
