"""Runs the program once, as it is, and measures what each loader costs it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from loaderlint.engine.session import Session
from loaderlint.report.terminal import counted
from loaderlint.runtime import running
from loaderlint.runtime.hardware import Hardware
from loaderlint.runtime.launcher import Launcher, Output
from loaderlint.runtime.observed.findings import sightings
from loaderlint.runtime.observed.records import Observed, observed_loaders
from loaderlint.runtime.probe.plan import BATCH, Plan
from loaderlint.runtime.processes import written_bytes
from loaderlint.runtime.profiling import costs
from loaderlint.runtime.profiling.costs import Cost
from loaderlint.runtime.profiling.statements import Statements
from loaderlint.runtime.profiling.usage import Usage, usages_in
from loaderlint.runtime.program_files import program_findings
from loaderlint.runtime.ratios import WORTHWHILE
from loaderlint.runtime.recording import Ending, Recording
from loaderlint.runtime.timing import Timing
from loaderlint.runtime.trials import Trials, failure, require_probe
from loaderlint.runtime.wording import at

_FUNCTION_BATCHES = 200
_SURELY_SAMPLED = 0.1
_WORKER_ROUNDS = 3
_BATCHES_PER_WORKER = 10


class WorkerTrial(NamedTuple):
    """How fast the program runs with one number of workers."""

    workers: int
    timing: Timing | None
    batches: int = 0
    problem: str = ""

    @property
    def batches_per_second(self) -> float:
        return self.batches / self.timing.loop if self.timing and self.timing.loop else 0.0


@dataclass
class Profile:
    """All that `profile` found out."""

    command: tuple[str, ...]
    is_function: bool
    hardware: Hardware
    recording: Recording
    usages: list[Usage]
    costs: list[Cost]
    worker_growth: dict[int, int]
    """In bytes, by process id, for the workers that lived to be measured twice."""
    worker_trials: list[WorkerTrial] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    observed: Sequence[Observed] = ()

    def memory_growth(self, usage: Usage) -> int | None:
        """The most that one of the loader's workers grew."""
        pids = self.worker_growth.keys() & usage.loader.worker_pids
        return max((self.worker_growth[pid] for pid in pids), default=None)

    @property
    def best_workers(self) -> WorkerTrial | None:
        """The fewest workers that no other count beats by a worthwhile margin."""
        fastest = max((each.batches_per_second for each in self.worker_trials), default=0)
        good = (t for t in self.worker_trials if t.batches_per_second * WORTHWHILE > fastest)
        return min(good, default=None)


def profile(
    session: Session, launcher: Launcher, *, batches: int | None, deadline: float, output: Output
) -> Profile:
    program = launcher.program
    batches = batches or (_FUNCTION_BATCHES if program.is_function else None)
    plan = Plan(batches=batches, lines=True, device=program.device)
    watch = _MemoryWatch()
    recording = running.run(launcher, plan, deadline=deadline, observe=watch.observe, output=output)
    if recording.is_complete:
        require_probe(recording)
    statements = Statements()
    usages = usages_in(recording, statements)
    findings, notes = program_findings(session, recording.files) if usages else ([], [])
    observed = observed_loaders(recording)
    seen = sightings(session, observed, findings, recording.files)
    executed = dict.fromkeys([*costs.executed(findings, recording, statements), *seen])
    if unseen := sum(each not in executed for each in findings):
        notes.append(f"Not listed: {counted(unseen, 'finding')} in code that was not seen to run.")
    notes += (
        f"The stages of {at(usage.loader.place)} could not be sampled: it is drawn from outside"
        " the main thread, or the program handles SIGALRM itself."
        for usage in usages
        if not usage.stages and usage.wait_seconds > _SURELY_SAMPLED
    )
    return Profile(
        program.typed,
        program.is_function,
        Hardware.of(recording),
        recording,
        usages,
        costs.ranked(costs.cost_of(e, usages, statements, seen.get(e, ())) for e in executed),
        watch.growth,
        notes=notes,
        observed=observed,
    )


class _MemoryWatch:
    """Reading a process's memory map holds it up, so it takes at most 2% of the time."""

    def __init__(self) -> None:
        self.growth: dict[int, int] = {}
        self._first: dict[int, tuple[float, int]] = {}
        self._due = 0.0
        self._gone: set[int] = set()

    def observe(self, recording: Recording, quiet: float) -> bool:
        began = time.monotonic()
        if began < self._due:
            return False
        spent = time.process_time()
        loaders = (loader for trace in recording.traces for loader in trace.loaders)
        # A worker that has made no batch is still starting, and its imports are not growth.
        for pid in {pid for loader in loaders for pid in loader.worker_pids} - self._gone:
            if pid in recording.processes and recording.processes[pid].fetched:
                if now := written_bytes(pid):
                    if self._first.setdefault(pid, (began, now))[0] < began:
                        self.growth[pid] = now - self._first[pid][1]
                else:
                    self._gone.add(pid)
        self._due = began + max(0.1, 50 * (time.process_time() - spent))
        return False


def try_workers(trials: Trials, counts: Sequence[int], batches: int | None) -> list[WorkerTrial]:
    """Give every loader each count in turn, in interleaved runs of the same length."""
    first = trials.first_run(batches)
    # Enough that batches fetched ahead of time do not pass for speed.
    least = max(first.drawn + 1, _BATCHES_PER_WORKER * max(counts))
    timings: dict[int, list[Timing]] = {count: [] for count in counts}
    drawn, problems = {}, {}
    for number in range(_WORKER_ROUNDS):
        for count in reversed(counts) if number % 2 else counts:
            if count in problems:
                continue
            trials.progress(f"Timing num_workers={count}, round {number + 1} of {_WORKER_ROUNDS}")
            recording = trials.run(Plan(batches=batches or least, workers=count))
            if recording.is_complete and (problem := _other_workers(recording, count)):
                problems[count] = problem
            elif recording.is_complete and recording.drawn:
                timings[count].append(Timing.of(recording))
                drawn[count] = recording.drawn
            elif recording.ending is not Ending.TIMED_OUT or not timings[count]:
                last_line = "".join(recording.output.strip().splitlines()[-1:])
                problems[count] = f"{failure(recording)}. {last_line}".strip()
    return [
        WorkerTrial(count, None, problem=problems[count])
        if count in problems
        else WorkerTrial(count, Timing.median(timings[count]), drawn[count])
        for count in counts
    ]


def _other_workers(recording: Recording, count: int) -> str:
    """In words, if some loader was not seen to run with that many workers."""
    for trace in recording.traces:
        for number in sorted({wait.loader for wait in trace.waits if wait.kind == BATCH}):
            loader = trace.loaders[number]
            seen = loader.worker_counts or trace.other_worker_counts or {0}
            if seen != {count}:
                ran = counted(max(seen - {count}), "worker")
                return f"could not be set: the loader at {at(loader.place)} ran with {ran}"
    return ""
