"""Works out an array's dtype and rank from the calls that made it."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import NamedTuple, TypeVar

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.inference.containers import Containers
from loaderlint.analysis.inference.evaluator import Evaluator
from loaderlint.analysis.inference.intervals import INT64, PYTHON_DTYPES
from loaderlint.analysis.inference.values import UNKNOWN, Frame, Kind, Value, Values, just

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
_DRAWS = ("random", "random_sample", "standard_normal", "normal", "uniform", "randint", "integers")
_NEVER_SCALAR = frozenset(
    {
        *("load", "loadtxt", "fromfile", "frombuffer", "imread", "imdecode", "resize", "cvtColor"),
        *("concatenate", "stack", "hstack", "vstack", "pad", "tile", "repeat", "array", "asarray"),
        *("zeros", "ones", "empty", "full", "zeros_like", "ones_like", "reshape", "transpose"),
        *("flatten", "ravel", "to_numpy", "values", "numpy", "flip", "roll", "T"),
    }
)
_DTYPE = re.compile(r"bool|u?int(?:8|16|32|64)|float(?:16|32|64)")
_DEEPEST = 10


class Layout(NamedTuple):
    """A Python number has rank 0 and the dtype that holds it; a list has those of its array."""

    kind: Kind = Kind.UNKNOWN
    dtype: str = ""
    rank: int | None = None
    is_proven: bool = False
    """Nothing that it says rests on a value beside which stands one that could not be followed."""
    shape: tuple[int | None, ...] = ()
    """The lengths of the first axes, where they are constants."""
    is_from_list: bool = False
    """Made of a list, and so float and flat if that was empty."""

    @property
    def is_array(self) -> bool:
        return self.kind in (Kind.ARRAY, Kind.TENSOR)

    @property
    def is_number(self) -> bool:
        return self.kind in PYTHON_DTYPES


def dimensions(call: cst.Call, package: str, name: str) -> list[cst.BaseExpression]:
    """The sizes as they are written in `zeros(...)`. A single one may be a whole shape."""
    given = syntax.positional(call)
    shape = syntax.argument(call, "shape", 0) or syntax.argument(call, "size")
    if any(arg.star for arg in call.args) or shape is None:
        return []
    if isinstance(shape, (cst.Tuple, cst.List)):
        return _listed(shape)
    return given if package != "numpy" and name != "full" else [shape]


class Layouts:
    def __init__(self, values: Evaluator, containers: Containers) -> None:
        self._values = values
        self._containers = containers
        self._known: dict[tuple[Value, int, bool], Layout] = {}
        self._with_dimensions: dict[tuple[Value, int], bool] = {}
        self._is_doubtful = False
        """Whether the layout being worked out has used one that is not proven."""

    def of(self, node: cst.CSTNode, frame: Frame | None, depth: int = 0) -> Layout:
        return self._merged(self._values.of(node, frame), depth)

    def has_dimensions(self, array: Value, depth: int = 0) -> bool:
        """An element of an array is an `ARRAY` value too, and this tells the two apart."""
        if (array, depth) not in self._with_dimensions:
            self._with_dimensions[array, depth] = self._has_dimensions(array, depth)
        return self._with_dimensions[array, depth]

    def _has_dimensions(self, array: Value, depth: int) -> bool:
        if (rank := self.of_value(array).rank) is not None or depth > _DEEPEST:
            return bool(rank)
        node = array.node
        if isinstance(node, cst.Subscript):
            return any(type(each.slice) is cst.Slice for each in node.slice)
        if isinstance(node, cst.BinaryOperation):
            sides = (self._values.of(side, array.frame) for side in (node.left, node.right))
            operands = (each for side in sides for each in side.of(Kind.ARRAY, Kind.TENSOR))
            return any(self.has_dimensions(e, depth + 3) for e in operands if e.node is not node)
        if array.short_name in ("astype", "copy") and array.source:
            return self.has_dimensions(array.source, depth + 1)
        return array.short_name in _NEVER_SCALAR

    def _merged(self, values: Values, depth: int) -> Layout:
        layouts = [self.of_value(e, depth + 1) for e in values.known] if depth < _DEEPEST else []
        kind = _agreed((each.kind for each in layouts), Kind.UNKNOWN)
        if layouts and all(each.is_number for each in layouts):
            kind = max(each.kind for each in layouts)
        is_proven = all(each.is_proven for each in layouts) and not values.may_be(Kind.UNKNOWN)
        dtype = _agreed((each.dtype for each in layouts), "")
        rank = _agreed((each.rank for each in layouts), None)
        self._is_doubtful |= not is_proven and (bool(dtype) or rank is not None)
        return Layout(
            kind,
            dtype,
            rank,
            is_proven and kind is not Kind.UNKNOWN,
            tuple(_agreed(each, None) for each in zip(*(e.shape for e in layouts), strict=False)),
            any(each.is_from_list for each in layouts),
        )

    def of_value(self, value: Value, depth: int = 0) -> Layout:
        key = (value, depth, self._values.stays_in_frames)
        if (layout := self._known.get(key)) is None:
            outer, self._is_doubtful = self._is_doubtful, False
            layout = self._of_value(value, depth)._replace(kind=_family(value.kind))
            is_typed = layout.is_array or layout.is_number or layout.kind is Kind.LIST
            layout = layout._replace(is_proven=is_typed and not self._is_doubtful)
            self._known[key], self._is_doubtful = layout, outer
        return layout

    def listed_items(self, array: Value) -> Values:
        """The items of `array.tolist()`."""
        layout = self.of_value(array)
        if not (layout.is_array and layout.rank and layout.dtype):
            return UNKNOWN
        if layout.rank > 1:
            row = Value(array.kind, name="[]", source=array)
            item = Value(Kind.LIST, name=".tolist", source=row)
        else:
            kind = Kind.INT if "int" in layout.dtype else Kind.FLOAT
            item = Value(Kind.BOOL if layout.dtype == "bool" else kind, name=".item", source=array)
        return just(item) if layout.is_proven else Values([item, *UNKNOWN])

    def _of_value(self, value: Value, depth: int) -> Layout:
        if value.kind in PYTHON_DTYPES:
            return Layout(dtype=PYTHON_DTYPES[value.kind], rank=0)
        if _family(value.kind) is Kind.LIST:
            item = self._merged(self._containers.elements(just(value)), depth)
            rank = None if item.rank is None else item.rank + 1
            return Layout(dtype="" if item.is_array else item.dtype, rank=rank)
        if value.kind not in (Kind.ARRAY, Kind.TENSOR):
            return Layout()
        if value.source and value.source.kind is not Kind.RNG:
            return self._derived(value, self._merged(just(value.source), depth), depth)
        return self._made(value, value.call, depth) if value.call else self._computed(value, depth)

    def _derived(self, value: Value, source: Layout, depth: int) -> Layout:
        name, call = value.name, value.call
        if name == "[]":
            return self._indexed(value, source, depth)
        if name in _SAME:
            return source
        if name == ".T":
            return source._replace(shape=source.shape[::-1] * (len(source.shape) == source.rank))
        if name[1:] in _TORCH_TYPES and value.kind is Kind.TENSOR:
            return source._replace(dtype=_TORCH_TYPES[name[1:]])
        if call and name in (".astype", ".to", ".type"):
            return source._replace(
                dtype=self._named(syntax.argument(call, "dtype", 0), value, depth)
            )
        if call and name in _REDUCTIONS and not call.args:
            return Layout(dtype=source.dtype if "float" in source.dtype else "", rank=0)
        if call and name in _RESHAPES:
            found = self._shaped(dimensions(call, "torch", "") * (name == ".reshape"), value, depth)
            if name in (".transpose", ".permute"):
                found = Layout(rank=source.rank)
            elif name in (".flatten", ".ravel") and not call.args:
                found = Layout(rank=1)
            return source._replace(rank=found.rank, shape=found.shape)
        return Layout()

    def _indexed(self, value: Value, source: Layout, depth: int) -> Layout:
        unknown = source._replace(rank=None, shape=())
        parts = [each.slice for each in getattr(value.node, "slice", ())]
        ranks = [
            self._index_rank(e.value, value.frame, depth) for e in parts if type(e) is cst.Index
        ]
        if not parts:
            ranks = [0]
        if source.rank is None or None in ranks or len(ranks) > source.rank:
            return unknown
        rank = source.rank - len(ranks) + max(filter(None, ranks), default=0)
        is_leading = len(ranks) >= len(parts) and not any(ranks)
        return source._replace(rank=rank, shape=source.shape[len(ranks) :] if is_leading else ())

    def _index_rank(self, index: cst.CSTNode, frame: Frame | None, depth: int) -> int | None:
        """None for a mask, and for what is not known."""
        number = self._values.number(index, frame)
        if number and number.dtype == "int64":
            return 0
        layout = self.of(index, frame, depth)
        is_tuple = self._values.of(index, frame).may_be(Kind.TUPLE)
        return None if is_tuple or layout.dtype in ("bool", "uint8") else layout.rank

    def _made(self, value: Value, call: cst.Call, depth: int) -> Layout:
        package, _, name = value.name.rpartition(".")
        given = syntax.positional(call)
        default = "float32" if package == "torch" else "float64"
        found, position = Layout(), None
        if name in (*ALLOCATORS, "rand", "randn"):
            found = self._shaped(dimensions(call, package, name), value, depth)
            dtype, position = default, 1 + (name == "full") if name in ALLOCATORS else None
            if name == "full":
                fill = self.of(given[1], value.frame, depth) if given[1:] else Layout()
                dtype = default if fill.kind is Kind.FLOAT else fill.dtype * fill.is_number
            found = found._replace(dtype=dtype)
        elif given and name in (*LIKES, *_CONVERSIONS, "from_numpy"):
            found, position = self.of(given[0], value.frame, depth), 1 + (name == "full_like")
            if not found.is_array:
                dtype = default if found.dtype == "float64" else found.dtype
                found = found._replace(dtype=dtype, is_from_list=True)
                if (package, dtype, len(call.args)) == ("numpy", "int64", 1):
                    self._is_doubtful |= not self._fits_int64(given[0], value.frame, found.rank)
            if syntax.argument(call, "shape") or syntax.argument(call, "ndmin"):
                found = found._replace(rank=None, shape=())
        elif name in _DRAWS and (package != "torch" or name == "randint"):
            at = len(given) - 1 if package == "torch" else 0 if name in _DRAWS[:3] else 2
            size = syntax.argument(call, "size", at)
            found = self._shaped(_listed(size), value, depth) if size else found
            found = found._replace(dtype="int64" if "int" in name else default)
            position = at + 1
        elif name in ("arange", "randperm", "flatnonzero", "linspace"):
            kinds = {self.of(each, value.frame, depth).kind for each in given}
            is_whole = name != "linspace" and (name != "arange" or kinds == {Kind.INT})
            is_counted = is_whole and len(given) == 1 and name in ("arange", "randperm")
            shape = self._shaped(given, value, depth).shape if is_counted else ()
            found = Layout(dtype="int64" if is_whole else "", rank=1, shape=shape)
        elif package == "torch" and name.endswith("Tensor"):
            found = Layout(
                dtype=_TORCH_TYPES.get(name.removesuffix("Tensor").lower() or "float", "")
            )
        spelled = syntax.argument(call, "dtype", position if package != "torch" else None)
        if any(arg.star == "**" for arg in call.args):
            return found._replace(dtype="")
        return found._replace(dtype=self._named(spelled, value, depth)) if spelled else found

    def _fits_int64(self, listed: cst.CSTNode, frame: Frame | None, rank: int | None) -> bool:
        """NumPy makes uint64, or objects, of a list that has a larger integer."""
        items = self._values.of(listed, frame)
        for _ in range(rank or 0):
            items = self._containers.elements(items)
        number = self._values.number_among(items)
        return number is not None and number.bounds.within(INT64)

    def _computed(self, value: Value, depth: int) -> Layout:
        """Arithmetic with a Python number keeps the shape, and the dtype if that holds it."""
        node = value.node
        if isinstance(node, cst.BinaryOperation):
            sides = [self.of(s, value.frame, depth) for s in (node.left, node.right)]
            for array, number in (sides, sides[::-1]):
                if array.is_array and number.is_number:
                    is_whole = number.kind is Kind.INT and type(node.operator) is not cst.Divide
                    is_kept = "float" in array.dtype or ("int" in array.dtype and is_whole)
                    return array._replace(dtype=array.dtype * is_kept)
        return Layout()

    def _shaped(self, sizes: list[cst.BaseExpression], value: Value, depth: int) -> Layout:
        """The rank and shape that these sizes give. A single one may be a whole shape."""
        numbers = [self._values.number(each, value.frame) for each in sizes]
        shape = tuple(
            int(each.bounds.low) if each and 0 <= each.bounds.low == each.bounds.high else None
            for each in numbers
        )
        is_one = len(sizes) == 1 and (numbers[0] or _is_counted_to(sizes[0]))
        if len(sizes) != 1 or is_one or type(syntax.parent(sizes[0])) is cst.Element:
            return Layout(rank=len(sizes) or None, shape=shape)
        match sizes[0]:
            case cst.Attribute(whole, cst.Name("shape")):
                model = self.of(whole, value.frame, depth)
                return Layout(rank=model.rank, shape=model.shape, is_from_list=model.is_from_list)
        found = self._values.of(sizes[0], value.frame)
        rank = 1 if found.seems(Kind.INT) else None
        if found.seems(Kind.TUPLE, Kind.LIST):
            rank = _agreed(map(self._containers.length, found.known), None)
        self._is_doubtful |= rank is not None and found.may_be(Kind.UNKNOWN)
        return Layout(rank=rank)

    def _named(self, spelled: cst.CSTNode | None, value: Value, depth: int) -> str:
        match spelled:
            case None:
                return ""
            case cst.Attribute(whole, cst.Name("dtype")):
                return self.of(whole, value.frame, depth).dtype
        found = self._values.of(spelled, value.frame)
        names = (v.name if v.kind is Kind.LIBRARY else str(v.literal or "") for v in found)
        package, _, name = _agreed(names, "").rpartition(".")
        name = (_TORCH_TYPES if package == "torch" else _NUMPY_TYPES).get(name, name)
        return name if _DTYPE.fullmatch(name) else ""


def _family(kind: Kind) -> Kind:
    return Kind.LIST if kind in (Kind.TUPLE, Kind.RANGE) else kind


def _listed(shape: cst.BaseExpression) -> list[cst.BaseExpression]:
    if not isinstance(shape, (cst.Tuple, cst.List)):
        return [shape]
    is_plain = all(type(each) is cst.Element for each in shape.elements)
    return [each.value for each in shape.elements] if is_plain else []


def _agreed(answers: Iterable[T], otherwise: T) -> T:
    distinct = set(answers)
    return distinct.pop() if len(distinct) == 1 else otherwise


def _is_counted_to(size: cst.CSTNode) -> bool:
    """What `range` is given is an integer."""
    calls = syntax.walk(syntax.enclosing_function(size) or size, cst.Call)
    bounds = (each for call in calls if syntax.last_name(call) == "range" for each in call.args)
    return any(syntax.same(each.value, size) for each in bounds)
