"""Holds the user's command just before its first line, with torch imported, and forks runs.

This happens while `site` is imported. A child returns from there, and the interpreter goes on to
start the program as it always does.
"""

from __future__ import annotations

import contextlib
import gc
import json
import os
import sys
import threading
from importlib import import_module
from typing import Any

from .isolation.entering import enter
from .isolation.settings import Isolation


def serve(isolation: Isolation | None) -> str:
    """Returns only in a child, with the folder of its run."""
    import_module("torch")
    # loaderlint waits for each answer, so nothing is ever left in this buffer.
    with open(0, "rb", closefd=False) as requests:
        for line in requests:
            request = json.loads(line)
            _preload(request["modules"])
            if threading.active_count() > 1 or sys.modules["torch"].cuda.is_initialized():
                break
            sys.stdout.flush()
            sys.stderr.flush()
            # Otherwise a child's first collection would copy every page that holds an object.
            gc.freeze()
            child = os.fork()
            if not child:
                return _become_run(request, isolation)
            status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            with contextlib.suppress(OSError):
                os.symlink(str(status), request["status"])
    os._exit(0)


def _preload(modules: list[str]) -> None:
    for name in modules:
        # A run imports it again, and shows the error if it matters.
        with contextlib.suppress(Exception):
            import_module(name)


def _become_run(request: dict[str, Any], isolation: Isolation | None) -> str:
    os.setsid()
    nothing = os.open(os.devnull, os.O_RDONLY)
    output = os.open(request["output"], os.O_WRONLY | os.O_APPEND | os.O_CREAT)
    for source, target in ((nothing, 0), (output, 1), (output, 2)):
        os.dup2(source, target)
    os.close(nothing)
    os.close(output)
    os.symlink(str(os.getpid()), request["leader"])
    enter(isolation)
    os.environ.update(request["variables"])
    # The temporary folder of the process that this was forked from is not the run's.
    if "tempfile" in sys.modules:
        vars(sys.modules["tempfile"])["tempdir"] = None
    folder: str = request["folder"]
    return folder
