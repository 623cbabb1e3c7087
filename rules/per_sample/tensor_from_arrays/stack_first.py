"""The fix that joins a list of arrays in NumPy, before torch converts it."""

import libcst as cst

from loaderlint import Context, Fix, Kind, Route, Value, models, require, syntax

from .array_lists import is_from_batch, list_items

_STACKED = '''
def _stacked(arrays, dtype=None):
    """One array, which torch converts far faster, wherever that gives the same tensor."""
    if len({{type(a) is {np}.ndarray and (a.dtype, a.shape) for a in arrays}}) == 1:
        first = arrays[0]
        if type(first) is {np}.ndarray and first.size and first.dtype in list("?bBhiqefd"):
            return {np}.array(arrays, dtype)
    return arrays
'''
_INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
_FLOATS = ("float16", "float32", "float64")
_UNKNOWN = "?"


def stack_first(ctx: Context, call: cst.Call, listed: cst.CSTNode, routes: list[Route]) -> Fix:
    """Wrap the list in `np.array` or, where its items are not proven alike, in a helper."""
    items, target = list_items(ctx, listed, routes[0]), _target_dtype(ctx, call)
    rows = [ctx.arrays.layout_of(each) for each in items if each.kind is not Kind.NONE]
    dtypes = {each.dtype for each in rows}
    require(len(dtypes - {""}) < 2, "the arrays have different dtypes, which NumPy joins otherwise")
    is_proven = len(routes) == 1 and all(each.is_proven for each in rows)
    source = dtypes.pop() if len(dtypes) == 1 and is_proven else ""
    conditions = []
    if target == _UNKNOWN:
        conditions.append("the dtype is a floating one or None")
    elif target in (*_INTEGERS, "bool") and source != target:
        is_wider = target == "int64" or (source in _INTEGERS[:-2] and target == "int32")
        require(
            is_wider and not dtypes & {*_FLOATS} and source in ("", *_INTEGERS),
            f"torch raises for a number that does not fit {target}, which an array would hide",
        )
        conditions += [] if source else ["the arrays hold integers"]

    patch = ctx.patch()
    numpy, text = patch.library("numpy", call, alias="np"), syntax.text(listed)
    # torch converts each number through a double, which can round a large integer otherwise.
    through = ", float" if target.startswith("float") and source in ("", "int64") else ""
    is_plain = source in (*_INTEGERS, *_FLOATS, "bool") and target != _UNKNOWN
    is_filled = is_from_batch(listed, routes[0]) or _is_filled_display(listed)
    is_sized = all(map(_has_elements, items))
    if is_plain and ((is_filled and is_sized) or type(listed) is cst.Name):
        tests = [*([] if is_filled else [text]), *([] if is_sized else [f"{text}[0].size"])]
        otherwise = f" if {' and '.join(tests)} else {text}" if tests else ""
        patch.replace(listed, f"{numpy}.array({text}{through}){otherwise}")
    else:
        helper = patch.helper("_stacked", _STACKED.format(np=numpy), call)
        patch.replace(listed, f"{helper}({text}{through})")
        is_plain = False
    return patch.fix("Join the arrays in NumPy first", safe=is_plain, only_if=conditions)


def _target_dtype(ctx: Context, call: cst.Call) -> str:
    """The dtype that the call asks for: empty for none, `float` for torch's default."""
    name = syntax.last_name(call)
    if name.endswith("Tensor"):
        return models.function(f"torch.{name}").dtype.replace("default", "float") or _UNKNOWN
    given = syntax.argument(call, "dtype", 1)
    if given is None:
        return _UNKNOWN if any(arg.star for arg in call.args) else ""
    found = ctx.value(given)
    if found.surely(Kind.NONE):
        return ""
    names = {models.dtype(f"torch.{each.short_name}") for each in found}
    is_known = found.surely(Kind.LIBRARY) and names <= {*_INTEGERS, *_FLOATS, "bool"}
    return names.pop() if is_known and len(names) == 1 else _UNKNOWN


def _is_filled_display(listed: cst.CSTNode) -> bool:
    elements = listed.elements if isinstance(listed, (cst.List, cst.Tuple)) else ()
    return any(type(each) is cst.Element for each in elements)


def _has_elements(array: Value) -> bool:
    """Whether it is allocated with sizes that are written out, none of them 0."""
    if (array.model.operation, array.model.shape) != ("allocate", "given") or not array.call:
        return False
    shape = syntax.argument(array.call, "shape", 0)
    sizes = [each.value for each in shape.elements] if type(shape) is cst.Tuple else [shape]
    return all(type(each) is cst.Integer and each.evaluated_value > 0 for each in sizes)
