"""What to do about the largest costs of loading, and the most that each change could save."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loaderlint.engine.finding import Finding
from loaderlint.report.terminal import counted, place, printable
from loaderlint.runtime.probe.plan import END, START
from loaderlint.runtime.probe.stages import (
    COLLATE,
    FROM_WORKERS,
    GETITEM,
    PIN,
    READ,
    SAMPLER,
    STARTUP,
    TRANSFER,
    TRANSFORM,
)
from loaderlint.runtime.profiling.costs import Cost, caused_by
from loaderlint.runtime.profiling.stages import Charge, Stage, hot_lines, seconds_of, stages_of
from loaderlint.runtime.profiling.usage import Usage
from loaderlint.runtime.wording import at

SETUP = "setup"

_ALIKE = 8
_CONVERSIONS = (
    *("ToTensor", "ToTensorV2", "PILToTensor", "ToImage", "ToPILImage", "ToDtype"),
    *("ConvertImageDtype", "Normalize"),
)
_RESIZES = ("Resize", "CenterCrop", "Grayscale", "Resample", "Spacing", "Spacingd")
_IMAGE_READERS = ("PIL", "cv2", "torchvision", "imageio", "skimage", "default_loader", "pil_loader")
_WHOLE_BATCHES = "Fetch whole batches: index the data once in `__getitems__`, and skip collation."
_GENERAL = {
    READ: "Read each file once and keep it in memory, or pack the samples into one mapped array.",
    TRANSFORM: (
        "If its result is the same in every epoch, compute it once. If it is random, run it after"
        " any crop or resize, or on the whole batch on the accelerator."
    ),
    GETITEM: "Move what does not depend on the index to `__init__`, and use array operations.",
    COLLATE: "Fill one array for the whole batch, in place of a Python loop over its samples.",
    SAMPLER: "Draw the order with array operations, once an epoch, and keep one iterator a pass.",
    STARTUP: (
        "A longer run pays this only once. To shorten it, use fewer workers, and do less in"
        " `worker_init_fn` and at import."
    ),
    TRANSFER: (
        "Set `pin_memory=True`, copy with `non_blocking=True`, and convert to floats after it."
    ),
    PIN: "Pin fewer bytes: convert to floats on the accelerator, not in the dataset.",
}


class Remedy(NamedTuple):
    """A cost of loading, and the change that fits it."""

    kind: str
    """That of the largest stage behind it, or `SETUP`."""
    name: str
    cause: str
    change: str
    seconds: float
    most_saved: float
    finding: Finding | None = None
    may_hide: bool = False
    """Workers could do this work while the steps run."""
    detail: str = ""
    """It follows the cause, once the remedies of all loaders are joined."""


def remedies_for(usages: Sequence[Usage], costs: Sequence[Cost]) -> list[Remedy]:
    """For one rank's loaders, the dearest first. Costs that one change removes are put together."""
    groups = defaultdict(list)
    for usage in usages:
        for remedy in _remedies(usage, [each for each in costs if usage in each.usages]):
            is_general = remedy.change in _GENERAL.values()
            groups[remedy.change, is_general and remedy.name].append(remedy)
    return sorted(map(_joined, groups.values()), key=lambda remedy: -remedy.seconds)


def _joined(remedies: list[Remedy]) -> Remedy:
    remedies = sorted(remedies, key=lambda remedy: -remedy.seconds)
    causes: dict[object, str] = {}
    for each in remedies:
        causes.setdefault(each.finding.location if each.finding else each.name, each.cause)
    first, *others = dict.fromkeys(causes.values())
    if len(others) > (0 if remedies[0].finding else 1):
        others = [f"{len(others)} like it"]
    return remedies[0]._replace(
        cause=" and ".join([first, *others]) + remedies[0].detail,
        seconds=sum(each.seconds for each in remedies),
        most_saved=sum(each.most_saved for each in remedies),
    )


def setup_remedy(usage: Usage) -> Remedy:
    """For a dataset that is built once."""
    change = "Store the result in a file and map it, or build it with array operations."
    seconds = usage.setup.seconds - usage.setup.repeated_seconds
    return Remedy(SETUP, usage.loader.parts.dataset, _building(usage), change, seconds, seconds)


def _remedies(usage: Usage, costs: Sequence[Cost]) -> Iterator[Remedy]:
    if seconds := usage.setup.repeated_seconds:
        cause = _building(usage, "rebuilding")
        change = "Build it once, and redo only what changes each epoch, with array operations."
        yield Remedy(SETUP, usage.loader.parts.dataset, cause, change, seconds, seconds)
    stages = usage.stages
    caused = [(cost, caused_by(cost.finding, usage) or []) for cost in costs]
    explained = _explained(stages, [charge for _, charges in caused for charge in charges])
    for cost, charges in caused:
        if any(each.seconds and each[:2] in explained for each in charges):
            yield _for_finding(cost.finding, charges, usage)
    stages = [each for each in stages if each[:2] not in explained]
    if not explained and _has_needless_workers(usage):
        cause = f"{counted(usage.loader.workers, 'worker')} for batches that are quick to make"
        change = "Set `num_workers=0`: starting and feeding them takes longer than the work."
        stages = [each for each in stages if each.kind != STARTUP and each.name != FROM_WORKERS]
        seconds = usage.wait_seconds - sum(each.seconds for each in stages)
        yield Remedy(STARTUP, "workers", cause, change, seconds, usage.wait_seconds)
    for stage in stages:
        saved = _most_saved(stage.charges, usage)
        may_hide = stage.kind in (READ, TRANSFORM, GETITEM, COLLATE)
        cause, change = _cause(stage), _change(stage, usage)
        yield Remedy(stage.kind, stage.name, cause, change, stage.seconds, saved, None, may_hide)


def _explained(stages: Sequence[Stage], caused: Sequence[Charge]) -> set[tuple[str, str]]:
    """The stages of which findings cause half or more."""
    parts = {(each.kind, each.name): each.seconds for each in stages_of(caused)}
    return {each[:2] for each in stages if parts.get(each[:2], 0) >= each.seconds / 2}


def _for_finding(finding: Finding, charges: list[Charge], usage: Usage) -> Remedy:
    stages = stages_of(charges)
    cause = f"{finding.code} {finding.name} at {place(finding.location)}"
    names = [printable(each.name) for each in stages[:2] if each.kind == TRANSFORM]
    detail = f", most of all in {' and '.join(names)}" if stages[0].kind == TRANSFORM else ""
    change = finding.help or finding.message
    if _has_needless_workers(usage):
        change += " Set `num_workers=0`."
    seconds, saved = seconds_of(charges), _most_saved(charges, usage)
    kind, name, *_ = stages[0]
    return Remedy(kind, name, cause, change, seconds, saved, finding, detail=detail)


def _has_needless_workers(usage: Usage) -> bool:
    """Their start counts if it recurs, or if the run saw a whole pass that could make up for it."""
    startup = seconds_of(each for each in usage.charges if each.kind == STARTUP)
    counts = not usage.loader.parts.is_persistent and (usage.count(START) > 1 or usage.count(END))
    return 0 < usage.work_seconds < usage.wait_seconds - (0 if counts else startup)


def _most_saved(charges: Sequence[Charge], usage: Usage) -> float:
    """Workers keep up once they are a little quicker, so a stage can save more than its share."""
    blocked = seconds_of(each for each in usage.charges if each.work)
    own = seconds_of(each for each in charges if not each.work)
    return max(seconds_of(charges), own + min(blocked, sum(each.work for each in charges)))


def _building(usage: Usage, verb: str = "building") -> str:
    line = usage.setup.slowest_line
    where = f", most of all at {at(line)}" if line else ""
    return f"{verb} the dataset of {at(usage.loader.place)}{where}"


def _cause(stage: Stage) -> str:
    name = printable(stage.name)
    lines = hot_lines(stage.charges)
    if stage.kind in (GETITEM, COLLATE) and lines and lines[0].share > 1 / 3:
        name += f", most of all at {at(lines[0].place)}"
    return {
        READ: f"reading with {name}",
        TRANSFORM: f"the transform {name}",
        COLLATE: f"collating with {name}",
        SAMPLER: f"drawing indices in {name}",
        STARTUP: "starting and stopping workers",
        TRANSFER: f"copying batches {name}",
    }.get(stage.kind, name)


def _change(stage: Stage, usage: Usage) -> str:
    name, loader = stage.name.partition(" #")[0], usage.loader
    in_pandas = seconds_of(each for each in stage.charges if each.library == "pandas")
    if stage.kind == TRANSFORM and name in _CONVERSIONS:
        return "Convert and normalize a whole batch in one call, or the whole dataset once."
    if stage.kind == TRANSFORM and "tokeniz" in name.lower():
        return "Tokenize the dataset once, or a whole batch in one call in `collate_fn`."
    if stage.kind == GETITEM and in_pandas > stage.seconds / 2:
        return "Turn the frame into NumPy arrays once, in `__init__`, and index those."
    if stage.kind in (GETITEM, COLLATE) and _only_indexes(usage):
        return _WHOLE_BATCHES
    if name == "default_collate":
        return "Return arrays, not lists of numbers, and fewer of them for each sample."
    if stage.kind == GETITEM and not any(each.stack for each in stage.charges):
        return "Take the data out of this library's dataset once, and index it by whole batches."
    if stage.kind == STARTUP and usage.count(START) > 1 and not loader.parts.is_persistent:
        return "Set `persistent_workers=True`, so that they start once and not for every pass."
    if name == FROM_WORKERS:
        return "Return fewer and smaller tensors from a worker, or use larger batches."
    if stage.kind == TRANSFORM and name in _RESIZES:
        return "Its result is the same in every epoch: store the samples as it leaves them."
    if stage.kind == READ and name.partition(".")[0] in _IMAGE_READERS:
        return "Store the images at the size that training needs, or keep them decoded."
    return _GENERAL[stage.kind]


def _only_indexes(usage: Usage) -> bool:
    """Whether making a sample is about as cheap as stacking it."""
    making = seconds_of(each for each in usage.charges if each.kind in (READ, TRANSFORM, GETITEM))
    stacking = seconds_of(each for each in usage.charges if each.name == "default_collate")
    is_alike = stacking / _ALIKE < making < stacking * _ALIKE
    return is_alike and usage.loader.parts.method == "__getitem__"
