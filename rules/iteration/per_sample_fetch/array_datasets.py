"""Finds loaders over datasets that only index arrays in memory."""

import re
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, Kind, Value, Values, models, naming, syntax

from .fields import Field
from .samples import Branch, Group, Outcome, evaluate_getitem, fields_in

_DATA = "torch.utils.data."
_NUMBERS = (Kind.INT, Kind.FLOAT, Kind.BOOL)
_ARRAY_ATTRIBUTES = models.member_names(lambda each: each.operation == "measure", Kind.ARRAY)
_LAZY_NAME = re.compile(
    r"dataset|subset|(?:^|_)ds$|base|source|reader|h5|hdf|zarr|^i?loc$", re.IGNORECASE
)
_ARRAYS_NAME = re.compile(r"tensor|array")


class ColumnKind(Enum):
    """What the thing that a field indexes seems to be."""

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


class Fetch(NamedTuple):
    """A loader that fetches the rows of tables one by one, and collates them as torch does."""

    loader: Value
    call: cst.Call
    tables: tuple[Table, ...]
    wrappers: frozenset[str]
    """`Subset`, `random_split` or `ConcatDataset`, where the tables are behind them."""


def find_fetch(ctx: Context, loader: Value) -> Fetch | None:
    """The fetch, if this is a stock loader that makes batches, and each dataset is a table."""
    loaders = ctx.loaders
    if loader.name != f"{_DATA}DataLoader" or loader.instance_of or loader.call is None:
        return None
    collate = loaders.argument(loader, "collate_fn")
    if not all(v.kind is Kind.NONE or v.name == f"{_DATA}default_collate" for v in collate):
        return None
    found = [_as_table(ctx, dataset) for dataset in loaders.datasets(loader).known]
    if not found or None in found:
        return None
    sizes = loaders.argument(loader, "batch_size")
    if loaders.argument(loader, "batch_sampler").surely(Kind.NONE):
        if sizes.surely(Kind.NONE) or sizes.constant == 1:
            return None
    wrappers = frozenset(_wrappers(ctx, loaders.argument(loader, "dataset"), 0))
    return Fetch(loader, loader.call, tuple(filter(None, found)), wrappers)


def _as_table(ctx: Context, dataset: Value) -> Table | None:
    """The dataset as a table, if its samples only index and cast arrays in memory."""
    if dataset.kind in (Kind.TENSOR, Kind.ARRAY):
        return Table(dataset, has_numpy=dataset.kind is Kind.ARRAY)
    if (cls := dataset.instance_of) is None:
        return Table(dataset) if dataset.name == f"{_DATA}TensorDataset" else None
    classes = ctx.classes
    if classes.defines(cls, "__getitems__") or ctx.datasets.is_iterable(cls):
        return None
    getitem = classes.method(cls, "__getitem__")
    # Without a call it may stand for any subclass, as in an annotation.
    if getitem is None or (dataset.call is None and classes.subclasses(cls)):
        return None
    if (outcome := evaluate_getitem(ctx, getitem)) is None:
        return None
    frame = classes.frame_in(getitem, dataset)
    taken = list(_possible_samples(ctx, outcome, frame))
    if not all(_is_in_memory(ctx, sample, frame) for sample in taken):
        return None
    outcome = _specialized(ctx, outcome, frame)
    gathered = [field for field in fields_in(outcome) if field.many and field.columns]
    has_numpy = any(_column_kind(ctx, field, frame) is not ColumnKind.TENSOR for field in gathered)
    columns = (column for field in fields_in(outcome) for column in field.columns)
    may_have_series = not all(
        ctx.value(each, frame).surely(Kind.TENSOR, Kind.ARRAY, Kind.LIST) for each in columns
    )
    return Table(dataset, getitem, outcome, has_numpy, bool(gathered), may_have_series)


def _wrappers(ctx: Context, datasets: Values, depth: int) -> Iterator[str]:
    """The names of the wrappers, such as `Subset`, between a loader and its datasets."""
    for dataset in datasets:
        if depth < 5 and (inner := ctx.datasets.wrapped(dataset)):
            yield dataset.short_name
            yield from _wrappers(ctx, inner, depth + 1)


def _possible_samples(ctx: Context, outcome: Outcome, frame: Frame) -> Iterator[Outcome]:
    """The samples of the modes that this dataset may be in."""
    if not isinstance(outcome, Branch):
        yield outcome
        return
    holds = ctx.values.decide(outcome.test, frame)
    if holds is not False:
        yield from _possible_samples(ctx, outcome.then, frame)
    if holds is not True:
        yield from _possible_samples(ctx, outcome.otherwise, frame)


def _is_in_memory(ctx: Context, sample: Outcome, frame: Frame) -> bool:
    """Whether the sample's columns seem to be arrays, or lists of numbers."""
    fields = [field for field in fields_in(sample) if field.columns]
    kinds = [_column_kind(ctx, field, frame) for field in fields]
    if not kinds or ColumnKind.OTHER in kinds:
        return False
    if kinds[0] in (ColumnKind.TENSOR, ColumnKind.ARRAY):
        return True
    if ColumnKind.LIST in kinds:
        return False
    # One column of unknown type may be another dataset. Inputs beside their labels seldom are,
    # and nor is a column whose rows are cast to tensors.
    if any(field.is_tensor and not field.is_part for field in fields):
        return True
    is_paired = len({field.column for field in fields}) > 1
    clauses = (each.clause for each in sample.entries) if isinstance(sample, Group) else ()
    return kinds[0] is ColumnKind.NUMBERS or is_paired or any(map(_ARRAYS_NAME.search, clauses))


def _specialized(ctx: Context, outcome: Outcome, frame: Frame) -> Outcome:
    """The outcome with each field adjusted to what its column is known to be."""
    if isinstance(outcome, Branch):
        then, otherwise = (_specialized(ctx, o, frame) for o in (outcome.then, outcome.otherwise))
        return outcome._replace(then=then, otherwise=otherwise)
    return outcome and _specialized_sample(ctx, outcome, frame)


def _specialized_sample(ctx: Context, sample: Field | Group, frame: Frame) -> Field | Group:
    if isinstance(sample, Group):
        entries = (
            e._replace(value=_specialized_sample(ctx, e.value, frame)) for e in sample.entries
        )
        return sample._replace(entries=tuple(entries))
    kind = _column_kind(ctx, sample, frame) if sample.columns else None
    if kind in (ColumnKind.NUMBERS, ColumnKind.LIST, ColumnKind.OTHER):
        return sample._replace(many="")
    return sample._replace(is_tensor=True) if kind is ColumnKind.TENSOR and sample.view else sample


def _column_kind(ctx: Context, field: Field, frame: Frame) -> ColumnKind:
    """Judge a field's column by its inferred type, or else by its name and its uses."""
    node = field.columns[0]
    everything = ctx.value(node, frame)
    if any(_is_read_from_archive(each, frame) for each in everything):
        return ColumnKind.OTHER
    found = Values(each for each in everything.known if not _is_unpickled(each))
    if found.seems(Kind.TENSOR, Kind.ARRAY):
        return ColumnKind.TENSOR if everything.surely(Kind.TENSOR) else ColumnKind.ARRAY
    if found and all(v.kind in (Kind.LIST, Kind.TUPLE, Kind.TENSOR, Kind.ARRAY) for v in found):
        if found.may_be(Kind.TENSOR, Kind.ARRAY):
            # Mostly a list that is filled, and then replaced by its concatenation.
            return ColumnKind.ARRAY
        return ColumnKind.NUMBERS if _holds_numbers(ctx, found) else ColumnKind.LIST
    is_object = any(not each.name.startswith("sklearn.") for each in found)
    if is_object or _LAZY_NAME.search(syntax.last_name(node)):
        return ColumnKind.OTHER
    if not field.proves_array and naming.TEXT_NAME.search(syntax.last_name(node).lower()):
        return ColumnKind.LIST
    if not field.is_part and any(each.name == "torch.load" for each in everything):
        return ColumnKind.ARRAY
    is_array = (field.proves_array and not field.is_part) or _is_array_like(ctx, node)
    return ColumnKind.ARRAY if is_array else ColumnKind.UNKNOWN


def _holds_numbers(ctx: Context, lists: Values, depth: int = 0) -> bool:
    if any(each.name == ".tolist" for each in lists):
        return True
    elements = ctx.containers.elements(lists).known
    rows = elements.of(Kind.LIST, Kind.TUPLE) if depth == 0 else Values()
    if rows and len(rows) == len(elements):
        return _holds_numbers(ctx, rows, depth + 1)
    is_drawn = all(each.name == "numpy.random.randint" for each in elements)
    return elements.seems(*_NUMBERS) or (bool(elements) and is_drawn)


def _is_array_like(ctx: Context, column: cst.BaseExpression) -> bool:
    """Whether its class reads its `shape`, or takes it from a frame's `values`."""
    classes = ctx.classes
    cls, name = syntax.enclosing_class(column), classes.self_attribute(column)
    accesses = classes.accesses(cls, name) if cls and name else []
    given = map(syntax.assigned_value, filter(syntax.is_target, accesses))
    if any(type(each) is cst.Attribute and each.attr.value == "values" for each in given):
        return True
    uses = map(syntax.parent, accesses)
    return any(type(u) is cst.Attribute and u.attr.value in _ARRAY_ATTRIBUTES for u in uses)


def _is_read_from_archive(column: Value, frame: Frame) -> bool:
    """Whether it is like `self.npz["x"]`, which decompresses the whole array each time."""
    is_member = column.source is not None and column.source.name == "numpy.load"
    return is_member and column.node is not None and syntax.contains(frame.function, column.node)


def _is_unpickled(value: Value) -> bool:
    """Whether it comes from a pickle, and so shows no more than an unknown value."""
    return value.kind is Kind.OBJECT and value.model.formats in ("pickle", "torch")
