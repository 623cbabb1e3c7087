"""The parts of a sample, respelled so that they can be computed for many rows at once.

Code here is written over `dataset`, a row number `i` and a tensor of row numbers `index`.
`$torch` and `$np` stand for those modules, and `self.take(column, index)` gathers rows.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, syntax

from .reshapes import RESHAPES, batch_axes

_TENSOR_CASTS = frozenset(
    {"float", "double", "half", "bfloat16", "long", "int", "short", "byte", "bool"}
    | {"clone", "detach", "contiguous"}
)
_TENSOR_MAKERS = frozenset(
    {f"torch.{name}" for name in ("tensor", "as_tensor", "from_numpy", "Tensor")}
    | {f"torch.{name}Tensor" for name in ("Float", "Double", "Long", "Int", "Byte", "Bool")}
)
_ARRAY_MAKERS = frozenset(
    f"numpy.{name}" for name in ("array", "asarray", "float32", "float64", "int32", "int64")
)
# `int` refuses what is not finite, where a cast would make up a number.
_SCALARS = {
    "int": "$torch.LongTensor([*map(int, {}.reshape(len(index)).tolist())])",
    "float": "{}.double().reshape(len(index))",
}
_TO_INTEGERS = re.compile(r"\$torch\.(?:long|short|u?int\d*)$")
_ARITHMETIC: dict[type, str] = {cst.Add: "+", cst.Subtract: "-", cst.Multiply: "*", cst.Divide: "/"}
_LONGEST_CODE = 4000
_LITERALS = (cst.Integer, cst.Float, cst.SimpleString, cst.Ellipsis)
_BUILTINS = frozenset({"None", "True", "False", "int", "float", "bool"})


class NotPlainError(Exception):
    """The code does more than index and cast."""


class Field(NamedTuple):
    one: str
    """The code for row `i`."""
    many: str = ""
    """The code for the rows in `index`; empty if there is none."""
    columns: tuple[cst.BaseExpression, ...] = ()
    """What it indexes. A field without columns is the row number, or the same for every row."""
    is_tensor: bool = False
    proves_array: bool = False
    """Only a row of an array or tensor could be used in this way."""
    view: str = ""
    """For rows that have not been cast, the array that they are the rows of."""
    shaped_like: str = ""
    """An array with as many axes as the batch, unless the rows have been reshaped."""
    column: str = ""
    """The code of the column."""
    is_part: bool = False
    """It is `column[i][k]`, which says little about what `column[i]` is."""
    doubts: tuple[str, ...] = ()
    """Tests; where one holds, `many` is not the batch."""

    def row_by_row(self, one: str) -> Field:
        return self._replace(one=one, many="", view="", doubts=())

    @property
    def is_number(self) -> bool:
        return self.one.startswith(("int(", "float("))


INDEX = Field("i", "index.clone()", is_tensor=True)
Locals = Mapping[str, Field]


class Fields:
    """Reads the expressions of one `__getitem__`. `known` holds its local variables."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def of(self, node: cst.BaseExpression, known: Locals) -> Field:
        match node:
            case cst.Name(value=name) if name in known:
                # A variable is written out at each use, so a chain of them may double each time.
                if len(known[name].one) + len(known[name].many) > _LONGEST_CODE:
                    raise NotPlainError
                return known[name]
            case cst.Subscript():
                return self._subscript(node, known)
            case cst.Call():
                return self._call(node, known)
            case cst.BinaryOperation() if type(node.operator) in _ARITHMETIC:
                return self._arithmetic(node, known)
        return Field(self._steady(node, known))

    def steady(self, node: cst.BaseExpression, known: Locals) -> str:
        """The code of an expression that is the same for every row."""
        field = self.of(node, known)
        if field.many or field.columns:
            raise NotPlainError
        return field.one

    def _steady(self, node: cst.BaseExpression, known: Locals) -> str:
        def code(part: cst.BaseExpression) -> str:
            return self.steady(part, known)

        match node:
            case cst.Name(value=name) if name in _BUILTINS:
                return name
            case cst.Attribute(attr=cst.Name(value=name)) if not name.startswith("__"):
                return self._library(node) or f"{code(node.value)}.{name}"
            case cst.Tuple(elements=parts) | cst.List(elements=parts):
                if any(type(part) is not cst.Element for part in parts):
                    raise NotPlainError
                listed = ", ".join(code(part.value) for part in parts)
                is_list = type(node) is cst.List
                return f"[{listed}]" if is_list else f"({listed}{',' * (len(parts) == 1)})"
            case cst.UnaryOperation(operator=cst.Minus()):
                return f"-{code(node.expression)}"
            case cst.UnaryOperation(operator=cst.Not()):
                return f"(not {code(node.expression)})"
            case cst.BooleanOperation(left=left, right=right):
                return f"({code(left)} {type(node.operator).__name__.lower()} {code(right)})"
            case cst.Comparison(left=left, comparisons=[cst.ComparisonTarget(how, right)]):
                word = " ".join(cst.Module([]).code_for_node(how).split())
                return f"({code(left)} {word} {code(right)})"
            case cst.IfExp():
                return f"({code(node.body)} if {code(node.test)} else {code(node.orelse)})"
        if type(node) in _LITERALS and "\n" not in (written := getattr(node, "value", "...")):
            return written.replace("$", "$$")
        raise NotPlainError

    def _library(self, node: cst.CSTNode) -> str:
        package, _, name = self._ctx.values.library_name(node).partition(".")
        return {"torch": f"$torch.{name}", "numpy": f"$np.{name}"}.get(package, "")

    def _subscript(self, node: cst.Subscript, known: Locals) -> Field:
        whole = self.of(node.value, known)
        parts = [element.slice for element in node.slice]
        if type(parts[0]) is cst.Index and self.of(parts[0].value, known) is INDEX:
            column = self.steady(node.value, known)
            parts = parts[1:]
            whole = Field(column, "", (node.value,), proves_array=bool(parts), column=column)
            within = ", ".join(self._slice(part, known) for part in parts)
            one = f"{column}[i, {within}]" if parts else f"{column}[i]"
            view = column
        elif whole is INDEX:
            raise NotPlainError
        elif (key := syntax.single_index(node)) and (place := self.of(key, known)).view:
            # `self.x[self.rows[i]]`
            column = self.steady(node.value, known)
            many = f"self.look_up({bare(column)}, [{place.one} for i in index.tolist()])"
            return Field(f"{column}[{place.one}]", many, (node.value,), column=column)
        else:
            within = ", ".join(self._slice(part, known) for part in parts)
            one, view = f"{whole.one}[{within}]", whole.view
            whole = whole._replace(is_part=True)
        # Picking by a name or an array would copy the whole column, or move NumPy's axes about.
        if not view or not all(map(_gives_a_view, parts)):
            return whole.row_by_row(one)
        if within.strip(":,. "):
            view = f"{view}[:, {within}]"
        many = f"self.take({bare(view)}, index)"
        return whole._replace(one=one, many=many, view=view, shaped_like=view)

    def _slice(self, part: cst.BaseSlice, known: Locals) -> str:
        if isinstance(part, cst.Slice):
            bounds = [part.lower, part.upper, *filter(None, [part.step])]
            return ":".join(self.steady(bound, known) if bound else "" for bound in bounds)
        if not isinstance(part, cst.Index):
            raise NotPlainError
        return self.steady(part.value, known)

    def _arithmetic(self, node: cst.BinaryOperation, known: Locals) -> Field:
        """Between a row and something that is the same for every row."""
        left, right = self.of(node.left, known), self.of(node.right, known)
        if INDEX in (left, right) or (left.columns and right.columns):
            raise NotPlainError
        sign = _ARITHMETIC[type(node.operator)]
        one = f"({left.one} {sign} {right.one})"
        row, other = (left, right) if left.columns else (right, left)
        is_literal = not re.search(r"[a-df-zA-Z]", other.one)
        # A Python number has another range and precision than the tensor that it collates to.
        if not row.many or row.is_number or not (is_literal or row.shaped_like):
            return row.row_by_row(one)
        # An operand with more axes than a row gives each sample an axis that the batch would lack.
        doubt = f'getattr({bare(other.one)}, "ndim", 0) >= {row.shaped_like}.ndim'
        doubts = row.doubts if is_literal else (*row.doubts, doubt)
        many = f"({left.many or left.one} {sign} {right.many or right.one})"
        return row._replace(one=one, many=many, view="", doubts=doubts)

    def _call(self, call: cst.Call, known: Locals) -> Field:
        if any(arg.star for arg in call.args):
            raise NotPlainError
        name = self._ctx.values.library_name(call)
        if name in ("hasattr", "isinstance", "len"):
            return Field(f"{name}({self._arguments(call.args, known)})")
        if name and call.args and not call.args[0].keyword:
            return self._conversion(name, call, known)
        if name or (on := syntax.receiver(call)) is None:
            raise NotPlainError
        return self._method(self.of(on, known), syntax.last_name(call), call, known)

    def _arguments(self, args: Sequence[cst.Arg], known: Locals) -> str:
        return ", ".join(
            (f"{arg.keyword.value}=" if arg.keyword else "") + self.steady(arg.value, known)
            for arg in args
        )

    def _conversion(self, name: str, call: cst.Call, known: Locals) -> Field:
        given, *options = call.args
        value, is_wrapped = given.value, False
        if isinstance(value, cst.List) and [type(each) for each in value.elements] == [cst.Element]:
            value, is_wrapped = value.elements[0].value, True
        row = self.of(value, known)
        if row is INDEX:
            if name != "int" or is_wrapped:
                raise NotPlainError
            return INDEX
        if name == "numpy.expand_dims" and len(options) == 1 and not is_wrapped:
            return self._expanded(row, self.steady(options[0].value, known))
        if name in _SCALARS and not options and not is_wrapped:
            many = _SCALARS[name].format(row.many if name == "int" else as_tensor(row))
            return _cast(row, f"{name}({bare(row.one)})", many, is_tensor=True)
        if name not in _TENSOR_MAKERS and name not in _ARRAY_MAKERS:
            raise NotPlainError
        if any(arg.keyword and arg.keyword.value != "dtype" for arg in options):
            raise NotPlainError
        function = self._library(call)
        rest = f", {self._arguments(options, known)}" if options else ""
        if is_wrapped or row.is_number:
            # What these give depends on whether the row is a Python number, so it goes row by row.
            inner = f"[{bare(row.one)}]" if is_wrapped else bare(row.one)
            return row.row_by_row(f"{function}({inner}{rest})")
        rows = bare(row.many)
        if name in _TENSOR_MAKERS and not row.is_tensor and _TO_INTEGERS.search(rest):
            rows = f"self.as_numbers({rows})"
        return _cast(
            row._replace(proves_array=row.proves_array or name == "torch.from_numpy"),
            f"{function}({bare(row.one)}{rest})",
            f"{function}({rows}{rest})",
            is_tensor=name in _TENSOR_MAKERS,
        )

    def _expanded(self, row: Field, axis: str) -> Field:
        if len(axes := batch_axes(axis)) != 1:
            raise NotPlainError
        one = f"$np.expand_dims({bare(row.one)}, {axis})"
        many = f"$np.expand_dims({bare(row.many)}, {axes[0]})"
        return _cast(row._replace(shaped_like=""), one, many, is_tensor=False)

    def _method(self, row: Field, name: str, call: cst.Call, known: Locals) -> Field:
        given = self._arguments(call.args, known)
        one = f"{row.one}.{name}({given})"
        if name in ("items", "values") and not given and not row.columns:
            return Field(one)
        if row is INDEX:
            raise NotPlainError
        row = row._replace(proves_array=row.proves_array or name != "copy")
        is_dtype = len(call.args) == 1 and given.removeprefix("dtype=").startswith("$torch.")
        if (name in _TENSOR_CASTS and not given) or (name in ("to", "type") and is_dtype):
            return _cast(row, one, f"{row.many}.{name}({given})", is_tensor=True)
        if name in ("astype", "copy"):
            return _cast(row, one, f"{row.many}.{name}({given})", is_tensor=False)
        if name == "item":
            return row.row_by_row(one)
        reshape = RESHAPES.get(name)
        if reshape is None or any(arg.keyword for arg in call.args):
            raise NotPlainError
        tail = reshape(given.strip("()[],"))
        if not tail:
            raise NotPlainError
        is_tensor = row.is_tensor or name in ("unsqueeze", "permute")
        return _cast(row._replace(shaped_like=""), one, row.many + tail, is_tensor=is_tensor)


def _gives_a_view(part: cst.BaseSlice) -> bool:
    index = getattr(part, "value", None)
    index = index.expression if isinstance(index, cst.UnaryOperation) else index
    if index is None or isinstance(index, (cst.Integer, cst.Ellipsis)):
        return True
    return syntax.last_name(index) in ("None", "newaxis")


def _cast(row: Field, one: str, many: str, *, is_tensor: bool) -> Field:
    return row._replace(one=one, many=row.many and many, is_tensor=is_tensor, view="")


def as_tensor(field: Field) -> str:
    return field.many if field.is_tensor else f"$torch.as_tensor({bare(field.many)})"


def bare(code: str) -> str:
    """Without the parentheses, if any, around the whole expression."""
    depth = 0
    for position, character in enumerate(code):
        depth += (character in "([") - (character in ")]")
        if depth == 1 and character == ",":
            return code
        if depth == 0:
            return code[1:-1] if code[0] == "(" and position == len(code) - 1 > 1 else code
    return code
