"""The fixed dataset gives the same values, of the same types, without indexing the frame."""

from textwrap import indent

import numpy as np
import pandas as pd
import pytest

from support import check, fix, run

PROGRAM = """\
import torch
from torch.utils.data import Dataset


class Table(Dataset):
    def __init__(self, frame):
        self.frame = frame
        self.features = ["b", "a"]

    def __getitem__(self, index):
{body}
"""
BODIES = [
    "return self.frame.iloc[index]['a'], self.frame.iloc[index].b",
    "return self.frame['a'].iloc[index], self.frame.b.iloc[index], self.frame.c.loc[index]",
    "return self.frame.iloc[index, 0], self.frame.iloc[index, -1]",
    "return self.frame.loc[index, 'a'], self.frame.loc[index]['b']",
    "row = self.frame.iloc[index]\nreturn row['a'], row.b, f\"{row.c}.png\"",
    "row = self.frame.iloc[index]\nindex = 0\nreturn row['a'], row['c']",
    "row = self.frame.loc[index]\nreturn row['a'], row[self.features].values.astype('float32')",
    "return (self.frame.iloc[index, :2].to_numpy().astype('float64'),)",
    "return (self.frame.loc[index, self.features].values.astype('float64'),)",
    "if torch.is_tensor(index):\n    index = index.tolist()\nreturn (self.frame.iloc[index, 1],)",
    "row = self.frame.iloc[index]\nreturn (row['missing'] if index < 0 else row['a'],)",
]
LAST_COLUMNS = {
    "numbers": [0.5, 1.5, 2.5],
    "integers": np.array([1, 2, 3], "int16"),
    "text": ["x", "y", "z"],
    "flags": [True, False, True],
    "categories": pd.Categorical(["x", "y", "x"]),
    "dates": pd.to_datetime(["2020-01-01", "2020-01-02", "2020-01-03"]),
}


@pytest.mark.parametrize("body", BODIES)
def test_samples_keep_their_values_and_types(body):
    source = PROGRAM.format(body=indent(body, " " * 8))
    fixed = fix(source, "LL203")
    assert not check(fixed, "LL203")
    before, after = run(source), run(fixed)
    for last in LAST_COLUMNS.values():
        columns = {"a": [7, 8, 9], "b": np.array([0.1, 0.2, 0.3], "float32"), "c": last}
        frame = pd.DataFrame(columns).set_axis([2, 0, 1])
        for index in range(3):
            pairs = zip(after.Table(frame)[index], before.Table(frame)[index], strict=True)
            for got, wanted in pairs:
                assert type(got) is type(wanted)
                assert np.array_equal(got, wanted)


def test_a_sample_that_is_changed_leaves_the_next_alone():
    source = PROGRAM.format(body="        return self.frame.iloc[index].values")
    table = run(fix(source, "LL203")).Table(pd.DataFrame({"a": [1], "b": [0.5]}))
    table[0][:] = 0
    assert table[0].tolist() == [1.0, 0.5]
