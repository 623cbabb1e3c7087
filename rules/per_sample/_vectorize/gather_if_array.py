"""The fix for `stack([table[i] for i in ids])`, where the table may be an array or a list."""

import re

import libcst as cst

from loaderlint import Context, Fix, Kind, syntax
from loaderlint.provisional import consumer

_WORD = re.compile(r"w|word|token|char|key|name")


def gather_if_array(ctx: Context, loop: syntax.Loop) -> Fix | None:
    """One gather for an array, and the code as it was for anything else."""
    match loop, consumer(loop):
        case (
            cst.ListComp(cst.Subscript() as row, cst.CompFor(ifs=[], inner_for_in=None) as header),
            cst.Call(args=[_]) as call,
        ) if syntax.dotted(row.value) and type(header.target) is cst.Name:
            package, _, function = ctx.library_name(call).partition(".")
        case _:
            return None
    offset = _offset(syntax.single_index(row), header.target)
    if function != "stack" or offset is None or "\n" in syntax.text(call):
        return None
    # Rows that are looked up by word are in a dict, and the fix would only hide the finding.
    if ctx.value(row.value).may_be(Kind.DICT, Kind.LIST) or _WORD.fullmatch(
        syntax.dotted(header.target)
    ):
        return None
    patch = ctx.patch()
    library = patch.library(package, call, alias="np" if package == "numpy" else "")
    table, ids = syntax.dotted(row.value), syntax.text(header.iter)
    if type(header.iter) is cst.Call and syntax.dotted(header.iter.func) == "range":
        positions = f"{library}.a{ids}"
    elif offset or type(header.iter) is cst.Call:
        return None
    else:
        convert = "as_tensor" if package == "torch" else "asarray"
        positions = f"{library}.{convert}({ids}, dtype={library}.int64)"
    kind = "Tensor" if package == "torch" else "ndarray"
    lines = (
        f"{table}[{offset}{positions}]",
        f"if isinstance({table}, {library}.{kind})",
        f"else {syntax.text(call)}",
    )
    indent = patch.indent_of(syntax.statement_of(call))
    patch.replace(call, "(\n" + "".join(f"{indent}    {each}\n" for each in lines) + f"{indent})")
    return patch.fix(f"Gather the rows at once if `{table}` is an array", safe=False)


def _offset(index: cst.BaseExpression | None, variable: cst.Name) -> str | None:
    """`start + ` for `start + i`, and nothing for `i`. None for any other index."""
    if isinstance(index, cst.BinaryOperation) and type(index.operator) is cst.Add:
        others = [side for side in (index.left, index.right) if not syntax.same(side, variable)]
        start = syntax.dotted(others[0]) if len(others) == 1 else ""
        return f"{start} + " if start else None
    return "" if index and syntax.same(index, variable) else None
