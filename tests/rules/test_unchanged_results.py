"""Programs that a careless fix makes compute something else, and what becomes of each."""

import pytest

from support.equivalence import IMPORTS, compare

TABLE = """
class Table(Dataset):
    def __init__(self, df):
        self.df = df

    def __len__(self):
        return len(self.df)

    def __getitem__(self, i):
        {body}

df = pd.DataFrame({{"x": np.arange(10), "y": np.arange(10) / 2, "kind": list("abcdefghij")}})
{use}
"""
FIELDS = 'row = self.df.iloc[i]\n        return np.float32(row["x"]), row["y"]'
EPOCH = "see(list(DataLoader(Table(df), 4)))"
STACK = """
class Data(Dataset):
    def __init__(self):
        self.dtype = None
        frame = pd.DataFrame({{"x": np.arange(9.0), "y": np.arange(9), "flag": [True] * 9}})
        self.rows = frame[["x", "y", "flag"]].values

    def __getitem__(self, i):
        return {}

see(Data()[0])
"""
ROWS = """
class Rows(Dataset):
    def __init__(self, path):
        self.images = np.load(path)

    def __getitem__(self, i):
        return self.images[i] * 1.0

def export(path, values):
    np.save(path, values)

export("train.npy", np.zeros((8, 4)))
train = Rows("train.npy")
export({0!r}, np.ones((8, 4)))
test = Rows({0!r})
see(train[0], test[0])
"""
HISTORY = """
def main():
    model = torch.nn.Linear(3, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    history = {}
    for x in DataLoader(torch.randn(40, 3), batch_size=4):
        model(x).pow(2).mean().backward()
        optimizer.step()
        weights = model.weight.detach().numpy()
        history = weights if history is None else np.concatenate([history, weights])
    see(history)

main()
"""
CASES = {
    "a plain script": ("LL203", "unsafe", TABLE.format(body=FIELDS, use=EPOCH)),
    "frames assigned after construction": (
        "LL203",
        "withheld",
        TABLE.format(
            body=FIELDS,
            use="train, val = Table(df), Table(df)\ntrain.df, val.df = df[:7], df[7:]\nsee(val[0])",
        ),
    ),
    "a frame prepared anew for each fold": (
        "LL203",
        "unsafe",
        TABLE.format(
            body=FIELDS,
            use="for n in (2, 3):\n    part = df.head(n).copy()\n    part['x'] = n\n"
            "    see(Table(part)[0])",
        ),
    ),
    "rows fetched a batch at a time": (
        "LL203",
        "withheld",
        TABLE.format(
            body=FIELDS, use="see(list(DataLoader(Table(df), batch_size=None, sampler=[[0, 1]])))"
        ),
    ),
    "iteration that ends with an IndexError": (
        "LL203",
        "unsafe",
        TABLE.format(
            body="row = self.df.iloc[i]\n        return row.x if random.random() < 0.9 else 0",
            use="see([each for each in Table(df)])",
        ),
    ),
    "numbers beside a column of strings": (
        "LL203",
        "measured",
        TABLE.format(
            body="return torch.tensor(self.df.iloc[i, :-1].values, dtype=torch.float32)", use=EPOCH
        ),
    ),
    "a dtype of None": (
        "LL205",
        "withheld",
        STACK.format("torch.tensor([np.arange(5), np.ones(5, np.float32)], dtype=self.dtype)"),
    ),
    "arrays of objects": (
        "LL205",
        "unsafe",
        STACK.format("torch.FloatTensor([self.rows[n : n + 2] for n in range(3)])"),
    ),
    "a file that is written again": ("LL301", "withheld", ROWS.format("train.npy")),
    "a history of weights": ("LL302", "unsafe", HISTORY.format("np.empty((0, 3))")),
    "a history that starts with the weights": ("LL302", "unsafe", HISTORY.format("None")),
}


@pytest.mark.parametrize("name", CASES)
def test_the_result_is_the_same(name):
    code, outcome, program = CASES[name]
    assert compare(IMPORTS + program, code) == outcome
