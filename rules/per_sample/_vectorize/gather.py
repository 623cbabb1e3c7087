"""The fix for rows that are collected one by one and then stacked."""

import libcst as cst

from loaderlint import Context, Fix, Kind, bindings, syntax
from loaderlint.provisional import STACKERS, consumer

from .._withheld import WithheldError, require
from .expressions import Expressions
from .headers import Headers
from .lanes import Lane, Space
from .nest import Nest, statements
from .script import Script, enclosed


def gather(ctx: Context, loop: syntax.Loop) -> Fix:
    script = Script(ctx, loop)
    match loop:
        case cst.ListComp(element, cst.CompFor(ifs=[], inner_for_in=None) as header):
            if call := consumer(loop):
                require(not script.patch.comments(syntax.span(call)))
                script.add(_stacked(ctx, script, loop, header, element, call))
                code = script.code(as_expression=True)
                is_alone = type(syntax.parent(call)) in (
                    cst.Assign,
                    cst.Return,
                    cst.Arg,
                    cst.Element,
                )
                script.patch.replace(call, code if is_alone else enclosed(code))
            else:
                [rows] = _names(syntax.targets_of(loop))
                call = _only_use(rows, [rows])
                require(not script.patch.comments(syntax.span(loop)))
                script.add(_stacked(ctx, script, loop, header, element, call))
                script.patch.replace(loop, script.code(as_expression=True))
                _drop_stacking(script, call, rows)
        case cst.For():
            _replace_appending(ctx, script, loop)
        case _:
            raise WithheldError
    return script.fix("Use one array operation")


def _replace_appending(ctx: Context, script: Script, loop: cst.For) -> None:
    match statements(loop.body):
        case [cst.Expr(cst.Call(cst.Attribute(cst.Name() as rows, cst.Name("append")), [row]))]:
            [start] = _names(bindings.reaching(rows))
        case _:
            raise WithheldError
    empty, line = syntax.assigned_value(start), syntax.statement_of(start)
    require(isinstance(empty, cst.List) and not empty.elements and not row.star)
    require(syntax.parent(line) is syntax.parent(loop) and len(statements(line)) == 1)
    require(len(syntax.targets_of(empty or start)) == 1 and not syntax.walk(line, cst.Tuple))
    call = _only_use(start, [start, rows])
    require(syntax.order(call) > syntax.order(loop))
    script.add(f"{rows.value} = {_stacked(ctx, script, loop, loop, row.value, call)}")
    script.patch.remove_statement(line)
    script.patch.replace_statement(loop, script.code())
    _drop_stacking(script, call, rows)


def _names(targets: list[cst.BaseExpression] | list[cst.Name]) -> list[cst.Name]:
    names = [each for each in targets if isinstance(each, cst.Name)]
    require(len(names) == len(targets) == 1)
    return names


def _only_use(target: cst.Name, known: list[cst.Name]) -> cst.Call:
    """The call that stacks the list, which nothing else may look at."""
    reads = (each for each in bindings.occurrences(target) if each not in known)
    uses = [e for e in reads if target in bindings.reaching(e) and not syntax.assigned_value(e)]
    call = consumer(uses[0]) if len(uses) == 1 else None
    if call is None or bindings.reaching(uses[0]) != [target]:
        raise WithheldError
    require(syntax.enclosing_loops(call) == syntax.enclosing_loops(target))
    return call


def _drop_stacking(script: Script, call: cst.Call, rows: cst.Name) -> None:
    require(not script.patch.comments(syntax.span(call)))
    line = syntax.statement_of(call)
    is_same = [syntax.dotted(each) for each in syntax.targets_of(call)] == [rows.value]
    if is_same and len(statements(line)) == 1 and not syntax.walk(line, cst.Tuple):
        script.patch.remove_statement(line)
    else:
        script.patch.replace(call, rows.value)


def _stacked(
    ctx: Context,
    script: Script,
    loop: syntax.Loop,
    header: cst.For | cst.CompFor,
    element: cst.BaseExpression,
    call: cst.Call,
) -> str:
    """The array that `call` makes of the elements."""
    name = ctx.library_name(call)
    dtype = syntax.argument(call, "dtype")
    axis = syntax.argument(call, "axis") or syntax.argument(call, "dim")
    if name.endswith(".stack"):
        axis = axis or syntax.argument(call, "", 1)
    require(name in STACKERS and len(call.args) == 1 + bool(dtype) + bool(axis))
    require(not call.args[0].star and (axis is None or ctx.value(axis).constant == 0))
    nest = Nest(ctx, loop, script)
    Headers(ctx, nest, script).enter(header)
    expressions = Expressions(ctx, nest, script)
    reads = expressions.reads
    reads.require_pure(header.iter)
    family = Kind.TENSOR if name == "torch.stack" else Kind.ARRAY
    space = Space.grid(nest, script, family)
    lane = expressions.lane(element, space, None)
    require(lane.axes and reads.accesses and not lane.raw.startswith("["))
    # What is not known to be an array may be a list of rows, which no single index gathers.
    if name.endswith("stack") and type(element) is cst.Subscript:
        require(reads.is_array(reads.indexing.access(element).array))
    require(name != "numpy.vstack" or lane.rank == 1)
    text = _converted(lane, name, nest.spell(dtype) if dtype else "")
    if name.endswith("stack") or not space.guard:
        return text
    # An empty list has neither the table's dtype nor its width.
    if lane.rank == 0 and not reads.needs_guard:
        if dtype or lane.dtype == ("float32" if name == "torch.tensor" else "float64"):
            return text
    options = f", dtype={nest.spell(dtype)}" if dtype else ""
    return f"{text} if {space.guard} else {nest.spell(call.func)}([]{options})"


def _converted(lane: Lane, stacker: str, dtype: str) -> str:
    if stacker == "torch.stack":
        require(lane.family is Kind.TENSOR or lane.raw)
        text = lane.raw or lane.text
        return f"{enclosed(text)}.clone()" if lane.is_view else text
    if stacker == "torch.tensor":
        # Python's floats would have become float32.
        require(dtype or lane.is_weak is False)
        if lane.is_view and lane.family is Kind.TENSOR:
            lane = lane.derived(f"{lane.atom}.clone()")
        return lane.in_torch(dtype).text
    lane = lane.in_numpy()
    if dtype:
        return f"{lane.atom}.astype({dtype})"
    return f"{lane.atom}.copy()" if lane.is_view else lane.text
