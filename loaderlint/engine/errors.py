"""Mistakes in how loaderlint was called or set up, and its own failures."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from loaderlint.project.discovery import display_path


class UsageError(Exception):
    """Its message is complete, and fit to show as it is."""


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing."""
    from difflib import get_close_matches

    by_lowercase = {each.lower(): each for each in known}
    spelled = typed.lower().replace("_", "-")
    if spelled.startswith("ll") and len(spelled) == len("LL000"):
        spelled = "ll" + spelled[2:].replace("o", "0").replace("l", "1")
    close = get_close_matches(spelled, by_lowercase, n=1)
    return f" Did you mean `{by_lowercase[close[0]]}`?" if close else ""


def cause_of(error: BaseException) -> str:
    """An unexpected exception in one line, with where it was raised."""
    import traceback

    frame = traceback.extract_tb(error.__traceback__, -1)[0]
    return f"{type(error).__name__}: {error} ({os.path.basename(frame.filename)}:{frame.lineno})"


@contextmanager
def collecting_failure(path: str, errors: list[str]) -> Iterator[None]:
    """An internal failure in here is added to `errors` under the file's name, and ends nothing."""
    try:
        yield
    except (UsageError, KeyboardInterrupt):
        raise
    except BaseException as error:  # A panic in native code is no Exception.
        errors.append(f"{display_path(path)}: internal error: {cause_of(error)}")


def require_version(found: object, known: int, origin: str, kind: str) -> None:
    """Refuse settings or a baseline of a version that this loaderlint does not read."""
    if type(found) is not int:
        raise UsageError(f"{origin}: `version` must be a number such as {known}, not {found!r}")
    if found != known:
        raise UsageError(
            f"{origin}: `version` is {found}, but this loaderlint reads {kind} of version {known}."
            + (" A newer loaderlint may read it." if found > known else "")
        )
