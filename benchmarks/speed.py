"""Times `loaderlint check` beside Ruff and TorchFix: `python benchmarks/speed.py FOLDER`.

FOLDER holds one repository in each subfolder. It is copied, and never changed. TorchFix needs an
environment of its own and is slow, so it is named by path and run on a sample.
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

from generated_projects import SHAPES
from loaderlint.project.discovery import walk
from loaderlint.source.document import Document
from loaderlint.source.errors import UnreadableError

SCRIPTS = Path(sys.executable).parent
CHECK = [SCRIPTS / "loaderlint", "check", "--exit-zero", "--output-format", "concise"]
UNCACHED = [*CHECK, "--no-cache"]
RUFF = [SCRIPTS / "ruff", "check", "--exit-zero", "--no-cache", "--output-format", "concise"]
IMPORT_LIBCST = [sys.executable, "-c", "import libcst"]
PARTS = ("corpus", "commits", "growth", "memory")


class Cost(NamedTuple):
    cpu: float
    """Child processes count."""
    wall: float
    peak_mib: float
    """Of the largest process."""


def cost(command, folder):
    start = time.perf_counter()
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen(command, cwd=folder, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    process.returncode = os.waitstatus_to_exitcode(status)
    # A crash would pass for a quick run.
    if process.returncode not in ((0,) if "--exit-zero" in command else (0, 1)):
        raise SystemExit(f"{command[0]} exited {process.returncode} in {folder}")
    return Cost(usage.ru_utime + usage.ru_stime, wall, usage.ru_maxrss / 1024)


def median(costs):
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def code_of(path):
    try:
        return Document.read(str(path)).text
    except UnreadableError:
        return ""


def lines_in(paths):
    return sum(code_of(path).count("\n") for path in paths)


def sources_in(folder):
    return [Path(path) for path in walk(str(folder))]


def copy_sources(folder, target):
    for path in sources_in(folder):
        copy = target / path.relative_to(folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(path, copy)
    time.sleep(2)  # The index does not trust the stamps of files younger than this.
    return target


def corpus(folder, args, scratch):
    """The folder as one project. The runs take turns, to spread any noise evenly."""
    sources = sources_in(folder)
    lines = lines_in(sources)
    scripts = [path for path in sources if path.suffix == ".py"]
    sample = random.Random(0).sample(scripts, min(args.sample, len(scripts)))
    rounds, torchfix = [], 0
    for number in range(args.rounds):
        shutil.rmtree(folder / ".loaderlint_cache", ignore_errors=True)
        before, cold, warm = cost(RUFF, folder), cost(CHECK, folder), cost(CHECK, folder)
        new = folder / "unrelated_script.py"
        new.write_text("import torch\n\nprint(torch.zeros(3))\n")
        added = cost(CHECK, folder)
        new.unlink()
        rounds.append((median([before, cost(RUFF, folder)]), cold, warm, added))
        if args.torchfix:
            torchfix += torchfix_cpu(args.torchfix, sample[number :: args.rounds], scratch)
    ruff, cold, warm, added = map(median, zip(*rounds, strict=True))
    print(f"{len(sources):,} files, {lines:,} lines of code, {os.cpu_count()} cores")
    print(f"Ruff: {ruff.cpu:.2f} s CPU, {ruff.wall:.2f} s wall")
    print(f"cold: {cold.cpu:.1f} s CPU ({cold.cpu / ruff.cpu:.1f}x Ruff), {cold.wall:.1f} s wall,")
    print(f"      {lines / cold.cpu:,.0f} lines per CPU second, {cold.peak_mib:.0f} MiB a process")
    if torchfix:
        rate = lines_in(sample) / torchfix
        print(f"      {lines / cold.cpu / rate:.1f}x TorchFix, which reads {rate:,.0f}", end=" ")
        print(f"of {lines_in(sample):,} lines per CPU second")
    print(f"warm: {warm.wall:.2f} s wall ({warm.wall / ruff.wall:.2f}x Ruff)")
    print(f"one unrelated file added: {added.wall:.2f} s wall", end=" ")
    print(f"({added.wall / cold.wall:.1%} of a cold run)")


def torchfix_cpu(command, paths, scratch):
    """Less its start-up, which would weigh too much on a small sample."""
    part, empty = (Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2))
    (empty / "empty.py").write_text("import torch\n")
    for number, path in enumerate(paths):
        shutil.copy(path, part / f"{number}_{path.name}")
    return cost([command, "."], part).cpu - cost([command, "."], empty).cpu


def commits(folder, args, scratch):
    """Edit one pipeline file and check it alone in its repository, as pre-commit does."""
    scripts = (path for path in sources_in(folder) if path.suffix == ".py")
    pipeline = [p for p in scripts if any(w in code_of(p) for w in ("DataLoader(", "Dataset):"))]
    ratios, imports = [], []
    for path in random.Random(0).sample(pipeline, min(args.commits, len(pipeline))):
        root = folder.joinpath(*path.parent.relative_to(folder).parts[:1])
        cost([*CHECK, path], root)
        with open(path, "ab") as file:
            file.write(b"\n# edited\n")
        own = cost([*CHECK, path], root).wall
        imports.append(cost(IMPORT_LIBCST, root).wall)
        ratios.append(own / imports[-1])
    print(
        f"one edited pipeline file, of {len(ratios)}: median {statistics.median(ratios):.2f}x",
        end=" ",
    )
    print(f"`import libcst` ({statistics.median(imports):.2f} s), worst {max(ratios):.1f}x")


def growth(folder, args, scratch):
    """Generated projects of one size and ten times that."""
    for title, (size, files_for) in SHAPES.items():
        roots = [Path(tempfile.mkdtemp(dir=scratch)) for _ in range(2)]
        for root, count in zip(roots, (size, 10 * size), strict=True):
            for name, text in files_for(count).items():
                (root / name).parent.mkdir(exist_ok=True)
                (root / name).write_text(text)
        rounds = [[cost(UNCACHED, root) for root in roots] for _ in range(args.rounds)]
        few, many = map(median, zip(*rounds, strict=True))
        print(f"{size:,} to {10 * size:,} {title}: {many.cpu / few.cpu:.1f}x the CPU", end=" ")
        print(f"({few.cpu:.1f} s to {many.cpu:.1f} s)")


def memory(folder, args, scratch):
    """Copies of the folder, as one project."""
    lines = lines_in(sources_in(folder))
    copies = -(-args.lines // lines)
    for number in range(copies):
        copy_sources(folder, scratch / "large" / f"copy_{number}")
    cold = cost(CHECK, scratch / "large")
    print(f"{copies * lines:,} lines: {cold.peak_mib:.0f} MiB a process, {cold.cpu:.0f} s CPU")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--torchfix", help="the path of the torchfix command")
    parser.add_argument("--sample", type=int, default=30, help="files for TorchFix")
    parser.add_argument("--commits", type=int, default=40, help="files to edit")
    parser.add_argument("--lines", type=int, default=3_000_000, help="for measuring memory")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        # Every command starts from bytecode, also in an editable install.
        os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
        os.environ["PYTHONPYCACHEPREFIX"] = os.path.join(scratch, "bytecode")
        folder = copy_sources(args.folder.resolve(), Path(scratch, "copy"))
        cost([SCRIPTS / "loaderlint", "rule"], folder)
        for part in (corpus, commits, growth, memory):
            if part.__name__ in args.only:
                part(folder, args, Path(scratch))


if __name__ == "__main__":
    main()
