"""Counts the brackets in masked text. All three kinds count alike."""

_DEEPEST_PAIRS = 8
_AS_PARENTHESES = bytes.maketrans(b"[]{}", b"()()")
_OTHERS = bytes(range(256)).translate(None, b"()[]{}")
_OTHERS_IN_LINE = _OTHERS.replace(b"\n", b"")


def bracket_balance(masked: str, start: int, end: int) -> int:
    brackets = _without(_OTHERS, masked[start:end])
    return 2 * brackets.count(b"(") - len(brackets)


def bracket_balances(masked: str) -> list[int]:
    """Of each line."""
    lines = _without(_OTHERS_IN_LINE, masked).split(b"\n")
    return [2 * line.count(b"(") - len(line) if line else 0 for line in lines]


def closed_from_outside(masked: str, start: int, end: int) -> int:
    """An upper bound on how many of the brackets that are open at `start` close before `end`."""
    brackets = _without(_OTHERS, masked[start:end])
    for _ in range(_DEEPEST_PAIRS):
        brackets = brackets.replace(b"()", b"")
    return brackets.count(b")")


def _without(unwanted: bytes, masked: str) -> bytes:
    return masked.encode(errors="replace").translate(_AS_PARENTHESES, unwanted)
