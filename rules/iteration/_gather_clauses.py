"""Writes the body of `BatchedLoader.gather`: one clause for each kind of dataset."""

from textwrap import indent
from typing import NamedTuple

from loaderlint import Kind
from loaderlint.provisional import (
    Entry,
    Field,
    Group,
    Outcome,
    Switch,
    Table,
    as_tensor,
    bare,
    fields_in,
)

_WIDEST_RETURN = 76


class Clause(NamedTuple):
    test: str
    body: str

    def __str__(self) -> str:
        return f"if {self.test}:\n{indent(self.body, '    ')}"


def clause_for(table: Table) -> Clause:
    if table.dataset.kind is Kind.TENSOR:
        return Clause("type(dataset) is $torch.Tensor", "return self.take(dataset, index)")
    if table.dataset.kind is Kind.ARRAY:
        test = "type(dataset) in ($np.ndarray, $np.memmap)"
        return Clause(test, "return $torch.as_tensor(self.take(dataset, index))")
    if cls := table.dataset.instance_of:
        # By name, since the class may be defined further down, or never be imported here.
        return Clause(f'type(dataset).__name__ == "{cls.name.value}"', _statements(table.outcome))
    body = "return [self.take(column, index) for column in dataset.tensors]"
    return Clause("type(dataset) is $TensorDataset", body)


def _statements(outcome: Outcome) -> str:
    if outcome is None:
        return "return None"
    if not isinstance(outcome, Switch):
        line = _batch(outcome)
        is_long = len(line) > _WIDEST_RETURN and isinstance(outcome, Group)
        result = f"return {_batch(outcome, spread=is_long)}"
        doubts = dict.fromkeys(doubt for field in fields_in(outcome) for doubt in field.doubts)
        return "\n".join([*(str(Clause(doubt, "return None")) for doubt in doubts), result])
    then, otherwise = _statements(outcome.then), _statements(outcome.otherwise)
    return then if then == otherwise else f"{Clause(outcome.code, then)}\n{otherwise}"


def _batch(sample: Field | Group, *, spread: bool = False) -> str:
    """As default collation gives it: a list for a tuple, a dict for a dict."""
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
