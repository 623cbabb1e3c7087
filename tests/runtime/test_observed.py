"""The faults that `profile` sees in a run, and what it leaves alone.

Each program in `observed_programs` is run once. The comment on a loader's line gives the code that
must be observed of it and words of the evidence. Of no other loader may anything be observed.
"""

import re
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from support import write

PROGRAMS = Path(__file__).with_name("observed_programs")
WANT = re.compile(r"# (LL\d+)(?:: (.*))?$")


@pytest.fixture
def programs(workdir):
    shutil.copytree(PROGRAMS, workdir, dirs_exist_ok=True)


def assert_observed_as_marked(data, *names):
    wanted = {
        (name, row, mark[1]): mark[2] or ""
        for name in names
        for row, line in enumerate((PROGRAMS / name).read_text().splitlines(), 1)
        if (mark := WANT.search(line))
    }
    found = {
        (loader["filename"], loader["location"]["row"], each["code"]): each["evidence"]
        for loader in data["loaders"]
        for each in loader["observed"]
    }
    assert sorted(found) == sorted(wanted)
    assert {key: found[key] for key in found if wanted[key] not in found[key]} == {}


def test_faults_are_seen_and_the_run_is_unchanged(programs, report, capfd):
    command = (sys.executable, "-c", "import in_process, in_workers")
    alone = subprocess.run(command, capture_output=True, text=True, check=True)

    status, data = report("profile", "--", *command)

    assert (status, capfd.readouterr().err) == (0, alone.stderr + alone.stdout)
    assert_observed_as_marked(data, "in_process.py", "in_workers.py")


@pytest.mark.slow
def test_ranks_by_hand_and_under_frameworks(programs, report):
    with socket.create_server(("127.0.0.1", 0)) as server:
        port = server.getsockname()[1]
    torchrun = (sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", 2)
    loopback = ("--master-addr", "127.0.0.1", "--master-port", port)

    status, data = report("profile", "--", *torchrun, *loopback, "on_ranks.py")

    assert status == 0
    assert_observed_as_marked(data, "on_ranks.py")


DATASETS = """
    import numpy as np
    from torch.utils.data import Dataset

    class Signals(Dataset):
        def __init__(self):
            self.signals = np.arange(900, dtype="float32").reshape(300, 3)
            self.names = ["a"] * 300

        def __len__(self):
            return 300

        def __getitem__(self, index):
            signal = self.signals[index]
            signal += 1
            return {"signal": signal, "name": self.names[index]}

    class Drifting(Signals):
        def __getitem__(self, index):
            signal = self.signals[index]
            signal *= 2  # loaderlint: ignore[mutated-sample]
            return signal

    class Rows(Signals):
        def __getitem__(self, index):
            return self.signals[index]
"""
FACTORY = """
    import datasets
    import parts
    from torch.utils.data import DataLoader, Subset

    def train(loader):
        for epoch in range(2):
            for batch in loader:
                if hasattr(loader, "is_told"):
                    loader.dataset.set_epoch(epoch + 1)

    def make(name):
        return getattr(parts, name.title())()

    train(DataLoader(Subset(make("signals"), range(50)), 10, shuffle=True))
    train(DataLoader(make("drifting"), 100, shuffle=True))
    train(DataLoader(make("rows"), 100))
    train(
        DataLoader(
            make("rows"),
            100,  # loaderlint: ignore[LL104, LL415] observed
        )
    )
    stream = datasets.Dataset.from_dict({"id": range(64)}).to_iterable_dataset(num_shards=4)
    train(DataLoader(stream, 8))
    train(DataLoader(stream.shuffle(seed=1, buffer_size=8), 8))
    told = DataLoader(stream.shuffle(seed=1, buffer_size=8), 8)
    told.is_told = True
    train(told)
    from transformers.tokenization_utils_base import PreTrainedTokenizerBase
    for texts in DataLoader(["a b", "a b c d"] * 4, 4):
        PreTrainedTokenizerBase()(texts, max_length=30)
    drain = lambda loader: [list(loader) for _ in range(2)]
    val_loader = DataLoader(stream.shuffle(seed=1, buffer_size=8), 8)
    drain(val_loader)
"""
TOKENIZER = """
    import torch

    class PreTrainedTokenizerBase:
        def __call__(self, texts, max_length):
            mask = torch.arange(max_length) < torch.tensor([[len(t.split())] for t in texts])
            return {"input_ids": mask * 7, "attention_mask": mask.long()}
"""


def test_findings_are_merged_silenced_and_typed(workdir, report):
    settings = '[tool.loaderlint]\nignore = ["LL409"]\nper-file-ignores = {"train.py" = ["LL104"]}'
    write(workdir, {"parts.py": DATASETS, "train.py": FACTORY, "pyproject.toml": settings})
    write(
        workdir,
        {"transformers/__init__.py": "", "transformers/tokenization_utils_base.py": TOKENIZER},
    )

    _, data = report("profile", "train.py")

    found = [
        (e["name"], e["filename"], e["location"]["row"], e["observed"]) for e in data["findings"]
    ]
    assert sorted(found) == [
        ("frozen-order", "train.py", 16, True),
        ("missing-set-epoch", "train.py", 25, True),
        ("mutated-sample", "parts.py", 14, True),
        ("pad-to-max-length", "train.py", 30, True),
    ]
    assert "The run showed LL415 frozen-order at train.py:16:1: 2 epochs" in data["verdict"]
    seen = next(each["data"] for each in data["loaders"] if each["location"]["row"] == 14)
    (built,) = seen["dataset"]["datasets"]
    assert (seen["dataset"]["length"], built["type"]) == (50, "parts.Signals")
    assert built["attributes"] == {
        "signals": {"type": "numpy.ndarray", "dtype": "float32", "shape": [300, 3], "bytes": 3600},
        "names": {"type": "list", "length": 300, "item_types": ["str"]},
    }
    assert seen["sample"]["fields"]["['name']"] == {"type": "str"}
    batched = seen["batch"]["fields"]["['signal']"]
    assert (batched["type"], batched["dtype"], batched["shape"]) == (
        "torch.Tensor",
        "float32",
        [10, 3],
    )
