"""Ratios and verdicts, on recorded and simulated timings."""

import math
import random

import pytest

from loaderlint.runtime.probe.plan import BATCH, END, START
from loaderlint.runtime.ratios import MOST_PAIRS, Change, ratio_of
from loaderlint.runtime.recording import Recording, Trace, Wait
from loaderlint.runtime.timing import Duel, Timing

# The waits of one unchanged program, run after run, on a busy machine.
RECORDED = (
    *(0.263, 0.287, 0.389, 0.316, 0.330, 0.336, 0.515, 0.542, 0.471, 0.315, 0.439, 0.310),
    *(0.306, 0.277, 0.319, 0.413, 0.356, 0.327, 0.499, 0.360, 0.321, 0.364, 0.359, 0.349),
)


def test_the_interval_is_students_on_logarithms():
    ratio = ratio_of([(math.exp(log), 1) for log in (1.0, 1.1, 1.2, 1.3, 1.4)])
    margin = 4.604 * math.sqrt(0.025 / 5)
    expected = [math.exp(1.2 + sign * margin) for sign in (0, -1, 1)]
    assert list(ratio) == pytest.approx(expected, rel=1e-3)


def test_two_pairs_are_not_enough():
    assert ratio_of([(100, 1), (100, 1)]) is None


def test_one_disturbed_run_does_not_hide_a_gain():
    pairs = [(1.5 + n / 100, 1) for n in range(7)] + [(1.5, 30)]
    assert ratio_of(pairs).change is Change.FASTER


@pytest.mark.parametrize(
    ("factor", "change"), [(1, Change.UNCLEAR), (1.5, Change.FASTER), (0.5, Change.SLOWER)]
)
def test_recorded_timings(factor, change):
    pairs = [(old * factor, new) for old, new in zip(RECORDED[::2], RECORDED[1::2], strict=True)]
    assert ratio_of(pairs).change is change


def decide(generator, factor):
    """As `validate` does, looking after every pair. A run in twenty is badly disturbed."""

    def timing(scale):
        wait = scale * generator.lognormvariate(0, 0.15) * (3 if generator.random() < 0.05 else 1)
        return Timing(0.1, 0.01, wait, wait + 1)

    duel = Duel()
    while len(duel.pairs) < MOST_PAIRS and duel.wants_more(len(duel.pairs)):
        duel.pairs.append((timing(factor), timing(1)))
    return duel.change


def test_stopping_early_keeps_the_error_rates():
    generator = random.Random(0)
    assert sum(decide(generator, 1) is Change.FASTER for _ in range(300)) <= 6
    assert sum(decide(generator, 1.5) is Change.FASTER for _ in range(100)) >= 90


@pytest.mark.parametrize(
    ("after", "change"),
    [
        pytest.param(Timing(1, 0, 0.005, 9.905), Change.FASTER, id="much of a small wait"),
        pytest.param(Timing(1, 0, 0.2, 10.1), Change.NONE, id="a cost nobody would notice"),
        pytest.param(Timing(1, 0, 1.0, 10.9), Change.SLOWER, id="a longer wait"),
        pytest.param(Timing(1, 0, 0.05, 20), Change.SLOWER, id="work moved into the step"),
        pytest.param(Timing(1, 0, 0.1, 5), Change.FASTER, id="a shorter step"),
        pytest.param(Timing(0.2, 0, 0.1, 10), Change.FASTER, id="a quicker start"),
        pytest.param(Timing(0.2, 0.8, 0.1, 10), Change.NONE, id="work put off to the first batch"),
    ],
)
def test_what_counts_as_a_change(after, change):
    assert Duel([(Timing(1, 0, 0.1, 10), after)] * 5).change is change


def test_start_up_is_kept_apart_and_the_slowest_rank_counts():
    def trace(wait):
        waits = [Wait(0, START, 2, 3), Wait(0, BATCH, 3, 8)]
        waits += [Wait(0, BATCH, now, now + wait) for now in (20, 24, 28)]
        return Trace(waits=[*waits, Wait(0, END, 32, 32)])

    recording = Recording(processes={1: trace(1), 2: trace(2)})
    assert Timing.of(recording) == Timing(construction=2, first_batch=6, wait=6, loop=12)


def test_a_loader_with_one_batch_is_all_steady_state():
    trace = Trace(waits=[Wait(0, START, 1, 2), Wait(0, BATCH, 2, 5)])
    assert Timing.of(Recording(processes={1: trace})) == Timing(1, 0, 4, 4)
