"""The loader class that the fix for LL104 inserts.

A line that ends in `#: feature` is written only where the file needs that feature, and one that
ends in `#: not feature` only where it does not. `$name` is the file's spelling of a library name.
"""

import re
from collections.abc import Callable, Collection
from string import Template

NAME = "BatchedLoader"
BUILTINS = (
    "dict",
    "getattr",
    "id",
    "int",
    "isinstance",
    "len",
    "list",
    "map",
    "range",
    "tuple",
    "type",
)

HEAD = '''
class BatchedLoader($DataLoader):
    """A DataLoader that gathers each batch at once: the same batches, order and random state."""

    _checked, _is_exact = None, False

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
        if isinstance(column, $np.ndarray):  #: numpy
            if column.flags.c_contiguous:  #: numpy
                return $np.asarray(column).take(index.numpy(), 0)  #: numpy
            return $np.ascontiguousarray(column[index.numpy()])  #: numpy
        return column.index_select(0, index) if column.is_cpu else column[index].contiguous()

    def __iter__(self):
        self._subsets = {}  #: subset
        is_usual = type(self.batch_sampler) is $BatchSampler
        is_usual &= self.collate_fn is $default_collate
        if not is_usual or self.num_workers or not self._check():  #: pin
        if not is_usual or self.num_workers or self.pin_memory or not self._check():  #: not pin
            return super().__iter__()
        $torch.empty((), dtype=$torch.int64).random_(generator=self.generator)  # The base seed.
        return self._batches()  #: not sized
        return self._Pass(self._batches(), self)  #: sized
  #: sized
    class _Pass:  #: sized
        def __init__(self, batches, loader):  #: sized
            self.batches, self.loader = batches, loader  #: sized
  #: sized
        def __iter__(self):  #: sized
            return self  #: sized
  #: sized
        def __next__(self):  #: sized
            return next(self.batches)  #: sized
  #: sized
        def __len__(self):  #: sized
            return len(self.loader)  #: sized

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
        elif type(sampler) is $SubsetRandomSampler:  #: subset_sampler
            places = $torch.randperm(len(sampler), generator=sampler.generator)  #: subset_sampler
            order = self._as_index(sampler.indices)[places]  #: subset_sampler
        else:
            return self.batch_sampler
        return (order[n * size : (n + 1) * size] for n in range(len(self.batch_sampler)))

    @staticmethod
    def _as_index(rows):
        return rows if isinstance(rows, $torch.Tensor) else $torch.from_numpy($np.array(rows))

    def _try_gather(self, dataset, rows):
        try:
            index = self._as_index(rows)
            return self.gather(dataset, index) if index.dim() == 1 else None
        except Exception:  # Such as a negative index, or a column that is not an array.
            return None

    def _one_by_one(self, rows):
        return self.collate_fn([self.dataset[i] for i in rows])

    def _check(self):
        """Compare a few rows with `dataset[i]`, at first and whenever an attribute is replaced."""
        dataset = self.dataset
        while type(dataset) is $Subset:  #: subset
            dataset = dataset.dataset  #: subset
        attributes = [id(each) for each in getattr(dataset, "__dict__", {}).values()]
        if attributes != self._checked:
            rows = range(0, len(self.dataset), len(self.dataset) // 32 + 1)
            batch = self._try_gather(self.dataset, rows)
            self._is_exact = batch is not None and self._matches(batch, rows)
            self._checked = attributes
            if batch is not None and not self._is_exact:
                name = type(dataset).__name__
                $warnings.warn(f"BatchedLoader.gather differs from {name}[i], so it is not used")
        return self._is_exact

    def _matches(self, batch, rows):
        states = $random.getstate(), $np.random.get_state(), $torch.get_rng_state()
        expected = self._one_by_one(rows)
        after = $random.getstate(), $np.random.get_state(), $torch.get_rng_state()
        $random.setstate(states[0])
        $np.random.set_state(states[1])
        $torch.set_rng_state(states[2])
        return states[0] == after[0] and self._same([batch, states[1:]], [expected, after[1:]])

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
        return $np.array_equal(a, b)
  #: pin
    def _pinned(self, batch):  #: pin
        if isinstance(batch, dict):  #: pin dict
            return {key: self._pinned(each) for key, each in batch.items()}  #: pin dict
        if isinstance(batch, (list, tuple)):  #: pin
            return [self._pinned(each) for each in batch]  #: pin
        return batch.pin_memory() if $torch.is_tensor(batch) else batch  #: pin
'''

# What shows, in a class that an earlier fix wrote, that it has a feature.
_SIGNS = {
    "numpy": "c_contiguous",
    "pin": "_pinned",
    "sized": "_Pass",
    "shuffle": "data_source",
    "subset_sampler": "sampler.indices",
    "subset": "while type(dataset)",
    "dict": "a.items()",
}


def machinery(features: Collection[str]) -> str:
    """The members that follow `gather`."""
    lines = []
    for line in _MACHINERY.strip("\n").split("\n"):
        code, _, tag = line.partition("  #: ")
        if set(tag.removeprefix("not ").split()).issubset(features) != tag.startswith("not "):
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
