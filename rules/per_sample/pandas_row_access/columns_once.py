"""The fix for pandas look-ups: arrays that `__init__` takes out of the frame."""

import re

import libcst as cst

from loaderlint import Context, Fix, Patch, Withheld, attempt, bindings, require, syntax

from ..._reasons import forbid
from .frame_lookups import Lookup
from .row_reads import Arrays, RowReads

_ROW_COLUMNS = '''
def _row_columns(frame):
    """Each column as an array, with the dtype that its values have in a row of the frame."""
    shared = frame.iloc[0].dtype if len(frame) else object
    if shared != object and frame.select_dtypes("category").isna().any(axis=None):
        rows = [frame.iloc[n] for n in range(len(frame))]  # Each has a dtype of its own.
        return {name: [row[name] for row in rows] for name in frame}
    frame = frame if shared == object else frame.astype(shared)
    return {name: column.array for name, column in frame.items()}
'''
_ADDED = re.compile(r"_(?:fields|columns|arrays|rows|values)(?:_\d+)?$")
_NOT_SAMPLING = ("super", "len", "__init__", "type", "getattr", "hasattr")
_OWN_STORAGE = ("__slots__", "__setattr__", "__getstate__", "__setstate__", "__reduce__")
_HOLDING_DATA = (cst.Arg, cst.Element, cst.DictElement, cst.Index)


def columns_once(ctx: Context, lookup: Lookup, lookups: list[Lookup]) -> Fix:
    """Mend this look-up, and those others in its statement that can be mended as surely."""
    cls = syntax.enclosing_class(lookup.node)
    first = RowReads(ctx, lookup)
    constructor = ctx.classes.method(cls, "__init__") if cls else None
    if cls is None or constructor is None or syntax.owner_class(constructor) is not cls:
        raise Withheld("the class has no `__init__` of its own")
    _require_plain_construction(ctx, cls, constructor)

    def checked(reads: RowReads) -> RowReads:
        for attribute in reads.attributes:
            _require_unchanged(ctx, cls, constructor, attribute)
        return reads

    plans = [checked(first)]
    for other in lookups:
        is_beside = syntax.statement_of(other.node) is syntax.statement_of(lookup.node)
        if is_beside and other is not lookup:
            plan = attempt(lambda each: checked(RowReads(ctx, each)), other)
            if isinstance(plan, RowReads) and (first.conditions or not plan.conditions):
                plans.append(plan)
    patch = ctx.patch()
    names: dict[Arrays, str] = {}
    for check in dict.fromkeys(each for plan in plans for each in plan.checks):
        if check not in syntax.text(constructor):
            patch.insert_after(constructor.body.body[-1], check)
    for reads in plans:
        for cell in reads.cells:
            if cell.arrays not in names:
                names[cell.arrays] = _attribute_for(patch, constructor, cell.arrays)
            read = f"self.{names[cell.arrays]}{cell.selector}[{reads.position}]{cell.suffix}"
            patch.replace(cell.node, read)
        if reads.row_code:
            patch.replace(reads.lookup.node, reads.row_code)
        elif reads.row is not None:
            patch.remove_statement(reads.row)
    message = "Take the columns out once, in `__init__`"
    if any(cell.suffix for reads in plans for cell in reads.cells):
        message += ", and copy each row"
    return patch.fix(message, safe=False, only_if=(c for each in plans for c in each.conditions))


def _attribute_for(patch: Patch, constructor: cst.FunctionDef, arrays: Arrays) -> str:
    """The attribute that holds these arrays. The fix of another look-up may have added it."""
    code = arrays.code
    if code.startswith("_row_columns"):
        helper = patch.helper("_row_columns", _ROW_COLUMNS, constructor)
        code = code.replace("_row_columns", helper, 1)
    for line in reversed(constructor.body.body):
        match line:
            case cst.SimpleStatementLine([cst.Assign([cst.AssignTarget(target)], value)]):
                name = syntax.last_name(target)
                if name.startswith(arrays.name) and syntax.text(value) == code:
                    return name
                if not _ADDED.search(name):
                    break
            case cst.SimpleStatementLine([cst.Assert()]):
                pass
            case _:
                break
    name = patch.fresh_name(arrays.name)
    patch.insert_after(constructor.body.body[-1], f"self.{name} = {code}")
    return name


def _require_plain_construction(
    ctx: Context, cls: cst.ClassDef, constructor: cst.FunctionDef
) -> None:
    """Withhold the fix unless each instance runs `__init__` to its end before any sample."""
    classes = ctx.classes
    is_plain = type(constructor.body) is cst.IndentedBlock
    is_plain &= [each.name.value for each in syntax.parameters(constructor)[:1]] == ["self"]
    require(is_plain and not syntax.walk_own(constructor, cst.Return), "`__init__` may end early")
    for each in (cls, *classes.subclasses(cls)):
        for hook in _OWN_STORAGE:
            is_own = any(bindings.bindings_in(base, hook) for base in classes.lineage(each))
            require(not is_own, f"`{each.name.value}` defines `{hook}`")
        own = classes.method(each, "__init__")
        if own and own is not constructor:
            called = {route.function for route in ctx.reach.construction(each)}
            require(constructor in called, f"`{each.name.value}` may not run this `__init__`")
    for route in ctx.reach.construction(cls):
        for name in filter(classes.is_self, syntax.walk(route.function, cst.Name)):
            if syntax.enclosing_class(name) in classes.lineage(cls) and _may_sample(name):
                forbid(name, "may take a sample in `__init__`")


def _may_sample(this: cst.Name) -> bool:
    """Whether this use of `self` may index or iterate it."""
    if call := syntax.given_to(this):
        return syntax.last_name(call) not in _NOT_SAMPLING
    return type(syntax.parent(this)) not in (cst.Attribute, cst.Param)


def _require_unchanged(
    ctx: Context, cls: cst.ClassDef, constructor: cst.FunctionDef, attribute: cst.Attribute
) -> None:
    """Withhold the fix unless `__init__` always sets the attribute, and it never changes later."""
    name, quoted = attribute.attr.value, syntax.quote(attribute)
    require(syntax.dotted(attribute.value) == "self", "the method does not call its object `self`")
    change = ctx.aliasing.changes.after_construction(cls, name)
    forbid(change, f"may change {quoted} after `__init__`")
    is_set = ctx.dataflow.attributes.may_be_set_unseen(cls, name)
    require(not is_set, f"other code may set {quoted} after `__init__`")
    family = (cls, *ctx.classes.subclasses(cls))
    require(not any(ctx.classes.method(each, name) for each in family), f"{quoted} is a property")
    uses = ctx.classes.accesses(cls, name)
    require(not any(map(_allows_none, uses)), f"{quoted} may be None")
    stores = [each for each in ctx.classes.stores(cls, name) if syntax.contains(constructor, each)]
    last = constructor.body.body[-1]
    ends_with_it = any(syntax.statement_of(each) is last for each in stores)
    is_set = ends_with_it or bindings.is_always_bound(last, stores)
    require(is_set, f"`__init__` does not always set {quoted}")
    reached = {route.function for route in ctx.reach.from_method(cls, "__init__")}
    is_reached = syntax.enclosing_function(attribute) in reached
    require(not is_reached, "`__init__` itself runs this look-up")


def _allows_none(use: cst.Attribute) -> bool:
    """Whether the class itself expects that the frame may be missing."""
    value = syntax.assigned_value(use)
    nearby = [value, *(each.default for each in bindings.reaching_parameters(value))]
    if type(test := syntax.parent(use)) is cst.Comparison:
        nearby.append(test)
    names = (name for each in nearby if each for name in syntax.walk(each, cst.Name))
    parents = (syntax.parent(name) for name in names if name.value == "None")
    return any(not isinstance(each, _HOLDING_DATA) for each in parents)
