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
# Since the last batch. A server such as TensorBoard is never quite idle.
_LONGEST_LEFTOVER_SECONDS = 600.0
_EXIT_SECONDS = 1.0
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
    weighs: bool = False,
) -> Recording:
    """`deadline` is by `time.monotonic`. After `patience` seconds with no event, it has hung.

    With `weighs`, its memory is measured where it stops.
    """
    recording = Recording()
    began = time.monotonic()
    relay = Relay()
    with relay.relaying():
        launch = launcher.launch(plan, output)
        try:
            interval = _TRIAL_POLL if plan.is_trial else _PROFILE_POLL
            limits = _Limits(deadline, patience, interval)
            recording.ending = _follow(launcher, launch, recording, limits, observe, relay)
            recording.seconds = time.monotonic() - began
            if weighs and recording.ending is Ending.STOPPED:
                drawing = [pid for pid, trace in recording.processes.items() if trace.waits]
                recording.footprint = Footprint.of(drawing)
            if plan.is_trial and recording.ending in (Ending.HUNG, Ending.TIMED_OUT):
                _show_stacks(launcher, recording)
            if not launcher.isolation:
                _await_leftovers(launcher, launch, recording, relay)
            elif recording.ending is Ending.FINISHED and not recording.drawn:
                _note_leftovers(launcher)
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
        relay.aim_at(launch.leader)
        recording.status = launcher.poll(launch)
        if _read(launcher, launch, recording):
            last_event = time.monotonic()
        now = time.monotonic()
        quiet = now - max(last_event, relay.resumed)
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


def _show_stacks(launcher: Launcher, recording: Recording) -> None:
    """The probe answers this signal by printing where the program stands."""
    if hasattr(signal, "SIGUSR2"):
        for pid in launcher.alive()[:4]:
            if pid in recording.processes:
                with contextlib.suppress(OSError):
                    os.kill(pid, signal.SIGUSR2)
                time.sleep(0.05)


def _await_leftovers(
    launcher: Launcher, launch: Launch, recording: Recording, relay: Relay
) -> None:
    """What the user's own run left in the background may be training, saving or uploading."""
    # One request to stop is theirs to answer.
    most_stops = max(len(relay.stops), 1)
    work, has_warned = 0.0, False
    began = last_busy = last_event = time.monotonic()
    while pids := launcher.alive():
        now = time.monotonic()
        if _read(launcher, launch, recording):
            last_event = now
        if work != (work := sum(map(_processor_seconds, pids))):
            last_busy = now
        is_idle = now > max(last_busy, relay.resumed) + _GRACE_SECONDS
        is_endless = now > max(last_event, relay.resumed) + _LONGEST_LEFTOVER_SECONDS
        if is_idle or is_endless or len(relay.stops) > most_stops:
            launcher.warn(f"Ending what the command left in the background: {_names(pids)}.")
            return
        if now > began + _GRACE_SECONDS / 2 and not has_warned:
            has_warned = True
            launcher.warn(
                f"Waiting for what the command left in the background: {_names(pids)}."
                " Ctrl-C twice ends it."
            )
        time.sleep(_PROFILE_POLL)


def _note_leftovers(launcher: Launcher) -> None:
    # A fork server and its like exit just after the program.
    deadline = time.monotonic() + _EXIT_SECONDS
    while (pids := launcher.alive()) and time.monotonic() < deadline:
        time.sleep(_TRIAL_POLL)
    if pids:
        launcher.warn(
            f"The command exited before any batch, and left in the background: {_names(pids)}."
            " If that does the training, end the script with `wait`."
        )


def _names(pids: list[int]) -> str:
    names = set()
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            names.add(psutil.Process(pid).name())
    return ", ".join(sorted(names))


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
