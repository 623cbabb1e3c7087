"""The fix for pandas look-ups: arrays that `__init__` takes out of the frame."""

import libcst as cst

from loaderlint import Context, Fix, bindings, syntax
from loaderlint.provisional import Lookup

from ._row_reads import Cell, RowReads, Source
from ._withheld import WithheldError, require

_ROW_COLUMNS = '''
def _row_columns(frame):
    """Each column as an array, with the dtype that its values have in a row of the frame."""
    shared = frame.iloc[0].dtype if len(frame) else object
    frame = frame if shared == object else frame.astype(shared)
    return {name: column.array for name, column in frame.items()}
'''
_CHANGING = ("insert", "pop", "update")


def columns_once(ctx: Context, lookup: Lookup, lookups: list[Lookup]) -> Fix | None:
    """One fix for all the look-ups in the function that it can mend, if this is among them."""
    plans = {each: plan for each in lookups if (plan := _plan(ctx, each))}
    if lookup not in plans:
        return None
    patch = ctx.patch()
    names: dict[Source, str] = {}
    for reads, constructor in plans.values():
        for cell in reads.cells:
            if cell.source not in names:
                code = cell.source.code
                if code.startswith("_row_columns"):
                    helper = patch.helper("_row_columns", _ROW_COLUMNS, constructor)
                    code = code.replace("_row_columns", helper, 1)
                names[cell.source] = name = patch.fresh_name(cell.source.name)
                patch.insert_after(constructor.body.body[-1], f"self.{name} = {code}")
            patch.replace(cell.node, _read(cell, names[cell.source], reads.position))
        if reads.row is not None and reads.keeps_position:
            patch.replace(reads.lookup.node, reads.position_code)
        elif reads.row is not None:
            patch.remove_statement(reads.row)
    return patch.fix("Take the columns out once, in `__init__`", safe=False)


def _read(cell: Cell, name: str, position: str) -> str:
    return f"self.{name}{cell.selector}[{position}]{cell.suffix}"


def _plan(ctx: Context, lookup: Lookup) -> tuple[RowReads, cst.FunctionDef] | None:
    try:
        reads = RowReads(ctx, lookup)
        cls = syntax.enclosing_class(lookup.node)
        constructor = ctx.classes.method(cls, "__init__") if cls else None
        if cls is None or constructor is None or syntax.owner_class(constructor) is not cls:
            return None
        require(type(constructor.body) is cst.IndentedBlock)
        require(not syntax.walk_own(constructor, cst.Return))
        require(syntax.parameters(constructor)[0].name.value == "self")
        for attribute in reads.attributes:
            _require_settled(ctx, cls, constructor, attribute)
    except WithheldError:
        return None
    return reads, constructor


def _require_settled(
    ctx: Context, cls: cst.ClassDef, constructor: cst.FunctionDef, attribute: cst.Attribute
) -> None:
    """The attribute is always set in `__init__`, and no other method changes it."""
    name = attribute.attr.value
    heirs = ctx.classes.subclasses(cls)
    require(syntax.dotted(attribute.value) == "self")
    uses = {use for each in (cls, *heirs) for use in ctx.classes.accesses(each, name)}
    require(not any(_changes(use) for use in uses if not syntax.contains(constructor, use)))
    require(not any(map(_allows_none, uses)))
    stores = [each for each in ctx.classes.stores(cls, name) if syntax.contains(constructor, each)]
    last = constructor.body.body[-1]
    ends_with_it = any(syntax.statement_of(each) is last for each in stores)
    require(ends_with_it or bindings.is_always_bound(last, stores))
    # What `__init__` runs must not need the arrays, which are taken after it.
    reached = {route.function for route in ctx.reach.from_method(cls, "__init__")}
    require(syntax.enclosing_function(attribute) not in reached)
    subscripts = syntax.walk(constructor, cst.Subscript)
    require(not any(ctx.classes.is_self(each.value) for each in subscripts))
    for heir in heirs:
        if (own := ctx.classes.method(heir, "__init__")) and own is not constructor:
            require(syntax.attributes_named(own, "__init__"))


def _allows_none(use: cst.Attribute) -> bool:
    """Whether the class itself expects that the frame may be missing."""
    value = syntax.assigned_value(use)
    parameters = map(syntax.parent, bindings.reaching(value)) if type(value) is cst.Name else ()
    nearby = [value, *(getattr(each, "default", None) for each in parameters)]
    if type(test := syntax.parent(use)) is cst.Comparison:
        nearby.append(test)
    names = (name for each in nearby if each for name in syntax.walk(each, cst.Name))
    return any(name.value == "None" and not _is_argument(name) for name in names)


def _is_argument(node: cst.CSTNode) -> bool:
    return type(syntax.parent(node)) is cst.Arg


def _changes(use: cst.CSTNode) -> bool:
    while isinstance(above := syntax.parent(use), (cst.Attribute, cst.Subscript)):
        use = above
    if isinstance(above, cst.Call) and above.func is use:
        return syntax.last_name(above) in _CHANGING or syntax.argument(above, "inplace") is not None
    return syntax.is_target(use) or type(above) is cst.Del
