"""Writes the body of `BatchedLoader.gatherer`: one clause for each kind of dataset."""

from collections.abc import Iterator
from textwrap import indent
from typing import NamedTuple

from loaderlint import Kind

from .array_datasets import Table
from .fields import Field, as_tensor, bare
from .samples import Branch, Entry, Group, Outcome

_WIDEST_RETURN = 62
_WIDEST_COLUMNS = 50


class Clause(NamedTuple):
    """An `if` statement of `gatherer`."""

    test: str
    body: str

    def __str__(self) -> str:
        return f"if {self.test}:\n{indent(self.body, '    ')}"


def clause_for(table: Table) -> Clause:
    """The clause that recognizes this dataset, and returns its gathering function."""
    if cls := table.dataset.instance_of:
        # By name, since the class may be defined further down, or never be imported here.
        return Clause(f'type(dataset).__name__ == "{cls.name.value}"', _statements(table.outcome))
    if table.dataset.kind in (Kind.TENSOR, Kind.ARRAY):
        body = "return lambda index: $torch.as_tensor(self.take(dataset, index))"
        return Clause("self.is_array(dataset)", body)
    test = "type(dataset) is $TensorDataset and all(map(self.is_array, dataset.tensors))"
    body = "return lambda index: [$torch.as_tensor(self.take(c, index)) for c in dataset.tensors]"
    return Clause(test, body)


def _statements(outcome: Outcome) -> str:
    """The code that returns a gathering function in each mode, or None where there is none."""
    if outcome is None:
        return "return None"
    if isinstance(outcome, Branch):
        then, otherwise = _statements(outcome.then), _statements(outcome.otherwise)
        return then if then == otherwise else f"{Clause(outcome.code, then)}\n{otherwise}"
    gathered = [(field, loops) for field, loops in _fields(outcome, "") if field.many]
    columns = dict.fromkeys(
        f"*({field.column}{loops})" if loops else field.column
        for field, loops in gathered
        if field.columns
    )
    bailouts = [
        f"any({d}{loops})" if loops else d for field, loops in gathered for d in field.bailouts
    ]
    listed, lines = f"[{', '.join(columns)}]", []
    if len(listed) > _WIDEST_COLUMNS:
        listed, lines = "columns", [f"columns = {listed}"]
    if columns:
        bailouts.insert(0, f"not all(map(self.is_array, {listed}))")
    is_long = len(_batch(outcome)) > _WIDEST_RETURN and isinstance(outcome, Group)
    guards = (str(Clause(bailout, "return None")) for bailout in dict.fromkeys(bailouts))
    return "\n".join([*lines, *guards, f"return lambda index: {_batch(outcome, spread=is_long)}"])


def _fields(sample: Field | Group, loops: str) -> Iterator[tuple[Field, str]]:
    """Each field, with the `for` clauses that bind the names in it."""
    if isinstance(sample, Field):
        yield sample, loops
    else:
        for entry in sample.entries:
            yield from _fields(entry.value, f"{loops} {entry.clause}".rstrip())


def _batch(sample: Field | Group, *, spread: bool = False) -> str:
    """The code for the batch as default collation gives it: a list for a tuple, else a dict."""
    if isinstance(sample, Field):
        if sample.many:
            return bare(as_tensor(sample))
        if sample.columns:
            return f"self.collate_fn([{bare(sample.one)} for i in index.tolist()])"
        return f"self.collate_fn([{bare(sample.one)}] * len(index))"
    opening, closing = "{}" if sample.is_dict else "[]"
    entries = [_entry(entry) for entry in sample.entries]
    if len(entries) > 1:
        star = "**" if sample.is_dict else "*"
        entries = [
            f"{star}{opening}{code}{closing}" if entry.clause else code
            for entry, code in zip(sample.entries, entries, strict=True)
        ]
        if spread:
            return "\n".join([opening, *(f"    {entry}," for entry in entries), closing])
    return opening + ", ".join(entries) + closing


def _entry(entry: Entry) -> str:
    key = f"{entry.key}: " if entry.key else ""
    return f"{key}{_batch(entry.value)} {entry.clause}".rstrip()
