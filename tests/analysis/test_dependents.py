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
        assert index.dependents(paths[name]) == [paths[n] for n in nearest_first(name, imports)]
