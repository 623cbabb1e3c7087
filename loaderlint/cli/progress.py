"""A progress bar that appears only once a check has proved long, and only on a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from time import monotonic

_PATIENCE_SECONDS = 1.0
_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar(total: int, *, is_wanted: bool) -> Iterator[Callable[[], None]]:
    """Gives a function to call after each file."""
    is_shown = is_wanted and sys.stderr.isatty()
    due = monotonic() + _PATIENCE_SECONDS
    done = 0
    draw = None

    def advance() -> None:
        nonlocal done, draw, due
        done += 1
        if is_shown and done < total and monotonic() >= due:
            draw = draw or stack.enter_context(_drawing(total))
            draw(done)
            due = monotonic() + _REDRAW_SECONDS

    with ExitStack() as stack:
        yield advance


@contextmanager
def _drawing(total: int) -> Iterator[Callable[[int], None]]:
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress

    # No thread redraws it, since the check forks.
    progress = Progress(
        "Checking",
        BarColumn(),
        MofNCompleteColumn(),
        "files",
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    )
    with progress:
        task = progress.add_task("", total=total)
        yield lambda done: progress.update(task, completed=done, refresh=True)
