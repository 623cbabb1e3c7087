"""The stage that a sample is charged to, for a signal that falls at a known instruction."""

import _thread
import functools
import io
import signal
import sys
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import ConcatDataset, DataLoader, Dataset, IterableDataset, Subset

from loaderlint.runtime.probe import devices, stages
from loaderlint.runtime.probe.roles import Roles, describe

ring = functools.partial(_thread.interrupt_main, signal.SIGUSR1)


class Bell:
    """`-BELL` is an operator that runs in C, so the signal waits for the next call or loop."""

    __neg__ = staticmethod(ring)


BELL = Bell()


class Compose:
    def __init__(self, *transforms):
        self.transforms = transforms

    def __call__(self, x):
        for transform in self.transforms:
            x = transform(x)
        return x


class Blur:
    def __init__(self, rings=True):
        self.rings = rings

    def __call__(self, x):
        return ring() if self.rings else x


class Scale:
    def __call__(self, x):
        return -BELL


class Terse:
    def __call__(_, x):
        return [ring()]


class Jitter(torch.nn.Module):
    def forward(self, x):
        return -BELL


def flip(x, axis=0):
    return -BELL


def load_scan(x):
    return ring()


class Data(Dataset):
    def __init__(self, transform):
        self.transform = transform

    def __len__(self):
        return 1

    def __getitem__(self, index):
        return self.transform(index)


class Stream(IterableDataset):
    def __iter__(self):
        yield GLOBAL(0)


GLOBAL = Compose(Scale())


def stages_seen(dataset, **options):
    seen = []
    usual = signal.signal(signal.SIGUSR1, lambda _, frame: seen.append(stages.position_of(frame)))
    try:
        list(DataLoader(dataset, **{"collate_fn": len} | options))
    finally:
        signal.signal(signal.SIGUSR1, usual)
    return {position[:2] for position in seen}


@pytest.mark.parametrize(
    ("transform", "kind", "name"),
    [
        (Blur(), "transform", "Blur"),
        (Scale(), "transform", "Scale"),
        (Terse(), "transform", "Terse"),
        (Compose(Blur(rings=False), Compose(Scale())), "transform", "Scale"),
        (Compose(Blur(rings=False), Blur()), "transform", "Blur #2"),
        (torch.nn.Sequential(torch.nn.Identity(), Jitter()), "transform", "Jitter"),
        (Compose(flip, Blur(rings=False)), "transform", "flip"),
        (functools.partial(flip, axis=1), "transform", "flip"),
        (lambda x: ring(), "transform", "transform"),
        (load_scan, "read", "load_scan"),
    ],
)
def test_what_the_dataset_holds_is_named(transform, kind, name):
    wrapped = Subset(ConcatDataset([Data(transform)]), [0])
    assert stages_seen(wrapped) == {(kind, name)}


def test_the_steps_of_a_librarys_compose_are_named():
    transforms = pytest.importorskip("monai.transforms")
    steps = transforms.Compose([transforms.Identity(), Blur()])
    assert stages_seen(Data(steps)) == {("transform", "Blur")}


def test_a_transform_that_nothing_holds_is_named():
    assert stages_seen(Stream()) == {("transform", "Scale")}


def test_the_datasets_own_code_is_no_transform():
    class Own(Data):
        def __getitem__(self, index):
            if index < 0:
                index = self.transform(index)
            for _ in range(2):
                index = -BELL
            return load_scan(index)

    assert stages_seen(Own(flip)) == {("getitem", "")}


def test_collation_and_the_sampler():
    class Order:
        def __iter__(self):
            ring()
            yield 0

    seen = stages_seen([0], sampler=Order(), collate_fn=lambda samples: ring())
    assert seen == {("sampler", ""), ("collate", "")}


def test_decoding_inside_a_transform_is_reading():
    class Ringing(io.BytesIO):
        def read(self, *size):
            ring()
            return super().read(*size)

    Image.new("L", (4, 4)).save(file := Ringing(), "PNG")
    image = Image.open(file)
    resize = Compose(lambda _: image.resize((2, 2)))
    assert stages_seen(Data(resize)) == {("read", "PIL.load")}


def test_a_read_that_runs_in_c_is_named():
    class Raw(io.RawIOBase):
        readable = staticmethod(functools.partial(bool, 1))
        readall = staticmethod(functools.partial(bytes, filter(None, map(ring.func, ring.args))))

    class Files(Data):
        def __getitem__(self, index):
            return self.file.read()

    files = Files(None)
    files.file = io.BufferedReader(Raw())
    assert stages_seen(files) == {("read", "io.read")}


def test_looking_at_a_frame_leaves_no_reference_to_its_variables():
    class Padded(Data):
        def __getitem__(self, index):
            row = np.ones(2)
            self.transform(index)
            row.resize(4)
            names = locals()
            ring()
            assert names["row"] is row

    assert stages_seen(Padded(Blur())) == {("transform", "Blur"), ("getitem", "")}


def test_a_batched_dataset_has_no_getitem_to_charge():
    class Batched(Data):
        def __getitems__(self, rows):
            return rows

    methods = [
        describe(DataLoader(dataset))["method"]
        for dataset in (Subset(Batched(None), [0]), ConcatDataset([Batched(None)]))
    ]
    assert methods == ["__getitems__", "__getitem__"]


def test_roles():
    roles, seen = Roles(), {}

    def build(dataset):
        loader = DataLoader(dataset)
        roles.note_built(loader, sys._getframe())
        return loader

    def draw(loader):
        return seen.setdefault(roles.role_of(loader)[0], len(seen))

    side_by_side = [build(Data(None)) for _ in range(2)]
    assert [draw(each) for each in side_by_side * 2] == [0, 1, 0, 1]
    assert [draw(build(list(range(size)))) for size in (5, 6, 7)] == [2, 2, 2]
    splits = [Subset(Data(None), [0] * size) for size in (8, 2)]
    assert [draw(build(each)) for each in splits * 2] == [3, 4, 3, 4]


def test_the_copy_to_an_accelerator_is_timed_on_the_probes_own_copy(monkeypatch):
    batch = {"x": [torch.ones(3)], "graph": SimpleNamespace(to=pytest.fail)}
    assert devices.copy_seconds(batch) is None
    monkeypatch.setattr(devices, "active_device", lambda: "meta")

    assert devices.copy_seconds(batch) > 0 and batch["x"][0].device.type == "cpu"
    assert devices.copy_seconds(torch.ones(3, device="meta")) is None
