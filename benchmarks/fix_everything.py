"""Applies every fix to a copy of a folder and inspects the results. The code is never run.

python benchmarks/fix_everything.py FOLDER [--diff FILE]
"""

import argparse
import ast
import json
import shutil
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path

from loaderlint.project.discovery import walk
from loaderlint.report.diff import as_patch
from loaderlint.source.document import Document

SCRIPTS = Path(sys.executable).parent
FIX = [SCRIPTS / "loaderlint", "check", "--isolated", "--no-cache", "--fix", "--unsafe-fixes"]
UNDEFINED = [
    SCRIPTS / "ruff",
    "check",
    "--isolated",
    "--select",
    "F821,F405",
    "--output-format",
    "json",
]


def contents(folder):
    return {path: Path(path).read_bytes() for path in walk(folder)}


def fix(folder):
    done = subprocess.run(FIX, cwd=folder, capture_output=True, text=True)
    if done.returncode not in (0, 1):
        print(done.stderr)
    summary = [line for line in done.stdout.splitlines() if line.startswith("Fixed ")]
    return done.returncode, summary


def parses(code):
    try:
        with warnings.catch_warnings(action="ignore"):
            ast.parse(code)
    except SyntaxError:
        return False
    return True


def undefined_names(document):
    done = subprocess.run([*UNDEFINED, "-"], input=document.code, capture_output=True, text=True)
    return {
        each["message"]
        for each in json.loads(done.stdout)
        if "`" in each["message"] and each["code"].startswith("F")
    }


def comments(document):
    return Counter(document.text[start:end] for start, end in document.comments)


def faults(before, after):
    for old, new in zip(before.segments, after.segments, strict=True):
        was_valid = parses(before.code[old.start : old.end])
        if was_valid and not parses(after.code[new.start : new.end]):
            yield "no longer parses"
    yield from undefined_names(after) - undefined_names(before)
    yield from (f"lost {comment}" for comment in comments(before) - comments(after))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--diff", type=Path, help="write the diffs here, to be read")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as copy:
        shutil.copytree(args.folder, copy, dirs_exist_ok=True)
        original = contents(copy)
        status, summary = fix(copy)
        once = contents(copy)
        fix(copy)
        found = [
            f"{p}: a second pass changes it"
            for p, data in contents(copy).items()
            if data != once[p]
        ]
    pairs = [
        (Document(p, original[p]), Document(p, once[p])) for p in once if once[p] != original[p]
    ]
    found += [
        f"{before.path}: {fault}" for before, after in pairs for fault in faults(before, after)
    ]
    if args.diff:
        args.diff.write_bytes(b"".join(as_patch(*pair) for pair in pairs))
    print(*found, *summary, f"{len(pairs)} files changed, {len(found)} faults", sep="\n")
    sys.exit(bool(found) or status > 1)


if __name__ == "__main__":
    main()
