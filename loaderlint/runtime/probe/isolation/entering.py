"""Puts a process that is about to become a run under its protection."""

from __future__ import annotations

import json
import os
import sys

from . import libc, overlay, sandbox
from .replacing import replace_files
from .settings import Isolation, Protection

CANNOT_ISOLATE = "loaderlint could not isolate this run: "

_CANNOT_EXECUTE = 126


def enter(isolation: Isolation | None) -> None:
    """Call it just after `fork`. If it fails the process exits, so nothing runs unprotected."""
    try:
        if isolation and isolation.protection is Protection.OVERLAY:
            overlay.enter(isolation)
            with open(isolation.replacements, encoding="utf-8") as file:
                # In an overlay, a file's own name is the harmless one.
                replace_files(isolation, json.load(file), str)
        elif isolation and isolation.is_mirrored:
            os.chdir(isolation.mirror + isolation.project)
            if isolation.protection is Protection.SANDBOX and sys.platform == "linux":
                sandbox.enter_landlock(isolation.scratch)
        # Last, as a change of user namespace undoes it.
        libc.die_with_parent()
    except BaseException as error:
        try:
            os.write(2, os.fsencode(f"{CANNOT_ISOLATE}{error}\n"))
        finally:
            os._exit(_CANNOT_EXECUTE)
