"""The fix for LL104, against the stock loader on real torch."""

import ast
import random
import re
import warnings
from contextlib import nullcontext
from textwrap import dedent, indent

import numpy as np
import pandas as pd
import pytest
import torch
from torch.utils import data

from support import check, fix, run

pytestmark = [
    pytest.mark.filterwarnings("error:BatchedLoader"),
    pytest.mark.filterwarnings("ignore:.*pin_memory"),
]

IMPORTS = """
import random
import numpy as np
import torch
from torch.utils.data import DataLoader, Dataset, Subset, TensorDataset, random_split
"""
ROWS = """
class Rows(Dataset):
    def __init__(self):
        numbers = np.random.default_rng(0)
        self.a = np.asarray(numbers.normal(size=(50, 6)))
        self.pixels = numbers.integers(0, 256, size=(50, 2, 3, 4)).astype(np.uint8)
        self.n = numbers.integers(0, 9, size=50)
        self.x = torch.from_numpy(self.a).float()
        self.y = torch.from_numpy(self.n)
        self.labels = [k % 3 for k in range(50)]
        self.columns = {{"x": self.x, "y": self.y}}
        self.mean = self.x.mean(0)
        self.is_labelled = len(self.a) > 5
        self.transform = None

    def __len__(self):
        return len(self.a)

    def __getitem__(self, i):
{body}
"""
PAIR = "return self.x[i], self.y[i]"


def rows(body=PAIR, loader="DataLoader(Rows(), 8, shuffle=True)"):
    return IMPORTS + ROWS.format(body=indent(dedent(body), " " * 8)) + f"\nloader = {loader}\n"


def contents(batch):
    if isinstance(batch, dict):
        return type(batch), [(key, contents(each)) for key, each in batch.items()]
    if isinstance(batch, (list, tuple)):
        return type(batch), [contents(each) for each in batch]
    raw = batch.cpu().flatten().clone().view(torch.uint8).numpy().tobytes()
    return type(batch), batch.dtype, batch.shape, batch.device, batch.is_contiguous(), raw


def trace(loader, epochs=2):
    """The batches, with a draw after each as dropout would make, and the final random state."""
    torch.manual_seed(1)
    random.seed(1)
    np.random.seed(1)
    seen = [(contents(b), torch.rand(1).item()) for _ in range(epochs) for b in loader]
    return seen, torch.get_rng_state().tolist(), random.random(), np.random.rand()


def gathers(loader):
    """Whether a pass makes do without `__getitem__`."""
    next(iter(loader))
    batches = iter(loader)
    loader._one_by_one = None
    try:
        return type(batches).__module__ != data.dataloader.__name__ and bool([*batches])
    finally:
        del loader._one_by_one


def falls_back():
    return pytest.warns(UserWarning, match=r"BatchedLoader fetches this \w+ row by row")


def both(program):
    torch.manual_seed(0)
    before = run(program)
    torch.manual_seed(0)
    return before, run(fix(program, "LL104"))


@pytest.mark.parametrize(
    "body",
    [
        PAIR,
        "return self.a[i]",
        "return self.a[i], self.n[i], self.pixels[i]",
        "return (self.x[i],)",
        "return (self.x[i], self.y[i]) if self.is_labelled else self.x[i]",
        "return np.expand_dims(self.a[int(i)], 0), np.expand_dims(self.n[i], axis=-1)",
        "k = self.n[i]\nreturn self.x[k], self.a[self.labels[i]], self.a[self.y[i]]",
        "return [self.x[i], (self.y[i], i)]",
        "return {'x': self.x[i], 'y': {'n': self.n[i]}}",
        "return dict(x=self.x[i], y=self.y[i])",
        "return self.x[i].double(), self.y[i].to(torch.int32), self.x[i].type(torch.float16)",
        "return torch.tensor(self.a[i], dtype=torch.float32), torch.tensor(self.n[i]).long()",
        "return torch.FloatTensor(self.a[i]), torch.LongTensor([self.n[i]])",
        "return self.a[i].astype(np.float32), int(self.n[i]), float(self.x[i, 0])",
        "return torch.from_numpy(self.pixels[i]).float() / 255, self.pixels[i] / 255",
        "return (self.x[i] - self.mean) / 3, self.y[i].item()",
        "return self.a[i, :-1], self.a[i, -1], self.x[i][1:3], self.pixels[i, ..., 0]",
        "row = self.x[i]\nreturn row[:-1], row[-1].long()",
        "return self.x[i].view(2, 3), self.x[i].unsqueeze(0), self.pixels[i].flatten()",
        "return torch.as_tensor(self.pixels[i]).permute(2, 0, 1), self.a[i].reshape((3, -1))",
        "return self.x[i], self.labels[i], self.mean.double()",
        "return self.x[i], self.pixels[i, :, [2, 0]], self.x[i][self.y[0] * 0]",
        "x, y = self.x[i], self.y[i]\nif self.is_labelled:\n    return x, y\nreturn x",
        "x = self.x[i]\nif self.transform is not None:\n    x = self.transform(x)\nreturn x",
        "if torch.is_tensor(i):\n    i = i.tolist()\nreturn self.x[i]",
        "item = {k: v[i] for k, v in self.columns.items()}\nitem['n'] = self.n[i]\nreturn item",
        "return tuple(column[i] for column in self.columns.values())",
    ],
)
def test_samples_collate_alike(body):
    before, after = both(rows(body))
    assert trace(after.loader) == trace(before.loader)
    assert gathers(after.loader)


SAMPLERS = [
    "shuffle=False",
    "shuffle=True",
    "shuffle=True, generator=torch.Generator().manual_seed(3)",
    "shuffle=True, pin_memory=True",
    "sampler=data.RandomSampler(rows, replacement=True)",
    "sampler=data.RandomSampler(rows, num_samples=70)",
    "sampler=data.SubsetRandomSampler(list(range(0, len(rows), 2)))",
    "sampler=data.SubsetRandomSampler(torch.arange(len(rows)))",
    "sampler=data.SubsetRandomSampler(np.arange(len(rows))[::-1])",
    "sampler=data.SubsetRandomSampler(torch.ones(len(rows)).nonzero())",
    "sampler=data.WeightedRandomSampler([1.0] * len(rows), 20)",
    "sampler=data.DistributedSampler(rows, num_replicas=2, rank=1)",
    "sampler=[0, -1, 0]",
    "sampler=data.SubsetRandomSampler([0, -1])",
]
DATASETS = [
    "TensorDataset(x, x.flatten(1)[:, 0])",
    "TensorDataset(x.to(memory_format=torch.channels_last))",
    "x",
    "np.asfortranarray(x.double().numpy())",
    "Subset(TensorDataset(x), range(len(x) - 1, -1, -2))",
    "Subset(Subset(TensorDataset(x), torch.arange(len(x)).flip(0)), np.arange(len(x)))",
    "random_split(TensorDataset(x), [len(x) - 1, 1])[0]",
]


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_every_sampler_gives_the_same_batches(sampler):
    draw = random.Random(sampler)
    for dataset in draw.sample(DATASETS, 4):
        dtype = draw.choice(["float32", "float64", "bfloat16", "int64", "uint8", "bool"])
        before, after = both(
            IMPORTS
            + "from torch.utils import data\n"
            + f"x = (torch.rand({draw.randint(2, 70)}, 2, 3, 2) * 3).to(torch.{dtype})\n"
            + f"rows = {dataset}\n"
            + f"loader = DataLoader(rows, {draw.randint(2, 40)}, {sampler}, "
            + f"drop_last={draw.random() < 0.3})\n"
        )
        with falls_back() if "nonzero" in sampler and len(after.loader) else nullcontext():
            assert trace(after.loader) == trace(before.loader), dataset
        assert len(after.loader) == len(before.loader)
        assert after.loader.batch_size == before.loader.batch_size
        assert type(after.loader.sampler) is type(before.loader.sampler)
        assert after.loader.dataset is after.rows


@pytest.mark.parametrize("dtype", ["float16", "float32", "int8", "int32", "bool", "complex64"])
def test_numpy_scalars_keep_their_type(dtype):
    program = rows("return self.n[i], torch.tensor(self.n[i]), np.array(self.a[i])")
    before, after = both(program + f"loader.dataset.n = loader.dataset.n.astype('{dtype}')")
    assert trace(after.loader) == trace(before.loader)
    assert gathers(after.loader)


def test_an_operand_with_more_axes_than_a_row():
    program = rows("return self.x[i] - self.mean") + "loader.dataset.mean = torch.ones(1, 6)"
    before, after = both(program)
    with falls_back():
        assert trace(after.loader) == trace(before.loader)


def test_an_empty_dataset():
    _, after = both(IMPORTS + "loader = DataLoader(TensorDataset(torch.zeros(0, 3)), 4)")
    assert list(after.loader) == []
    _, after = both(
        rows(loader="DataLoader(Rows(), 4, sampler=torch.utils.data.SubsetRandomSampler([]))")
    )
    assert list(after.loader) == []


def test_zipped_loaders_and_abandoned_passes_draw_in_the_same_order():
    def drawn(loader):
        torch.manual_seed(0)
        iter(loader)
        return contents([next(iter(loader)), *zip(loader, loader, strict=True)])

    before, after = both(rows())
    assert drawn(after.loader) == drawn(before.loader)


@pytest.mark.parametrize("column", ["x", "a"])
def test_a_batch_is_a_copy(column):
    _, after = both(rows(f"return self.{column}[i]", "DataLoader(Rows(), 50)"))
    next(iter(after.loader)).zero_()
    assert getattr(after.loader.dataset, column).all()


@pytest.mark.parametrize(
    "edit",
    [
        "return self.x[i] * 2, self.y[i]",
        "return self.x[i].double(), self.y[i]",
        "return self.x[i], self.y[i], i",
        "return self.x[i] * (1 - i % 2), self.y[i]",
        "return self.x[i], self.y[i].clamp(max=5)",
        "return {'x': self.x[i], 'y': self.y[i]}",
        "return self.x[i] * (random.random() > 1e-9), self.y[i]",
        "return self.x[i] * (np.random.rand() > 1e-9), self.y[i]",
        "return self.x[i] * (torch.rand(()) > -1), self.y[i]",
    ],
)
def test_a_later_edit_is_not_bypassed(edit):
    edited = run(fix(rows(), "LL104").replace(PAIR, edit))
    with falls_back():
        assert trace(edited.loader) == trace(run(rows(edit)).loader)


def test_a_mode_that_is_switched_on_later():
    before, after = both(
        rows("x = self.x[i]\nif self.transform:\n    x = self.transform(x)\nreturn x")
    )
    assert gathers(after.loader)
    before.loader.dataset.transform = after.loader.dataset.transform = torch.neg
    with falls_back():
        assert trace(after.loader) == trace(before.loader)


def test_an_edit_that_is_switched_on_later():
    edit = "return self.transform(self.x[i]) if self.transform else self.x[i], self.y[i]"
    edited = run(fix(rows(), "LL104").replace(PAIR, edit))
    assert gathers(edited.loader)
    edited.loader.dataset.transform = torch.zeros_like
    with falls_back():
        assert not any(x.any() for x, _ in edited.loader)


def test_what_is_not_covered_loads_as_usual_and_says_so():
    before, after = both(rows())

    class Negated(before.Rows):
        def __getitem__(self, i):
            return -self.x[i]

    for module in (before, after):
        module.loader.dataset.y = [0.5] * 50
    with falls_back():
        assert trace(after.loader) == trace(before.loader)
    for options in ({}, {"collate_fn": torch.stack}, {"batch_size": None}):
        expected = trace(data.DataLoader(Negated(), **options))
        with falls_back():
            assert trace(after.BatchedLoader(Negated(), **options)) == expected


def test_not_a_number_is_no_mismatch():
    _, after = both(rows())
    after.loader.dataset.x[:] = torch.nan
    assert gathers(after.loader)


@pytest.mark.parametrize("mode", ["r", "c"])
def test_memory_mapped_arrays(tmp_path, mode):
    np.save(tmp_path / "a.npy", np.arange(60.0).reshape(20, 3))
    load = f"np.load({str(tmp_path / 'a.npy')!r}, mmap_mode={mode!r})"
    before, after = both(IMPORTS + f"loader = DataLoader({load}, 8, shuffle=True)")
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        assert trace(after.loader) == trace(before.loader)
    assert gathers(after.loader)


@pytest.mark.parametrize(
    "arguments",
    [
        "8, True, num_workers=1, prefetch_factor=3, timeout=60",
        "8, True, None, None, 1",
        "8, True, **{'num_workers': 1, 'prefetch_factor': 3, 'drop_last': True}",
    ],
)
def test_workers_are_not_started(arguments):
    program = rows(loader=f"DataLoader(Rows(), {arguments})")
    (finding,) = check(program, "LL104")
    assert "in the main process" in finding.fix.message
    assert not finding.fix.resamples
    before, after = both(program)
    assert trace(after.loader) == trace(before.loader)
    assert gathers(after.loader)


@pytest.mark.parametrize("options", ["", ", persistent_workers=True"])
def test_a_draw_between_iter_and_next_comes_after_the_shuffle_as_with_workers(options):
    def drawn(loader):
        torch.manual_seed(0)
        return [(torch.rand(1).item(), contents(next(it))) for it in map(iter, [loader] * 2)]

    before, after = both(rows(loader=f"DataLoader(Rows(), 8, True, num_workers=1{options})"))
    assert drawn(after.loader) == drawn(before.loader)


def test_what_cannot_be_gathered_keeps_its_workers():
    body = "x = self.x[i]\nif self.transform:\n    x = self.transform(x)\nreturn x"
    before, after = both(rows(body, "DataLoader(Rows(), 8, num_workers=1)"))
    before.loader.dataset.transform = after.loader.dataset.transform = torch.rand_like
    with falls_back():
        assert trace(after.loader, 1) == trace(before.loader, 1)


FRAME = """
class Rows(Dataset):
    def __init__(self, frame):
        self.data = frame

    def __len__(self):
        return len(self.data)

    def __getitem__(self, i):
        return self.data.x[i], self.data.y[i]

def load(frame):
    return DataLoader(Rows(frame), batch_size=8, shuffle=True)
"""


@pytest.mark.parametrize("labels", [range(20), [*range(19, -1, -1)], np.roll(np.arange(20), 7)])
def test_pandas_columns_are_gathered_by_label(labels):
    frame = pd.DataFrame({"x": np.arange(20.0), "y": np.arange(20) % 3 == 0}, index=labels)
    before, after = (module.load(frame) for module in both(IMPORTS + FRAME))
    assert trace(after) == trace(before)
    assert gathers(after)


def test_a_missing_label_still_raises():
    frame = pd.DataFrame({"x": np.arange(20.0), "y": 1}).drop(index=5)
    for module in both(IMPORTS + FRAME):
        with pytest.raises(KeyError):
            list(module.load(frame))


@pytest.mark.parametrize("dtype", ["category", "Int64", "object"])
def test_other_pandas_columns_load_as_usual_and_say_so(dtype):
    frame = pd.DataFrame({"x": np.arange(20.0), "y": pd.Series(range(20), dtype=dtype)})
    before, after = (module.load(frame) for module in both(IMPORTS + FRAME))
    with falls_back():
        assert trace(after) == trace(before)


def test_an_error_in_gathering_is_not_swallowed():
    broken = run(fix(rows(), "LL104").replace("self.take(dataset.y,", "self.take(dataset.z,"))
    with pytest.raises(AttributeError, match="'z'"):
        list(broken.loader)


def test_the_class_names_nothing_that_old_torch_lacks():
    loader = "DataLoader(Subset(Rows(), [1, 2]), 8, True, pin_memory=True, num_workers=2)"
    fixed = fix(rows(loader=loader), "LL104")
    ast.parse(fixed, feature_version=(3, 8))
    assert "torch.utils.data.dataloader.default_collate" in fixed
    assert set(re.findall(r"(?<![\w.])torch\.(\w+)", fixed)) <= {
        *("utils", "Tensor", "LongTensor", "Generator", "strided", "int64", "cuda", "__version__"),
        *("arange", "empty", "randperm", "from_numpy", "get_rng_state", "set_rng_state"),
    }


def test_torch_1_shuffles_with_its_own_sampler(monkeypatch):
    def as_in_torch_1_7(sampler):
        torch.empty((), dtype=torch.int64).random_()
        yield from torch.randperm(len(sampler)).tolist()

    before, after = both(rows())
    monkeypatch.setattr(torch, "__version__", "1.7.1")
    monkeypatch.setattr(data.RandomSampler, "__iter__", as_in_torch_1_7)
    assert trace(after.loader) == trace(before.loader)
    assert gathers(after.loader)


def test_rebuilding_with_another_sampler_as_lightning_does():
    before, after = both(rows())
    sampler = data.DistributedSampler(after.loader.dataset, num_replicas=2, rank=0)
    sampler.set_epoch(4)
    stock, rebuilt = (
        type(module.loader)(module.loader.dataset, batch_size=8, sampler=sampler)
        for module in (before, after)
    )
    assert trace(rebuilt) == trace(stock)
    assert gathers(rebuilt)


def test_the_length_of_an_iterator():
    _, after = both(rows() + "batches = iter(loader)\nsteps = len(batches)\n")
    after.batches.next()  # As before torch 1.13.
    assert after.steps == 1 + len(list(after.batches)) == 7


def test_with_a_restarted_iterator():
    program = rows() + "seen = []\nfor _ in range(6):\n    seen += next(iter(loader))[0]\n"
    after = run(fix(program, "LL101,LL104"))
    assert len({tuple(row.tolist()) for row in after.seen}) == 48
    assert gathers(after.loader)


def test_the_class_holds_only_what_the_file_needs():
    fixed = fix(IMPORTS + "loader = DataLoader(TensorDataset(torch.ones(9)), 4)", "LL104")
    helper = fixed[fixed.index("class BatchedLoader") :]
    assert not [word for word in ("Subset", "Random", "_pinned", "numpy", "tee") if word in helper]


def test_numpy_is_not_imported_for_the_helper():
    program = "import torch\n" + ROWS.format(body=f"        {PAIR}").replace("np.", "other.")
    program = program.replace("(Dataset)", "") + "torch.utils.data.DataLoader(Rows(), 8)"
    assert "import numpy" not in fix(program, "LL104")


OTHER = "other = DataLoader(Subset(np.ones((9, 2)), [4, 2, 1]), 2, True, pin_memory=True)\n"


@pytest.mark.parametrize("step", ["    ", "\t"])
def test_a_later_fix_extends_the_class(step):
    first = rows(loader="DataLoader(Rows(), 8)").replace("    ", step)
    at_once = run(fix(first + OTHER, "LL104"))
    text = fix(fix(first, "LL104") + OTHER, "LL104")
    assert text.count("class BatchedLoader") == text.count('== "Rows"') == 1
    for module in (at_once, run(text)):
        assert trace(module.other) == trace(run(first + OTHER).other)
        assert gathers(module.loader)
        assert gathers(module.other)


CELL = """
@app.cell
def _():
    import torch as _torch

    {name} = [batch.tolist() for batch in _torch.utils.data.DataLoader(_torch.arange(4), 2)]
    return ({name},)
"""


def test_each_marimo_cell_can_reach_a_class():
    pytest.importorskip("marimo")
    cells = CELL.format(name="first") + CELL.format(name="second")
    fixed = fix(f"import marimo\n\napp = marimo.App()\n{cells}", "LL104")
    assert fixed.count("in BatchedLoader") == 2
    _, names = run(fixed).app.run()
    assert names["first"] == names["second"] == [[0, 1], [2, 3]]


def test_a_class_that_was_edited_by_hand_is_not_rewritten():
    edited = fix(rows(), "LL104").replace("[:32]", "[:7]")
    assert [finding.fix for finding in check(edited + OTHER, "LL104")] == [None]
    assert "[:7]" in fix(edited + "again = DataLoader(Rows(), 2)\n", "LL104")


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_on_a_gpu():
    before, after = both(
        IMPORTS
        + "loader = DataLoader(TensorDataset(torch.rand(50, 3).cuda()), 8, shuffle=True)\n"
        + "pinned = DataLoader(TensorDataset(torch.rand(50, 3)), 8, pin_memory=True)\n"
    )
    assert trace(after.loader) == trace(before.loader)
    assert gathers(after.loader)
    assert all(x.is_pinned() for (x,) in after.pinned)
