"""Orders a large run, so that files that share imports are checked together and then let go."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from loaderlint.engine.session import Session
from loaderlint.project.index import ProjectIndex

# Roughly what a file with pipeline words costs to check, where another costs 1.
_PIPELINE_WEIGHT = 10
_LIGHTEST_BATCH = 60
_BATCHES_PER_WORKER = 3
_LARGEST_SHARE = 0.75


class Batch(NamedTuple):
    paths: list[str]
    is_closed: bool
    """No other batch imports what this one does, so its trees are of no use afterwards."""


def batches_of(session: Session, paths: Sequence[str], jobs: int) -> list[Batch]:
    """The heaviest come first, so that the workers finish together."""
    weights: dict[str, int] = {}
    by_index: dict[ProjectIndex, list[str]] = defaultdict(list)
    for path in paths:
        index = session.project_of(path).index
        by_index[index].append(path)
        weights[path] = _PIPELINE_WEIGHT if index.has_pipeline_words(path) else 1

    def weight(family: list[str]) -> int:
        return sum([weights[path] for path in family])

    total = sum(weights.values())
    share = total // jobs
    heaviest = share // _BATCHES_PER_WORKER + 1
    families = [each for index, own in by_index.items() for each in _families(index, own)]
    batches: list[Batch] = []
    light: list[str] = []
    for family in sorted(families, key=weight, reverse=True):
        # Each part parses again what the others share, so only one that would finish last is cut.
        if jobs > 1 and weight(family) > share * _LARGEST_SHARE:
            batches += (Batch(part, False) for part in _parts(family, weights, heaviest // 2))
        elif weight(light := [*light, *family]) >= min(_LIGHTEST_BATCH, heaviest):
            batches.append(Batch(light, True))
            light = []
    return [*batches, Batch(light, True)] if light else batches


def _families(index: ProjectIndex, paths: list[str]) -> list[list[str]]:
    """Groups of files that are joined by imports, in either direction."""
    leaders: dict[str, str] = {}

    def leader(path: str) -> str:
        while (above := leaders.setdefault(path, path)) != path:
            leaders[path] = leaders[above]
            path = leaders[path]
        return path

    for path in paths:
        for imported in index.imported_by(path):
            leaders[leader(imported)] = leader(path)
    families = defaultdict(list)
    for path in paths:
        families[leader(path)].append(path)
    return list(families.values())


def _parts(family: list[str], weights: dict[str, int], heaviest: int) -> Iterator[list[str]]:
    """Runs of neighbours, as those share the most."""
    start = load = 0
    for end, path in enumerate(family, 1):
        load += weights[path]
        if load >= heaviest or end == len(family):
            yield family[start:end]
            start, load = end, 0
