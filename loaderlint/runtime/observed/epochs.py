"""Tells training from evaluation, and epochs from previews and from the runs of a sweep."""

from collections.abc import Sequence

from loaderlint.runtime.observed.records import Observed, Pass
from loaderlint.runtime.observed.source import Source
from loaderlint.runtime.recording import Place


def drawn_at(current: Pass) -> Place:
    return Place(*current.drawn_at[0][:2]) if current.drawn_at else current.starter


def may_train(loader: Observed, current: Pass, source: Source) -> bool:
    """In a program that steps no optimizer of torch's, any pass may that is not plainly a test."""
    if not current.has_grad or source.names_evaluation(drawn_at(current)):
        return False
    if loader.process.has_stepped:
        return current.steps > 0
    return not source.turns_off_gradients(drawn_at(current))


def surely_train(loader: Observed, passes: Sequence[Pass], source: Source) -> bool:
    if loader.process.has_stepped:
        return all(each.steps > 1 for each in passes)
    places = set(map(drawn_at, passes))
    return len(places) == 1 and source.shows_training(*places)


def epochs(loader: Observed, source: Source) -> list[Pass]:
    """The first passes that train one model, with their first batches."""
    long = (each for each in loader.passes if len(each.fingerprints) > 1)
    training = [each for each in long if may_train(loader, each, source)]
    return [each for each in training if each.optimizer == training[0].optimizer]


def begin_with_same_indices(passes: Sequence[Pass]) -> bool:
    batches = zip(*(each.indices for each in passes), strict=False)
    return all(len(set(each)) == 1 for each in batches)
