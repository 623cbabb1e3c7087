"""What an operation leaves of a value: its bulk, or the very same memory."""

import re

import libcst as cst

from loaderlint.analysis import syntax

_VIEWS = frozenset(
    {
        *("from_numpy", "as_tensor", "asarray", "reshape", "view", "T", "transpose", "permute"),
        *("squeeze", "unsqueeze", "expand_dims", "swapaxes", "moveaxis", "numpy", "detach", "cpu"),
        *("TensorDataset", "values", "iloc", "loc", "get"),
    }
)
_SOMETIMES_VIEWS = frozenset(
    {
        *("to", "type", "float", "double", "half", "long", "int", "data", "contiguous", "t"),
        *("ravel", "flatten", "flip", "fliplr", "flipud", "rot90", "split", "chunk", "narrow"),
        *("asarray", "as_tensor", "ascontiguousarray", "Tensor", "FloatTensor", "to_numpy"),
        *("list", "tuple", "dict", "sorted", "items", "enumerate", "zip", "choice"),
    }
)
_CHANGING = frozenset(
    {
        *("pop", "popitem", "sort", "reverse", "remove", "clear", "update", "append", "extend"),
        *("insert", "setdefault", "fill", "paste", "putalpha", "putpixel", "thumbnail", "close"),
        *("put", "itemset", "partition", "setflags", "isetitem"),
    }
)
_IN_PLACE = re.compile(r"\w*[^_]_|__(?:i(?:add|sub|mul|truediv|floordiv|pow)|setitem|delitem)__")
_OUTPUT_POSITIONS = {
    **dict.fromkeys(("sqrt", "exp", "log", "log1p", "abs", "negative", "tanh", "floor"), 1),
    **dict.fromkeys(("add", "subtract", "multiply", "divide", "power", "maximum", "minimum"), 2),
    **dict.fromkeys(("dot", "matmul", "concatenate", "stack", "round"), 2),
    **dict.fromkeys(("clip", "sum", "mean", "cumsum"), 3),
}
_WRITING_TO_FIRST = frozenset(
    {
        *("shuffle", "Draw", "copyto", "put", "place", "putmask", "put_along_axis"),
        *("fill_diagonal", "rectangle", "circle", "putText", "fillPoly"),
    }
)


def keeps_memory(operand: cst.CSTNode, result: cst.CSTNode) -> bool:
    """Whether the result is a view, or a part, of the operand rather than a copy."""
    if type(result) is cst.Subscript:
        indices = (getattr(part.slice, "value", None) for part in result.slice)
        return not any(isinstance(each, (cst.List, cst.Comparison)) for each in indices)
    if type(result) in (cst.For, cst.CompFor):
        return True
    name = syntax.last_name(result)
    if type(result) is cst.Call and name in ("asarray", "as_tensor"):
        return len(result.args) == 1
    return name in _VIEWS


def may_keep_memory(operand: cst.CSTNode, result: cst.CSTNode) -> bool:
    """Also conversions that copy only when they must, and new containers of the same items."""
    return keeps_memory(operand, result) or syntax.last_name(result) in _SOMETIMES_VIEWS


def may_keep_items(operand: cst.CSTNode, result: cst.CSTNode) -> bool:
    """For nested lists and dicts, whose `copy` is shallow."""
    return may_keep_memory(operand, result) or syntax.last_name(result) == "copy"


def is_changed_in_place(node: cst.CSTNode) -> bool:
    """Whether this use of a value writes to it."""
    above = syntax.parent(node)
    call = syntax.parent(above) if above else None
    if type(above) is cst.AugAssign:
        return above.target is node
    if type(above) is cst.Arg and call:
        if type(call) is cst.Call and output_of(call) is node:
            return True
        is_first = type(call) is cst.Call and above is call.args[0]
        return is_first and (syntax.last_name(call) in _WRITING_TO_FIRST or is_in_place(call))
    if type(above) is not cst.Subscript and type(above) is not cst.Attribute:
        return False
    if syntax.is_target(above) or type(call) is cst.Del:
        return True
    if type(call) is not cst.Call or call.func is not above:
        return False
    return syntax.last_name(call) in _CHANGING or is_in_place(call)


def output_of(call: cst.Call) -> cst.BaseExpression | None:
    """The array that it is told to write to: `np.add(a, b, out=c)`, or `np.add(a, b, c)`."""
    name, on = syntax.last_name(call), syntax.receiver(call)
    position = _OUTPUT_POSITIONS.get(name)
    if on is None or syntax.dotted(on) not in ("np", "numpy"):
        position = 2 if name == "clip" and on and syntax.dotted(on) != "torch" else None
    return syntax.argument(call, "out", position) or syntax.argument(call, "dst")


def is_in_place(call: cst.CSTNode) -> bool:
    """Whether it is spelled like `add_(...)`, or is given `inplace`."""
    name = syntax.last_name(call)
    flag = syntax.argument(call, "inplace") if type(call) is cst.Call else None
    return bool(_IN_PLACE.fullmatch(name)) or (flag is not None and syntax.dotted(flag) != "False")


def are_other_members(one: cst.CSTNode, another: cst.CSTNode) -> bool:
    """Whether two uses of a container take different keys: `batch["x"]` and `batch["y"]`."""
    subscripts = [syntax.parent(each) for each in (one, another)]
    keys = [syntax.single_index(e) if type(e) is cst.Subscript else None for e in subscripts]
    literals = {e.evaluated_value for e in keys if isinstance(e, (cst.Integer, cst.SimpleString))}
    return len(literals) == 2


def is_written(attribute: cst.Attribute) -> bool:
    """Whether it is assigned, or changed in place."""
    return syntax.is_target(attribute) or is_changed_in_place(attribute)
