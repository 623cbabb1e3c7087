"""Datasets that only index arrays in memory."""

from __future__ import annotations

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, Kind, Value, Values, models, naming, syntax

from .fields import Field
from .samples import Group, Outcome, Samples, Switch, fields_in

_DATA = "torch.utils.data."
_NUMBERS = (Kind.INT, Kind.FLOAT, Kind.BOOL)
_ARRAY_ATTRIBUTES = models.member_names(lambda each: each.operation == "measure", Kind.ARRAY)
_LAZY_NAME = re.compile(
    r"dataset|subset|(?:^|_)ds$|base|source|reader|h5|hdf|zarr|^i?loc$", re.IGNORECASE
)
_ARRAYS_NAME = re.compile(r"tensor|array")


class Column(Enum):
    TENSOR = auto()
    ARRAY = auto()
    """A NumPy array, or something that may be one or a tensor."""
    NUMBERS = auto()
    """A Python list of numbers, or of lists of them."""
    LIST = auto()
    UNKNOWN = auto()
    OTHER = auto()
    """Anything that may do work when it is indexed."""


class Table(NamedTuple):
    """A dataset whose samples are rows of arrays."""

    dataset: Value
    getitem: cst.FunctionDef | None = None
    """None for a `TensorDataset`, or a bare array."""
    outcome: Outcome = None
    """A field keeps its `many` only where its columns may be arrays."""
    has_numpy: bool = False
    can_gather: bool = True
    """False where the columns are Python lists."""
    may_have_series: bool = False

    @property
    def checks_rows(self) -> bool:
        """Whether `__getitem__` asserts something of more than its index and the dataset's size."""
        if self.getitem is None:
            return False
        allowed = {
            "len",
            "isinstance",
            "int",
            *(p.name.value for p in syntax.parameters(self.getitem)),
        }
        return any(
            syntax.walk(each.test, cst.Subscript)
            or any(name.value not in allowed for name in syntax.walk(each.test, cst.Name))
            or any(syntax.receiver(call) for call in syntax.walk(each.test, cst.Call))
            for each in syntax.walk(self.getitem, cst.Assert)
        )


class Fetch(NamedTuple):
    """A loader that fetches the rows of tables one by one, and collates them as torch does."""

    loader: Value
    call: cst.Call
    tables: tuple[Table, ...]
    wrappers: frozenset[str]
    """`Subset`, `random_split` or `ConcatDataset`, where the tables are behind them."""


class Rows:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._samples = Samples(ctx)

    def fetch(self, loader: Value) -> Fetch | None:
        """If this is a stock loader that makes batches, and each of its datasets is a table."""
        loaders = self._ctx.loaders
        if loader.name != f"{_DATA}DataLoader" or loader.instance_of or loader.call is None:
            return None
        collate = loaders.argument(loader, "collate_fn")
        if not all(v.kind is Kind.NONE or v.name == f"{_DATA}default_collate" for v in collate):
            return None
        tables = []
        for dataset in loaders.datasets(loader).known:
            if (table := self.table(dataset)) is None:
                return None
            tables.append(table)
        if not tables:
            return None
        sizes = loaders.argument(loader, "batch_size")
        if loaders.argument(loader, "batch_sampler").surely(Kind.NONE):
            if sizes.surely(Kind.NONE) or sizes.constant == 1:
                return None
        wrappers = frozenset(self._wrappers(loaders.argument(loader, "dataset"), 0))
        return Fetch(loader, loader.call, tuple(tables), wrappers)

    def table(self, dataset: Value) -> Table | None:
        if dataset.kind in (Kind.TENSOR, Kind.ARRAY):
            return Table(dataset, has_numpy=dataset.kind is Kind.ARRAY)
        if (cls := dataset.instance_of) is None:
            return Table(dataset) if dataset.name == f"{_DATA}TensorDataset" else None
        classes = self._ctx.classes
        if classes.defines(cls, "__getitems__") or self._ctx.datasets.is_iterable(cls):
            return None
        getitem = classes.method(cls, "__getitem__")
        # Without a call it may stand for any subclass, as in an annotation.
        if getitem is None or (dataset.call is None and classes.subclasses(cls)):
            return None
        if (outcome := self._samples.returned_by(getitem)) is None:
            return None
        frame = classes.frame_in(getitem, dataset)
        taken = list(self._taken(outcome, frame))
        if not all(self._is_in_memory(sample, frame) for sample in taken):
            return None
        outcome = self._fitted(outcome, frame)
        gathered = [field for field in fields_in(outcome) if field.many and field.columns]
        has_numpy = any(self._column(field, frame) is not Column.TENSOR for field in gathered)
        columns = (column for field in fields_in(outcome) for column in field.columns)
        may_have_series = not all(
            self._ctx.values.of(each, frame).surely(Kind.TENSOR, Kind.ARRAY, Kind.LIST)
            for each in columns
        )
        return Table(dataset, getitem, outcome, has_numpy, bool(gathered), may_have_series)

    def _wrappers(self, datasets: Values, depth: int) -> Iterator[str]:
        for dataset in datasets:
            if depth < 5 and (inner := self._ctx.datasets.wrapped(dataset)):
                yield dataset.short_name
                yield from self._wrappers(inner, depth + 1)

    def _taken(self, outcome: Outcome, frame: Frame) -> Iterator[Outcome]:
        """The samples of the modes that this dataset may be in."""
        if not isinstance(outcome, Switch):
            yield outcome
            return
        holds = self._ctx.values.decide(outcome.test, frame)
        if holds is not False:
            yield from self._taken(outcome.then, frame)
        if holds is not True:
            yield from self._taken(outcome.otherwise, frame)

    def _is_in_memory(self, sample: Outcome, frame: Frame) -> bool:
        fields = [field for field in fields_in(sample) if field.columns]
        kinds = [self._column(field, frame) for field in fields]
        if not kinds or Column.OTHER in kinds:
            return False
        if kinds[0] in (Column.TENSOR, Column.ARRAY):
            return True
        if Column.LIST in kinds:
            return False
        # One column of unknown type may be another dataset. Inputs beside their labels seldom are,
        # and nor is a column whose rows are cast to tensors.
        if any(field.is_tensor and not field.is_part for field in fields):
            return True
        is_paired = len({field.column for field in fields}) > 1
        clauses = (each.clause for each in sample.entries) if isinstance(sample, Group) else ()
        return kinds[0] is Column.NUMBERS or is_paired or any(map(_ARRAYS_NAME.search, clauses))

    def _fitted(self, outcome: Outcome, frame: Frame) -> Outcome:
        """With each field adjusted to what its column is known to be."""
        if isinstance(outcome, Switch):
            then, otherwise = (self._fitted(o, frame) for o in (outcome.then, outcome.otherwise))
            return outcome._replace(then=then, otherwise=otherwise)
        return outcome and self._fitted_sample(outcome, frame)

    def _fitted_sample(self, sample: Field | Group, frame: Frame) -> Field | Group:
        if isinstance(sample, Group):
            entries = (
                e._replace(value=self._fitted_sample(e.value, frame)) for e in sample.entries
            )
            return sample._replace(entries=tuple(entries))
        kind = self._column(sample, frame) if sample.columns else None
        if kind in (Column.NUMBERS, Column.LIST, Column.OTHER):
            return sample._replace(many="")
        return sample._replace(is_tensor=True) if kind is Column.TENSOR and sample.view else sample

    def _column(self, field: Field, frame: Frame) -> Column:
        node = field.columns[0]
        everything = self._ctx.values.of(node, frame)
        if any(_is_read_from_archive(each, frame) for each in everything):
            return Column.OTHER
        found = Values(each for each in everything.known if not _is_unpickled(each))
        if found.seems(Kind.TENSOR, Kind.ARRAY):
            return Column.TENSOR if everything.surely(Kind.TENSOR) else Column.ARRAY
        if found and all(v.kind in (Kind.LIST, Kind.TUPLE, Kind.TENSOR, Kind.ARRAY) for v in found):
            if found.may_be(Kind.TENSOR, Kind.ARRAY):
                # Mostly a list that is filled, and then replaced by its concatenation.
                return Column.ARRAY
            return Column.NUMBERS if self._holds_numbers(found) else Column.LIST
        if any(not each.name.startswith("sklearn.") for each in found):
            return Column.OTHER
        if _LAZY_NAME.search(syntax.last_name(node)):
            return Column.OTHER
        if not field.proves_array and naming.TEXT_NAME.search(syntax.last_name(node).lower()):
            return Column.LIST
        if not field.is_part and any(each.name == "torch.load" for each in everything):
            return Column.ARRAY
        return (
            Column.ARRAY
            if (field.proves_array and not field.is_part) or self._is_array_like(node)
            else Column.UNKNOWN
        )

    def _holds_numbers(self, lists: Values, depth: int = 0) -> bool:
        if any(each.name == ".tolist" for each in lists):
            return True
        elements = self._ctx.containers.elements(lists).known
        rows = elements.of(Kind.LIST, Kind.TUPLE) if depth == 0 else Values()
        if rows and len(rows) == len(elements):
            return self._holds_numbers(rows, depth + 1)
        is_drawn = all(each.name == "numpy.random.randint" for each in elements)
        return elements.seems(*_NUMBERS) or (bool(elements) and is_drawn)

    def _is_array_like(self, column: cst.BaseExpression) -> bool:
        """Its class reads its `shape`, or takes it from a frame's `values`."""
        classes = self._ctx.classes
        cls, name = syntax.enclosing_class(column), classes.self_attribute(column)
        accesses = classes.accesses(cls, name) if cls and name else []
        given = map(syntax.assigned_value, filter(syntax.is_target, accesses))
        if any(type(each) is cst.Attribute and each.attr.value == "values" for each in given):
            return True
        uses = map(syntax.parent, accesses)
        return any(type(u) is cst.Attribute and u.attr.value in _ARRAY_ATTRIBUTES for u in uses)


def _is_read_from_archive(column: Value, frame: Frame) -> bool:
    """`self.npz["x"]` decompresses the whole array each time."""
    is_member = column.source is not None and column.source.name == "numpy.load"
    return is_member and column.node is not None and syntax.contains(frame.function, column.node)


def _is_unpickled(value: Value) -> bool:
    """What a pickle holds may be anything, so it shows no more than an unknown value."""
    return value.kind is Kind.OBJECT and value.model.formats in ("pickle", "torch")
