"""The fix that keeps a list of paths in place of a list of decoded files."""

from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Fix, Kind, Span, bindings, syntax
from loaderlint.provisional import HDF5, Preload, carriers, library

from .. import _moved_code


class _Decoding(NamedTuple):
    """How each element of the list is made."""

    element: cst.BaseExpression
    steps: list[cst.Assign]
    """The statements that lead up to it, which move along with it."""

    @property
    def parts(self) -> list[cst.CSTNode]:
        return [*self.steps, self.element]


def decode_on_access(ctx: Context, cls: cst.ClassDef, load: Preload, at: cst.CSTNode) -> Fix | None:
    names = {each.name for each in load.kept}
    method = syntax.enclosing_function(at)
    if len(names) > 1 or load.reader in (HDF5, "numpy.frombuffer") or type(at) is not cst.Call:
        return None
    if method is None or syntax.owner_class(method) is not cls or _reads_stream(load, at):
        return None
    name = names.pop()
    accesses = ctx.classes.accesses(cls, name) if name else []
    path = load.source if at is load.start.node else syntax.argument(at, "", 0)
    decoding = _decoding(accesses, at)
    if decoding is None or path is None or ctx.value(path).may_be(Kind.FILE, Kind.OBJECT):
        return None
    if not _is_repeatable(ctx, cls, decoding, path) or ctx.storage.is_used_outside(cls, name):
        return None
    if _moved_code.needs_local_import(decoding.parts, method):
        return None
    if any(map(ctx.storage.may_be_changed, ctx.storage.sample_reads(cls, name))):
        return None
    return _rewrite(ctx, method, accesses, decoding, path)


def _reads_stream(load: Preload, at: cst.CSTNode) -> bool:
    """An open file or capture is elsewhere, or closed, by the time a sample is taken."""
    return at is load.start.node and load.reader.endswith((".read", ".readlines"))


def _rewrite(
    ctx: Context,
    method: cst.CSTNode,
    accesses: list[cst.Attribute],
    decoding: _Decoding,
    path: cst.CSTNode,
) -> Fix:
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
    return patch.fix("Keep the paths and decode on access: less memory, slower epochs", safe=False)


def _decoding(accesses: list[cst.Attribute], at: cst.Call) -> _Decoding | None:
    """None unless the list is built in one place, and otherwise only indexed and measured."""
    others = [each for each in accesses if not _is_indexed_or_measured(each)]
    stored = [syntax.assigned_value(each) for each in others]
    match stored:
        case [cst.ListComp(elt=element)] if syntax.contains(element, at):
            return _Decoding(element, [])
        case [cst.List(elements=[]), None]:
            call = syntax.parent(syntax.parent(others[1]) or at)
            if type(call) is cst.Call and syntax.last_name(call) == "append" and call.args:
                steps = _steps(at, call)
                return None if steps is None else _Decoding(call.args[0].value, steps)
    return None


def _is_indexed_or_measured(access: cst.Attribute) -> bool:
    above = syntax.parent(access)
    if type(above) is cst.Subscript:
        is_written = carriers.is_changed_in_place(access) or carriers.is_changed_in_place(above)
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


def _is_repeatable(ctx: Context, cls: cst.ClassDef, decoding: _Decoding, path: cst.CSTNode) -> bool:
    """Whether decoding later, and again, gives what it gave in the constructor."""
    calls: list[cst.Call] = []
    for part in decoding.parts:
        calls += (each for each in syntax.walk(part, cst.Call) if not syntax.contains(path, each))
        for route in ctx.reach.from_region(part):
            calls += syntax.walk(route.function, cst.Call)
            if _reads_changing_state(ctx, cls, route.function):
                return False
        if _reads_changing_state(ctx, cls, part):
            return False
    inputs = _moved_code.free_locals(*decoding.parts)
    if any(ctx.value(name).may_be(Kind.FILE, Kind.HDF5, Kind.RNG) for name in inputs):
        return False
    return all(_is_deterministic(ctx, call) for call in calls)


def _reads_changing_state(ctx: Context, cls: cst.ClassDef, code: cst.CSTNode) -> bool:
    return any(
        syntax.is_target(each) or len(ctx.classes.stores(cls, name)) > 1
        for each in syntax.walk(code, cst.Attribute)
        if (name := ctx.classes.self_attribute(each))
    )


def _is_deterministic(ctx: Context, call: cst.Call) -> bool:
    if name := ctx.library_name(call):
        return "random" not in name.lower() and not library.draws_random_numbers(name)
    on = syntax.receiver(call)
    if on is None or ctx.classes.is_self(on):
        # A project function is looked into; a transform that was handed in may be random.
        return ctx.value(call.func).surely(Kind.FUNCTION)
    root = syntax.root_name(on)
    is_on_state = root is not None and ctx.classes.is_self(root)
    return not is_on_state and not ctx.value(on).may_be(Kind.RNG)
