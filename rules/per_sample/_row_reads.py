"""Which cells of a frame a look-up ends up reading, and the arrays that hold the same values."""

import re
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Kind, bindings, syntax
from loaderlint.provisional import Lookup

from ._withheld import WithheldError, require

_FRAME_NAME = re.compile(r"(?:^|_)(?:df|frame|dataframe)$|^df_")
_SERIES_ATTRIBUTES = frozenset(
    {
        *("name", "index", "values", "size", "shape", "T", "dtype", "dtypes", "array", "empty"),
        *("ndim", "iloc", "loc", "at", "iat", "str", "dt", "cat", "hasnans", "axes", "columns"),
    }
)


class Source(NamedTuple):
    name: str
    code: str
    """Makes the arrays, in `__init__`."""


class Cell(NamedTuple):
    """`node` has the value of `source` + `selector` + `[position]` + `suffix`."""

    node: cst.CSTNode
    source: Source
    selector: str = ""
    suffix: str = ""


class RowReads:
    def __init__(self, ctx: Context, lookup: Lookup) -> None:
        node = lookup.node
        if lookup.is_scan or not isinstance(node, cst.Subscript):
            raise WithheldError
        self._ctx, self.lookup = ctx, lookup
        self._frame, column = self._split(lookup.table)
        self._text = syntax.dotted(self._frame)
        self._name = self._frame.attr.value
        self.attributes = [self._frame]
        """What the arrays are made from."""
        self.row: cst.Name | None = None
        """The variable that holds the row, if one does."""
        self.keeps_position = False
        self._is_by_label = syntax.last_name(node) == "loc"
        index, *columns = (each.slice for each in node.slice)
        self.position = self.position_code = self._position(index)
        if column is not None:
            require(not columns)
            self.cells = [self._column(node, column)]
        elif ctx.value(self._frame).seems(Kind.SERIES):
            self.cells = [Cell(node, Source(f"{self._name}_values", f"{self._text}.array"))]
        elif columns:
            require(len(columns) == 1)
            self.cells = [self._cell(node, columns[0])]
        else:
            self.cells = [self._field(use) for use in self._uses_of_row(node, index)]

    def _split(self, table: cst.BaseExpression) -> tuple[cst.Attribute, str | None]:
        """`self.frame`, and the code for the column's name in `self.frame["a"]`."""
        column = None
        if isinstance(table, cst.Subscript):
            column = self._key(syntax.single_index(table))
            table = table.value
        elif isinstance(table, cst.Attribute) and not self._ctx.classes.self_attribute(table):
            column = self._attribute_key(table)
            table = table.value
        if not isinstance(table, cst.Attribute) or not self._ctx.classes.self_attribute(table):
            raise WithheldError
        require(column is None or self._is_frame(table))
        return table, column

    def _is_frame(self, attribute: cst.Attribute) -> bool:
        """`self.a["b"].iloc` may be a frame in a dict, and `self.a.b.iloc` one in an object."""
        if found := self._ctx.value(attribute).known:
            return found.surely(Kind.FRAME)
        cls = syntax.enclosing_class(attribute)
        uses = self._ctx.classes.accesses(cls, attribute.attr.value) if cls else []
        members = {syntax.last_name(syntax.parent(use) or use) for use in uses}
        is_named_so = bool(_FRAME_NAME.search(attribute.attr.value))
        return is_named_so or not members.isdisjoint(("iloc", "loc", "columns"))

    def _position(self, index: cst.BaseSlice) -> str:
        if not isinstance(index, cst.Index):
            raise WithheldError
        found = self._ctx.value(index.value)
        # `if torch.is_tensor(index): index = index.tolist()` gives a number.
        is_many = found.surely(Kind.LIST, Kind.TUPLE, Kind.RANGE, Kind.SERIES)
        require(not is_many and not self._ctx.arrays.layout(index.value).rank)
        require(not syntax.walk(index, cst.Slice, cst.Comparison, cst.Lambda))
        # Another look-up, or the row that it took, may be rewritten by the same fix.
        reads = syntax.walk(index, cst.Subscript, cst.Attribute)
        roots = filter(None, map(syntax.root_name, reads))
        rows = (syntax.assigned_value(t) for root in roots for t in bindings.reaching(root))
        require(not any(syntax.last_name(e) in ("iloc", "loc") for e in (*reads, *rows) if e))
        text = syntax.text(index.value)
        return f"{self._text}.index.get_loc({text})" if self._is_by_label else text

    def _uses_of_row(self, node: cst.Subscript, index: cst.BaseSlice) -> list[cst.CSTNode]:
        targets = syntax.targets_of(node)
        if not targets:
            return [node]
        row = targets[0]
        if not isinstance(row, cst.Name) or targets[1:]:
            raise WithheldError
        uses = [each for each in bindings.occurrences(row) if each is not row]
        require(uses and not any(map(syntax.is_target, uses)))
        require(type(bindings.defining_scope(row)) is cst.FunctionDef)
        self.row = row
        variable = getattr(index, "value", None)
        is_steady = isinstance(variable, cst.Name) and not any(
            syntax.is_target(each) and syntax.order(each) > syntax.order(node)
            for each in bindings.occurrences(variable)
        )
        is_alone = len(syntax.walk(syntax.statement_of(node), cst.Name)) == 3
        self.keeps_position = self._is_by_label or not (is_steady and is_alone)
        if self.keeps_position:
            self.position = row.value
        return list(uses)

    def _field(self, row: cst.CSTNode) -> Cell:
        """A read of the whole row, whose values pandas gave one dtype."""
        if whole := self._as_array(row):
            return self._block(whole, "")
        use = syntax.parent(row)
        require(use and getattr(use, "value", None) is row and not syntax.is_target(use))
        if isinstance(use, cst.Subscript) and (whole := self._as_array(use)):
            part = use.slice[0].slice
            if self._is_many(part):
                return self._block(whole, self._selection(part, by_label=type(part) is cst.Index))
        source = Source(f"{self._name}_fields", f"_row_columns({self._text})")
        if isinstance(use, cst.Subscript):
            return Cell(use, source, f"[{self._key(syntax.single_index(use))}]")
        if isinstance(use, cst.Attribute):
            return Cell(use, source, f"[{self._attribute_key(use)}]")
        raise WithheldError

    def _cell(self, node: cst.Subscript, column: cst.BaseSlice) -> Cell:
        if self._is_many(column):
            if (whole := self._as_array(node)) is None:
                raise WithheldError
            return self._block(whole, self._selection(column, by_label=self._is_by_label))
        key = getattr(column, "value", None)
        if self._is_by_label:
            return self._column(node, self._key(key))
        require(key is not None and self._ctx.value(key).seems(Kind.INT))
        code = f"[column.array for _, column in {self._text}.items()]"
        return Cell(node, Source(f"{self._name}_arrays", code), f"[{syntax.text(column)}]")

    def _column(self, node: cst.CSTNode, key: str) -> Cell:
        # All of them, since a column that is read only in some modes may be missing in others.
        code = f"{{name: column.array for name, column in {self._text}.items()}}"
        return Cell(node, Source(f"{self._name}_columns", code), f"[{key}]")

    def _block(self, node: cst.CSTNode, selection: str) -> Cell:
        """Several columns as one array. A sample gets a copy, which it may change."""
        require(not selection or not syntax.conditions(node))
        dtype = f"{self._text}.iloc[:1].to_numpy().dtype" if selection else ""
        code = f"{self._text}{selection}.to_numpy({dtype})"
        return Cell(node, Source(f"{self._name}_rows", code), suffix=".copy()")

    def _selection(self, columns: cst.BaseSlice, *, by_label: bool) -> str:
        """The columns must be known in `__init__`."""
        for name in syntax.walk(columns, cst.Name):
            above = syntax.parent(name)
            if isinstance(above, cst.Attribute) and self._ctx.classes.self_attribute(above):
                self.attributes.append(above)
            else:
                raise WithheldError
        if isinstance(columns, cst.Slice) and syntax.walk(columns, cst.SimpleString):
            by_label = True
        return f".{'loc' if by_label else 'iloc'}[:, {syntax.text(columns).strip()}]"

    def _is_many(self, columns: cst.BaseSlice) -> bool:
        if not isinstance(columns, cst.Index):
            return True
        found = self._ctx.value(columns.value)
        return found.seems(Kind.LIST) or (not found.known and _is_plural(columns.value))

    def _as_array(self, series: cst.CSTNode) -> cst.CSTNode | None:
        """`series.values` or `series.to_numpy()`."""
        use = syntax.parent(series)
        call = syntax.parent(use) if use else None
        if isinstance(use, cst.Attribute) and use.attr.value == "values":
            return None if getattr(call, "func", None) is use else use
        is_converted = isinstance(use, cst.Attribute) and use.attr.value == "to_numpy"
        return call if is_converted and isinstance(call, cst.Call) and not call.args else None

    def _key(self, key: cst.CSTNode | None) -> str:
        if key is None:
            raise WithheldError
        found = self._ctx.value(key)
        require(found.seems(Kind.STRING) or (syntax.dotted(key) and not found.known))
        require(found.known or not _is_plural(key))
        return syntax.text(key)

    def _attribute_key(self, use: cst.Attribute) -> str:
        is_called = getattr(syntax.parent(use), "func", None) is use
        require(use.attr.value not in _SERIES_ATTRIBUTES and not is_called)
        strings = [e for e in syntax.ancestors(use) if isinstance(e, cst.FormattedString)]
        quote = "'" if strings and strings[0].end == '"' else '"'
        return f"{quote}{use.attr.value}{quote}"


def _is_plural(node: cst.CSTNode) -> bool:
    return syntax.last_name(node).lower().endswith(("s", "list"))
