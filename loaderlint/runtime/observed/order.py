"""Faults in how passes follow one another: restarts at every step, and orders that never change."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from loaderlint.engine.finding import Severity
from loaderlint.runtime.agreement import Agreement
from loaderlint.runtime.observed.epochs import (
    begin_with_same_indices,
    drawn_at,
    epochs,
    surely_train,
)
from loaderlint.runtime.observed.fault import Fault
from loaderlint.runtime.observed.records import Observed, Pass
from loaderlint.runtime.observed.source import Source
from loaderlint.runtime.recording import Place

_LEAST_RESTARTS = 5
# A GAN steps twice for each batch, and a step may draw from a few loaders.
_MOST_STEPS_PER_RESTART, _MOST_BATCHES_PER_RESTART = 2.5, 3
# Eight samples come in the same order by chance once in 40,320 times.
_LEAST_DISTINCT = 8
_KEEP_ITERATOR = "Keep one iterator, and start another when it ends."


def order_faults(loader: Observed, source: Source) -> Iterator[Fault]:
    by_starter: dict[Place, list[Pass]] = defaultdict(list)
    for each in loader.passes:
        by_starter[each.starter] += [each] * bool(each.batches)
    for passes in by_starter.values():
        yield from _restarts(loader, passes)
    yield from _repeated_order(loader, epochs(loader, source), source)


def _restarts(loader: Observed, passes: Sequence[Pass]) -> Iterator[Fault]:
    count = len(passes)
    if count < _LEAST_RESTARTS or any(each.batches > 1 or each.is_ended for each in passes):
        return
    first, last = passes[0], passes[-1]
    is_per_step = last.earlier_steps - first.earlier_steps <= _MOST_STEPS_PER_RESTART * (
        count - 1
    ) and last.earlier_batches - first.earlier_batches <= _MOST_BATCHES_PER_RESTART * (count - 1)
    if not is_per_step or 3 * len({each.source for each in passes}) > count:
        return
    own = [each for each in passes if each.source == first.source and each.fingerprints]
    batches, is_stream = _batches_per_pass(loader), loader.facts["is_stream"]
    firsts = {repr(each.fingerprints[0]) if is_stream else repr(each.indices[:1]) for each in own}
    is_stuck = len(own) > 1 and len(firsts) == 1
    # A sampler or a stream of the user's own may be made to give one new batch a pass.
    if (batches > 1) if batches is not None else (first.workers or (is_stuck and is_stream)):
        evidence = f"{count} passes in a row ended after one batch"
        evidence += f" of {batches:,}" if batches else ""
        evidence += ", the same one each time" if is_stuck else ""
        severity = Severity.ERROR if is_stuck else Severity.WARNING
        yield Fault("LL101", severity, loader, first.starter, evidence, _KEEP_ITERATOR)


def _repeated_order(loader: Observed, passes: Sequence[Pass], source: Source) -> Iterator[Fault]:
    if len(passes) < 2:
        return
    first, order = passes[0], loader.facts["order"]
    same_data = Agreement.of([each.fingerprints for each in passes]).is_broad
    if loader.facts["is_stream"]:
        is_repeated = same_data
    else:
        is_repeated = begin_with_same_indices(passes)
        is_repeated &= min(each.distinct for each in passes) >= _LEAST_DISTINCT
    if not is_repeated:
        return
    evidence = f"{len(passes)} epochs began with the same batches in the same order"
    if order == "by-epoch":
        if same_data or all(each.dataset == first.dataset is not None for each in passes):
            shuffler = "dataset" if loader.facts["is_stream"] else "sampler"
            remedy = f"Call `set_epoch(epoch)` on the {shuffler} before each pass."
            yield Fault("LL401", Severity.ERROR, loader, loader.place, evidence, remedy)
    elif same_data and surely_train(loader, passes, source):
        if unseen := _unseen_tail(loader, passes):
            severity = Severity.WARNING if loader.facts["is_stream"] else Severity.ERROR
            yield Fault("LL101", severity, loader, first.starter, unseen, _KEEP_ITERATOR)
        elif order != "other" and not source.carries_state(drawn_at(first)):
            remedy = "Pass `shuffle=True`."
            if order == "random":
                evidence += ", although the loader shuffles"
                remedy = "Seed once, before the first epoch, and not in each."
            yield Fault("LL415", Severity.NOTE, loader, loader.place, evidence, remedy)


def _unseen_tail(loader: Observed, passes: Sequence[Pass]) -> str:
    """In words, if every epoch stops at the same batch of an unshuffled loader."""
    batches, drawn = _batches_per_pass(loader), passes[0].batches
    # The last epoch may have been cut short by the end of the run.
    whole = passes[: max(2, len(passes) - 1)]
    if any(each.batches != drawn or each.is_ended for each in whole):
        return ""
    same = f"{len(whole)} epochs drew the same first {drawn:,}"
    if batches and drawn < 0.9 * batches and loader.facts["order"] == "sequential":
        return f"{same} of {batches:,} batches"
    # With a length, a stream's epoch is most likely counted by that.
    if loader.facts["is_stream"] and not loader.facts["is_sized"]:
        if Agreement.of([each.fingerprints for each in passes]).is_whole:
            return f"{same} batches of a stream, and never reached its end"
    return ""


def _batches_per_pass(loader: Observed) -> int | None:
    """The full ones."""
    samples: int | None = loader.facts["samples"]
    return samples and samples // (loader.facts["batch_size"] or 1)
