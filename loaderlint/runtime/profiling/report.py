"""A profile as JSON, and as blocks for people."""

import shlex
from collections.abc import Iterator
from itertools import groupby
from typing import Any

from loaderlint.report.terminal import place
from loaderlint.runtime.layout import Block, Line, Table, Timeline
from loaderlint.runtime.notebook_rows import running_rows, source_line
from loaderlint.runtime.probe.plan import BATCH, START
from loaderlint.runtime.profiling import costs
from loaderlint.runtime.profiling.costs import HotLine
from loaderlint.runtime.profiling.measurement import Profile, WorkerTrial
from loaderlint.runtime.profiling.usage import Usage, waiting_over_time
from loaderlint.runtime.profiling.verdict import RankTotal, verdict, worst_rank
from loaderlint.runtime.recording import Place
from loaderlint.runtime.wording import at, duration, percent, place_as_json, size

FORMAT_VERSION = 1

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
                **place_as_json(Place(finding.location.path, running_rows(finding.location)[0])),
                "wait_seconds": seconds and round(seconds, 6),
            }
            for finding, seconds in profile.costs
        ],
        "workers": [_trial_as_json(profile, trial) for trial in profile.worker_trials],
        "wait_share": total and round(total.share, 4),
        "verdict": " ".join(verdict(profile)),
        "notes": profile.notes,
    }


def _loader_as_json(profile: Profile, usage: Usage) -> dict[str, Any]:
    codes = (each.finding.code for each in profile.costs if costs.concerns(each.finding, usage))
    samples_per_second = usage.samples_per_second
    return {
        **place_as_json(usage.loader.place),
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
        "lines": [
            {**place_as_json(line.place), "share": round(line.share, 4), "source": _source(line)}
            for line in _slowest(usage)
            if line.place
        ],
        "findings": list(dict.fromkeys(codes)),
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
        yield from _line_tables([usage for usage in profile.usages if usage.rank == total.rank])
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
        "Loader": [at(usage.loader.place) for usage in usages],
        "Rank": [str(usage.rank) for usage in usages],
        "Waiting": [f"{percent(u.wait_share)} ({duration(u.wait_seconds)})" for u in usages],
        "First batch": [duration(usage.first_batch_seconds) for usage in usages],
        "Iterators": [f"{usage.count(START):,}" for usage in usages],
        "Batches": [f"{usage.count(BATCH):,}" for usage in usages],
        "Throughput": [_throughput(usage) for usage in usages],
        "Workers": [_workers(profile, usage) for usage in usages],
    }
    if not any(usage.rank for usage in usages):
        del columns["Rank"]
    return Table("", list(columns), list(zip(*columns.values(), strict=True)))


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


def _line_tables(usages: list[Usage]) -> Iterator[Table]:
    for usage in usages:
        lines = _slowest(usage)
        if any(line.place for line in lines):
            rows = [(percent(e.share), at(e.place) if e.place else "", _source(e)) for e in lines]
            title = f"Where the batches of {at(usage.loader.place)} are made"
            yield Table(title, ("Time", "Line", ""), rows)


def _slowest(usage: Usage) -> list[HotLine]:
    return [h for h in costs.hot_lines(usage)[:_MOST_LINES] if h.share >= _LEAST_LINE_SHARE]


def _source(line: HotLine) -> str:
    if not line.place:
        return "(in libraries: sampling, fetching and collating)"
    return source_line(*line.place).strip()[:_LONGEST_SOURCE]


def _cost_table(profile: Profile, total: RankTotal) -> Table:
    rows = [
        (
            f"{finding.code} {finding.name}",
            place(finding.location),
            "-" if seconds is None else f"{duration(seconds)} ({percent(seconds / total.loop)})",
        )
        for finding, seconds in profile.costs
    ]
    return Table("Findings, by the wait that they cause", ("Finding", "Where", "Cost"), rows)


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
