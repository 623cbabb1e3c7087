"""Lets a fix give up from any depth."""


class WithheldError(Exception):
    """No rewrite is known to give the same result."""


def require(condition: object) -> None:
    if not condition:
        raise WithheldError
