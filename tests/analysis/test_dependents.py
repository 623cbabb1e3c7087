import random

import pytest

from loaderlint.engine.session import Options, Session
from support import write


def nearest_first(start, imports):
    found = frontier = [start]
    for _ in range(5):
        above = [each for name in frontier for each in sorted(imports) if name in imports[each]]
        frontier = [each for each in dict.fromkeys(above) if each not in found]
        found = found + frontier
    return found


@pytest.mark.parametrize("seed", range(10))
def test_a_files_importers_come_nearest_first_even_through_cycles(workdir, seed):
    rng = random.Random(seed)
    names = [f"m{n:02}" for n in range(40)]
    imports = {name: rng.sample(names, rng.choice([1, 1, 2])) for name in names}
    write(workdir, {f"{name}.py": f"import {', '.join(imports[name])}\n" for name in names})
    paths = {name: str(workdir / f"{name}.py") for name in names}
    index = Session(Options(use_cache=False)).project_of(paths["m00"]).index
    for name in names:
        assert [*index.dependents(paths[name])] == [paths[n] for n in nearest_first(name, imports)]


SAMPLER_BESIDE_A_FOLDER = """from torch.utils.data import DataLoader, DistributedSampler
from tools import log
loader = DataLoader(rows, sampler=DistributedSampler(rows))
for epoch in range(10):
    for batch in loader:
        net(batch).backward()
"""


def test_checking_a_sampler_leaves_the_importers_as_they_were(cli, workdir):
    write(workdir, {"train.py": SAMPLER_BESIDE_A_FOLDER, "tools/log.py": ""})
    done = cli("check", "--fix", "--unsafe-fixes")
    assert done.exit_code == 0, done.output
    assert ".set_epoch(epoch)" in (workdir / "train.py").read_text()
