"""Orders a large run, so that files that share imports are checked together by one worker."""

from collections import defaultdict
from collections.abc import Sequence

from loaderlint.engine.session import Session

# Roughly what a file with pipeline words costs to check, where another costs 1.
_PIPELINE_COST = 10
_BATCHES_PER_WORKER = 6
_LARGEST_SHARE = 0.75


def batches_of(session: Session, paths: Sequence[str], jobs: int) -> list[list[str]]:
    """The files in batches. The costliest come first, so that the workers finish together."""
    costs: dict[str, int] = {}
    components = defaultdict(list)
    for path in paths:
        graph = session.project_of(path).index.graph
        entry = graph.entries.get(path)
        is_pipeline = entry and (entry.may_define_datasets or entry.may_build_loaders)
        costs[path] = _PIPELINE_COST if is_pipeline else 1
        components[graph.component(path)[0]].append(path)

    def cost(files: list[str]) -> int:
        return sum(costs[path] for path in files)

    share = sum(costs.values()) / jobs
    batches: list[list[str]] = [[]]
    load = 0
    for files in sorted(components.values(), key=cost, reverse=True):
        # Each part parses again what the others share, so only one that would finish last is cut.
        is_cut = jobs > 1 and cost(files) > share * _LARGEST_SHARE
        for part in [[path] for path in files] if is_cut else [files]:
            if load >= share / _BATCHES_PER_WORKER:
                batches.append([])
                load = 0
            batches[-1] += part
            load += cost(part)
    return batches
