"""Random generators that give two workers, or two epochs, the same numbers."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from loaderlint.engine.finding import Severity
from loaderlint.runtime.agreement import Agreement
from loaderlint.runtime.observed.epochs import epochs, may_train
from loaderlint.runtime.observed.fault import Fault
from loaderlint.runtime.observed.records import Fetches, Observed
from loaderlint.runtime.observed.source import Source

_GLOBAL = ("random", "numpy.random", "torch")


def repeated_generators(loader: Observed, source: Source) -> Iterator[Fault]:
    training = [each for each in loader.passes if each.workers and may_train(loader, each, source)]
    workers = next(filter(None, ([w for w in e.workers if w.draws[1:]] for e in training)), [])
    in_workers, in_epochs = repeated_among(workers), []
    if loader.facts["is_stream"]:
        # Workers that divide a shuffled stream must all shuffle it alike.
        is_alike = Agreement.of([each.streamed for each in workers]).is_whole
        in_workers = [name for name in in_workers if is_alike and _goes_on(workers[0], name)]
    else:
        firsts = [each.workers[0] for each in epochs(loader, source) if each.workers][:2]
        # Equal seeds mean persistent workers, or that the program seeds torch in each epoch.
        if len({each.draws[0].seed for each in firsts if each.draws}) > 1:
            in_epochs = repeated_among(firsts)
    names = sorted({*in_workers, *in_epochs})
    sentences = []
    for name in names:
        where = [f"{len(workers)} workers"] * (name in in_workers)
        where += ["2 epochs"] * (name in in_epochs)
        generator = f"the global generator of `{name}`" if name in _GLOBAL else f"`{name}`"
        sentences.append(f"{generator} gave the same numbers in {' and in '.join(where)}")
    if names:
        evidence = "; ".join(sentences)
        remedy = "Seed from `get_worker_info().seed` in each worker."
        yield Fault("LL403", Severity.ERROR, loader, loader.place, evidence, remedy, tuple(names))


def repeated_among(workers: Sequence[Fetches]) -> list[str]:
    """The generators from which each of these workers drew one and the same sequence."""
    names = workers[0].draws[1].positions if workers[1:] and workers[0].draws[1:] else ()
    return [name for name in names if all(_repeats(a, b, name) for a, b in pairwise(workers))]


def _repeats(one: Fetches, other: Fetches, name: str) -> bool:
    before, *after = _positions(one, name)
    other_before, *other_after = _positions(other, name) or [[]]
    if before != other_before or not other_after or all(each == before for each in after):
        return False
    if not all(map(_is_near, after, other_after)):
        return False
    # One that is seeded for each sample leaves its sequence, and gives equal indices equal numbers.
    has_other_samples = one.draws[1].indices != other.draws[1].indices
    return _is_near(before, after[0]) or (_goes_on(one, name) and (has_other_samples or not before))


def _goes_on(worker: Fetches, name: str) -> bool:
    """Whether it was drawn from after the first fetch too, and not set back."""
    return len({tuple(each) for each in _positions(worker, name)[1:]}) > 1


def _positions(worker: Fetches, name: str) -> list[list[int]]:
    return [each.positions.get(name, []) for each in worker.draws]


def _is_near(one: list[int], other: list[int]) -> bool:
    return len(set(one[1:]) & set(other[1:])) > 1
