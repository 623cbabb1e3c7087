"""Which files lack a word is kept between runs, and is always what reading them finds."""

import os
import random

import pytest

from loaderlint.engine.cache import keeping_lookups
from loaderlint.engine.session import Options, Session
from loaderlint.project import known_searches
from loaderlint.project.project import Project
from support import write

WORDS = ("alpha", "beta", "gamma", "delta")
HELPER = "def step(queue):\n    return next(iter(queue))\n"
CALLER = """from torch.utils.data import DataLoader
import helper
loader = DataLoader(rows, shuffle=True)
for i in range(1000):
    helper.step(loader)
"""


@pytest.mark.parametrize("seed", range(4))
def test_random_edits(workdir, monkeypatch, seed):
    monkeypatch.setattr(known_searches, "_MOST_WORDS", 3)
    rng = random.Random(seed)
    texts = {f"user_{number}.py": "import helper\n" for number in range(8)}
    write(workdir, {"helper.py": "", **texts})
    path = str(workdir / "helper.py")
    for _ in range(150):
        edited = rng.choice(list(texts))
        texts[edited] = f"import helper\n{rng.sample(WORDS, rng.randrange(3))}\n"
        write(workdir, {edited: texts[edited]})
        session, word, most = Session(Options()), rng.choice(WORDS), rng.choice([1, 8])
        project = session.project_of(path)
        with keeping_lookups(project, session.store(project.root), ""):
            found = project.dependents(project.module(path), word)
            names = [os.path.basename(m.path) for _, m in zip(range(most), found, strict=False)]
        assert names == [name for name, text in texts.items() if word in text][:most]


def test_a_file_that_lacks_the_name_is_read_again_only_once_it_changes(cli, workdir, monkeypatch):
    write(workdir, {"helper.py": HELPER, "train.py": CALLER.replace("step", "other")})
    assert cli("check", "helper.py").exit_code == 0
    read, original = [], Project._read
    monkeypatch.setattr(Project, "_read", lambda *args: read.append(args[1]) or original(*args))
    write(workdir, {"helper.py": HELPER + "# edited\n"})
    assert cli("check", "helper.py").exit_code == 0
    assert read == [str(workdir / "helper.py")]
    write(workdir, {"train.py": CALLER})
    assert "LL101" in cli("check", "helper.py").output
