"""A linter for PyTorch data pipelines.

The names in `loaderlint.api` are what a rule is written against. They can be imported from
here too; they load on first use, so that a run with nothing to parse never imports LibCST.
"""

from typing import TYPE_CHECKING

__version__ = "0.1.0"

_SUBPACKAGES = (
    "analysis",
    "api",
    "cli",
    "engine",
    "models",
    "project",
    "report",
    "runtime",
    "server",
    "source",
    "transforms",
)

if TYPE_CHECKING:
    from loaderlint.api import *  # noqa: F403
else:

    def __getattr__(name):
        from importlib import import_module

        # `from loaderlint import cli` asks here first, and must not pay for the API.
        if (name.startswith("_") and name != "__all__") or name in _SUBPACKAGES:
            raise AttributeError(f"module 'loaderlint' has no attribute {name!r}")
        return getattr(import_module("loaderlint.api"), name)
