"""A program that does seeded random things to files, and prints what it sees.

`python file_operations.py FOLDER COUNT` works in COUNT numbered folders that `populate` made.
"""

import glob
import os
import random
import shutil
import stat
import sys
from pathlib import Path

NAMES = ("a", "b", "c")


def populate(folder):
    for name in ("a/a/a", "a/a/b", "a/b", "b"):
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(f"old {name}")
    os.symlink("a/a", Path(folder, "c"))
    os.symlink(Path(folder, "b"), Path(folder, "a/c"))


def write(path, mode):
    with open(path, mode) as file:
        file.write("new")
        return file.name == path


def inside(path):
    before = os.getcwd()
    os.chdir(path)
    try:
        return os.getcwd(), write("a", "a"), sorted(os.listdir())
    finally:
        os.chdir(before)


def listing(path):
    with os.scandir(path) as entries:
        return sorted((e.path, e.is_dir(), e.is_file(), e.is_symlink()) for e in entries)


ON_ONE_PATH = {
    "read": lambda path: Path(path).read_text(),
    "overwrite": lambda path: write(path, "w"),
    "append": lambda path: write(path, "a"),
    "create": lambda path: write(path, "x"),
    "update": lambda path: write(path, "r+"),
    "truncate": lambda path: os.truncate(path, 2),
    "touch": lambda path: Path(path).touch(),
    "chmod": lambda path: os.chmod(path, 0o750),
    "unlink": os.unlink,
    "mkdir": os.mkdir,
    "makedirs": lambda path: os.makedirs(path, exist_ok=True),
    "rmdir": os.rmdir,
    "rmtree": shutil.rmtree,
    "readlink": os.readlink,
    "realpath": os.path.realpath,
    "resolve": lambda path: Path(path).exists() and Path(path).resolve(),
    "iterdir": lambda path: sorted(map(str, Path(path).iterdir())),
    "lstat": lambda path: stat.filemode(os.lstat(path).st_mode),
    "exists": lambda path: (os.path.exists(path), os.path.isdir(path)),
    "listdir": lambda path: sorted(os.listdir(path)),
    "scandir": listing,
    "glob": lambda path: sorted(glob.glob(f"{path}/*/*")),
    "chdir": inside,
}
ON_TWO_PATHS = {
    "rename": os.rename,
    "replace": os.replace,
    "copy": lambda source, target: shutil.copy2(source, target) and None,
    "symlink": lambda source, target: os.symlink(os.path.abspath(source), target),
}


def outcome(operation, *paths):
    try:
        return operation(*paths)
    except OSError as error:
        # Where several things are wrong at once, which is reported is the kernel's affair.
        return "failed" if len(paths) > 1 else f"errno {error.errno}"


def exercise(seed):
    rng = random.Random(seed)

    def path():
        name = "/".join(rng.choices(NAMES, k=rng.choice((1, 1, 2, 2, 3))))
        return rng.choice((name, name, os.path.abspath(name), f"../{seed}/{name}"))

    for _ in range(30):
        name, operation = rng.choice([*ON_ONE_PATH.items(), *ON_TWO_PATHS.items()])
        paths = [path() for _ in range(1 + (name in ON_TWO_PATHS))]
        print(seed, name, *paths, outcome(operation, *paths))
    for folder, _, names in sorted(os.walk(".")):
        texts = (outcome(ON_ONE_PATH["read"], f"{folder}/{name}") for name in sorted(names))
        print(seed, folder, sorted(names), *texts)


if __name__ == "__main__":
    root = os.path.abspath(sys.argv[1])
    for seed in range(int(sys.argv[2])):
        os.chdir(f"{root}/{seed}")
        exercise(seed)
    print("done")
