"""What the way a frame is made shows of its labels and dtypes."""

from collections.abc import Iterator

import libcst as cst

from loaderlint import Context, Kind, Value, Values, syntax

_KEEPING_LABELS = frozenset(
    """[] .copy .dropna .fillna .astype .sort_values .sort_index .head .tail .query .drop .assign
    .drop_duplicates .replace .select_dtypes .sample .reset_index .set_index""".split()
)
_KEEPING_DTYPES = frozenset(".copy .dropna .head .tail .sample .sort_values".split())
_NUMBERS = ("int", "uint", "float")


def has_plain_columns(ctx: Context, frames: Values) -> bool:
    """Whether each column has one name of its own."""
    for step in _derivation(frames):
        call = step.call
        if step.name == "pandas.DataFrame" and call:
            names = syntax.argument(call, "columns", 2)
            is_plain = names is None or _are_distinct(names)
        elif step.name.startswith("pandas.read_") and call:
            is_plain = type(syntax.argument(call, "header")) is not cst.List
        elif step.name == "pandas.concat" and call:
            is_plain = syntax.argument(call, "axis") is None
        else:
            is_plain = step.name in (*_KEEPING_LABELS, "", ".merge", "pandas.merge", ".rename")
        if not is_plain:
            return False
    members = filter(None, map(syntax.parent, _writes(ctx, frames)))
    named = (syntax.assigned_value(e) for e in members if syntax.last_name(e) == "columns")
    return all(map(_are_distinct, filter(None, named)))


def _are_distinct(names: cst.CSTNode) -> bool:
    texts = [syntax.text(each.value) for each in getattr(names, "elements", ())]
    return len(set(texts)) == len(texts) and "MultiIndex" not in syntax.text(names)


def has_unique_labels(ctx: Context, frames: Values) -> bool:
    """Whether it has the default index, or a part of that."""

    def is_unique(step: Value) -> bool:
        call = step.call
        options = {arg.keyword.value for arg in call.args if arg.keyword} if call else set()
        if step.name in (".reset_index", "pandas.concat"):
            return step.name == ".reset_index" or "ignore_index" in options
        if step.name in ("pandas.read_csv", "pandas.read_table", "pandas.read_excel"):
            return "index_col" not in options
        if (
            step.name == "pandas.DataFrame"
            and call
            and len(call.args) == 1 + ("columns" in options)
        ):
            data = ctx.value(call.args[0].value, step.frame)
            items = Values.union(ctx.containers.item(each, None) for each in data.of(Kind.DICT))
            is_plain = not items or items.surely(Kind.LIST, Kind.RANGE, Kind.ARRAY)
            return data.surely(Kind.DICT, Kind.ARRAY, Kind.LIST) and is_plain
        is_kept = step.name in _KEEPING_LABELS and step.name != ".set_index"
        return is_kept and "replace" not in options and bool(step.source and is_unique(step.source))

    return all(map(is_unique, frames)) and not any(_writes(ctx, frames))


def holds_numbers(ctx: Context, frames: Values) -> bool:
    """Whether it is made from one array of numbers, so that all its columns have that dtype."""
    for step in _derivation(frames):
        if step.name == "pandas.DataFrame" and step.call and step.call.args:
            layout = ctx.arrays.layout(step.call.args[0].value, step.frame)
            is_array = layout.kind is Kind.ARRAY and layout.is_proven
            if not (is_array and layout.dtype.startswith(_NUMBERS)):
                return False
        elif step.name not in _KEEPING_DTYPES:
            return False
    return not any(_writes(ctx, frames))


def _writes(ctx: Context, frames: Values) -> Iterator[cst.CSTNode]:
    for step in _derivation(frames):
        yield from ctx.aliasing.changes.of(step.node) if step.node else ()


def _derivation(frames: Values) -> Iterator[Value]:
    """Each frame, and those that it was derived from."""
    for frame in frames:
        step: Value | None = frame
        while step:
            yield step
            step = step.source
