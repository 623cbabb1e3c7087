"""Works out an array's dtype and rank from the calls that made it."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple, TypeVar

import libcst as cst

from loaderlint.analysis.language import syntax
from loaderlint.analysis.language.values import Frame, Kind, Value, just

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

T = TypeVar("T")
ALLOCATORS = ("zeros", "ones", "empty", "full")
LIKES = tuple(f"{name}_like" for name in ALLOCATORS)
_CONVERSIONS = ("array", "asarray", "ascontiguousarray", "copy", "tensor", "as_tensor")
_SAME = (".copy", ".clone", ".contiguous", ".detach", ".cpu", ".numpy", "copy.deepcopy")
_RESHAPES = (".reshape", ".flatten", ".ravel", ".squeeze", ".unsqueeze", ".transpose", ".permute")
_REDUCTIONS = (".mean", ".std", ".sum", ".max", ".min")
_TORCH_TYPES = {"long": "int64", "int": "int32", "short": "int16", "byte": "uint8", "bool": "bool"}
_TORCH_TYPES |= {"float": "float32", "double": "float64", "half": "float16"}
_NUMPY_TYPES = {"int": "int64", "intp": "int64", "int_": "int64", "long": "int64", "bool": "bool"}
_NUMPY_TYPES |= {"float": "float64", "double": "float64", "single": "float32", "bool_": "bool"}
_PYTHON_TYPES = {Kind.BOOL: "bool", Kind.INT: "int64", Kind.FLOAT: "float64"}
_NEVER_SCALAR = frozenset(
    {
        *("load", "loadtxt", "fromfile", "frombuffer", "imread", "imdecode", "resize", "cvtColor"),
        *("concatenate", "stack", "hstack", "vstack", "pad", "tile", "repeat", "array", "asarray"),
        *("zeros", "ones", "empty", "full", "zeros_like", "ones_like", "reshape", "transpose"),
        *("flatten", "ravel", "to_numpy", "values", "numpy", "flip", "roll", "T"),
    }
)
_DEEPEST = 10


class Layout(NamedTuple):
    """A Python number has rank 0 and the dtype that holds it; a list has those of its array."""

    kind: Kind = Kind.UNKNOWN
    dtype: str = ""
    rank: int | None = None
    is_proven: bool = False
    """No value that could not be followed stands beside the known ones."""

    @property
    def is_array(self) -> bool:
        return self.kind in (Kind.ARRAY, Kind.TENSOR)

    @property
    def is_number(self) -> bool:
        return self.kind in _PYTHON_TYPES


def dimensions(call: cst.Call, package: str, name: str) -> list[cst.BaseExpression]:
    """The sizes as they are written in `zeros(...)`. A single one may be a whole shape."""
    given = syntax.positional(call)
    shape = syntax.argument(call, "shape", 0) or syntax.argument(call, "size")
    if any(arg.star for arg in call.args) or shape is None:
        return []
    if isinstance(shape, (cst.Tuple, cst.List)):
        is_plain = all(type(each) is cst.Element for each in shape.elements)
        return [each.value for each in shape.elements] if is_plain else []
    return given if package != "numpy" and name != "full" else [shape]


class Layouts:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._known: dict[tuple[Value, int], Layout] = {}

    def of(self, node: cst.CSTNode, frame: Frame | None, depth: int = 0) -> Layout:
        found = self._facts.values.of(node, frame)
        layout = self._merged(found.known, depth)
        return layout._replace(is_proven=layout.is_proven and not found.may_be(Kind.UNKNOWN))

    def has_dimensions(self, array: Value, depth: int = 0) -> bool:
        """An element of an array is an `ARRAY` value too, and this tells the two apart."""
        if (rank := self.of_value(array).rank) is not None or depth > _DEEPEST:
            return bool(rank)
        node = array.node
        if isinstance(node, cst.Subscript):
            return any(type(each.slice) is cst.Slice for each in node.slice)
        if isinstance(node, cst.BinaryOperation):
            sides = (self._facts.values.of(side, array.frame) for side in (node.left, node.right))
            operands = (each for side in sides for each in side.of(Kind.ARRAY, Kind.TENSOR))
            return any(self.has_dimensions(e, depth + 3) for e in operands if e.node is not node)
        if array.short_name in ("astype", "copy") and array.source:
            return self.has_dimensions(array.source, depth + 1)
        return array.short_name in _NEVER_SCALAR

    def _merged(self, values: Iterable[Value], depth: int) -> Layout:
        layouts = [self.of_value(each, depth + 1) for each in values] if depth < _DEEPEST else []
        kind = _agreed((each.kind for each in layouts), Kind.UNKNOWN)
        if layouts and all(each.is_number for each in layouts):
            kind = max(each.kind for each in layouts)
        return Layout(
            kind,
            _agreed((each.dtype for each in layouts), ""),
            _agreed((each.rank for each in layouts), None),
            kind is not Kind.UNKNOWN and all(each.is_proven for each in layouts),
        )

    def of_value(self, value: Value, depth: int = 0) -> Layout:
        if (layout := self._known.get((value, depth))) is None:
            layout = self._known[value, depth] = self._of_value(value, depth)
        return layout

    def _of_value(self, value: Value, depth: int) -> Layout:
        if value.kind in _PYTHON_TYPES:
            return Layout(value.kind, _PYTHON_TYPES[value.kind], 0, True)
        if value.kind in (Kind.LIST, Kind.TUPLE, Kind.RANGE):
            found = self._facts.containers.elements(just(value))
            item = self._merged(found, depth)
            rank = None if item.rank is None else item.rank + 1
            return Layout(Kind.LIST, "" if item.is_array else item.dtype, rank, True)
        if value.kind not in (Kind.ARRAY, Kind.TENSOR):
            return Layout(value.kind)
        if value.source:
            dtype, rank = self._derived(value, self._merged([value.source], depth), depth)
        elif value.call:
            dtype, rank = self._made(value, value.call, depth)
        else:
            dtype, rank = self._computed(value, depth)
        return Layout(value.kind, dtype, rank, True)

    def _derived(self, value: Value, source: Layout, depth: int) -> tuple[str, int | None]:
        name, call = value.name, value.call
        if name == "[]":
            return source.dtype, self._indexed_rank(value, source.rank, depth)
        if name in (*_SAME, ".T"):
            return source.dtype, source.rank
        if name[1:] in _TORCH_TYPES and value.kind is Kind.TENSOR:
            return _TORCH_TYPES[name[1:]], source.rank
        if call and name in (".astype", ".to", ".type"):
            return self._named(syntax.argument(call, "dtype", 0), value, depth), source.rank
        if call and name in _REDUCTIONS and not call.args:
            return (source.dtype if "float" in source.dtype else ""), 0
        if call and name in _RESHAPES:
            sizes = dimensions(call, "torch", "") if name == ".reshape" else []
            is_flat = name in (".flatten", ".ravel") and not call.args
            return source.dtype, 1 if is_flat else self._rank_of_shape(sizes, value, depth)
        return "", None

    def _indexed_rank(self, value: Value, rank: int | None, depth: int) -> int | None:
        if rank is None or not isinstance(value.node, cst.Subscript):
            return rank - 1 if rank else None
        for part in value.node.slice:
            if isinstance(part.slice, cst.Index) and type(part.slice.value) is not cst.Ellipsis:
                index = self.of(part.slice.value, value.frame, depth)
                if index.rank is None and _is_sample_index(part.slice.value):
                    index = index._replace(rank=0)
                if index.rank is None or index.dtype == "bool":
                    return None
                rank += index.rank - 1
        return rank if rank >= 0 else None

    def _made(self, value: Value, call: cst.Call, depth: int) -> tuple[str, int | None]:
        package, _, name = value.name.rpartition(".")
        given = syntax.positional(call)
        default = "float32" if package == "torch" else "float64"
        dtype, rank, position = "", None, None
        if name in (*ALLOCATORS, "rand", "randn"):
            sizes = dimensions(call, package, name)
            dtype, rank = default, self._rank_of_shape(sizes, value, depth)
            position = 1 + (name == "full")
            if name == "full":
                dtype = self.of(given[1], value.frame, depth).dtype if given[1:] else ""
                dtype = default if dtype == "float64" else dtype
        elif given and name in (*LIKES, *_CONVERSIONS, "from_numpy"):
            source = self.of(given[0], value.frame, depth)
            dtype, rank, position = source.dtype, source.rank, 1 + (name == "full_like")
            if not source.is_array:
                dtype = default if dtype == "float64" else dtype
        elif name == "randint" and (shape := syntax.argument(call, "size") or given[-1:]):
            shape = shape[0] if isinstance(shape, list) else shape
            dtype = "int64"
            rank = len(shape.elements) if isinstance(shape, (cst.Tuple, cst.List)) else None
        elif name in ("arange", "randperm", "flatnonzero", "linspace"):
            kinds = {self.of(each, value.frame, depth).kind for each in given}
            is_whole = name != "linspace" and (name != "arange" or kinds == {Kind.INT})
            dtype, rank = "int64" if is_whole else "", 1
        elif package == "torch" and name.endswith("Tensor"):
            dtype = _TORCH_TYPES.get(name.removesuffix("Tensor").lower() or "float", "")
        spelled = syntax.argument(call, "dtype", position if package == "numpy" else None)
        if any(arg.star == "**" for arg in call.args):
            return "", rank
        return (self._named(spelled, value, depth) if spelled else dtype), rank

    def _computed(self, value: Value, depth: int) -> tuple[str, int | None]:
        """Arithmetic with a Python number keeps the rank, and a floating dtype."""
        if isinstance(value.node, cst.BinaryOperation):
            sides = [self.of(s, value.frame, depth) for s in (value.node.left, value.node.right)]
            for array, number in (sides, sides[::-1]):
                if array.is_array and number.is_number:
                    return (array.dtype if "float" in array.dtype else ""), array.rank
        return "", None

    def _rank_of_shape(
        self, sizes: list[cst.BaseExpression], value: Value, depth: int
    ) -> int | None:
        if len(sizes) != 1 or type(syntax.parent(sizes[0])) is cst.Element:
            return len(sizes) or None
        match sizes[0]:
            case cst.Attribute(whole, cst.Name("shape")):
                return self.of(whole, value.frame, depth).rank
        found = self._facts.values.of(sizes[0], value.frame)
        if found.seems(Kind.TUPLE, Kind.LIST):
            return _agreed(map(self._facts.containers.length, found.known), None)
        return 1 if found.seems(Kind.INT) or _is_counted_to(sizes[0]) else None

    def _named(self, spelled: cst.CSTNode | None, value: Value, depth: int) -> str:
        match spelled:
            case None:
                return ""
            case cst.Attribute(whole, cst.Name("dtype")):
                return self.of(whole, value.frame, depth).dtype
        found = self._facts.values.of(spelled, value.frame)
        names = (v.name if v.kind is Kind.LIBRARY else str(v.literal or "") for v in found)
        package, _, name = _agreed(names, "").rpartition(".")
        name = (_TORCH_TYPES if package == "torch" else _NUMPY_TYPES).get(name, name)
        return name if name.rstrip("123468") in ("int", "uint", "float", "bool") else ""


def _agreed(answers: Iterable[T], otherwise: T) -> T:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else otherwise


def _is_sample_index(node: cst.CSTNode) -> bool:
    function = syntax.enclosing_function(node)
    if function is None or syntax.function_name(function) != "__getitem__":
        return False
    return syntax.dotted(node) in (each.name.value for each in syntax.parameters(function)[1:])


def _is_counted_to(size: cst.CSTNode) -> bool:
    """What `range` is given is an integer."""
    calls = syntax.walk(syntax.enclosing_function(size) or size, cst.Call)
    bounds = (each for call in calls if syntax.last_name(call) == "range" for each in call.args)
    return any(syntax.same(each.value, size) for each in bounds)
