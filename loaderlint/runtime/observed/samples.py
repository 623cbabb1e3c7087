"""Faults in how samples are made: changed in place, fetched row by row, or mostly padding."""

from collections import defaultdict
from collections.abc import Iterator

from loaderlint.engine.finding import Severity
from loaderlint.report.terminal import counted
from loaderlint.runtime.observed.fault import Fault
from loaderlint.runtime.observed.records import Event, Observed
from loaderlint.runtime.observed.source import Source
from loaderlint.runtime.recording import Place
from loaderlint.runtime.wording import percent

# With fewer rows, or larger ones, gathering them at once saves next to nothing.
_LEAST_ROWS, _LARGEST_SAMPLE = 256, 128 << 10
_NUMBERS = ("int", "float", "bool")
_LEAST_NEEDLESS_SHARE, _LEAST_NEEDLESS_TOKENS = 0.25, 8
_CLIP_WIDTH = 77


def mutated_samples(loader: Observed) -> Iterator[Fault]:
    by_store: dict[tuple[str, str], dict[int, list[Event]]] = defaultdict(lambda: defaultdict(list))
    for change in (each for fetches in loader.fetches for each in fetches.changed_rows):
        by_store[change["owner"], change["name"]][change["index"]].append(change)
    for (owner, name), by_index in by_store.items():
        data = [each for each in by_index.values() if all(change["is_data"] for change in each)]
        # A cache is filled once, and clipping twice is clipping once. A fault builds on itself.
        again = [e for e in data if {c["after"] for c in e} & {c["before"] for c in e}]
        if again and 2 * len(data) > len(by_index):
            method = again[0][0]["method"]
            evidence = f"{counted(len(again), 'row')} of `{owner}.{name}` changed when fetched,"
            evidence += " and changed further when fetched again"
            remedy = "Copy the sample first, with `.copy()` for NumPy or `.clone()` for torch."
            place = Place(*method) if method else loader.place
            yield Fault("LL407", Severity.ERROR, loader, place, evidence, remedy, (name,))


def per_sample_fetch(loader: Observed, source: Source) -> Iterator[Fault]:
    traces = (each.indexing_lines for each in loader.fetches)
    lines, sample = next((each for each in traces if each is not None), None), loader.sample
    if lines is None or not sample or (loader.facts["length"] or 0) < _LEAST_ROWS:
        return
    innermost = [each for each in loader.datasets if not each["datasets"]]
    fields = sample["fields"].values()
    if (
        len({each["type"] for each in innermost}) == 1
        and all(map(_holds_array, innermost))
        and all("dtype" in each or each["type"] in _NUMBERS for each in fields)
        and sum(each.get("bytes", 0) for each in fields) <= _LARGEST_SAMPLE
        and source.only_indexes(lines)
    ):
        size = loader.facts["batch_size"]
        evidence = f"`{innermost[0]['class']}` only indexes and converts arrays in memory"
        evidence += f", {size:,} times for each batch" if size else ", once for each sample"
        remedy = "Gather each batch with one indexing operation."
        if any(each.workers for each in loader.passes):
            remedy += " Workers then only add to the cost."
        yield Fault("LL104", Severity.NOTE, loader, loader.place, evidence, remedy)


def _holds_array(dataset: Event) -> bool:
    stores = (each.get("first_item", each) for each in (dataset, *dataset["attributes"].values()))
    return any(
        each.get("bytes") and each["shape"] and "memmap" not in each["type"] for each in stores
    )


def needless_padding(loader: Observed) -> Iterator[Fault]:
    batches = loader.padding or loader.step_padding
    widths = {each.width for each in batches}
    # A compiled model would be compiled again for each width.
    if len(batches) < 2 or len(widths) > 1 or _CLIP_WIDTH in widths or loader.process.is_compiled:
        return
    rows = sum(each.weight * each.rows for each in batches)
    width = batches[0].width
    longest = sum(each.weight * each.rows * each.longest for each in batches) / rows
    real = sum(each.weight * each.real for each in batches) / rows
    least = max(_LEAST_NEEDLESS_SHARE * width, _LEAST_NEEDLESS_TOKENS)
    is_rounded_up = all(width - e.longest < loader.facts["pads_to_multiple_of"] for e in batches)
    is_ragged = real < max(each.longest for each in batches)
    if width - longest >= least and is_ragged and not is_rounded_up:
        evidence = (
            f"{percent(1 - real / width)} of the tokens are padding: every batch is {width:,} wide,"
            f" and its longest text has {longest:,.0f} tokens on average"
        )
        remedy = 'Pad each batch to its longest text: `padding="longest"`, or `pad_sequence`.'
        yield Fault("LL208", Severity.NOTE, loader, loader.place, evidence, remedy)
