"""What is in sight is taken for all only where nothing else can reach a function or attribute."""

import pytest

from support.values import revealed

CLASS = """\
class Data:
    def __init__(self, x=1):
        self.x = x
    def get(self):
        reveal(self.x)
first = Data(1)
"""
FUNCTION = "def scale(x):\n    reveal(x)\nscale(1)\n"
METHOD = """\
class Data:
    def scale(self, x):
        reveal(x)
    def get(self):
        self.scale(1)
"""


@pytest.mark.parametrize(
    "program",
    [
        CLASS + "globals()[name](2)",
        CLASS + "eval(name)(2)",
        CLASS + "getattr(sys.modules[__name__], name)(2)",
        CLASS + "table = {'a': Data}",
        CLASS + "register(Data)",
        CLASS + "Other = Data\nOther(2)",
        CLASS + "make = partial(Data, 2)",
        CLASS + "class Heir(Data):\n    pass\ntable = [Heir]",
        CLASS + "def make():\n    class Heir(Data):\n        pass\n    return Heir(2)",
        "@registry.register\n" + CLASS,
        CLASS.replace("Data:", "Data(metaclass=Registered):"),
        CLASS.replace("first", "    @classmethod\n    def of(cls):\n        return cls(2)\nfirst"),
        CLASS.replace("first", "    def half(self):\n        return type(self)(2)\nfirst"),
        CLASS + "first.x = 2",
        CLASS + "first.x += 2",
        CLASS + "first.x, b = 2, 3",
        CLASS + "loader.dataset.x = 2",
        CLASS + "setattr(first, 'x', 2)",
        CLASS + "for k, v in options.items():\n    setattr(first, k, v)",
        CLASS + "first.__dict__.update(options)",
        CLASS + "vars(first)[key] = 2",
        CLASS.replace("self.x = x", "self.x = x\n        self.__dict__.update(state)"),
        CLASS + "class Heir(Data):\n    def reset(self):\n        self.x = 2",
        CLASS + "class Heir(Data):\n    x = property(other)",
        FUNCTION + "list(map(scale, rows))",
        FUNCTION + "globals()['scale'](2)",
        "@task\n" + FUNCTION,
        "def outer():\n    def f(x):\n        reveal(x)\n    f(1)\n    return f",
        "f = lambda x: reveal(x)\nf(1)\ng(f)",
        METHOD + "thing.scale(2)",
        METHOD + "pool.map(Data().scale, rows)",
        METHOD + "getattr(Data(), name)(2)",
        "import lightning\n" + METHOD.replace("Data:", "Data(lightning.LightningDataModule):"),
        "@memoized\ndef f():\n    return 1\nreveal(f())",
    ],
)
def test_another_way_in(program):
    assert revealed(program) == {1, "UNKNOWN"}


@pytest.mark.parametrize(
    "program",
    [
        CLASS,
        CLASS + "def f(d: Data):\n    return isinstance(d, (Data, list)), Data.__name__",
        CLASS + "__all__ = ['Data']\nmodel.eval()",
        CLASS + "class Heir(Data):\n    def __init__(self):\n        super(Heir, self).__init__(1)",
        CLASS + "class Other:\n    def __init__(self):\n        self.x = 2\nOther().x = 3",
        CLASS + "first.y = 2\nsetattr(first, 'z', 3)\nprint(vars(first), first.__dict__['x'])",
        CLASS + "args.x = 2\nsetattr(args, key, 3)",
        CLASS + "print(first.x == 2, f(first.x, y=2))",
        FUNCTION + "def other(scale):\n    return g(scale, scale=2)",
        METHOD + "np.scale(2)",
        "class Data:\n    @staticmethod\n    def f(x):\n        reveal(x)\nData.f(1)",
    ],
)
def test_no_other_way_in(program):
    assert revealed(program) == {1}


@pytest.mark.parametrize(
    "others",
    [
        {"main.py": "import data\ngetattr(data, args.name)(2)"},
        {"main.py": "import data\ndata.__dict__[args.name](2)"},
        {"main.py": "from data import Data as D\nclass Heir(D):\n    pass\nHeir(2)"},
        {"main.py": "import importlib\ngetattr(importlib.import_module(a), b)(2)"},
        {"main.py": "getattr(__import__(a), b)(2)"},
        {"main.py": "import hydra\nhydra.utils.instantiate(config.dataset)"},
        {"main.py": "from data import first\nfirst.x = 2"},
        {
            "main.py": "import data, util\nutil.configure(data.first, x=2)",
            "util.py": "def configure(o, **given):\n    for k in given:\n        setattr(o, k, 2)",
        },
    ],
)
def test_a_way_in_from_another_file(others):
    assert revealed({"data.py": CLASS, **others}) == {1, "UNKNOWN"}


def test_a_global_that_another_file_assigns():
    files = {"data.py": "N = 1\ndef f():\n    reveal(N)", "main.py": "import data"}
    assert revealed(files) == {1}
    assert revealed({**files, "main.py": "import data\ndata.N = 2"}) == {1, "UNKNOWN"}
