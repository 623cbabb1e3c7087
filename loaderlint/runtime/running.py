"""Follows one run from its start until none of its processes is left."""

import contextlib
import math
import os
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

import psutil

from loaderlint.runtime.launcher import Launch, Launcher, Output
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.processes import Footprint
from loaderlint.runtime.recording import Ending, Recording
from loaderlint.runtime.signals import Relay

_TRIAL_POLL, _PROFILE_POLL = 0.02, 0.1
_OUTPUT_KEPT = 16_000
# A rank that has stopped leaves the others waiting for it, if they draw fewer batches a step.
_STRAGGLER_SECONDS = 10.0
_GRACE_SECONDS = 10.0
_LONGEST_LEFTOVER_SECONDS = 600.0
_RECENT_WORKERS = 256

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
    relay = Relay()
    with relay.relaying():
        launch = launcher.launch(plan, output)
        relay.leader = lambda: launch.leader
        try:
            interval = _TRIAL_POLL if plan.is_trial else _PROFILE_POLL
            limits = _Limits(deadline, patience, interval)
            recording.ending = _follow(launcher, launch, recording, limits, observe, relay)
            recording.seconds = time.monotonic() - began
            if plan.is_trial and recording.ending in (Ending.HUNG, Ending.TIMED_OUT):
                _show_stacks(launcher, recording)
            if not launcher.isolation:
                _await_leftovers(launcher, relay)
            _read_last(launcher, launch, recording)
        finally:
            launcher.end(launch)
    if relay.stops:
        recording.ending = Ending.INTERRUPTED
    return recording


class _Limits(NamedTuple):
    deadline: float
    patience: float
    interval: float


def _follow(
    launcher: Launcher,
    launch: Launch,
    recording: Recording,
    limits: _Limits,
    observe: Observer,
    relay: Relay,
) -> Ending:
    last_event = time.monotonic()
    while True:
        recording.status = launcher.poll(launch)
        if _read(launcher, launch, recording):
            last_event = time.monotonic()
        _measure_paused(launch, recording)
        now = time.monotonic()
        quiet = now - last_event
        if recording.status is not None:
            return Ending.CRASHED if recording.status else Ending.FINISHED
        if _has_halted(recording, quiet) or observe(recording, quiet):
            return Ending.STOPPED
        if now > limits.deadline:
            return Ending.TIMED_OUT
        if quiet > limits.patience:
            return Ending.HUNG
        # The user's own run takes as long as it needs to save its work.
        if launcher.isolation:
            launcher.scratch.require_room()
            if relay.stops and (relay.stops[1:] or now > relay.stops[0] + _GRACE_SECONDS):
                return Ending.INTERRUPTED
        time.sleep(limits.interval)


def _read(launcher: Launcher, launch: Launch, recording: Recording) -> bool:
    if has_news := recording.read(launch.folder):
        loaders = (loader for trace in recording.processes.values() for loader in trace.loaders)
        workers = (pid for loader in loaders for pid in loader.worker_pids[-_RECENT_WORKERS:])
        launcher.adopt(launch, recording.processes, workers)
        if recording.drawn:
            launcher.note_first_batch()
    return has_news


def _has_halted(recording: Recording, quiet: float) -> bool:
    halted = sum(trace.is_halted for trace in recording.processes.values())
    return halted >= recording.ranks or (halted > 0 and quiet > _STRAGGLER_SECONDS)


def _measure_paused(launch: Launch, recording: Recording) -> None:
    paused = [name for name in os.listdir(launch.folder) if name.endswith(".paused")]
    if paused:
        drawing = [pid for pid, trace in recording.processes.items() if trace.waits]
        recording.footprint = Footprint(*map(max, recording.footprint, Footprint.of(drawing)))
    for name in paused:
        # On Windows the probe may still have it open. The next poll will find it again.
        with contextlib.suppress(PermissionError):
            os.unlink(os.path.join(launch.folder, name))


def _show_stacks(launcher: Launcher, recording: Recording) -> None:
    """The probe answers this signal by printing where the program stands."""
    if hasattr(signal, "SIGUSR2"):
        for pid in launcher.alive()[:4]:
            if pid in recording.processes:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGUSR2)
                time.sleep(0.05)


def _await_leftovers(launcher: Launcher, relay: Relay) -> None:
    """What the user's own run left in the background may be saving or uploading its results."""
    stops, began = len(relay.stops), time.monotonic()
    work, last_busy = 0.0, began
    while (pids := launcher.alive()) and len(relay.stops) == stops:
        now = time.monotonic()
        if work != (work := sum(map(_processor_seconds, pids))):
            last_busy = now
        if now > min(last_busy + _GRACE_SECONDS, began + _LONGEST_LEFTOVER_SECONDS):
            return
        time.sleep(_PROFILE_POLL)


def _processor_seconds(pid: int) -> float:
    try:
        return sum(psutil.Process(pid).cpu_times()[:2])
    except psutil.Error:
        return 0.0


def _read_last(launcher: Launcher, launch: Launch, recording: Recording) -> None:
    """Read before the end: processes that are being killed have nothing useful to say."""
    with contextlib.suppress(FileNotFoundError), open(launch.output_path, "rb") as file:
        # More than is kept, so that no secret is cut in two before it is hidden.
        file.seek(max(0, file.seek(0, os.SEEK_END) - 2 * _OUTPUT_KEPT))
        output = file.read().decode(errors="replace")
        if launcher.isolation:
            output = output.replace(launcher.isolation.mirror, "")
        recording.output = launcher.program.secrets.hide(output)[-_OUTPUT_KEPT:]
    _read(launcher, launch, recording)
