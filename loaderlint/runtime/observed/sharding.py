"""Workers or ranks that each give all of the data, where each should give its share."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from loaderlint.engine.finding import Severity
from loaderlint.runtime.agreement import Agreement
from loaderlint.runtime.observed.epochs import begin_with_same_indices, drawn_at, may_train
from loaderlint.runtime.observed.fault import Fault
from loaderlint.runtime.observed.generators import repeated_among
from loaderlint.runtime.observed.records import Fetches, Observed, Pass
from loaderlint.runtime.observed.source import Source
from loaderlint.runtime.recording import Place

_LEAST_SAMPLES = 4
_LEAST_SHUFFLED_SAMPLES = 16


def unsharded_stream(loader: Observed, source: Source) -> Iterator[Fault]:
    passes = ([each for each in current.workers if each.streamed] for current in loader.passes)
    workers = max(passes, key=lambda each: sum(len(w.streamed) for w in each[:2]), default=[])
    if len(workers) < 2 or _may_have_shares(workers, source):
        return
    count = min(len(each.streamed) for each in workers)
    lengths = {each.exhausted_after for each in workers}
    is_finite = None not in lengths and len(lengths) == 1
    agreement = Agreement.of([each.streamed for each in workers])
    if is_finite and count >= _LEAST_SAMPLES and agreement.is_broad:
        evidence = f"{len(workers)} workers gave the same {count:,} samples"
    elif is_finite and (shared := _shared_in_any_order(workers)):
        evidence = f"{len(workers)} workers gave the same {shared:,} samples, each in its own order"
    # What an endless stream draws from a generator that every worker has is the generator's fault.
    elif count >= _LEAST_SAMPLES and agreement.is_whole and not repeated_among(workers):
        evidence = f"{len(workers)} workers gave the same first {count:,} samples"
    else:
        return
    method = next(filter(None, (each["method"] for each in loader.datasets)), None)
    place = Place(*method) if method else loader.place
    remedy = "Give each worker its share with `get_worker_info()`."
    yield Fault("LL402", Severity.ERROR, loader, place, evidence, remedy)


def _may_have_shares(workers: Sequence[Fetches], source: Source) -> bool:
    """Shares can be equal too, of data that holds each sample twice."""
    asked_at = set().union(*(each.asked_at for each in workers))
    has_own_settings = any(each.settings != workers[0].settings for each in workers)
    return has_own_settings or not all(map(source.only_seeds_or_logs, asked_at))


def _shared_in_any_order(workers: Sequence[Fetches]) -> int:
    """Draws with replacement from one pool overlap too, but also repeat within one worker."""
    one, other = ({repr(sample) for sample in each.streamed} for each in workers[:2])
    is_distinct = [len(one), len(other)] == [len(each.streamed) for each in workers[:2]]
    shared = len(one & other)
    return shared if is_distinct and shared >= _LEAST_SHUFFLED_SAMPLES else 0


def unsharded_ranks(loaders: Sequence[Observed], source: Source) -> Iterator[Fault]:
    by_role: dict[tuple[Place, int], dict[int, Observed]] = defaultdict(dict)
    for each in loaders:
        by_role[each.place, each.ordinal].setdefault(each.rank, each)
    for by_rank in by_role.values():
        ranks = list(by_rank.values())
        passes = [each for loader in ranks for each in _training_passes(loader, source)[:1]]
        if len(passes) < max(2, len(ranks)) or _may_be_divided(ranks, passes[0], source):
            continue
        loader = ranks[0]
        remedy = "Give the loader a `DistributedSampler`."
        if loader.facts["is_stream"]:
            remedy = "Give each rank its share of the stream."
        if _begin_alike(loader, passes):
            evidence = f"{len(ranks)} ranks began with the same batches in the same order"
            yield Fault("LL412", Severity.ERROR, loader, loader.place, evidence, remedy)
        elif _each_draws_all(loader, passes, source):
            evidence = f"each of {len(ranks)} ranks drew all {loader.facts['length']:,} samples"
            evidence += " in an epoch, in its own order"
            yield Fault("LL412", Severity.WARNING, loader, loader.place, evidence, remedy)


def _training_passes(loader: Observed, source: Source) -> list[Pass]:
    return [e for e in loader.passes if len(e.fingerprints) > 1 and may_train(loader, e, source)]


def _may_be_divided(ranks: Sequence[Observed], current: Pass, source: Source) -> bool:
    """Whether the ranks divide the model, each batch, or data that may hold each sample twice."""
    process, facts = ranks[0].process, ranks[0].facts
    return (
        process.is_pipelined
        or any(is_split for is_split, *_ in process.parameters)
        or any(each.process.parameters != process.parameters for each in ranks)
        or source.divides_by_rank(drawn_at(current))
        or any(each.facts["settings"] != facts["settings"] for each in ranks)
        or (facts["is_stream"] and facts["reads_rank"])
    )


def _begin_alike(loader: Observed, passes: Sequence[Pass]) -> bool:
    agreement = Agreement.of([each.fingerprints for each in passes])
    if loader.facts["is_stream"]:
        return agreement.is_whole
    return begin_with_same_indices(passes) and agreement.is_broad


def _each_draws_all(loader: Observed, passes: Sequence[Pass], source: Source) -> bool:
    """Ranks that count steps and not epochs lose nothing by that, and nor does made-up data."""
    facts = loader.facts
    held = (each for dataset in loader.datasets for each in dataset["attributes"].values())
    stores = (e for each in held for e in (each, each.get("first_item", {})))
    rows = ((each.get("shape") or [each.get("length", 0)])[0] for each in stores)
    return (
        facts["order"] == "random"
        and facts["samples"] == facts["length"]
        and not facts["reads_rank"]
        and all(each.is_ended for each in passes)
        and any(count >= facts["length"] for count in rows)
        and source.is_epoch_loop(drawn_at(passes[0]))
    )
