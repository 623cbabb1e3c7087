"""What the source proves of the loop's operands. The rest becomes a condition, or a refusal."""

import libcst as cst

from loaderlint import Context, Kind, Layout, Number, bindings, require, syntax

from .nest import Nest
from .script import Script

_PURE_BUILTINS = frozenset(
    {
        *("len", "int", "float", "bool", "str", "abs", "min", "max", "round", "sum", "ord", "chr"),
        *("range", "enumerate", "zip", "divmod", "pow", "isinstance", "tuple", "list", "sorted"),
        *("any", "all", "reversed", "itertools.product"),
    }
)
_PURE_ARRAY_FUNCTIONS = frozenset(
    {
        *("array", "asarray", "tensor", "as_tensor", "zeros", "ones", "arange", "shape", "ndindex"),
        *("ndenumerate", "abs", "sqrt", "floor", "ceil", "sign", "isnan", "minimum", "maximum"),
        *("clip", "clamp", "exp", "log", "log1p", "log2", "log10", "sin", "cos", "tanh", "square"),
        *("mean", "std", "sum", "min", "max", "float32", "float64", "int32", "int64", "uint8"),
        *("Tensor", "FloatTensor", "LongTensor", "flatnonzero", "unique"),
    }
)
_PURE_METHODS = frozenset(
    {
        *("get", "index", "find", "lower", "upper", "strip", "split", "item", "tolist", "size"),
        *("mean", "std", "min", "max", "sum", "float", "long"),
    }
)
_WITH_OWN_INDEXING = (Kind.SERIES, Kind.FRAME, Kind.IMAGE, Kind.HDF5, Kind.DATASET)
_WITH_OWN_ARITHMETIC = ("numpy.ma.", "numpy.matrix", "numpy.asmatrix", "scipy.sparse.", "xarray.")
_NOUNS = {Kind.ARRAY: "NumPy array", Kind.TENSOR: "tensor"}


class Operands:
    def __init__(self, ctx: Context, nest: Nest, script: Script) -> None:
        self._ctx, self._nest, self._script = ctx, nest, script

    def is_array(self, node: cst.BaseExpression) -> bool:
        """Whether it is an array or tensor, or is used like one."""
        found = self._ctx.value(node).known
        # What PIL's `load` gives is indexed like an array too.
        is_indexer = syntax.last_name(bindings.origin_of(node) or node) in (
            "iloc",
            "loc",
            "at",
            "iat",
        )
        is_indexer |= not found and syntax.last_name(bindings.origin_of(node) or node) == "load"
        if is_indexer or (found.may_be(Kind.ARRAY, Kind.TENSOR) and found.may_be(Kind.LIST)):
            return False
        return self._ctx.arrays.seems_array(node)

    def is_unknown(self, node: cst.BaseExpression) -> bool:
        return all(e.kind is Kind.OBJECT and not e.owner for e in self._ctx.value(node).known)

    def array(self, node: cst.BaseExpression, family: Kind = Kind.UNKNOWN) -> Layout:
        """An array's layout. One whose library is not known is taken for a `family`, if given."""
        arrays, name = self._ctx.arrays, syntax.quote(node)
        layout, found = arrays.layout(node), self._ctx.value(node)
        require(not arrays.is_reshaped_in_place(node), f"{name} is reshaped in place")
        is_subclass = any(each.name.startswith(_WITH_OWN_ARITHMETIC) for each in found)
        require(not is_subclass, f"{name} is no plain array, and has its own arithmetic")
        if not layout.is_array:
            layout = Layout(family, rank=layout.rank)
            if family is not Kind.UNKNOWN:
                self._script.assume(f"{name} is a {_NOUNS[family]}", about=name)
            return layout
        if layout.kind is Kind.TENSOR and layout.dtype == "float32":
            layout = layout if arrays.has_default_dtypes(node) else layout._replace(dtype="")
        if not layout.is_proven or found.may_be(Kind.UNKNOWN):
            dimensions = "" if layout.rank is None else f"{layout.rank}-d "
            described = f"{dimensions}{layout.dtype and layout.dtype + ' '}{_NOUNS[layout.kind]}"
            article = "an" if described.startswith("int") else "a"
            self._script.assume(f"{name} is {article} {described}", about=name)
        return layout

    def items(self, sequence: cst.BaseExpression) -> Number | None:
        """What a list's items are, if they are surely Python numbers."""
        found = self._ctx.value(sequence)
        if not found.surely(Kind.LIST, Kind.TUPLE, Kind.RANGE):
            return None
        if self._ctx.arrays.may_be_given_items(sequence):
            return None
        return self._ctx.arrays.numbers.among(self._ctx.containers.elements(found))

    def number(self, node: cst.BaseExpression) -> Number | None:
        """What an expression gives, if it is surely a Python number."""
        arrays = self._ctx.arrays
        for part in self._nest.expanded(node):
            lists = [each.value for each in syntax.walk(part, cst.Subscript)]
            lists += self._nest.sequences_in(part)
            is_converted = self._ctx.library_name(part) in ("int", "float", "len", "ord")
            if is_converted or syntax.last_name(part) == "index":
                break
            if any(map(arrays.may_be_given_items, lists)):
                return None
        return arrays.numbers.of(node)

    def require_plain_indexing(self, table: cst.BaseExpression) -> None:
        """It is no frame, image or object, whose reads would cost as much in a comprehension."""
        found = self._ctx.value(table)
        name = syntax.last_name(bindings.origin_of(table) or table)
        is_special = found.may_be(*_WITH_OWN_INDEXING) or any(each.owner for each in found)
        is_special |= any(each.name.startswith(_WITH_OWN_ARITHMETIC) for each in found)
        is_special |= name in ("iloc", "loc", "at", "iat")
        require(
            not is_special, f"{syntax.quote(table)} is no array or list, and has its own indexing"
        )

    def require_pure(self, node: cst.CSTNode) -> None:
        """It must have no effects, so that it may be worked out at another time, or only once."""
        for part in self._nest.expanded(node):
            for each in syntax.walk(part, cst.NamedExpr, cst.Lambda, *syntax.COMPREHENSIONS):
                require(False, f"{syntax.quote(each)} is not rewritten")
            kinds = (cst.Call, cst.Attribute, cst.Subscript, cst.Name)
            for each in syntax.walk(part, *kinds):
                if not self._is_pure(each):
                    require(False, f"{syntax.quote(each)} is not known to be free of effects")

    def _is_pure(self, node: cst.CSTNode) -> bool:
        ctx = self._ctx
        if isinstance(node, cst.Name):
            return not (
                bindings.reaching(node) and ctx.value(node).may_be(Kind.ITERATOR, Kind.FILE)
            )
        if isinstance(node, cst.Subscript):
            found = ctx.value(node.value)
            return not any(e.owner or e.short_name == "defaultdict" for e in found)
        if isinstance(node, cst.Attribute):
            owners = [each.instance_of for each in ctx.value(node.value)]
            methods = (ctx.classes.method(cls, node.attr.value) for cls in owners if cls)
            return all(_only_returns_a_field(each) for each in methods if each and each.decorators)
        assert isinstance(node, cst.Call)
        package, _, function = (name := ctx.library_name(node)).rpartition(".")
        if name:
            is_known = package in ("numpy", "torch") and function in _PURE_ARRAY_FUNCTIONS
            is_known &= syntax.argument(node, "out") is None
            return is_known or package == "math" or name in _PURE_BUILTINS
        if self._nest.inlined(node) is not None:
            return True
        on = syntax.receiver(node)
        is_pure = on and syntax.last_name(node) in _PURE_METHODS and not ctx.calls.callees(node)
        # Without a key, `get` takes from a queue.
        return bool(is_pure) and (syntax.last_name(node) != "get" or bool(node.args))


def _only_returns_a_field(method: cst.FunctionDef) -> bool:
    """As a property does that cannot draw or count."""
    calls = syntax.walk(method.body, cst.Call)
    stores = syntax.walk(method.body, cst.Assign, cst.AugAssign)
    return not stores and all(syntax.dotted(each.func) == "len" for each in calls)
