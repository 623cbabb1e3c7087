"""Projects of any size, each of which grows in one way. Every part of one has a finding."""

IMPORTS = "import numpy as np\nfrom torch.utils.data import DataLoader, Dataset\n"
PIPELINE = """
class Rows{n}(Dataset):
    def __init__(self, path):
        self.rows = np.load(path)

    def __len__(self):
        return len(self.rows)

    def __getitem__(self, index):
        out = np.zeros((300, 50))
        for i in range(300):
            out[i, self.rows[index, i]] = 1
        return {sample}


def scale_{n}(sample):
    return sample / 2


def train_{n}(net, path):
    loader = DataLoader(Rows{n}(path), batch_size=32, shuffle=True)
    for step in range(1000):
        net(next(iter(loader))).backward()
"""
ITERATOR = """    loader_{n} = DataLoader(data, batch_size=32, shuffle=True)
    for step in range(1000):
        batches_{n} = iter(loader_{n})
        net(next(batches_{n})).backward()
"""


def files(count):
    return {f"train_{n}.py": IMPORTS + PIPELINE.format(n=n, sample="out") for n in range(count)}


def pipelines(count):
    return {"train.py": IMPORTS + "".join(PIPELINE.format(n=n, sample="out") for n in range(count))}


def modules(count):
    """A package that exports every module. Each imports the package, and calls two others."""
    package = {"pack/__init__.py": "".join(f"from .m{n} import Rows{n}\n" for n in range(count))}
    for n in range(count):
        a, b = (n + 1) % count, (7 * n + 3) % count
        imports = f"import pack\nfrom .m{a} import scale_{a}\nfrom .m{b} import scale_{b}\n"
        code = PIPELINE.format(n=n, sample=f"scale_{a}(scale_{b}(out))")
        package[f"pack/m{n}.py"] = IMPORTS + imports + code
    return package


def iterators(count):
    """All in one function."""
    body = "".join(ITERATOR.format(n=n) for n in range(count))
    return {"train.py": f"{IMPORTS}\ndef train(net, data):\n{body}"}


SHAPES = {
    "files": (100, files),
    "pipelines in one file": (50, pipelines),
    "modules that import each other": (50, modules),
    "iterators in one function": (50, iterators),
}
"""For each way to grow: the smaller size, and what gives the files for a size."""
