"""`loaderlint validate`."""

from typing import Any

import click

from loaderlint.cli import measuring
from loaderlint.cli.options import settings_options
from loaderlint.runtime.signals import uninterrupted
from loaderlint.runtime.trials import Trials
from loaderlint.runtime.validation import fixes, report


@click.command(context_settings=measuring.COMMAND_SETTINGS)
@click.option("--apply", is_flag=True, help="Write the fixes that are recommended.")
@settings_options
@click.option(
    "--max-batches",
    type=click.IntRange(1),
    metavar="N",
    help="The batches in each timed run (default: about a second's worth, more to reach a fix).",
)
@click.option(
    "--timeout",
    type=click.FloatRange(0, min_open=True),
    default=900,
    metavar="SECONDS",
    help="The most time for all the runs together (default: 900).",
)
@measuring.program_options
def validate(
    apply: bool,
    max_batches: int | None,
    timeout: float,
    output_format: str | None,
    html: str | None,
    **given: Any,
) -> None:
    """Measure each fix on your own program: the same data, and how much faster.

    \b
    loaderlint validate -- python train.py --epochs 3
    loaderlint validate -- torchrun --nproc-per-node 2 train.py
    loaderlint validate train.py
    loaderlint validate pkg.data:make_dataset
    """
    program = measuring.take_program(given)
    policy = measuring.take_policy(given)
    session = measuring.checked_session(given, html)
    with (
        measuring.launching(program, policy, "several times, and stops each run early") as launcher,
        measuring.showing_progress() as progress,
    ):
        result = fixes.validate(session, Trials(launcher, timeout, progress), max_batches)
    # Fixes that were measured together are written together, and reported.
    with uninterrupted():
        errors = fixes.apply_recommended(session, result) if apply else []
    if output_format == "json":
        measuring.relay(result.output)
    data, blocks = measuring.with_protection(
        launcher.protection, report.as_json(result), report.blocks(result)
    )
    measuring.print_report(output_format, data, blocks)
    errors += measuring.write_page(html, "loaderlint validate", blocks)
    measuring.finish(errors, int(result.has_harmful_fix))
