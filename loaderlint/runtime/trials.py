"""Runs versions of one program under the same conditions, and times them against each other."""

import math
import time
from collections.abc import Callable, Hashable, Mapping
from dataclasses import replace
from typing import TypeVar

from loaderlint.engine.errors import UsageError
from loaderlint.report.terminal import counted
from loaderlint.runtime import running
from loaderlint.runtime.launcher import Launcher
from loaderlint.runtime.probe.plan import BATCH, Plan
from loaderlint.runtime.ratios import LEAST_PAIRS, MOST_PAIRS
from loaderlint.runtime.recording import Ending, Recording
from loaderlint.runtime.timing import WEIGHINGS, Duel

Progress = Callable[[str], None]
Version = TypeVar("Version", bound=Hashable)

MOST_BATCHES = 1000
# The first run ends at any of these: so many batches, over at least so many seconds.
_ENOUGH = ((20, 0.75), (5, 5.0), (2, 30.0))
# A run that is slow to start is timed for longer, as fewer such runs are then needed.
_SHARE_OF_START, _LONGEST_FOR_START = 0.2, 4.0
# Or when it has drawn nothing for this long. The first steps get longer, as they may compile.
_IDLE_SECONDS, _FIRST_IDLE_SECONDS = 15.0, 120.0
_LEAST_PATIENCE = 30.0


class ProgramError(UsageError):
    """The program as written cannot run."""

    def __init__(
        self, recording: Recording, when: str = "before any change was made to it"
    ) -> None:
        message = f"the program {failure(recording)}, {when}"
        if recording.is_complete:
            message += ". Its first run did: does it resume from what that run left behind?"
        super().__init__(message)
        self.recording = recording
        self.output = recording.output


def failure(recording: Recording) -> str:
    if recording.is_complete:
        return "drew no batch"
    if recording.ending is Ending.CRASHED:
        status = recording.status or 0
        if recording.missing_module and not recording.drawn:
            python, module = recording.missing_module
            return (
                f"exited with status {status} ({python} has no module `{module}`: if that is the"
                " wrong interpreter, name the right one with --python)"
            )
        return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
    drawn = f"after {recording.seconds:.0f} s and {recording.drawn} batches"
    return f"hung {drawn}" if recording.ending is Ending.HUNG else f"reached --timeout {drawn}"


def require_probe(recording: Recording) -> None:
    if not recording.processes:
        raise UsageError(
            "the command started no Python that could be observed: it must be 3.9 or newer,"
            " keep PYTHONPATH, and run without -E, -I and -S. To use another, name it with --python"
        )


class Trials:
    """The runs of one measurement, which share a time limit and a process to fork from."""

    def __init__(self, launcher: Launcher, timeout: float, progress: Progress) -> None:
        self.launcher = launcher
        self.progress = progress
        self.runs = 0
        self.timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._patience = math.inf
        self._libraries: set[str] = set()
        self._reserve = self._tour_seconds = self._timing_seconds = 0.0
        self._is_one_process = True

    @property
    def is_out_of_time(self) -> bool:
        return time.monotonic() > self._deadline

    def first_run(
        self, batches: int | None, plan: Plan | None = None, observe: running.Observer | None = None
    ) -> Recording:
        """The program as written, in a fresh process. It shows how long a run needs to be."""
        self.progress("Running the program as written")
        if not self.runs:
            self.launcher.prepare_forking()
        if not (observe or batches):
            observe = has_shown_enough
        recording = self.introduce(
            replace(plan or Plan(), batches=batches or MOST_BATCHES), observe
        )
        if not recording.is_complete:
            raise ProgramError(recording)
        require_probe(recording)
        return recording

    def introduce(
        self, plan: Plan, observe: running.Observer | None = None, *, is_fresh: bool = True
    ) -> Recording:
        """A version's first run. Only a fresh one shows whether the others can be forked."""
        if is_fresh:
            self.launcher.pause_forking()
        recording = self.run(
            plan, observe=observe or (lambda *_: False), least_patience=_FIRST_IDLE_SECONDS
        )
        self._libraries |= recording.libraries
        if recording.configures_libraries or (recording.is_complete and not recording.drawn):
            self.launcher.stop_forking()
        else:
            self.launcher.begin_forking(self._libraries)
        if recording.is_complete:
            has_workers = any(each.workers for trace in recording.traces for each in trace.loaders)
            self._is_one_process &= len(recording.processes) == 1 and not has_workers
            self._reserve = max(self._reserve, 3 * recording.seconds)
            # A hang should be called one while there is time left for the other fixes.
            left = self._deadline - time.monotonic()
            self._patience = max(self._reserve, min(_LEAST_PATIENCE, left / 3))
        return recording

    def reserve(self, seconds: float) -> None:
        """Timing must leave this long as well, for comparing the recommended fixes together."""
        self._tour_seconds = max(self._tour_seconds, seconds)

    def run_original(
        self, plan: Plan, observe: running.Observer = lambda recording, quiet: False
    ) -> Recording:
        """The program as written, again. Running out of time is left to the caller."""
        recording = self.run(plan, observe=observe)
        if _has_failed(recording) and self.launcher.is_forking:
            self.launcher.stop_forking()
            recording = self.run(plan, observe=observe)
        if _has_failed(recording):
            raise ProgramError(recording)
        return recording

    def run(
        self,
        plan: Plan,
        *,
        observe: running.Observer = lambda recording, quiet: False,
        least_patience: float = 0.0,
        weighs: bool = False,
    ) -> Recording:
        if self.is_out_of_time:
            return Recording(Ending.TIMED_OUT)
        self.runs += 1
        recording = running.run(
            self.launcher,
            replace(plan, is_trial=True, device=self.launcher.program.device),
            deadline=self._deadline,
            patience=max(self._patience, least_patience),
            observe=observe,
            weighs=weighs,
        )
        if recording.ending is Ending.INTERRUPTED:
            raise KeyboardInterrupt
        return recording

    def time(
        self, plans: Mapping[Version, Plan], duels: Mapping[tuple[Version, Version], Duel]
    ) -> dict[Version, Recording]:
        """Fill the duels, a round at a time, until each is clear. Returns the runs that failed.

        Every other round runs in reverse, so that a drifting machine favours neither side. Any duel
        whose two versions run in a round gets that pair, also one that asks for none.
        """
        failed: dict[Version, Recording] = {}
        began, earlier = time.monotonic(), self._timing_seconds
        for number in range(MOST_PAIRS):
            spent = time.monotonic() - began
            self._timing_seconds = earlier + spent
            unclear = {
                sides: duel
                for sides, duel in duels.items()
                if duel.wants_more(earlier + spent) and failed.keys().isdisjoint(sides)
            }
            # The last of the time is for running the recommended fixes together.
            left = self._deadline - time.monotonic() - spent / max(number, 1)
            if not unclear or (number >= LEAST_PAIRS and left < self._reserve + self._tour_seconds):
                break
            self.progress(f"Timing {counted(len(unclear), 'comparison')}, round {number + 1}")
            versions = list(dict.fromkeys(side for sides in unclear for side in sides))
            runs = {}
            for version in reversed(versions) if number % 2 else versions:
                # Where the program has other processes, losing the core to them is its own cost.
                plan = replace(plans[version], own_time=self._is_one_process)
                recording = self.run(plan, weighs=number < WEIGHINGS)
                if recording.ending is Ending.TIMED_OUT:
                    return failed
                if _has_failed(recording):
                    failed[version] = recording
                else:
                    runs[version] = recording
            for (before, after), duel in duels.items():
                if before in runs and after in runs:
                    duel.add(runs[before], runs[after])
        return failed


def _has_failed(recording: Recording) -> bool:
    return (
        not recording.drawn if recording.is_complete else recording.ending is not Ending.TIMED_OUT
    )


def has_shown_enough(recording: Recording, quiet: float) -> bool:
    """Whether a run has gone on for long enough to be timed."""
    traces = recording.traces
    if not recording.drawn or len(traces) < recording.ranks:
        return False
    slowest = min(traces, key=lambda trace: trace.drawn)
    ends = [wait.end for wait in slowest.waits if wait.kind == BATCH]
    # The first step is left out, as it may be all imports and compilation.
    seconds = ends[-1] - ends[1] if ends[1:] else 0.0
    is_long = any(len(ends) >= batches and seconds >= least for batches, least in _ENOUGH)
    is_long &= seconds >= min(_SHARE_OF_START * slowest.waits[0].start, _LONGEST_FOR_START)
    return is_long or quiet > (_IDLE_SECONDS if ends[2:] else _FIRST_IDLE_SECONDS)
