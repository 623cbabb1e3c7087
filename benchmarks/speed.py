"""Times loaderlint beside Ruff, TorchFix and torch-preflight: `python benchmarks/speed.py FOLDER`.

FOLDER holds one repository in each subfolder. It is copied, and never changed. The two LibCST
peers need environments of their own and are slow, so they are named by path and run on a sample.
"""

import argparse
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from loaderlint.project.discovery import walk
from loaderlint.project.index import has_pipeline_words
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError

SCRIPTS = Path(sys.executable).parent
CHECK = [SCRIPTS / "loaderlint", "check", "--exit-zero", "--output-format", "concise"]
RUFF = [SCRIPTS / "ruff", "check", "--no-cache", "--output-format", "concise"]
IGNORED = "__pycache__/ *.py[cod] *.so build/ dist/ *.egg-info/ .coverage* *.log /data runs/ *.pt"
UNIT = """
class Rows{n}(Dataset):
    def __init__(self, path):
        self.rows = np.load(path)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        out = np.zeros((300, 50))
        for i in range(300):
            out[i, self.rows[index, i]] = 1
        return out


def train_{n}(net, path):
    loader = DataLoader(Rows{n}(path), batch_size=32, shuffle=True)
    for step in range(1000):
        net(next(iter(loader))).backward()
"""
IMPORTS = "import numpy as np\nfrom torch.utils.data import DataLoader, Dataset\n"


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_mib: float


def cost(command, folder):
    """CPU time counts child processes; memory is that of the largest."""
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    # A crash exits 1 too, and would pass for a quick run.
    if process.returncode not in ((0,) if "--exit-zero" in command else (0, 1)):
        raise SystemExit(f"{command[0]} exited {process.returncode} in {folder}")
    wall = time.perf_counter() - start
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def in_turn(rounds, *runs):
    """The median cost of each `(command, folder)`. Taking turns spreads any noise evenly."""
    costs = [[cost(*run) for run in runs] for _ in range(rounds)]
    return [
        Cost(*map(statistics.median, zip(*each, strict=True))) for each in zip(*costs, strict=True)
    ]


def code_of(path):
    try:
        return Document.read(str(path)).text
    except UnreadableError:
        return ""


def lines_in(paths):
    return sum(code_of(path).count("\n") for path in paths)


def whole_folder(folder, files, rounds):
    lines = lines_in(files)
    cost(CHECK, folder)
    runs = ([*CHECK, "--no-cache"], folder), (CHECK, folder), (RUFF, folder)
    cold, warm, ruff = in_turn(rounds, *runs)
    print(f"{len(files):,} files, {lines:,} lines of code, {os.cpu_count()} cores")
    print(f"ruff: {ruff.cpu:.2f} s CPU, {ruff.wall:.2f} s wall")
    print(f"cold: {cold.cpu:.2f} s CPU ({cold.cpu / ruff.cpu:.1f}x Ruff), {cold.wall:.2f} s wall,")
    print(f"      {lines / cold.cpu:,.0f} lines per CPU second, {cold.peak_mib:.0f} MiB a process")
    print(f"warm: {warm.wall:.2f} s wall ({warm.wall / ruff.wall:.2f}x Ruff)")


def peer(command, folder, files, sample, rounds, scratch):
    """The sample is checked a part at a time, in turn with the whole folder, to share any noise."""
    empty = Path(tempfile.mkdtemp(dir=scratch))
    (empty / "empty.py").write_text("import torch\n")
    theirs = ours = 0
    for start in range(rounds):
        part = Path(tempfile.mkdtemp(dir=scratch))
        for number, path in enumerate(sample[start::rounds]):
            shutil.copy(path, part / f"{number}_{path.name}")
        theirs += cost([*command, "."], part).cpu - cost([*command, "."], empty).cpu
        ours += cost([*CHECK, "--no-cache"], folder).cpu / rounds
    lines = lines_in(sample)
    ratio = (lines_in(files) / ours) / (lines / theirs)
    print(f"{Path(command[0]).name}: {lines / theirs:,.0f} lines per CPU second on", end=" ")
    print(f"{lines:,} lines, start-up excluded; loaderlint is {ratio:.0f}x ({ours:.1f} s)")


def edit(path):
    with open(path, "ab") as file:
        file.write(b"\n# edited\n")


def imports_libcst(path, root):
    edit(path)
    environment = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    command = [*CHECK, path]
    done = subprocess.run(command, cwd=root, env=environment, capture_output=True, check=True)
    return b" libcst._nodes\n" in done.stderr


def commits(title, paths, root_of, module, goal):
    """Edit one file and check it alone, as pre-commit would, against a bare import."""
    if not paths:
        return
    for root in {root_of(path) for path in paths}:
        shutil.rmtree(root / ".loaderlint_cache", ignore_errors=True)
    ratios, first_runs, indexed = [], [], set()
    for path in paths:
        root = root_of(path)
        first = cost([*CHECK, path], root)
        if root not in indexed:
            indexed.add(root)
            first_runs.append(first.wall)
        tries = []
        for _ in range(3):
            edit(path)
            own = cost([*CHECK, path], root).wall
            tries.append(own / cost([sys.executable, "-c", f"import {module}"], root).wall)
        ratios.append(statistics.median(tries))
    middle, worst = statistics.median(ratios), max(ratios)
    within = sum(ratio <= goal for ratio in ratios)
    print(f"{title}: median {middle:.2f}x `import {module}`, worst {worst:.2f}x,", end=" ")
    print(
        f"{within} of {len(paths)} within {goal}x; first run {statistics.median(first_runs):.2f} s"
    )


def large_repository(folder, scripts, scratch, size=10_000):
    root = Path(scratch, "large")
    for number in range(size):
        copy, path = divmod(number, len(scripts))
        target = root / str(copy) / scripts[path].relative_to(folder)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(scripts[path], target)
    (root / ".gitignore").write_text(IGNORED.replace(" ", "\n"))
    time.sleep(2)  # The index does not trust the stamps of files younger than this.
    return root


def scaling(scratch, rounds):
    def project(files, units):
        root = Path(tempfile.mkdtemp(dir=scratch))
        for number in range(files):
            text = IMPORTS + "\n".join(UNIT.format(n=n) for n in range(units))
            (root / f"train_{number}.py").write_text(text)
        return [*CHECK, "--no-cache"], root

    for title, small, large in (("files", (100, 1), (1000, 1)), ("lines", (1, 50), (1, 500))):
        few, many = in_turn(rounds, project(*small), project(*large))
        print(f"ten times the {title}: {many.cpu / few.cpu:.1f}x the CPU ({many.cpu:.1f} s)")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--torchfix", help="the path of the torchfix command")
    parser.add_argument("--preflight", help="the path of the torch-preflight command")
    parser.add_argument("--sample", type=int, default=200, help="files for the peers")
    parser.add_argument("--commits", type=int, default=40, help="files of each kind to edit")
    parser.add_argument("--select", default="ALL", help="the rules to run")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=["folder", "commits", "scaling"])
    args = parser.parse_args()
    CHECK.extend(["--select", args.select])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "copy")
        shutil.copytree(args.folder, folder, ignore=shutil.ignore_patterns(".*"))
        time.sleep(2)
        files = [Path(path) for path in walk(str(folder))]
        scripts = [path for path in files if path.suffix == ".py"]
        if args.only in (None, "folder"):
            whole_folder(folder, files, args.rounds)
            sample = random.Random(0).sample(scripts, min(args.sample, len(scripts)))
            for command in ([args.torchfix], [args.preflight, "check"]):
                if command[0]:
                    peer(command, folder, files, sample, args.rounds, scratch)
        if args.only in (None, "commits"):
            random.Random(0).shuffle(scripts)
            other = [
                p
                for p in scripts
                if not has_pipeline_words(code_of(p)) and "oader" not in code_of(p)
            ][: args.commits]
            pipeline = [
                p for p in scripts if any(w in code_of(p) for w in ("DataLoader(", "Dataset):"))
            ][: args.commits]

            def repository(path):
                return (
                    folder / path.relative_to(folder).parts[0] if path.parent != folder else folder
                )

            for root in set(map(repository, other)):
                cost(CHECK, root)  # Listing the rules for the first time imports LibCST too.
            parsed = [path for path in other if imports_libcst(path, repository(path))]
            unparsed = [path for path in other if path not in parsed]
            commits("no pipeline words, LibCST not imported", unparsed, repository, "click", 2.5)
            commits("no pipeline words, LibCST imported", parsed, repository, "click", 2.5)
            commits("one pipeline file", pipeline, repository, "libcst", 1.5)
            large = large_repository(folder, scripts, scratch)
            moved = [large / "0" / path.relative_to(folder) for path in pipeline]
            commits("the same among 10,000 files", moved, lambda path: large, "libcst", 2)
        if args.only in (None, "scaling"):
            scaling(scratch, args.rounds)


if __name__ == "__main__":
    main()
