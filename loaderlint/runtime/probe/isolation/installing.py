"""Puts in place the hooks that a protection needs inside Python."""

from __future__ import annotations

from . import large_files, moving, native_paths
from .mirror import Mirror
from .redirection import Redirection
from .settings import Isolation


def install_hooks(isolation: Isolation) -> None:
    """Those installed last see a call first."""
    if isolation.is_mirrored:
        redirection = Redirection(Mirror(isolation))
        redirection.install()
        native_paths.install(redirection)
    if isolation.protection.contains_writes:
        moving.install()
        large_files.install(isolation)
