"""Names that the analyses have yet to take from `loaderlint.models`."""

from loaderlint import models
from loaderlint.models.kinds import Kind

DATA_METHODS = models.common_methods()
LIKELY_DATA_METHODS = models.member_names(
    lambda each: each.memory, Kind.TENSOR, Kind.ARRAY, Kind.IMAGE, Kind.STRING
)


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())
