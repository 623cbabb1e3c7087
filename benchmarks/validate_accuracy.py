"""How often `validate` is wrong, and how well `profile` measures. Exits 1 if a target is missed.

python benchmarks/validate_accuracy.py [false-gains] [real-gains] [share] [overhead] [examples]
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

# It keeps its own clock, which is the truth that `profile` is held to.
SELF_TIMED = """
import sys, time
import torch
from torch.utils.data import DataLoader, Dataset

def work(seconds):
    end = time.perf_counter() + seconds
    while time.perf_counter() < end:
        pass

class Rows(Dataset):
    def __len__(self):
        return 8 * 300

    def __getitem__(self, index):
        {load}
        return torch.zeros(4)

torch.set_num_threads(1)
loader = DataLoader(Rows(), batch_size=8, num_workers={workers})
waited = 0
began = resumed = time.perf_counter()
for batch in loader:
    waited += time.perf_counter() - resumed
    {step}
    resumed = time.perf_counter()
ended = time.perf_counter()
with open(sys.argv[1], "w") as file:
    print((waited + ended - resumed) / (ended - began), (ended - began) / 300, file=file)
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


def self_timed(folder: Path, *, profiled: bool, **parts: object) -> tuple[float, float, dict]:
    """The program's own wait share and step time, and the profile."""
    path, figures = folder / "self_timed.py", folder / "figures"
    path.write_text(SELF_TIMED.format(**parts))
    report = loaderlint("profile", path, figures) if profiled else {}
    if not profiled:
        subprocess.run([sys.executable, path, figures], check=True)
    share, step = map(float, figures.read_text().split())
    return share, step, report


def share(folder: Path) -> Results:
    for load, step, workers in ((1, 9, 0), (5, 5, 0), (8, 2, 0), (20, 5, 2)):
        parts = {
            "load": f"time.sleep({load / 8000})" if workers else f"work({load / 8000})",
            "step": f"work({step / 1000})",
            "workers": workers,
        }
        truth, _, report = self_timed(folder, profiled=True, **parts)
        measured = report["loaders"][0]["wait_share"]
        text = f"{load} ms to load, {step} ms to step, {workers} workers: {measured:.1%} waiting"
        yield f"{text}, {truth:.1%} by the program's own clock", abs(truth - measured) <= 0.03


def overhead(folder: Path) -> Results:
    """Half of each step is loading and half is training, both a fixed amount of the same work.

    A machine's speed drifts by more than 2% between runs. The probe does nothing during the
    training half, so each run's step is measured in units of that half.
    """
    began = time.process_time()
    sum(range(10_000_000))
    per_ms = int(10_000 / (time.process_time() - began))
    parts = {"load": f"sum(range({per_ms * 5 // 8}))", "step": f"sum(range({per_ms * 5}))"}
    runs: dict[bool, list[tuple[float, float]]] = {False: [], True: []}
    for number in range(10):
        for profiled in (True, False) if number % 2 else (False, True):
            runs[profiled].append(self_timed(folder, profiled=profiled, workers=0, **parts)[:2])
    pairs = list(zip(*runs.values(), strict=True))
    added = statistics.median((1 - old[0]) / (1 - new[0]) - 1 for old, new in pairs)
    raw = statistics.median(new[1] / old[1] - 1 for old, new in pairs)
    step = statistics.median(old[1] for old, _ in pairs) * 1000
    yield f"profile adds {added:.2%} to a {step:.1f} ms step ({raw:+.2%} with drift)", added < 0.02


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
    part.__name__.replace("_", "-"): part
    for part in (false_gains, real_gains, share, overhead, examples)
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
