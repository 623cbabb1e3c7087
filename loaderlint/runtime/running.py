"""Follows one run from its start until none of its processes is left."""

import contextlib
import math
import os
import shutil
import signal
import time
from collections.abc import Callable

from loaderlint.runtime.launcher import Launch, Launcher, Output
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.processes import Footprint
from loaderlint.runtime.recording import Ending, Recording

_TRIAL_POLL, _PROFILE_POLL = 0.02, 0.1
_OUTPUT_KEPT = 16_000
# A rank that has stopped leaves the others waiting for it, if they draw fewer batches a step.
_STRAGGLER_SECONDS = 10.0

Observer = Callable[[Recording, float], bool]
"""Given the recording so far and the seconds since its last event, says whether that is enough."""


def run(
    launcher: Launcher,
    plan: Plan,
    *,
    deadline: float = math.inf,
    patience: float = math.inf,
    observe: Observer = lambda recording, quiet: False,
    output: Output = "captured",
) -> Recording:
    """`deadline` is by `time.monotonic`. After `patience` seconds with no event, it has hung."""
    recording = Recording()
    began = time.monotonic()
    launch = launcher.launch(plan, output)
    try:
        interval = _TRIAL_POLL if plan.is_trial else _PROFILE_POLL
        recording.ending = _follow(launch, recording, deadline, patience, observe, interval)
        if plan.is_trial and recording.ending in (Ending.HUNG, Ending.TIMED_OUT):
            _show_stacks(launch, recording)
    except KeyboardInterrupt:
        recording.ending = Ending.INTERRUPTED
    finally:
        recording.seconds = time.monotonic() - began
        _end(launch, recording)
    return recording


def _follow(
    launch: Launch,
    recording: Recording,
    deadline: float,
    patience: float,
    observe: Observer,
    interval: float,
) -> Ending:
    last_event = time.monotonic()
    while True:
        recording.status = launch.poll()
        if recording.read(launch.folder):
            last_event = time.monotonic()
        launch.family.adopt(recording.processes)
        _measure_paused(launch, recording)
        now = time.monotonic()
        quiet = now - last_event
        if recording.status is not None:
            return Ending.CRASHED if recording.status else Ending.FINISHED
        if _has_halted(recording, quiet) or observe(recording, quiet):
            return Ending.STOPPED
        if now > deadline:
            return Ending.TIMED_OUT
        if quiet > patience:
            return Ending.HUNG
        time.sleep(interval)


def _has_halted(recording: Recording, quiet: float) -> bool:
    halted = sum(trace.is_halted for trace in recording.processes.values())
    return halted >= recording.ranks or (halted > 0 and quiet > _STRAGGLER_SECONDS)


def _measure_paused(launch: Launch, recording: Recording) -> None:
    paused = [name for name in os.listdir(launch.folder) if name.endswith(".paused")]
    if paused:
        drawing = [pid for pid, trace in recording.processes.items() if trace.waits]
        recording.footprint = Footprint(*map(max, recording.footprint, Footprint.of(drawing)))
    for name in paused:
        os.unlink(os.path.join(launch.folder, name))


def _show_stacks(launch: Launch, recording: Recording) -> None:
    """The probe answers this signal by printing where the program stands."""
    if hasattr(signal, "SIGUSR2"):
        for process in launch.family.alive()[:4]:
            if process.pid in recording.processes:
                with contextlib.suppress(OSError):
                    os.kill(process.pid, signal.SIGUSR2)
                time.sleep(0.05)


def _end(launch: Launch, recording: Recording) -> None:
    # Read first: processes that are being killed have nothing useful to say.
    with contextlib.suppress(FileNotFoundError), open(launch.output_path, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _OUTPUT_KEPT))
        recording.output = file.read().decode(errors="replace")
    recording.read(launch.folder)
    launch.family.adopt(recording.processes)
    launch.family.end()
    if recording.ending is not Ending.INTERRUPTED and recording.processes:
        # Once there is a status the process has been reaped, and the next run has the machine.
        deadline = time.monotonic() + 2
        while launch.poll() is None and time.monotonic() < deadline:
            time.sleep(0.005)
    shutil.rmtree(launch.folder, ignore_errors=True)
