"""`loaderlint profile`."""

import math
import time
from typing import Any

import click

from loaderlint.cli import measuring
from loaderlint.cli.options import comma_separated, settings_options
from loaderlint.engine.errors import UsageError
from loaderlint.runtime.launcher import Output
from loaderlint.runtime.profiling import measurement, report
from loaderlint.runtime.recording import Ending
from loaderlint.runtime.trials import Trials, failure


def _worker_counts(_: click.Context, __: click.Parameter, value: str | None) -> list[int]:
    counts = comma_separated([value or ""])
    if value is not None and not (counts and all(map(str.isdecimal, counts))):
        raise click.BadParameter("give whole numbers with commas between them, as in 0,2,4")
    return sorted(set(map(int, counts)))


@click.command(context_settings=measuring.COMMAND_SETTINGS)
@settings_options
@click.option(
    "--max-batches", type=click.IntRange(1), metavar="N", help="Stop after this many batches."
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=math.inf,
    metavar="SECONDS",
    help="Stop after this long, and report what was seen.",
)
@click.option(
    "--try-workers",
    callback=_worker_counts,
    metavar="COUNTS",
    help="Also time short runs with each of these num_workers, as in 0,2,4.",
)
@measuring.program_options
def profile(
    max_batches: int | None,
    timeout: float,
    try_workers: list[int],
    output_format: str | None,
    html: str | None,
    **given: Any,
) -> None:
    """Show how long your program waits for each loader, and why. Ctrl-C stops it and reports.

    The run keeps its outputs, unless --max-batches, --timeout or --try-workers is given.

    \b
    loaderlint profile -- python train.py --epochs 3
    loaderlint profile --max-batches 200 --try-workers 0,2,4 train.py
    loaderlint profile pkg.data:make_dataset
    """
    program = measuring.take_program(given)
    policy = measuring.take_policy(given)
    is_cut_short = max_batches or math.isfinite(timeout) or program.is_function
    is_own_run = not (is_cut_short or try_workers)
    if is_own_run and policy.wanted:
        raise UsageError("--protection is for runs with --max-batches, --timeout or --try-workers")
    session = measuring.checked_session(given, html)
    deadline = time.monotonic() + timeout
    what = "several times" if try_workers else "and stops it early"
    with measuring.launching(program, None if is_own_run else policy, what) as launcher:
        output: Output = "stderr" if output_format == "json" else "inherited"
        result = measurement.profile(
            session, launcher, batches=max_batches, deadline=deadline, output=output
        )
        if try_workers and result.usages and result.recording.is_complete:
            with measuring.showing_progress() as progress:
                trials = Trials(launcher, deadline - time.monotonic(), progress)
                result.worker_trials = measurement.try_workers(trials, try_workers, max_batches)
    recording = result.recording
    errors = []
    if recording.ending is Ending.CRASHED:
        errors.append(measuring.with_advice(f"the program {failure(recording)}", launcher))
    elif recording.ending is Ending.TIMED_OUT and not result.usages:
        errors.append(f"the program {failure(recording)}")
    if result.usages or recording.is_complete:
        data, blocks = measuring.with_protection(
            launcher.protection, report.as_json(result), report.blocks(result)
        )
        if output_format != "json":
            click.echo()
        measuring.print_report(output_format, data, blocks)
        errors += measuring.write_page(html, "loaderlint profile", blocks)
    measuring.finish(errors, 130 if recording.ending is Ending.INTERRUPTED else 0)
