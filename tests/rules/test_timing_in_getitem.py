import multiprocessing

from torch.utils.data import DataLoader

from support import check, run

PROGRAM = """
import time

from torch.utils.data import Dataset


class Timed(Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, index):
        start = time.perf_counter()
        print(time.perf_counter() - start)
        return index
"""


def test_samples_are_timed_while_the_loop_is_not_waiting_for_them():
    assert check(PROGRAM, "LL204")
    context = multiprocessing.get_context("fork")
    printed = context.Queue()
    dataset = run(PROGRAM, print=printed.put).Timed()
    batches = iter(DataLoader(dataset, num_workers=1, multiprocessing_context=context))
    # Both times arrive before any batch has been asked for.
    assert all(printed.get(timeout=60) >= 0 for _ in range(2))
    assert [int(each) for each in batches] == [0, 1]
