"""The fix that keeps a list of paths in place of a list of decoded files."""

from typing import NamedTuple

import libcst as cst

from loaderlint import (
    Context,
    Fix,
    Kind,
    Patch,
    Span,
    Withheld,
    bindings,
    require,
    syntax,
)

from ... import _moved_code
from ..._reasons import forbid
from ..._sample_index import is_one_position
from ..._stored_data import sample_reads
from .lasting_writes import require_no_lasting_write
from .preloads import Preload
from .repeatable import require_repeatable


class _Decoding(NamedTuple):
    """How each element of the list is made."""

    element: cst.BaseExpression
    steps: list[cst.Assign]
    """The statements that lead up to it, which move along with it."""

    @property
    def parts(self) -> list[cst.CSTNode]:
        return [*self.steps, self.element]


def decode_on_access(ctx: Context, cls: cst.ClassDef, load: Preload, at: cst.CSTNode) -> Fix:
    method = syntax.enclosing_function(at)
    name, *others = dict.fromkeys(each.name for each in load.kept)
    require(name and not others, "the data is not kept in one attribute")
    is_open = load.stored_array or load.reader == "numpy.frombuffer" or _reads_stream(load, at)
    require(
        not is_open, "it reads from an open file, which is closed by the time a sample is taken"
    )
    if type(at) is not cst.Call or method is None or syntax.owner_class(method) is not cls:
        raise Withheld(f"the list is not built in a method of `{cls.name.value}`")
    uses = ctx.dataflow.attributes.of(cls, name)
    accesses = [
        each for each in ctx.classes.accesses(cls, name) if syntax.enclosing_class(each) is cls
    ]
    forbid(next((e for e in uses if e not in accesses), None), "uses the list outside its class")
    require(
        not ctx.dataflow.attributes.may_be_set_unseen(cls, name), f"other code may set `{name}`"
    )
    decoding = _decoding(ctx, accesses, at)
    path = load.source if at is load.start.node else syntax.argument(at, "", 0)
    if path is None or ctx.value(path).may_be(Kind.FILE, Kind.OBJECT):
        raise Withheld("it is not given a path that could be kept")
    _moved_code.require_no_local_import(decoding.parts, method)
    require_repeatable(ctx, cls, decoding.parts, path)
    subscripts = [above for each in accesses if type(above := syntax.parent(each)) is cst.Subscript]
    for place in (at, *subscripts):
        reason = "errors are caught around it, and those of a bad file would be raised elsewhere"
        require(not ctx.handlers.catching(place), reason)
    for read in sample_reads(ctx, cls, name):
        forbid(next(ctx.aliasing.writes(read, is_nested=True), None), "changes the stored data")
    require_no_lasting_write(ctx, cls, [name], accesses)
    writer = ctx.file_writes.after(at, load.model, load.source or path, load.start.frame)
    forbid(writer, "may change the files before they are read")
    indices = filter(None, map(syntax.single_index, subscripts))
    # A list takes nothing but integers and slices.
    unsure = [each for each in indices if not is_one_position(ctx, each) and _may_be_slice(each)]
    patch = _rewrite(ctx, method, accesses, decoding, path)
    return patch.fix(
        "Keep the paths and decode each sample afresh: less memory, slower epochs",
        safe=False,
        only_if=[f"{syntax.quote(each)} is an integer" for each in unsure],
    )


def _may_be_slice(index: cst.CSTNode) -> bool:
    return type(index) is cst.Name and any(
        type(syntax.parent(each)) is cst.Param for each in bindings.reaching(index)
    )


def _reads_stream(load: Preload, at: cst.CSTNode) -> bool:
    """An open file or capture is elsewhere, or closed, by the time a sample is taken."""
    return at is load.start.node and load.reader.endswith((".read", ".readlines"))


def _rewrite(
    ctx: Context,
    method: cst.CSTNode,
    accesses: list[cst.Attribute],
    decoding: _Decoding,
    path: cst.CSTNode,
) -> Patch:
    patch = ctx.patch()
    this, name = syntax.dotted(accesses[0].value), accesses[0].attr.value
    stem = name.strip("_").removesuffix("_list")
    stem = stem[:-1] if stem.endswith("s") and not stem.endswith(("ss", "ies")) else stem
    free = [n for n in _moved_code.free_locals(*decoding.parts) if not syntax.contains(path, n)]
    others = list(dict.fromkeys(each.value for each in free if not ctx.classes.is_self(each)))
    used = {each.value for part in decoding.parts for each in syntax.walk(part, cst.Name)}
    is_free = "path" not in used or all(
        syntax.contains(path, each)
        for part in decoding.parts
        for each in syntax.walk(part, cst.Name)
        if each.value == "path"
    )
    parameter = "path" if is_free else patch.fresh_name("file_path")
    paths = patch.fresh_name(f"{stem}_{'sources' if others else 'paths'}")
    loader = patch.fresh_name(f"_load_{stem}")

    body = [_moved_code.rewritten(patch, part, {path: parameter}) for part in decoding.parts]
    header = f"def {loader}({', '.join([this, parameter, *others])})"
    code = _moved_code.function(header, [*body[:-1], f"return {body[-1]}"])
    _moved_code.add_methods(patch, method, code)
    for step in decoding.steps:
        patch.remove_statement(step)
    stored = ", ".join([syntax.text(path), *others])
    patch.replace(decoding.element, f"({stored})" if others else stored)
    for access in accesses:
        above = syntax.parent(access)
        if type(above) is cst.Subscript:
            start, end = syntax.span(above)
            call = f"{syntax.dotted(access.value)}.{loader}({'*' if others else ''}"
            patch.replace(Span(start, start), call)
            patch.replace(Span(end, end), ")")
        patch.replace(access, f"{syntax.dotted(access.value)}.{paths}")
    return patch


def _decoding(ctx: Context, accesses: list[cst.Attribute], at: cst.Call) -> _Decoding:
    """The list must be built in one place, and otherwise only be indexed and measured."""
    others = [each for each in accesses if not _is_indexed_or_measured(ctx, each)]
    stored = [syntax.assigned_value(each) for each in others]
    match stored:
        case [cst.ListComp(elt=element)] if syntax.contains(element, at):
            return _Decoding(element, [])
        case [cst.List(elements=[]), None]:
            call = syntax.parent(syntax.parent(others[1]) or at)
            if type(call) is cst.Call and syntax.last_name(call) == "append" and call.args:
                steps = _steps(at, call)
                if steps is None:
                    raise Withheld("the constructor uses what it decodes for more than this list")
                return _Decoding(call.args[0].value, steps)
    name = syntax.quote(accesses[0]) if accesses else "the data"
    raise Withheld(f"{name} is not a plain list that is only indexed and measured")


def _is_indexed_or_measured(ctx: Context, access: cst.Attribute) -> bool:
    above = syntax.parent(access)
    if type(above) is cst.Subscript:
        is_written = ctx.aliasing.is_write(access) or ctx.aliasing.is_write(above)
        return syntax.single_index(above) is not None and not is_written
    call = syntax.parent(above) if type(above) is cst.Arg else None
    return type(call) is cst.Call and syntax.dotted(call.func) == "len"


def _steps(read: cst.Call, append: cst.Call) -> list[cst.Assign] | None:
    """The assignments from the read to the `append`, if nothing else sees what they make."""
    first, last = syntax.statement_of(read), syntax.statement_of(append)
    block = syntax.parent(first)
    if type(block) is not cst.IndentedBlock or syntax.parent(last) is not block:
        return None
    lines: list[cst.CSTNode] = [*block.body]
    steps: list[cst.Assign] = []
    made: list[cst.Name] = []
    for line in lines[lines.index(first) : lines.index(last)]:
        names = {each.value for each in made}
        if line is first or any(each.value in names for each in _moved_code.variables(line)):
            match line:
                case cst.SimpleStatementLine(body=[cst.Assign(targets=[target]) as step]):
                    if type(target.target) not in (cst.Name, cst.Tuple):
                        return None
                    steps.append(step)
                    made += syntax.walk(target, cst.Name)
                case _:
                    return None
    moved = [*steps, append.args[0].value]
    reads = (
        use for name in made for use in bindings.occurrences(name) if not syntax.is_target(use)
    )
    seen = (use for use in reads if set(bindings.reaching(use)) & set(made))
    is_private = all(
        set(bindings.reaching(use)) <= set(made) and any(syntax.contains(m, use) for m in moved)
        for use in seen
    )
    inputs = {name.value for step in steps for name in _moved_code.free_locals(step)}
    between = lines[lines.index(first) : lines.index(last)]
    rebound = (n for line in between for n in syntax.walk(line, cst.Name) if syntax.is_target(n))
    is_stable = all(name in made or name.value not in inputs for name in rebound)
    has_read = any(syntax.contains(each, read) for each in moved)
    return steps if is_private and is_stable and has_read else None
