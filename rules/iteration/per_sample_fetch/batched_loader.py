"""The loader class that the fix for LL104 inserts.

A line that ends in `#: feature` is written only where the file needs that feature, and one that
ends in `#: not feature` only where it does not; of several, all must hold. `$name` is the file's
spelling of a library name. The class uses only what torch 1.7 has. torch 1 did not always shuffle
as torch 2 does, so there its own sampler is asked.
"""

import re
from collections.abc import Collection

NAME = "BatchedLoader"

HEAD = '''
class BatchedLoader($DataLoader):
    """A DataLoader that gathers each batch at once: the same batches, order and random state."""

    def gatherer(self, dataset):
        """A function from row numbers to their collated `dataset[i]`, if there is one."""
'''

SUBSET_CLAUSE = """
if type(dataset) is $Subset:
    if dataset not in self._subsets:
        self._subsets[dataset] = self._as_index(dataset.indices)
    rows, gather = self._subsets[dataset], self.gatherer(dataset.dataset)
    return None if rows is None or gather is None else lambda index: gather(rows[index])
"""

_MACHINERY = '''
    @staticmethod
    def is_array(column):
        if type(column).__name__ == "Series" and hasattr(column, "loc"):  #: pandas
            is_numbered = column.index.is_unique and column.index.dtype.kind == "i"  #: pandas
            column = column.values if is_numbered else None  #: pandas
        if type(column).__name__ in ("ndarray", "memmap"):  #: numpy
            is_numeric = column.dtype.kind in "biufc" and column.dtype.isnative  #: numpy
            return is_numeric and (column.ndim < 5 or column.flags.c_contiguous)  #: numpy
        # Collation keeps a channels-last layout in rows of four axes or more.
        is_dense = type(column) is $torch.Tensor and column.layout == $torch.strided
        return is_dense and (column.ndim < 5 or column.is_contiguous())

    @staticmethod
    def take(column, index):
        if hasattr(column, "loc"):  #: pandas
            return column.loc[index.numpy()].to_numpy(copy=True)  #: pandas
        if not isinstance(column, $torch.Tensor):  #: numpy
            if column.flags.c_contiguous:  #: numpy
                return column.take(index.numpy(), 0)  #: numpy
            return column[index.numpy()].copy()  #: numpy
        if column.is_cuda:
            return column[index].contiguous()
        try:
            return column.index_select(0, index)
        except (IndexError, RuntimeError):  # Indexing takes negative rows, and reports bad ones.
            return column[index].contiguous()

    def __iter__(self):
        self._subsets = {}  #: subset
        if (
            self.collate_fn is not $default_collate
            or type(self.batch_sampler) is not $BatchSampler
            or self.num_workers  #: not workers
            or self.pin_memory  #: not pin
            or self._differs  #: check, not persistent
            or (self._differs and not self.persistent_workers)  #: check, persistent
            or not self.gatherer(self.dataset)
        ):
            self._warn()
            return super().__iter__()
        # Every pass draws a seed for its workers.
        if not (self.persistent_workers and hasattr(self, "_has_seed")):  #: persistent
            $torch.empty((), dtype=$torch.int64).random_(generator=self.generator)  #: persistent
        self._has_seed = True  #: persistent
        $torch.empty((), dtype=$torch.int64).random_(generator=self.generator)  #: not persistent
        # Like torch's own, the pass does not keep the loader itself alive.
        twin = object.__new__(type(self))
        twin.__dict__ = self.__dict__
        # No workers start, but rows are drawn as far ahead as for them.  #: workers
        now, ahead = $tee(twin._rows())  #: workers
        list($islice(ahead, self.num_workers * (self.prefetch_factor or 0)))  #: workers
        rows = (each for each, _ in $zip_longest(now, ahead))  #: workers
        batches = self._Pass(twin._batch, rows)  #: workers
        batches = self._Pass(twin._batch, twin._rows())  #: not workers
        batches.loader = twin
        return batches

    class _Pass(map):
        next = map.__next__

        def __len__(self):
            return len(self.loader)

    def _batch(self, rows):
        index = rows if isinstance(rows, $torch.Tensor) else self._as_index(rows)
        gather = index is not None and self.gatherer(self.dataset)
        if gather and self._check(gather, index, rows):  #: check
        if gather:  #: not check
            return self._pinned(gather(index))  #: pin
            return gather(index)  #: not pin
        self._warn()
        return self._pinned(self._one_by_one(rows))  #: pin
        return self._one_by_one(rows)  #: not pin

    def _rows(self):
        """The row numbers of each batch, drawn as torch's samplers draw them."""
        sampler, size, order = self.batch_sampler.sampler, self.batch_sampler.batch_size, None
        if type(sampler) is $SequentialSampler:
            order = $torch.arange(len(sampler), device="cpu")
        elif (  #: shuffle
            type(sampler) is $RandomSampler  #: shuffle
            and $torch.__version__.startswith("2.")  #: shuffle
            and not (sampler.generator or sampler.replacement)  #: shuffle
            and len(sampler) == len(sampler.data_source)  #: shuffle
        ):  #: shuffle
            seed = int($torch.empty((), dtype=$torch.int64).random_())  #: shuffle
            generator = $torch.Generator().manual_seed(seed)  #: shuffle
            order = $torch.randperm(len(sampler), generator=generator)  #: shuffle
        elif type(sampler) is $SubsetRandomSampler:  #: listed
            order = self._as_index(sampler.indices)  #: listed
            if order is not None:  #: listed
                order = order[$torch.randperm(len(order), generator=sampler.generator)]  #: listed
        if order is None:
            yield from self.batch_sampler
        else:
            yield from (order[n * size : (n + 1) * size] for n in range(len(self)))

    @staticmethod
    def _as_index(rows):
        if type(rows).__name__ in ("ndarray", "Tensor"):
            rows = rows.tolist()
        rows = rows if type(rows) is list else [rows[n] for n in range(len(rows))]
        is_whole = rows and hasattr(rows[0], "__index__") and not getattr(rows[0], "ndim", 0)
        is_whole = is_whole and type(rows[0]) is not bool
        return $torch.LongTensor(rows) if is_whole or not rows else None

    def _one_by_one(self, rows):
        rows = rows.tolist() if isinstance(rows, $torch.Tensor) else rows
        return self.collate_fn([self.dataset[i] for i in rows])

    def _warn(self):
        $warnings.warn(f"BatchedLoader fetches this {type(self.dataset).__name__} row by row")
'''

_LOOKUP = """
    def look_up(self, column, places):
        index = self._as_index(places)
        if index is not None:
            return self.take(column, index)
        batch = self.collate_fn([column[place] for place in places])
        return batch if isinstance(column, $torch.Tensor) else batch.numpy()
"""

_NUMBERS = """
    @staticmethod
    def as_numbers(rows):
        # torch refuses a number that does not fit the dtype, but casts an array regardless.
        return rows.tolist() if rows.ndim == 1 and not isinstance(rows, $torch.Tensor) else rows
"""

_CHECK = '''
    _checked, _differs = (), False

    def _check(self, gather, index, rows):
        """Compare a few rows with `dataset[i]`, at first and whenever an attribute is replaced."""
        dataset = self.dataset
        while type(dataset) is $Subset:  #: subset
            dataset = dataset.dataset  #: subset
        parts = [dataset, *getattr(dataset, "__dict__", {}).values()]
        if not self._differs and [*map(id, parts)] != [*map(id, self._checked)]:
            self._differs, self._checked = not self._matches(gather, index[:32], rows[:32]), parts
        return not self._differs

    def _matches(self, gather, index, rows):
        """Whether `dataset[i]` gives the same batch, and draws no random numbers."""
        numpy = $sys.modules.get("numpy")
        before = $random.getstate(), $torch.get_rng_state(), numpy and numpy.random.get_state()
        expected = self._one_by_one(rows)
        after = $random.getstate(), $torch.get_rng_state(), numpy and numpy.random.get_state()
        $random.setstate(before[0])
        $torch.set_rng_state(before[1])
        if numpy:
            numpy.random.set_state(before[2])
        is_same = self._same([gather(index), before[1:]], [expected, after[1:]])
        return is_same and before[0] == after[0]

    def _same(self, a, b):
        if type(a) is not type(b):
            return False
        if isinstance(a, dict):  #: dict
            return self._same([*a.items()], [*b.items()])  #: dict
        if isinstance(a, (list, tuple)):
            return len(a) == len(b) and False not in map(self._same, a, b)
        if isinstance(a, $torch.Tensor):
            b = b.contiguous() if self.num_workers else b  # As workers send it.  #: workers
            kinds = {(each.dtype, each.shape, each.device, each.is_contiguous()) for each in (a, b)}
            return len(kinds) == 1 and bool(((a == b) | (a != a) & (b != b)).all())
        return a.tolist() == b.tolist() if hasattr(a, "tolist") else a == b
'''

_PIN = """
    def _pinned(self, batch):
        if not (self.pin_memory and $torch.cuda.is_available()):
            return batch
        if isinstance(batch, dict):  #: dict
            return {key: self._pinned(each) for key, each in batch.items()}  #: dict
        if isinstance(batch, (list, tuple)):
            return [self._pinned(each) for each in batch]
        return batch.pin_memory() if isinstance(batch, $torch.Tensor) else batch
"""
_SECTIONS = {"lookup": _LOOKUP, "numbers": _NUMBERS, "check": _CHECK, "pin": _PIN}

# What shows, in a class that an earlier fix wrote, that it has a feature.
_SIGNS = {
    "numpy": "c_contiguous",
    "pandas": "is_unique",
    "pin": "_pinned",
    "workers": "prefetch_factor",
    "persistent": "persistent_workers",
    "shuffle": "data_source",
    "listed": "sampler.indices",
    "subset": "_subsets",
    "lookup": "look_up",
    "numbers": "as_numbers",
    "check": "_matches",
    "dict": ".items()",
}


def machinery(features: Collection[str]) -> str:
    """The members that follow `gatherer`."""
    lines = []
    sections = [_MACHINERY, *(code for name, code in _SECTIONS.items() if name in features)]
    for line in "".join(sections).strip("\n").split("\n"):
        code, _, tag = line.partition("  #: ")
        needs = tag.split(", ") if tag else []
        if all(
            (each.removeprefix("not ") in features) != each.startswith("not ") for each in needs
        ):
            lines.append(code)
    return "\n".join(lines)


def features_of(code: str) -> set[str]:
    """The features of a class that an earlier fix wrote."""
    return {feature for feature, sign in _SIGNS.items() if sign in code}


def is_same_code(left: str, right: str) -> bool:
    """Whether two texts are the same code, whatever a formatter has done to either."""
    layout = re.compile(r"""[\s"',()]""")
    return layout.sub("", left) == layout.sub("", right)
