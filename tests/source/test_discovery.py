import os
import random
import subprocess

import pytest

from loaderlint.project.discovery import walk
from support import write


def found(folder):
    return sorted(os.path.relpath(path, folder) for path in walk(str(folder)))


def test_ignores_what_git_ignores(tmp_path):
    names = ["a.py", "out/a.py", "src/out/a.py", "src/gen_1.py", "src/gen_keep.py", "gen_2.py"]
    names += ["logs/x/a.py", "src/logs/a.py", "src/b c.py", "data/a.py", "data/keep/a.py", "#.py"]
    write(tmp_path, dict.fromkeys(names, ""))
    rules = "# note\n/out\nlogs/**\nb\\ c.py\ndata/*\n!data/keep/\n\\#.py\n[\n"
    write(tmp_path, {".gitignore": rules, "src/.gitignore": b"gen_*.py\r\n!gen_k[e]ep.py\r\n"})
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    command = ["git", "ls-files", "--others", "--exclude-standard", "*.py"]
    listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert found(tmp_path) == sorted(listed.stdout.splitlines())
    assert found(tmp_path / "src") == ["gen_keep.py", "logs/a.py", "out/a.py"]


@pytest.mark.parametrize("seed", range(8))
def test_random_patterns_ignore_what_git_ignores(tmp_path, seed):
    rng = random.Random(seed)
    folders, files = ["out", "log", "a.b"], ["a.py", "ab.py", "log.py"]
    paths = [[*rng.choices(folders, k=rng.randrange(4)), rng.choice(files)] for _ in range(40)]
    write(tmp_path, {"/".join(path): "" for path in paths})
    parts = [*folders, *files, "*.p[yx]", "*.py[cod]", "a*", "*g", "?.py", "lo[!x]", "[a-c].py"]
    subprocess.run(["git", "init", "-q"], cwd=tmp_path, check=True)
    command = ["git", "ls-files", "--others", "--exclude-standard", "*.py"]
    for _ in range(10):
        rules = [
            rng.choice(["", "", "!", "/", "**/"])
            + "/".join(rng.choices(parts, k=rng.choice([1, 1, 2])))
            + rng.choice(["", "", "/", "/**", " "])
            for _ in range(3)
        ]
        write(tmp_path, {".gitignore": "\n".join(rules)})
        listed = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
        assert found(tmp_path) == sorted(listed.stdout.splitlines()), rules


def test_environments_and_checkpoints_are_skipped(tmp_path):
    skipped = ["env/pyvenv.cfg", "env/a.py", "c/conda-meta/x", "c/a.py", ".ipynb_checkpoints/a.py"]
    write(tmp_path, dict.fromkeys([*skipped, "envs/a.py", "a.ipynb", "B.PY", "a.txt"], ""))
    assert found(tmp_path) == ["B.PY", "a.ipynb", "envs/a.py"]


def test_link_loops_and_pipes_are_passed_over(tmp_path):
    write(tmp_path, {"src/a.py": ""})
    (tmp_path / "src/up").symlink_to("..")
    (tmp_path / "self.py").symlink_to("self.py")
    os.mkfifo(tmp_path / "pipe.py")
    assert found(tmp_path) == ["src/a.py"]
