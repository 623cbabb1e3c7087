"""`loaderlint validate`."""

import contextlib
import os
from typing import Any

import click

from loaderlint.cli import measuring
from loaderlint.cli.options import settings_options
from loaderlint.engine.errors import UsageError
from loaderlint.runtime.hardware import Hardware
from loaderlint.runtime.layout import Block
from loaderlint.runtime.markdown import render_markdown
from loaderlint.runtime.recording import Recording
from loaderlint.runtime.signals import uninterrupted
from loaderlint.runtime.trials import Trials
from loaderlint.runtime.validation import fixes, report
from loaderlint.runtime.validation.change import Change, against_of
from loaderlint.runtime.validation.results import Validation
from loaderlint.runtime.validation.revision import Revision

_TITLE = "loaderlint validate"


@click.command(context_settings=measuring.COMMAND_SETTINGS)
@click.option("--apply", is_flag=True, help="Write the fixes that are recommended.")
@click.option(
    "--against", metavar="REV", help="Measure the working tree against a git revision, not fixes."
)
@click.option(
    "--tolerance",
    type=click.FloatRange(0),
    default=0.0,
    metavar="X",
    help="With --against: accept rounding of up to X, relative to a value or to 1 (default: none).",
)
@click.option(
    "--allow-resampling",
    is_flag=True,
    help="With --against: accept the same samples in another order or draw.",
)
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
    against: str | None,
    tolerance: float,
    allow_resampling: bool,
    max_batches: int | None,
    timeout: float,
    output_format: str | None,
    html: str | None,
    **given: Any,
) -> None:
    """Measure each fix, or your own change, on your program: the same data, and how much faster.

    \b
    loaderlint validate -- python train.py --epochs 3
    loaderlint validate --against HEAD -- python train.py
    loaderlint validate -- torchrun --nproc-per-node 2 train.py
    loaderlint validate train.py
    loaderlint validate pkg.data:make_dataset
    """
    program = measuring.take_program(given)
    policy = measuring.take_policy(given)
    session = measuring.checked_session(given, html)
    revision = _revision(against, apply, tolerance, allow_resampling)
    policy = policy._replace(root=revision.root if revision else "")
    protection = None
    if revision and not revision.paths:
        result = Validation(program.typed, Hardware.of(Recording()), against=against_of(revision))
        result.notes += [f"There is no change to measure: the working tree is {revision.name}."]
    else:
        what = "several times, and stops each run early"
        with (
            measuring.launching(program, policy, what) as launcher,
            measuring.showing_progress() as progress,
        ):
            trials, protection = Trials(launcher, timeout, progress), launcher.protection
            if revision:
                result = Change(
                    revision,
                    trials,
                    batches=max_batches,
                    tolerance=tolerance,
                    may_resample=allow_resampling,
                ).validate()
            else:
                result = fixes.validate(session, trials, max_batches)
    # Fixes that were measured together are written together, and reported.
    with uninterrupted():
        errors = fixes.apply_recommended(session, result) if apply else []
    if output_format == "json":
        measuring.relay(result.output)
    data, blocks = measuring.with_protection(
        protection, report.as_json(result), report.blocks(result)
    )
    measuring.print_report(output_format, data, blocks)
    if revision and output_format != "markdown":
        _add_to_job_summary(blocks)
    errors += measuring.write_page(html, _TITLE, blocks)
    measuring.finish(errors, int(result.has_harm))


def _revision(name: str | None, apply: bool, tolerance: float, resamples: bool) -> Revision | None:
    if name is None:
        if tolerance or resamples:
            raise UsageError("--tolerance and --allow-resampling need --against")
        return None
    if apply:
        raise UsageError("--against writes nothing, so it cannot go with --apply")
    if os.name != "posix":
        raise UsageError("--against needs Linux or macOS")
    return Revision.find(name)


def _add_to_job_summary(blocks: list[Block]) -> None:
    """GitHub Actions shows that file on the run's page."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        with contextlib.suppress(OSError), open(path, "a", encoding="utf-8") as file:
            file.write(f"\n{render_markdown(_TITLE, blocks)}")
