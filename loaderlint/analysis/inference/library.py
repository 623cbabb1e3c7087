"""Names that the analyses have yet to take from `loaderlint.models`."""

from loaderlint import models
from loaderlint.models.kinds import Kind

DATA_METHODS = models.common_methods()
LIKELY_DATA_METHODS = models.member_names(
    lambda each: each.memory, Kind.TENSOR, Kind.ARRAY, Kind.IMAGE, Kind.STRING
)
CONVENTIONAL_NAMES = {k: v for e in models.libraries().values() for k, v in e.usual_names.items()}
canonical = models.canonical


def names(text: str) -> frozenset[str]:
    return frozenset(text.split())


def result_kind(name: str) -> Kind:
    return models.function(name).returns


def draws_random_numbers(name: str) -> bool:
    return models.function(name).draws
