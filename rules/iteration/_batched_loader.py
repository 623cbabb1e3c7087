"""The loader class that the fix for LL104 inserts.

A line that ends in `#: feature` is written only where the file needs that feature, and one that
ends in `#: not feature` only where it does not. `$name` is the file's spelling of a library name.
"""

import re
from collections.abc import Callable, Collection
from string import Template

NAME = "BatchedLoader"
BUILTINS = (
    *("dict", "getattr", "hasattr", "id", "int", "isinstance", "len", "list", "map", "next"),
    *("range", "tuple", "type"),
)

HEAD = '''
class BatchedLoader($DataLoader):
    """A DataLoader that gathers each batch at once: the same batches, order and random state."""

    def gather(self, dataset, index):
        """The rows `dataset[i]` for `i` in `index`, collated; None to fetch them one by one."""
'''

SUBSET_CLAUSE = """
if type(dataset) is $Subset:
    if dataset not in self._subsets:
        self._subsets[dataset] = self._as_index(dataset.indices)
    return self._try_gather(dataset.dataset, self._subsets[dataset][index])
"""

_MACHINERY = '''
    @staticmethod
    def take(column, index):
        if not isinstance(column, $torch.Tensor):  #: numpy
            if column.flags.c_contiguous:  #: numpy
                return column.take(index.numpy(), 0)  #: numpy
            return column[index.numpy()].copy()  #: numpy
        return column.index_select(0, index) if column.is_cpu else column[index].contiguous()

    def __iter__(self):
        self._subsets = {}  #: subset
        if (
            self.num_workers
            or self.pin_memory  #: not pin
            or self.collate_fn is not $default_collate
            or type(self.batch_sampler) is not $BatchSampler
            or not self._check()  #: check
            or self._try_gather(self.dataset, [0]) is None  #: not check
        ):
            return super().__iter__()
        $torch.empty((), dtype=$torch.int64).random_(generator=self.generator)  # The base seed.
        return self._batches()  #: not sized
        return self._Pass(self._batches(), len(self))  #: sized

    def _batches(self):
        pins = self.pin_memory and not $torch.backends.mps.is_available()  #: pin
        pins = pins and getattr($torch, "accelerator", $torch.cuda).is_available()  #: pin
        for rows in self._rows():
            batch = self._try_gather(self.dataset, rows)
            batch = self._one_by_one(rows) if batch is None else batch  #: pin
            yield self._pinned(batch) if pins else batch  #: pin
            yield self._one_by_one(rows) if batch is None else batch  #: not pin

    def _rows(self):
        """The row numbers of each batch, drawn as torch's samplers draw them."""
        sampler, size = self.batch_sampler.sampler, self.batch_sampler.batch_size
        if type(sampler) is $SequentialSampler:
            order = $torch.arange(len(sampler))
        elif (  #: shuffle
            type(sampler) is $RandomSampler  #: shuffle
            and not (sampler.generator or sampler.replacement)  #: shuffle
            and len(sampler) == len(sampler.data_source)  #: shuffle
        ):  #: shuffle
            seed = int($torch.empty((), dtype=$torch.int64).random_())  #: shuffle
            generator = $torch.Generator().manual_seed(seed)  #: shuffle
            order = $torch.randperm(len(sampler), generator=generator)  #: shuffle
        elif (  #: listed
            type(sampler) is $SubsetRandomSampler  #: listed
            and self._try_gather(self.dataset, sampler.indices[:1]) is not None  #: listed
        ):  #: listed
            places = $torch.randperm(len(sampler), generator=sampler.generator)  #: listed
            order = self._as_index(sampler.indices)[places]  #: listed
        else:
            return self.batch_sampler
        return (order[n * size : (n + 1) * size] for n in range(len(self.batch_sampler)))

    @staticmethod
    def _as_index(rows):
        if isinstance(rows, $torch.Tensor):
            return rows
        rows = rows if type(rows) is list else [rows[n] for n in range(len(rows))]
        if isinstance(rows[0], $torch.Tensor):
            return $torch.stack(rows)
        return $torch.frombuffer($array("q", rows), dtype=$torch.int64)

    def _try_gather(self, dataset, rows):
        try:
            index = self._as_index(rows)
            return self.gather(dataset, index) if index.dim() == 1 else None
        except Exception:  # Such as a negative index, or a column that is not an array.
            return None

    def _one_by_one(self, rows):
        rows = rows.tolist() if isinstance(rows, $torch.Tensor) else rows
        return self.collate_fn([self.dataset[i] for i in rows])
'''

_CHECK = '''
    _checked, _is_exact = (), False

    def _check(self):
        """Compare a few rows with `dataset[i]`, at first and whenever an attribute is replaced."""
        dataset = self.dataset
        while type(dataset) is $Subset:  #: subset
            dataset = dataset.dataset  #: subset
        parts = [dataset, *getattr(dataset, "__dict__", {}).values()]
        if [*map(id, parts)] != [*map(id, self._checked)]:
            self._checked, self._is_exact = parts, False
            if self._try_gather(self.dataset, [0]) is not None and (count := len(self.dataset)):
                rows = $random.Random(0).sample(range(count), count if count < 32 else 32)
                self._is_exact = self._matches(rows)
                if not self._is_exact:
                    name = type(dataset).__name__
                    $warnings.warn(f"BatchedLoader.gather differs from {name}[i] and is not used")
        return self._is_exact

    def _matches(self, rows):
        """Whether `dataset[i]` gives the same batch, and draws no random numbers."""
        numpy = $sys.modules.get("numpy")
        batch = self._try_gather(self.dataset, rows)
        before = $random.getstate(), $torch.get_rng_state(), numpy and numpy.random.get_state()
        expected = self._one_by_one(rows)
        after = $random.getstate(), $torch.get_rng_state(), numpy and numpy.random.get_state()
        $random.setstate(before[0])
        $torch.set_rng_state(before[1])
        if numpy:
            numpy.random.set_state(before[2])
        return before[0] == after[0] and self._same([batch, before[1:]], [expected, after[1:]])

    def _same(self, a, b):
        if type(a) is not type(b):
            return False
        if isinstance(a, dict):  #: dict
            return self._same([*a.items()], [*b.items()])  #: dict
        if isinstance(a, (list, tuple)):
            return len(a) == len(b) and False not in map(self._same, a, b)
        if isinstance(a, $torch.Tensor):
            is_alike = (a.dtype, a.shape, a.device) == (b.dtype, b.shape, b.device)
            return is_alike and $torch.allclose(a, b, rtol=0, atol=0, equal_nan=True)
        return a.tolist() == b.tolist() if hasattr(a, "tolist") else a == b
'''

_PIN = """
    def _pinned(self, batch):
        if isinstance(batch, dict):  #: dict
            return {key: self._pinned(each) for key, each in batch.items()}  #: dict
        if isinstance(batch, (list, tuple)):
            return [self._pinned(each) for each in batch]
        return batch.pin_memory() if isinstance(batch, $torch.Tensor) else batch
"""

_SIZED = """
    class _Pass:
        def __init__(self, batches, length):
            self.batches, self.length = batches, length

        def __iter__(self):
            return self

        def __next__(self):
            return next(self.batches)

        def __len__(self):
            return self.length
"""
_SECTIONS = {"check": _CHECK, "pin": _PIN, "sized": _SIZED}

# What shows, in a class that an earlier fix wrote, that it has a feature.
_SIGNS = {
    "numpy": "c_contiguous",
    "pin": "_pinned",
    "sized": "_Pass",
    "shuffle": "data_source",
    "listed": "sampler.indices",
    "subset": "_subsets",
    "check": "_matches",
    "dict": ".items()",
}


def machinery(features: Collection[str]) -> str:
    """The members that follow `gather`."""
    lines = []
    sections = [_MACHINERY, *(code for name, code in _SECTIONS.items() if name in features)]
    for line in "".join(sections).strip("\n").split("\n"):
        code, _, tag = line.partition("  #: ")
        if not tag or (tag.removeprefix("not ") in features) != tag.startswith("not "):
            lines.append(code)
    return "\n".join(lines)


def features_of(code: str) -> set[str]:
    return {feature for feature, sign in _SIGNS.items() if sign in code}


def spelled(code: str, spelling: Callable[[str], str]) -> str:
    template = Template(code)
    names = sorted(template.get_identifiers())
    return template.substitute({name: spelling(name) for name in names})


def is_same_code(left: str, right: str) -> bool:
    """Whatever a formatter has done to either."""
    layout = re.compile(r"""[\s"',()]""")
    return layout.sub("", left) == layout.sub("", right)
