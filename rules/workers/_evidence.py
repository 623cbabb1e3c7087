"""How firmly a fault that needs workers can be reported."""

import libcst as cst

from loaderlint import Context, Severity, WorkerUse


def severity_with(ctx: Context, use: WorkerUse, *, at_least: int = 1) -> Severity:
    """An error with workers, a warning where their number is a setting, else a note."""
    if use.has_workers:
        return Severity.ERROR
    if use.loader is None or ctx.workers.is_off_by_default(use.loader, at_least=at_least):
        return Severity.NOTE
    return Severity.WARNING


def loader_place(use: WorkerUse) -> tuple[cst.CSTNode | None, str]:
    """The loader, as a finding's related place."""
    label = "loader with workers" if use.has_workers else "loader built here"
    return use.loader.call if use.loader else None, label
