"""`--try-workers` reports only the counts that were seen to take effect."""

import pytest

from support import write


def test_a_stateful_loader_gets_each_count(workdir, report):
    pytest.importorskip("torchdata")
    program = """
        import torch
        from torchdata.stateful_dataloader import StatefulDataLoader

        def workers(batch):
            info = torch.utils.data.get_worker_info()
            return info.num_workers if info else 0

        loader = StatefulDataLoader(range(99), num_workers=1, collate_fn=workers)
        loader.state_dict()
        for count in loader:
            assert count < 2, "two workers ran"
    """
    write(workdir, {"train.py": program})

    _, data = report("profile", "--max-batches", 5, "--try-workers", "0,2", "train.py")

    none, two = data["workers"]
    assert none["batches_per_second"] and none["problem"] is None
    assert "two workers ran" in two["problem"]


def test_a_loader_that_ignores_the_count_gets_no_figures(workdir, report):
    program = """
        from torch.utils.data import DataLoader

        class InProcess(DataLoader):
            def __iter__(self):
                return iter(self.batch_sampler)

        for batch in InProcess(range(99)):
            pass
    """
    write(workdir, {"train.py": program})

    _, data = report("profile", "--max-batches", 5, "--try-workers", "0,2", "train.py")

    none, two = data["workers"]
    assert none["best"] and two["batches_per_second"] is None
    assert two["problem"].startswith("could not be set") and "with 0 workers" in two["problem"]
