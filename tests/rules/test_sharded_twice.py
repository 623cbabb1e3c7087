import pytest

from support import check, run

pytest.importorskip("accelerate")

PROGRAM = """
from accelerate.data_loader import prepare_data_loader
from torch.utils.data import DataLoader, DistributedSampler


def epoch(rank):
    loader = DataLoader(range(32), batch_size=4, {order})
    loader = prepare_data_loader(loader, num_processes=2, process_index=rank)
    return [sample for batch in loader for sample in batch.tolist()]
"""


@pytest.mark.parametrize(
    ("order", "covered", "severities"),
    [("sampler=DistributedSampler(range(32), 2, rank)", 16, ["error"]), ("shuffle=False", 32, [])],
)
def test_two_processes_cover_half_of_the_data(order, covered, severities):
    source = PROGRAM.format(order=order)
    program = run(source)
    assert len({*program.epoch(0), *program.epoch(1)}) == covered
    assert [finding.severity for finding in check(source, "LL410")] == severities
