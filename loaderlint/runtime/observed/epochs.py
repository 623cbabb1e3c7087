"""Tells training from evaluation, and epochs from previews and from the runs of a sweep."""

from collections.abc import Sequence

from loaderlint.runtime.observed.records import Observed, Pass
from loaderlint.runtime.observed.source import Source
from loaderlint.runtime.recording import Place


def drawn_at(current: Pass) -> Place:
    return Place(*current.drawn_at[0][:2]) if current.drawn_at else current.starter


def may_train(loader: Observed, current: Pass, source: Source) -> bool:
    """In a program that steps no optimizer of torch's, any pass may that is not plainly a test."""
    place = drawn_at(current)
    if not current.has_grad:
        return False
    if loader.process.has_stepped:
        return current.steps > 0 and source.named_purpose([place]) != "evaluation"
    is_test = source.named_purpose(_lines(loader, current)) == "evaluation"
    return not (is_test or source.turns_off_gradients(place))


def surely_train(loader: Observed, passes: Sequence[Pass], source: Source) -> bool:
    if loader.process.has_stepped:
        return all(each.steps > 1 for each in passes)
    first = passes[0]
    is_named = source.named_purpose(_lines(loader, first)) == "training"
    is_one_loop = all(each.drawn_at == first.drawn_at for each in passes)
    return is_one_loop and (is_named or source.calls_backward(drawn_at(first)))


def _lines(loader: Observed, current: Pass) -> list[Place]:
    """Those that draw the batches, innermost first, and then those that built the loader."""
    return [*(Place(*frame[:2]) for frame in current.drawn_at), *loader.built_at]


def epochs(loader: Observed, source: Source) -> list[Pass]:
    """The first passes that train one model, with their first batches."""
    long = (each for each in loader.passes if len(each.fingerprints) > 1)
    training = [each for each in long if may_train(loader, each, source)]
    return [each for each in training if each.optimizer == training[0].optimizer]


def begin_with_same_indices(passes: Sequence[Pass]) -> bool:
    batches = zip(*(each.indices for each in passes), strict=False)
    return all(len(set(each)) == 1 for each in batches)
