"""How often `validate` is wrong. Exits 1 if a target is missed.

python benchmarks/validate_accuracy.py [false-gains] [real-gains] [examples]
"""

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from loaderlint.runtime.hardware import Hardware
from loaderlint.runtime.launcher import Launcher
from loaderlint.runtime.probe.plan import Plan
from loaderlint.runtime.program import parse_program
from loaderlint.runtime.ratios import Change
from loaderlint.runtime.recording import Recording
from loaderlint.runtime.timing import Duel
from loaderlint.runtime.trials import Trials

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

Results = Iterator[tuple[str, bool]]

# Each sample costs {passes} passes of the same work, so 3 against 2 is a real 1.5x.
WORKLOAD = """
import torch
from torch.utils.data import DataLoader, Dataset

class Signals(Dataset):
    def __len__(self):
        return 32 * 40

    def __getitem__(self, index):
        for _ in range({passes}):
            total = sum(step * index % 7 for step in range(2000))
        return total

torch.set_num_threads(1)
weights = torch.randn(128, 128)
for batch in DataLoader(Signals(), batch_size=32):
    weights @ weights
"""


def duels(folder: Path, before: int, after: int, count: int) -> list[Duel]:
    """Each is timed and decided by the code that `validate` uses for a fix."""
    path = folder / "workload.py"
    path.write_text(WORKLOAD.format(passes=before))
    with Launcher(parse_program([str(path)])) as launcher:
        trials = Trials(launcher, math.inf, lambda message: None)
        batches = trials.first_run(None).drawn
        patched = {str(path.resolve()): WORKLOAD.format(passes=after)}
        plans = {"before": Plan(batches), "after": Plan(batches, sources=patched)}
        results = [Duel() for _ in range(count)]
        for duel in results:
            failed = trials.time(plans, {("before", "after"): duel})
            assert not failed, failed
    return results


def tally(results: list[Duel]) -> str:
    counts = Counter(duel.change.value for duel in results)
    ratio = statistics.median(duel.wait.median for duel in results if duel.wait)
    pairs = statistics.fmean(len(duel.pairs) for duel in results)
    return f"{dict(counts)}, median {ratio:.2f}x, {pairs:.1f} pairs a trial"


def false_gains(folder: Path) -> Results:
    results = duels(folder, 2, 2, 50)
    wrong = sum(duel.change is Change.FASTER for duel in results)
    yield f"identical code called faster in {wrong} of 50 trials: {tally(results)}", wrong <= 1


def real_gains(folder: Path) -> Results:
    results = duels(folder, 3, 2, 20)
    found = sum(duel.change is Change.FASTER for duel in results)
    yield f"a real 1.5x found in {found} of 20 trials: {tally(results)}", found >= 18


def loaderlint(command: str, *program: str | Path) -> dict:
    words = [sys.executable, "-m", "loaderlint", command, "--output-format", "json", *program]
    return json.loads(subprocess.run(words, capture_output=True, check=True).stdout)


def examples(_: Path) -> Results:
    for path in sorted(EXAMPLES.glob("*.py")):
        began = time.monotonic()
        report = loaderlint("validate", path)
        seconds = time.monotonic() - began
        fixes, combined = report["fixes"], report["combined"]
        figures = "; ".join(
            f"{each.get('code', 'together')} {each['verdict']}, {each['data']},"
            f" wait {each['speedup']['median']}x, step {each['step_speedup']['median']}x,"
            f" {each['memory']['before'] >> 20} -> {each['memory']['after'] >> 20} MiB"
            for each in filter(None, (*fixes, combined))
        )
        is_confirmed = bool(fixes) and all(each["recommended"] for each in fixes)
        yield f"{path.name} in {seconds:.0f} s: {figures}", is_confirmed and seconds < 60


PARTS: dict[str, Callable[[Path], Results]] = {
    part.__name__.replace("_", "-"): part for part in (false_gains, real_gains, examples)
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    names = parser.parse_args().parts or list(PARTS)
    if unknown := set(names) - set(PARTS):
        parser.error(f"there is no part called {', '.join(sorted(unknown))}")
    print(Hardware.of(Recording()))
    missed = False
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            for text, is_met in PARTS[name](Path(folder)):
                load = os.getloadavg()[0]
                print(f"{'ok    ' if is_met else 'MISSED'} {text} [load {load:.1f}]", flush=True)
                missed |= not is_met
    sys.exit(missed)


if __name__ == "__main__":
    main()
