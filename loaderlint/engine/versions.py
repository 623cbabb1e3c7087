"""The version check that stored formats share."""

from loaderlint.engine.errors import UsageError


def require_version(found: object, known: int, origin: str, kind: str) -> None:
    if type(found) is not int:
        raise UsageError(f"{origin}: `version` must be a number such as {known}, not {found!r}")
    if found != known:
        raise UsageError(
            f"{origin}: `version` is {found}, but this loaderlint reads {kind} of version {known}."
            + (" A newer loaderlint may read it." if found > known else "")
        )
