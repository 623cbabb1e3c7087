"""Translates the parts of a sample into code that computes them for many rows at once.

Code here is written over `dataset`, a row number `i` and a tensor of row numbers `index`.
`$torch` and `$np` stand for those modules, and `self.take(column, index)` gathers rows.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, syntax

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


class UnsupportedError(Exception):
    """The code does more than index and cast."""


class Field(NamedTuple):
    """One part of a sample, as code for one row and for a batch."""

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
    bailouts: tuple[str, ...] = ()
    """Tests; where one holds, `many` is not the batch."""

    def row_by_row(self, one: str) -> Field:
        """This field after an operation that cannot be batched."""
        return self._replace(one=one, many="", view="", bailouts=())

    @property
    def is_number(self) -> bool:
        """Whether it is a Python number."""
        return self.one.startswith(("int(", "float("))


INDEX = Field("i", "index.clone()", is_tensor=True)


class Translator:
    """Translates the expressions of one `__getitem__`, given its variables so far."""

    def __init__(self, ctx: Context, variables: Mapping[str, object]) -> None:
        self._ctx = ctx
        self._known = {name: each for name, each in variables.items() if isinstance(each, Field)}

    def field(self, node: cst.BaseExpression) -> Field:
        """The field that an expression is. Raises `UnsupportedError`."""
        match node:
            case cst.Name(value=name) if name in self._known:
                # A variable is written out at each use, so a chain of them may double each time.
                if len(self._known[name].one) + len(self._known[name].many) > _LONGEST_CODE:
                    raise UnsupportedError
                return self._known[name]
            case cst.Subscript():
                return self._subscript(node)
            case cst.Call():
                return self._call(node)
            case cst.BinaryOperation() if type(node.operator) in _ARITHMETIC:
                return self._arithmetic(node)
        return Field(self._invariant_code(node))

    def invariant(self, node: cst.BaseExpression) -> str:
        """The code of an expression that is the same for every row."""
        field = self.field(node)
        if field.many or field.columns:
            raise UnsupportedError
        return field.one

    def _invariant_code(self, node: cst.BaseExpression) -> str:
        """The code of a literal, an attribute, or a display or test of invariant parts."""
        code = self.invariant
        match node:
            case cst.Name(value=name) if name in _BUILTINS:
                return name
            case cst.Attribute(attr=cst.Name(value=name)) if not name.startswith("__"):
                return self._library(node) or f"{code(node.value)}.{name}"
            case cst.Tuple(elements=parts) | cst.List(elements=parts):
                if any(type(part) is not cst.Element for part in parts):
                    raise UnsupportedError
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
        raise UnsupportedError

    def _library(self, node: cst.CSTNode) -> str:
        package, _, name = self._ctx.library_name(node).partition(".")
        return {"torch": f"$torch.{name}", "numpy": f"$np.{name}"}.get(package, "")

    def _subscript(self, node: cst.Subscript) -> Field:
        """A row of a column, a part of a row, or a row that another column picks."""
        whole = self.field(node.value)
        parts = [element.slice for element in node.slice]
        if type(parts[0]) is cst.Index and self.field(parts[0].value) is INDEX:
            column = self.invariant(node.value)
            parts = parts[1:]
            whole = Field(column, "", (node.value,), proves_array=bool(parts), column=column)
            within = ", ".join(self._slice(part) for part in parts)
            one = f"{column}[i, {within}]" if parts else f"{column}[i]"
            view = column
        elif whole is INDEX:
            raise UnsupportedError
        elif (key := syntax.single_index(node)) and (place := self.field(key)).view:
            # `self.x[self.rows[i]]`
            column = self.invariant(node.value)
            many = f"self.look_up({bare(column)}, [{place.one} for i in index.tolist()])"
            return Field(f"{column}[{place.one}]", many, (node.value,), column=column)
        else:
            within = ", ".join(self._slice(part) for part in parts)
            one, view = f"{whole.one}[{within}]", whole.view
            whole = whole._replace(is_part=True)
        # Picking by a name or an array would copy the whole column, or move NumPy's axes about.
        if not view or not all(map(_gives_a_view, parts)):
            return whole.row_by_row(one)
        if within.strip(":,. "):
            view = f"{view}[:, {within}]"
        many = f"self.take({bare(view)}, index)"
        return whole._replace(one=one, many=many, view=view, shaped_like=view)

    def _slice(self, part: cst.BaseSlice) -> str:
        if isinstance(part, cst.Slice):
            bounds = [part.lower, part.upper, *filter(None, [part.step])]
            return ":".join(self.invariant(bound) if bound else "" for bound in bounds)
        if not isinstance(part, cst.Index):
            raise UnsupportedError
        return self.invariant(part.value)

    def _arithmetic(self, node: cst.BinaryOperation) -> Field:
        """An operation between a row and something that is the same for every row."""
        left, right = self.field(node.left), self.field(node.right)
        if INDEX in (left, right) or (left.columns and right.columns):
            raise UnsupportedError
        sign = _ARITHMETIC[type(node.operator)]
        one = f"({left.one} {sign} {right.one})"
        row, other = (left, right) if left.columns else (right, left)
        is_literal = not re.search(r"[a-df-zA-Z]", other.one)
        # A Python number has another range and precision than the tensor that it collates to.
        if not row.many or row.is_number or not (is_literal or row.shaped_like):
            return row.row_by_row(one)
        # An operand with more axes than a row gives each sample an axis that the batch would lack.
        bailout = f'getattr({bare(other.one)}, "ndim", 0) >= {row.shaped_like}.ndim'
        bailouts = row.bailouts if is_literal else (*row.bailouts, bailout)
        many = f"({left.many or left.one} {sign} {right.many or right.one})"
        return row._replace(one=one, many=many, view="", bailouts=bailouts)

    def _call(self, call: cst.Call) -> Field:
        if any(arg.star for arg in call.args):
            raise UnsupportedError
        name = self._ctx.library_name(call)
        if name in ("hasattr", "isinstance", "len"):
            return Field(f"{name}({self._arguments(call.args)})")
        if name and call.args and not call.args[0].keyword:
            return self._conversion(name, call)
        if name or (on := syntax.receiver(call)) is None:
            raise UnsupportedError
        return self._method(self.field(on), syntax.last_name(call), call)

    def _arguments(self, args: Sequence[cst.Arg]) -> str:
        return ", ".join(
            (f"{arg.keyword.value}=" if arg.keyword else "") + self.invariant(arg.value)
            for arg in args
        )

    def _conversion(self, name: str, call: cst.Call) -> Field:
        """A library call such as `int(row)` or `torch.tensor(row)`."""
        given, *options = call.args
        value, is_wrapped = given.value, False
        if isinstance(value, cst.List) and [type(each) for each in value.elements] == [cst.Element]:
            value, is_wrapped = value.elements[0].value, True
        row = self.field(value)
        if row is INDEX:
            if name != "int" or is_wrapped:
                raise UnsupportedError
            return INDEX
        if name == "numpy.expand_dims" and len(options) == 1 and not is_wrapped:
            return self._expanded(row, self.invariant(options[0].value))
        if name in _SCALARS and not options and not is_wrapped:
            many = _SCALARS[name].format(row.many if name == "int" else as_tensor(row))
            return _cast(row, f"{name}({bare(row.one)})", many, is_tensor=True)
        has_options = any(arg.keyword and arg.keyword.value != "dtype" for arg in options)
        if has_options or name not in _TENSOR_MAKERS | _ARRAY_MAKERS:
            raise UnsupportedError
        function = self._library(call)
        rest = f", {self._arguments(options)}" if options else ""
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
        if len(axes := _batch_axes(axis)) != 1:
            raise UnsupportedError
        one = f"$np.expand_dims({bare(row.one)}, {axis})"
        many = f"$np.expand_dims({bare(row.many)}, {axes[0]})"
        return _cast(row._replace(shaped_like=""), one, many, is_tensor=False)

    def _method(self, row: Field, name: str, call: cst.Call) -> Field:
        """A method of a row that casts or reshapes it."""
        given = self._arguments(call.args)
        one = f"{row.one}.{name}({given})"
        if name in ("items", "values") and not given and not row.columns:
            return Field(one)
        if row is INDEX:
            raise UnsupportedError
        row = row._replace(proves_array=row.proves_array or name != "copy")
        is_dtype = len(call.args) == 1 and given.removeprefix("dtype=").startswith("$torch.")
        if (name in _TENSOR_CASTS and not given) or (name in ("to", "type") and is_dtype):
            return _cast(row, one, f"{row.many}.{name}({given})", is_tensor=True)
        if name in ("astype", "copy"):
            return _cast(row, one, f"{row.many}.{name}({given})", is_tensor=False)
        if name == "item":
            return row.row_by_row(one)
        tail = _batch_reshape(name, given.strip("()[],"))
        if not tail or any(arg.keyword for arg in call.args):
            raise UnsupportedError
        is_tensor = row.is_tensor or name in ("unsqueeze", "permute")
        return _cast(row._replace(shaped_like=""), one, row.many + tail, is_tensor=is_tensor)


def _batch_reshape(method: str, listed: str) -> str:
    """The call that reshapes a batch as this method does a sample. Empty if there is none."""
    axes = _batch_axes(listed)
    match method:
        case "unsqueeze":
            return "".join(f".unsqueeze({axis})" for axis in axes)
        case "flatten" if not listed:
            return ".reshape(len(index), -1)"
        case "permute" if axes:
            return f".permute(0, {', '.join(map(str, axes))}).contiguous()"
        # One argument that is not a number may be a whole shape, or a dtype.
        case "reshape" | "view" if ("," in listed or axes) and not set(listed) & set("()[]"):
            return f".reshape(len(index), {listed})"
    return ""


def _batch_axes(listed: str) -> list[int]:
    """A sample's axes as those of a batch. Empty unless all are literal."""
    axes = [each.strip() for each in listed.split(",")]
    if not all(each.removeprefix("-").isdigit() for each in axes):
        return []
    return [axis + (axis >= 0) for axis in map(int, axes)]


def _gives_a_view(part: cst.BaseSlice) -> bool:
    index = getattr(part, "value", None)
    index = index.expression if isinstance(index, cst.UnaryOperation) else index
    if index is None or isinstance(index, (cst.Integer, cst.Ellipsis)):
        return True
    return syntax.last_name(index) in ("None", "newaxis")


def _cast(row: Field, one: str, many: str, *, is_tensor: bool) -> Field:
    return row._replace(one=one, many=row.many and many, is_tensor=is_tensor, view="")


def as_tensor(field: Field) -> str:
    """The code for the field's batch as a tensor."""
    return field.many if field.is_tensor else f"$torch.as_tensor({bare(field.many)})"


def bare(code: str) -> str:
    """The code without the parentheses, if any, around the whole expression."""
    depth = 0
    for position, character in enumerate(code):
        depth += (character in "([") - (character in ")]")
        if depth == 1 and character == ",":
            return code
        if depth == 0:
            return code[1:-1] if code[0] == "(" and position == len(code) - 1 > 1 else code
    return code
