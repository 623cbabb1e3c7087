"""The fix that keeps a list of paths in place of a list of decoded files."""

import libcst as cst

from loaderlint import Context, Fix, Kind, Patch, Use, Withheld, bindings, require, syntax

from ... import _moved_code
from ..._reasons import forbid
from ..._sample_index import is_scalar_index
from ..._stored_data import sample_reads
from .preloads import Preload
from .read_only import is_given_to_len, require_no_lasting_write
from .repeatable import require_repeatable


def decode_on_access(ctx: Context, load: Preload, at: cst.CSTNode) -> Fix:
    """Move the decoding into a method, which each access to the list calls."""
    cls, method = load.cls, syntax.enclosing_function(at)
    name, *others = load.attributes
    require(name and not others, "the data is not kept in one attribute")
    is_stream = at is load.read.node and load.reader.endswith((".read", ".readlines"))
    if load.stored_array or load.reader == "numpy.frombuffer" or is_stream:
        raise Withheld("it reads from an open file, which is closed by the time a sample is taken")
    if type(at) is not cst.Call or method is None or syntax.owner_class(method) is not cls:
        raise Withheld(f"the list is not built in a method of `{cls.name.value}`")
    attributes = ctx.dataflow.attributes
    accesses = [e for e in ctx.classes.accesses(cls, name) if syntax.enclosing_class(e) is cls]
    outside = (each for each in attributes.of(cls, name) if each not in accesses)
    forbid(outside, "uses the list outside its class")
    require(not attributes.may_be_set_unseen(cls, name), f"other code may set `{name}`")
    decoding = _decoding(ctx, accesses, at)
    path = load.source if at is load.read.node else syntax.argument(at, "", 0)
    if path is None or ctx.value(path).may_be(Kind.FILE, Kind.OBJECT):
        raise Withheld("it is not given a path that could be kept")
    _moved_code.require_no_local_import(decoding, method)
    require_repeatable(ctx, cls, decoding, path)
    subscripts = syntax.subscripts_on(accesses)
    if any(map(ctx.handlers.catching, (at, *subscripts))):
        raise Withheld(
            "errors are caught around it, and those of a bad file would be raised elsewhere"
        )
    for read in sample_reads(ctx, cls, name):
        forbid(ctx.aliasing.writes(read, is_nested=True), "changes the stored data")
    require_no_lasting_write(ctx, cls, [name], accesses)
    writer = ctx.file_writes.after(at, load.model, load.source or path, load.read.frame)
    forbid(writer, "may change the files before they are read")
    # A list takes nothing but integers and slices, and a parameter may be either.
    indices = filter(None, map(syntax.single_index, subscripts))
    unsure = [e for e in indices if not is_scalar_index(ctx, e) and bindings.reaching_parameters(e)]
    return _rewrite(ctx, method, accesses, decoding, path).fix(
        "Keep the paths and decode each sample afresh: less memory, slower epochs",
        safe=False,
        only_if=[f"{syntax.quote(each)} is an integer" for each in unsure],
    )


def _rewrite(
    ctx: Context,
    method: cst.CSTNode,
    accesses: list[cst.Attribute],
    decoding: list[cst.CSTNode],
    path: cst.CSTNode,
) -> Patch:
    """Store each path, with any other inputs, and wrap each access in the new method."""
    patch = ctx.patch()
    this, name = syntax.dotted(accesses[0].value), accesses[0].attr.value
    stem = name.strip("_").removesuffix("_list")
    stem = stem[:-1] if stem.endswith("s") and not stem.endswith(("ss", "ies")) else stem
    free = [n for n in _moved_code.free_locals(*decoding) if not syntax.contains(path, n)]
    others = list(dict.fromkeys(each.value for each in free if not ctx.classes.is_self(each)))
    names = (each for part in decoding for each in syntax.walk(part, cst.Name))
    is_taken = any(each.value == "path" and not syntax.contains(path, each) for each in names)
    parameter = patch.fresh_name("file_path") if is_taken else "path"
    paths = patch.fresh_name(f"{stem}_{'sources' if others else 'paths'}")
    loader = patch.fresh_name(f"_load_{stem}")

    *body, result = (_moved_code.rewritten(patch, part, {path: parameter}) for part in decoding)
    header = f"def {loader}({', '.join([this, parameter, *others])})"
    _moved_code.add_methods(
        patch, method, _moved_code.function(header, [*body, f"return {result}"])
    )
    for step in decoding[:-1]:
        patch.remove_statement(step)
    stored = ", ".join([syntax.text(path), *others])
    patch.replace(decoding[-1], f"({stored})" if others else stored)
    for access in accesses:
        this = syntax.dotted(access.value)
        for subscript in syntax.subscripts_on([access]):
            patch.wrap(subscript, f"{this}.{loader}({'*' if others else ''}", ")")
        patch.replace(access, f"{this}.{paths}")
    return patch


def _decoding(ctx: Context, accesses: list[cst.Attribute], at: cst.Call) -> list[cst.CSTNode]:
    """The statements that lead up to an element of the list, and then that element.

    The list must be built in one place, and otherwise only be indexed and measured.
    """
    others = [each for each in accesses if not _is_indexed_or_measured(ctx, each)]
    match [syntax.assigned_value(each) for each in others]:
        case [cst.ListComp(elt=element)] if syntax.contains(element, at):
            return [element]
        case [cst.List(elements=[]), None]:
            call = Use(others[1]).method_call
            if call and syntax.last_name(call) == "append" and call.args:
                return _steps_to(call.args[0].value, at)
    name = syntax.quote(accesses[0]) if accesses else "the data"
    raise Withheld(f"{name} is not a plain list that is only indexed and measured")


def _is_indexed_or_measured(ctx: Context, access: cst.Attribute) -> bool:
    above = syntax.parent(access)
    if type(above) is cst.Subscript:
        is_written = ctx.aliasing.is_write(access) or ctx.aliasing.is_write(above)
        return syntax.single_index(above) is not None and not is_written
    return is_given_to_len(access)


def _steps_to(element: cst.CSTNode, read: cst.Call) -> list[cst.CSTNode]:
    """The assignments from the read to the element, and that. Nothing else may see their values."""
    reason = "the constructor uses what it decodes for more than this list"
    first, last = syntax.statement_of(read), syntax.statement_of(element)
    block = syntax.parent(first)
    if type(block) is not cst.IndentedBlock or syntax.parent(last) is not block:
        raise Withheld(reason)
    between = block.body[block.body.index(first) : block.body.index(last)]
    steps: list[cst.CSTNode] = []
    made: list[cst.Name] = []
    for line in between:
        names = {each.value for each in made}
        if line is first or any(each.value in names for each in _moved_code.variables(line)):
            match line:
                case cst.SimpleStatementLine([cst.Assign([target]) as step]):
                    require(type(target.target) in (cst.Name, cst.Tuple), reason)
                    steps.append(step)
                    made += syntax.walk(target, cst.Name)
                case _:
                    raise Withheld(reason)
    moved = [*steps, element]
    uses = [use for name in made for use in bindings.reads_of(name)]
    require(all(set(bindings.reaching(use)) <= set(made) for use in uses), reason)
    require(all(any(syntax.contains(m, each) for m in moved) for each in (read, *uses)), reason)
    inputs = {name.value for step in steps for name in _moved_code.free_locals(step)}
    rebound = (n for line in between for n in syntax.walk(line, cst.Name) if syntax.is_target(n))
    require(all(name in made or name.value not in inputs for name in rebound), reason)
    return moved
