"""What the alias analysis says of views, writes, escapes and overlap."""

import copy

import libcst as cst
import numpy as np
import pandas as pd
import pytest
import torch

from loaderlint import Use, syntax
from loaderlint.analysis.aliasing import operations
from support.analyses import analysed, in_function

SHARING = {
    "np.ones((2, 3))": {
        "SURELY": "x.T; x[0]; x[:, 1]; x.reshape(-1); np.flip(x); np.asarray(x); np.rot90(x)",
        "MAYBE": "x.ravel(); np.asarray(x, 'f8'); x.astype('f8', copy=False); np.atleast_2d(x)"
        "; np.clip(x, 0, 1, x); np.array(x, copy=None); torch.DoubleTensor(x)",
        "NO": "x.flatten(); x.copy(); x[[0]]; x[x > 0]; x * 1; np.array(x); copy.copy(x)",
    },
    "torch.ones(2, 3)": {
        "SURELY": "x.data; x.numpy(); x.expand(2, 3); x.narrow(0, 0, 1); torch.squeeze(x)",
        "MAYBE": "x.flatten(); x.float(); x.to('cpu'); x.contiguous(); x.diagonal(); +x",
        "NO": "x.flip(0); torch.flip(x, [0]); x.clone(); x.sum(); x.repeat(1, 1)",
    },
    "pd.DataFrame(np.ones((2, 3)))": {
        "SURELY": "x.values; x.T",
        "MAYBE": "x.to_numpy()",
        "NO": "x.copy(); x.sum()",
    },
}


@pytest.mark.parametrize(
    ("made", "expected", "spelled"),
    [
        (made, expected, spelled)
        for made, answers in SHARING.items()
        for expected, listed in answers.items()
        for spelled in listed.split("; ")
    ],
)
def test_what_a_result_shares_agrees_with_the_library(made, expected, spelled):
    with analysed(f"x = {made}\ny = {spelled}") as (analyses, find):
        result = syntax.assigned_value(find("y"))
        operand = operations.operands(analyses.values, result)[0]
        assert operations.sharing(analyses.values, operand, result).name == expected
    names = {"np": np, "torch": torch, "pd": pd, "copy": copy}
    x = eval(made, names)
    is_shared = np.shares_memory(np.asarray(x), np.asarray(eval(spelled, {**names, "x": x})))
    # Each that may share is one that does here.
    assert is_shared == (expected != "NO")


WRITES = """x += 1; x[0] = 1; del x[0]; x.flags = 1; x.add_(1); x.relu_(); x.sort()
x.resize(2); x.add(1); y = x.pop(); x.drop(0, inplace=True); np.add(y, y, x)
np.sqrt(y, out=x); y.clip(0, 1, x)
np.copyto(x, y); torch.nn.init.zeros_(x); self.rng.shuffle(x)
torch.nn.ReLU(inplace=True)(x)"""
READS = """y += x; y[x] = 1; y = x.resize(2); y = x.add(1); y = x.sort()
np.add(x, x, y); unknown(x); x.drop(0, inplace=False)
np.copyto(y, x); y.copy_(x); torch.nn.ReLU()(x)"""


@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        (e, listed is WRITES)
        for listed in (WRITES, READS)
        for e in listed.replace("\n", "; ").split("; ")
    ],
)
def test_writes_in_place(statement, expected):
    with analysed(in_function(statement)) as (analyses, find):
        function = syntax.enclosing_function(find("x"))
        uses = [each for each in syntax.walk(function.body, cst.Name) if each.value == "x"]
        assert any(map(analyses.aliasing.is_write, uses)) == expected


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("b = a.T[0]; b += 1", ["b"]),
        ("b = a.flatten(); b += 1", []),
        ("b = a.brand_new_method(); b += 1", ["b"]),
        ("pair = (a, y); pair[0][0] = 1; pair[1][0] = 1", ["pair[0]"]),
        ("first, second = a, y; second += 1", []),
        ("first, *rest = y, a; rest[0][0] = 1", ["rest[0]"]),
        ("for n, row in enumerate(a):\n  n += 1\n  row += 1", ["row"]),
        ("rows = list(a); rows[0][0] = 1", ["rows[0]"]),
        ("rows = [a].copy(); rows[0] += 1", ["rows", "rows[0]"]),
        ("b = torch.from_numpy(a); b.mul_(2)", ["a", "b"]),
        ("unknown(a.sum(), len(a), a.shape, np.stack([a]), y[a])", []),
        ("unknown(a)", ["a"]),
        ("with a as b: pass", ["a"]),
        ("unknown.rotate(a)", ["a"]),
        ("y.append(a)", ["a"]),
        ("self.last = a[0]", ["a[0]"]),
        ("global kept; kept = a", ["a"]),
        ("return {'a': a}", ["{'a': a}"]),
    ],
)
def test_escapes(body, expected):
    with analysed(in_function(f"a = np.zeros((2, 2))\n{body}")) as (analyses, find):
        assert [syntax.text(each) for each in analyses.aliasing.escapes(find("a"))] == expected


def test_writes_are_followed_into_helpers_and_not_confused_with_a_containers():
    helper = "def scale(rows):\n  rows *= 2\n"
    body = "sample = {'x': x.T}\nsample['y'] = 1\nscale(y)\nscale(sample['x'])"
    with analysed(helper + in_function(body)) as (analyses, find):
        assert [*map(syntax.text, analyses.aliasing.writes(Use(find("x.T"))))] == ["rows"]


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("piece = x * 2", True),
        ("piece = x.clone()[0].T", True),
        ("piece = np.load(x)", True),
        ("a = np.zeros(3); piece = a[1:]", True),
        ("piece = x[0]", False),
        ("piece = x.float()", False),
        ("from elsewhere import state; piece = state.weights", False),
        ("global a; a = np.zeros(3); piece = a", False),
        ("piece = np.load(x, mmap_mode='r+')", False),
        ("piece = self.buffer.sample()", False),
        ("piece = torch.nn.Linear(1, 1).weight", False),
        ("a = np.zeros(3); piece = a[1:]; unknown(a)", False),
        ("a = np.zeros(3)\nfor i in y:\n  a += 1\n  piece = a", False),
        ("a = torch.zeros(3)\nfor i in y:\n  piece = a.add_(1)", False),
    ],
)
def test_fresh_memory(body, expected):
    with analysed(in_function(body)) as (analyses, find):
        assert analyses.aliasing.is_fresh(syntax.assigned_value(find("piece"))) == expected


@pytest.mark.parametrize(
    ("before", "expected", "is_private"),
    [
        ("a, b = np.zeros(3), np.zeros(3)", "NONE", True),
        ("a = np.zeros(3); b = np.flip(a)", "LIKELY", True),
        ("a = torch.zeros(3); b = a.flip(0)", "NONE", True),
        ("a = np.zeros(3); b = np.atleast_2d(a)", "LIKELY", True),
        ("a = np.zeros(3); b = [a].copy()", "LIKELY", True),
        ("a, b = np.zeros(3), x", "NONE", True),
        ("a, b = np.zeros(3), x; y[0] = a.sum(); print(a)", "NONE", True),
        ("a, b = np.zeros(3), x; unknown(a.T)", "LIKELY", False),
        ("a, b = np.zeros(3), x; unknown(np.atleast_2d(a))", "LIKELY", False),
        ("a, b = np.zeros(3), x; self.rows = [a]", "LIKELY", False),
        ("a, b = np.zeros(3), x; unknown(lambda: a[0] + 1)", "LIKELY", False),
        ("a, b = x, y", "UNKNOWN", False),
    ],
)
def test_overlap(before, expected, is_private):
    with analysed(in_function(f"{before}\na[0] = b[1]")) as (analyses, find):
        other, overlaps = find("b[1]"), analyses.aliasing.overlaps
        array = syntax.parent(other).targets[0].target
        at = syntax.statement_of(other)
        assert overlaps.overlap(array.value, other.value, at).name == expected
        assert overlaps.is_private(array.value, at) == is_private


TABLE = """
class Table(Dataset):
    def __init__(self, df):
        self.df = df

    def labels(self):
        return self.df["y"].to_numpy()

    def __getitem__(self, i):
        return self.df.iloc[i]["y"]

frame = pd.read_csv("a.csv")
{}
"""


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("frame['y'] = 0\ndata = Table(frame)", None),
        ("data = Table(frame)\nframe['y'] = 0", "frame"),
        ("data = Table(frame.copy())\nframe['y'] = 0", None),
        ("data = Table(frame[frame.y > 0])\nframe['y'] = 0", None),
        ("data = Table(frame.head())\nframe['y'] = 0", "frame"),
        ("data = Table(frame)\nother = frame.assign(z=1)\nother['y'] = 0", None),
        ("data = Table(frame)\nmeans = frame.groupby('y').mean()\nmeans['y'] = 0", None),
        ("data = Table(frame)\nframe.pipe(tidy)", "frame"),
        ("data = Table(frame)\nunknown(frame['y'].sum(), frame.y)", None),
        ("data = Table(frame)\nunknown.fit(frame)", None),
        ("data = Table(frame)\nunknown.update(frame)", "frame"),
        ("data = Table(frame)\nunknown.convert(frame)", "frame"),
        ("data = Table(frame)\nunknown([frame])", "[frame]"),
        ("data = Table(frame)\ndata.labels()[0] = 1", "data.labels()"),
        (
            "all = {'a': frame}\ndata = Table(all['a'])\nfor p in all.values(): p['y'] = 0",
            "p",
        ),
    ],
)
def test_changes_after_construction(program, expected):
    with analysed(TABLE.format(program)) as (analyses, find):
        cls = syntax.enclosing_class(find("self.df"))
        change = analyses.aliasing.changes.after_construction(cls, "df")
        assert (change and syntax.text(change)) == expected
