"""`validate --against`: rewrites by hand, each against the commit before it."""

from textwrap import dedent

import pytest

from loaderlint.runtime.launcher import Launcher
from loaderlint.runtime.program import parse_program
from loaderlint.runtime.protection import Policy
from loaderlint.runtime.trials import Trials
from loaderlint.runtime.validation import report
from loaderlint.runtime.validation.change import Change
from loaderlint.runtime.validation.revision import Revision
from support import write
from support.repositories import commit

TRAIN = """\
import torch
from torch.utils.data import DataLoader, Dataset, TensorDataset

class Rows(Dataset):
    def __init__(self, length):
        self.x = torch.linspace(1, 9, 3 * length).reshape(length, 3).sin()
        self.y = torch.arange(length)

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        return self.x[index] / 3, self.y[index]

train = DataLoader(Rows(4000), batch_size=64, shuffle=True)
val = DataLoader(Rows(300), batch_size=64)
for epoch in range(2):
    for x, y in train:
        torch.rand(1)
    for x, y in val:
        pass
"""
LOADERS = TRAIN[TRAIN.index("train = ") : TRAIN.index("for epoch")]
OWN_CLASS = """\
class Slices:
    def __init__(self, rows, batch_size, shuffle=False):
        self.rows, self.size, self.shuffle = rows, batch_size, shuffle

    def __len__(self):
        return -(-len(self.rows) // self.size)

    def __iter__(self):
        order = torch.arange(len(self.rows))
        torch.empty((), dtype=torch.int64).random_()
        if self.shuffle:
            seed = int(torch.empty((), dtype=torch.int64).random_())
            order = torch.randperm(len(order), generator=torch.Generator().manual_seed(seed))
        return (self.rows[batch] for batch in order.split(self.size))

val = Slices(Rows(300), 64)
train = Slices(Rows(4000), 64, shuffle=True)
"""
GENERATOR = """\
def batches(rows, shuffle):
    order = torch.randperm(len(rows)) if shuffle else torch.arange(len(rows))
    for indices in order.split(64):
        yield rows[indices]

"""
LABEL = "self.y[index]"


@pytest.fixture
def rewrites(workdir, waits, monkeypatch):
    """Commits a `train.py`, and gives a function that edits it and returns the measurement."""
    waits(lambda text, batches: 1.0)
    # One process imports torch for all the runs of a test.
    monkeypatch.setattr(Launcher, "pause_forking", lambda self: None)
    with Launcher(parse_program(["python", "train.py"]), Policy(root=str(workdir))) as launcher:
        trials = Trials(launcher, 900, lambda message: None)

        def start(text):
            text = dedent(text)
            commit(workdir, {"train.py": text})

            def measure(*edits, tolerance=0.0, may_resample=False):
                edited = text
                for old, new in zip(edits[::2], edits[1::2], strict=True):
                    assert old in edited
                    edited = edited.replace(old, new)
                write(workdir, {"train.py": edited})
                options = {"batches": 4, "tolerance": tolerance, "may_resample": may_resample}
                validation = Change(Revision.find("HEAD"), trials, **options).validate()
                return report.as_json(validation)["change"] | {"notes": validation.notes}

            return measure

        yield start


def outcome(change):
    return change["verdict"], change["data"]


def where(change, *names):
    return tuple(change["first_difference"][name] for name in names)


SAME, WRONG = ("no-gain", "identical"), ("broken", "different")


def test_loaders_are_matched_by_their_role(rewrites):
    measure = rewrites(TRAIN)
    factory = dedent("""\
        def make(length, **options):
            rows = Rows(length)
            return DataLoader(TensorDataset(rows.x / 3, rows.y), 64, **options)

        val, train = (make(length, shuffle=length > 300) for length in (300, 4000))
        """)

    moved = measure("class Rows", "\n\nclass Rows", LOADERS, factory, "Rows", "Table")
    assert outcome(moved) == SAME and moved["first_difference"] is None
    assert [(each["samples"], each["whole_epochs"]) for each in moved["loaders"]] == [
        (4000, 2),
        (300, 2),
    ]
    assert outcome(measure(LOADERS, OWN_CLASS)) == SAME
    assert outcome(measure(LOADERS, OWN_CLASS.replace("len(order),", "3999,"))) == WRONG
    assert outcome(measure("in val:", "in DataLoader(Rows(300), 64):")) == SAME
    gone = measure("    for x, y in val:\n        pass\n", "", may_resample=True)
    assert outcome(gone) == ("not-reached", None)


def test_one_wrong_sample_is_located(rewrites):
    measure = rewrites(TRAIN.replace(", shuffle=True", ""))
    place = ("loader", "epoch", "batch", "field", "before", "after")

    last = measure(LABEL, f"{LABEL} % 3999")
    assert (*outcome(last), last["speedup"]) == (*WRONG, None)
    assert where(last, *place) == ("train.py:15", 0, 62, "[1]", "3999", "0")
    middle = measure("/ 3,", "* (1 / 3) + (index == 1234),", tolerance=1e-5, may_resample=True)
    assert outcome(middle) == WRONG and where(middle, "batch", "element") == (19, (18, 0))
    assert outcome(measure("(4000), batch_size=64", "(4000), 64, drop_last=True")) == WRONG
    assert outcome(measure("range(2)", "range(1)")) == WRONG
    crash = measure("Rows(300)", "Rows()")
    assert outcome(crash) == ("broken", None) and "TypeError" in crash["output"]


def test_rounding_and_order_are_told_from_other_values(rewrites):
    measure = rewrites(TRAIN)
    rounded = ("/ 3,", "* (1 / 3),")
    generated = (LOADERS, GENERATOR, "in train:", "in batches(Rows(4000), True):")
    generated += ("in val:", "in batches(Rows(300), False):")

    close = measure(*rounded)
    assert outcome(close) == ("broken", "close")
    assert 0 < close["first_difference"]["rounding"] < 1e-6
    assert outcome(measure(*rounded, tolerance=1e-6)) == ("no-gain", "close")
    assert outcome(measure(*generated)) == ("broken", "resampled")
    both = measure(*generated, *rounded, tolerance=1e-6, may_resample=True)
    assert outcome(both) == ("no-gain", "resampled")
    assert outcome(measure("64, shuffle", "100, shuffle", may_resample=True))[1] == "resampled"
    for flaw in ("rows[indices.clamp(max=3998)]", "rows[indices][0], rows.y[indices.flip(0)]"):
        change = measure(*generated, "rows[indices]", flaw, tolerance=1e-6, may_resample=True)
        assert outcome(change) == WRONG


@pytest.mark.slow
def test_a_loader_that_prepares_data_is_left_whole(rewrites):
    measure = rewrites(TRAIN)
    cached = dedent("""\
        def cached(rows):
            parts = list(DataLoader(rows, 8, generator=torch.Generator()))
            return TensorDataset(*map(torch.cat, zip(*parts)))

        train = DataLoader(cached(Rows(4000)), batch_size=64, shuffle=True)
        val = DataLoader(Rows(300), batch_size=64)
        """)

    change = measure(LOADERS, cached)

    assert outcome(change) == SAME and "train.py:16 is new" in change["notes"][0]


@pytest.mark.slow
def test_other_random_numbers_must_be_the_same_noise(rewrites):
    noisy = TRAIN.replace("/ 3,", "+ torch.rand(3),").replace("4000", "1000")
    measure = rewrites(noisy)
    workers = ("shuffle=True", "shuffle=True, num_workers=1")

    assert outcome(measure(*workers, may_resample=True)) == ("no-gain", "resampled")
    for noise in ("1.02 * torch.rand(3)", "torch.rand(3) + (index == 500)", "0.5"):
        assert outcome(measure("torch.rand(3)", noise, may_resample=True)) == WRONG
    assert outcome(measure(*workers, LABEL, f"{LABEL} % 999", may_resample=True)) == WRONG


def test_padding_is_forgiven_only_behind_a_mask(rewrites):
    measure = rewrites("""
        import torch
        from torch.utils.data import DataLoader

        def collate(texts):
            width = 40
            ids = torch.tensor([(text + [0] * width)[:width] for text in texts])
            return {"ids": ids, "mask": (ids != 0).long()}

        texts = [list(range(n + 1, n + 4 + n % 17)) for n in range(200)]
        for batch in DataLoader(texts, batch_size=8, collate_fn=collate):
            pass
    """)
    longest = ("width = 40", "width = max(map(len, texts))")

    change = measure(*longest)
    assert outcome(change) == ("no-gain", "repadded")
    assert where(change, "field", "after") == ("['ids']", "torch.int64 (8, 10)")
    assert outcome(measure("width = 40", "width = 18")) == WRONG
    bucketed = measure(*longest, "(texts, batch_size", "(sorted(texts, key=len), batch_size")
    assert outcome(bucketed) == ("broken", "resampled")


@pytest.mark.slow
def test_a_fault_shows_through_a_programs_own_noise(rewrites):
    unseeded = "/ 3 + __import__('numpy').random.default_rng().random(),"
    measure = rewrites(TRAIN.replace("/ 3,", unseeded).replace("4000", "500"))

    assert outcome(measure(LABEL, f"{LABEL} + 0")) == ("inconclusive", None)
    assert outcome(measure(LABEL, f"{LABEL} + 1")) == WRONG
