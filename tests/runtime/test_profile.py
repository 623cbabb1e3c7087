"""`loaderlint profile` on real programs, and its arithmetic on recorded waits."""

import socket
import sys

import pytest

from loaderlint.runtime.probe.plan import BATCH, END, START
from loaderlint.runtime.profiling.measurement import Profile, WorkerTrial
from loaderlint.runtime.profiling.usage import Usage, waiting_over_time
from loaderlint.runtime.profiling.verdict import verdict
from loaderlint.runtime.recording import Loader, Place, Recording, Wait
from loaderlint.runtime.timing import Timing
from support import write


def test_loaders_lines_and_findings_are_reported(workdir, report, capfd):
    program = """
        import time
        import torch
        from torch.utils.data import DataLoader, Dataset, TensorDataset

        class Slow(Dataset):
            def __len__(self):
                return 8

            def __getitem__(self, index):
                time.sleep(0.03)
                return index

        fast = DataLoader(TensorDataset(torch.zeros(100, 2)), batch_size=10, shuffle=True)
        for step in range(7):
            (x,) = next(iter(fast))
        for index in DataLoader(Slow(), batch_size=2):
            print("its own output")
        for index in DataLoader(Slow(), 4, num_workers=1, multiprocessing_context="fork"):
            pass
    """
    write(workdir, {"train.py": program})

    status, data = report("profile", "--", "python", "train.py")

    loaders = {loader["location"]["row"]: loader for loader in data["loaders"]}
    counts = {row: (e["iterators"], e["batches"], e["workers"]) for row, e in loaders.items()}
    assert (status, counts) == (0, {13: (7, 7, 0), 16: (1, 4, 0), 18: (1, 2, 1)})
    assert (sorted(loaders[13]["findings"]), loaders[16]["findings"]) == (["LL101", "LL104"], [])
    for row in (16, 18):
        assert loaders[row]["lines"][0]["source"] == "time.sleep(0.03)"
    assert "its own output" in capfd.readouterr().err


def test_worker_counts_are_tried_on_a_run_that_is_cut_short(workdir, report):
    program = """
        from torch.utils.data import DataLoader, get_worker_info

        def collate(samples):
            info = get_worker_info()
            assert not info or info.num_workers < 2, "too many workers"

        while __name__ == "__main__":
            for _ in DataLoader(range(100), collate_fn=collate):
                pass
    """
    write(workdir, {"train.py": program})

    status, data = report("profile", "--max-batches", 5, "--try-workers", "0,1,2", "train.py")

    assert (status, data["ending"], data["loaders"][0]["batches"]) == (0, "stopped", 5)
    assert [bool(trial["batches_per_second"]) for trial in data["workers"]] == [True, True, False]
    assert "too many workers" in data["workers"][2]["problem"]
    assert sum(trial["best"] for trial in data["workers"]) == 1


def test_each_rank_is_reported(workdir, report):
    program = """
        import torch
        from torch.utils.data import DataLoader

        torch.distributed.init_process_group("gloo")
        for batch in DataLoader(range(1000)):
            torch.distributed.all_reduce(batch)
    """
    write(workdir, {"train.py": program})
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2)
    loopback = ("--master-addr", "127.0.0.1", "--master-port", port)

    _, data = report("profile", "--max-batches", 5, "--", *torchrun, *loopback, "train.py")

    assert [(each["rank"], each["batches"]) for each in data["loaders"]] == [(0, 5), (1, 5)]


def usage(*passes, wait, step, first=0.0):
    """A pass is (when it starts, its batches, whether it is run to its end)."""
    waits = []
    for now, batches, is_exhausted in passes:
        waits.append(Wait(0, START, now, now := now + first))
        for _ in range(batches):
            waits.append(Wait(0, BATCH, now, now + wait, 32))
            now += wait + step
        waits += [Wait(0, END, now, now)] * is_exhausted
    return Usage(0, Loader(Place("train.py", 1)), waits, [])


def profile_of(*usages):
    return Profile(("train.py",), False, None, Recording(), list(usages), [], {})


@pytest.mark.parametrize(
    "passes",
    [
        pytest.param([(0, 10, True), (500, 10, True)], id="other work between epochs"),
        pytest.param([(0, 10, False), (500, 10, False)], id="left early"),
        pytest.param([(4 * step, 1, False) for step in range(20)], id="an iterator a step"),
    ],
)
def test_the_share_is_of_the_loaders_own_loop(passes):
    measured = usage(*passes, wait=1, step=3)
    assert (measured.wait_seconds, measured.wait_share) == (20, 0.25)
    assert measured.samples_per_second == 8


def test_the_timeline_has_gaps_where_no_loader_is_in_use():
    measured = usage((0, 2, True), (16, 2, True), wait=1, step=3)
    assert waiting_over_time([measured], 3) == (24, [0.25, None, 0.25])


@pytest.mark.parametrize(
    ("times", "opening"),
    [
        ({"wait": 1, "step": 19}, "Loading is not your bottleneck: 5.0%"),
        ({"wait": 1, "step": 19, "first": 200}, "Loading is not your bottleneck once it has"),
        ({"wait": 1, "step": 4}, "Loading slows you down: 20%"),
        ({"wait": 3, "step": 1}, "Loading is your bottleneck: 75%"),
    ],
)
def test_the_verdict(times, opening):
    assert verdict(profile_of(usage((0, 10, True), **times)))[0].startswith(opening)


def test_more_workers_must_be_clearly_better():
    profile = profile_of()
    loops = {0: 4.0, 2: 2.0, 4: 1.9}
    profile.worker_trials = [WorkerTrial(n, Timing(0, 0, 0, s), 100) for n, s in loops.items()]
    assert profile.best_workers.workers == 2
