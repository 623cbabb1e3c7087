"""A profile as JSON, and as blocks for people."""

import os
import shlex
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

from loaderlint.report.terminal import place
from loaderlint.runtime.layout import Block, Breakdown, Line, Part, Table, Timeline
from loaderlint.runtime.notebook_rows import source_line
from loaderlint.runtime.observed.data_types import data_as_json
from loaderlint.runtime.probe.plan import BATCH, START
from loaderlint.runtime.probe.stages import COLLATE, GETITEM
from loaderlint.runtime.profiling.costs import first_place
from loaderlint.runtime.profiling.measurement import Profile, WorkerTrial
from loaderlint.runtime.profiling.remedies import Remedy
from loaderlint.runtime.profiling.stages import HotLine
from loaderlint.runtime.profiling.usage import Usage, waiting_over_time
from loaderlint.runtime.profiling.verdict import RankTotal, advice, verdict, worst_rank
from loaderlint.runtime.wording import at, duration, percent, place_as_json, size

FORMAT_VERSION = 1

_MOST_STAGES = 12
_LEAST_STAGE_SHARE = 0.005
_LEAST_LOADER_PART = 0.05
_LEAST_OWN_CODE = 0.2
_MOST_LINES = 5
_LEAST_LINE_SHARE = 0.02
_LONGEST_SOURCE = 80
_MOST_SLICES = 120


def as_json(profile: Profile) -> dict[str, Any]:
    total = worst_rank(profile.usages)
    return {
        "format_version": FORMAT_VERSION,
        "command": profile.command,
        "hardware": profile.hardware._asdict(),
        "ending": profile.recording.ending.name.lower().replace("_", "-"),
        "loaders": [_loader_as_json(profile, usage) for usage in profile.usages],
        "findings": [
            {
                "code": finding.code,
                "name": finding.name,
                **place_as_json(first_place(finding.location)),
                "wait_seconds": seconds and round(seconds, 6),
                "observed": bool(seen),
                "evidence": seen[0].evidence if seen else None,
            }
            for finding, seconds, _, seen in profile.costs
        ],
        "workers": [_trial_as_json(profile, trial) for trial in profile.worker_trials],
        "wait_share": total and round(total.wait_share, 4),
        "data_share": total and round(total.share, 4),
        "advice": [_remedy_as_json(e, total) for e in advice(profile, total)] if total else [],
        "verdict": " ".join(map(str.strip, verdict(profile))),
        "notes": profile.notes,
    }


def _loader_as_json(profile: Profile, usage: Usage) -> dict[str, Any]:
    codes = (each.finding.code for each in profile.costs if usage in each.usages)
    samples_per_second = usage.samples_per_second
    return {
        **place_as_json(usage.loader.place),
        "callers": [place_as_json(each) for each in usage.callers],
        "dataset": usage.loader.parts.dataset,
        "length": usage.loader.parts.length,
        "rank": usage.rank,
        "workers": usage.loader.workers,
        "iterators": usage.count(START),
        "batches": usage.count(BATCH),
        "wait_seconds": round(usage.wait_seconds, 6),
        "wait_share": round(usage.wait_share, 4),
        "first_batch_seconds": round(usage.first_batch_seconds, 6),
        "batches_per_second": round(usage.batches_per_second, 3),
        "samples_per_second": samples_per_second and round(samples_per_second, 3),
        "worker_memory_growth": profile.memory_growth(usage),
        "setup_seconds": round(usage.setup.seconds, 6),
        "builds": len(usage.setup.builds),
        "stages": [
            {"name": name, "kind": kind, "share": round(share, 6), "seconds": round(seconds, 6)}
            for kind, name, seconds, share, _ in usage.stages
        ],
        "lines": [
            {**place_as_json(line.place), "share": round(line.share, 4), "source": _source(line)}
            for line in _slowest(usage)
        ],
        "findings": list(dict.fromkeys(codes)),
        "observed": [
            {"code": fault.code, "evidence": fault.evidence}
            for cost in profile.costs
            for fault in cost.seen
            if fault.loader.timed is usage.loader
        ],
        "data": next((data_as_json(e) for e in profile.observed if e.timed is usage.loader), None),
    }


def _remedy_as_json(remedy: Remedy, total: RankTotal) -> dict[str, Any]:
    return {
        "name": remedy.name,
        "kind": remedy.kind,
        "code": remedy.finding and remedy.finding.code,
        "cause": remedy.cause,
        "remedy": remedy.change,
        "seconds": round(remedy.seconds, 6),
        "most_step_speedup": round(total.gain(remedy.most_saved), 3),
    }


def _trial_as_json(profile: Profile, trial: WorkerTrial) -> dict[str, Any]:
    timing = trial.timing
    return {
        "workers": trial.workers,
        "batches_per_second": timing and round(trial.batches_per_second, 3),
        "wait_share": timing and round(timing.wait_share, 4),
        "first_batch_seconds": timing and round(timing.first_batch, 6),
        "problem": trial.problem or None,
        "best": trial is profile.best_workers,
    }


def blocks(profile: Profile) -> Iterator[Block]:
    yield Line(shlex.join(profile.command), "strong")
    yield Line(str(profile.hardware), "quiet")
    if total := worst_rank(profile.usages):
        yield _loader_table(profile)
        yield from _timelines(profile.usages)
        for usage in _worth_showing(total):
            yield from _breakdown(usage, _label(usage, total.usages))
        if profile.costs:
            yield _cost_table(profile, total)
    if profile.worker_trials:
        headings = ("Workers", "Batches/s", "Waiting", "First batch", "")
        rows = [_trial_row(profile, trial) for trial in profile.worker_trials]
        yield Table("With other numbers of workers", headings, rows)
    yield from map(Line, profile.notes)
    first, *rest = verdict(profile)
    yield Line(first, "strong")
    yield from map(Line, rest)


def _loader_table(profile: Profile) -> Table:
    usages = profile.usages
    columns = {
        "Loader": [_label(usage, usages) for usage in usages],
        "Rank": [str(usage.rank) for usage in usages],
        "Waiting": [f"{percent(u.wait_share)} ({duration(u.wait_seconds)})" for u in usages],
        "First batch": [duration(usage.first_batch_seconds) for usage in usages],
        "Building": [_building(usage) for usage in usages],
        "Iterators": [f"{usage.count(START):,}" for usage in usages],
        "Batches": [f"{usage.count(BATCH):,}" for usage in usages],
        "Throughput": [_throughput(usage) for usage in usages],
        "Workers": [_workers(profile, usage) for usage in usages],
    }
    if not any(usage.rank for usage in usages):
        del columns["Rank"]
    if not any(usage.setup.seconds for usage in usages):
        del columns["Building"]
    return Table("", list(columns), list(zip(*columns.values(), strict=True)))


def _label(usage: Usage, usages: Sequence[Usage]) -> str:
    """Where one line builds several loaders, also the call that tells this one from the others."""
    alike = [e for e in usages if (e.rank, e.loader.place) == (usage.rank, usage.loader.place)]
    others = [each for each in alike if each is not usage]
    if not others:
        return at(usage.loader.place)
    for depth, caller in enumerate(usage.callers):
        if all(each.callers[: depth + 1] != usage.callers[: depth + 1] for each in others):
            where = os.path.basename(at(caller))
            if caller.path == usage.loader.place.path:
                where = f"line {where.partition(':')[2]}".replace("line cell", "cell")
            return f"{at(usage.loader.place)} from {where}"
    length = usage.loader.parts.length
    if length and all(each.loader.parts.length != length for each in others):
        return f"{at(usage.loader.place)}, {length:,} samples"
    number = sum(each.waits[0].start <= usage.waits[0].start for each in alike)
    return f"{at(usage.loader.place)} #{number}"


def _dataset(usage: Usage) -> str:
    parts = usage.loader.parts
    return parts.dataset + ("" if parts.length is None else f", {parts.length:,} samples")


def _building(usage: Usage) -> str:
    seconds, builds = usage.setup.seconds, len(usage.setup.builds)
    how_often = f", {builds:,} builds" if usage.setup.repeated_seconds else ""
    return f"{duration(seconds)}{how_often}" if seconds else "-"


def _throughput(usage: Usage) -> str:
    if samples := usage.samples_per_second:
        return f"{samples:,.0f} samples/s"
    return f"{usage.batches_per_second:,.1f} batches/s"


def _workers(profile: Profile, usage: Usage) -> str:
    growth = profile.memory_growth(usage)
    return str(usage.loader.workers) + (
        f", grew {size(max(growth, 0))}" if growth is not None else ""
    )


def _timelines(usages: list[Usage]) -> Iterator[Timeline]:
    for rank, group in groupby(usages, key=lambda usage: usage.rank):
        own = list(group)
        # A slice shorter than a few steps would be all waiting or all computing.
        slices = min(_MOST_SLICES, 1 + sum(usage.count(BATCH) for usage in own) // 3)
        title = "Waiting and computing over time" + (f", rank {rank}" if usages[-1].rank else "")
        yield Timeline(title, *waiting_over_time(own, slices))


def _worth_showing(total: RankTotal) -> Iterable[Usage]:
    """Of loaders that wait for the same stage of the same class, the one that waits longest."""
    shown: dict[object, Usage] = {}
    for usage in total.usages:
        if usage.stages and usage.wait_seconds >= _LEAST_LOADER_PART * total.wait:
            shown.setdefault((usage.loader.parts.dataset, usage.stages[0].name), usage)
    return shown.values()


def _breakdown(usage: Usage, label: str) -> Iterator[Block]:
    stages = [each for each in usage.stages[:_MOST_STAGES] if each.share >= _LEAST_STAGE_SHARE]
    parts = [Part(each.name, each.kind, each.share, each.seconds) for each in stages]
    yield Breakdown(f"Where the wait for {label} goes ({_dataset(usage)})", parts)
    lines = _slowest(usage)
    own_code = sum(each.share for each in usage.stages if each.kind in (GETITEM, COLLATE))
    if lines and own_code >= _LEAST_OWN_CODE:
        rows = [(percent(line.share), at(line.place), _source(line)) for line in lines]
        yield Table("Lines, by their share of making a batch", ("Share", "Line", ""), rows)


def _slowest(usage: Usage) -> list[HotLine]:
    return [h for h in usage.lines[:_MOST_LINES] if h.share >= _LEAST_LINE_SHARE]


def _source(line: HotLine) -> str:
    return source_line(*line.place).strip()[:_LONGEST_SOURCE]


def _cost_table(profile: Profile, total: RankTotal) -> Table:
    rows = [
        (
            f"{finding.code} {finding.name}",
            place(finding.location),
            f"{duration(seconds)} ({percent(seconds / total.training)})" if seconds else "-",
            seen[0].evidence if seen else "",
        )
        for finding, seconds, _, seen in profile.costs
    ]
    headings = ("Finding", "Where", "Cost", "Observed" if any(row[-1] for row in rows) else "")
    return Table("Findings, by the wait that they cause", headings, rows)


def _trial_row(profile: Profile, trial: WorkerTrial) -> list[str | Line]:
    if not trial.timing:
        return [str(trial.workers), "-", "-", "-", Line(trial.problem, "bad")]
    return [
        str(trial.workers),
        f"{trial.batches_per_second:,.1f}",
        percent(trial.timing.wait_share),
        duration(trial.timing.first_batch),
        Line("best" if trial is profile.best_workers else "", "good"),
    ]
