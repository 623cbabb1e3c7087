"""The fix for rows that are collected one by one and then stacked."""

import libcst as cst

from loaderlint import EXACT_AS_FLOAT, Context, Interval, Kind, Withheld, bindings, require, syntax

from ..loop_signs import STACKERS, consumer
from .expressions import Expressions
from .headers import Headers
from .lanes import Lane, Space
from .nest import Nest, statements
from .script import NP, TORCH, Script, enclosed

_UNUSUAL = "only loops that store elements, or collect them just to stack them, are rewritten"
_COMMENTED = "the rewrite would lose a comment"
_KEYS = ("w", "word", "token", "char", "key", "name")


def gather(ctx: Context, loop: syntax.Loop) -> Script:
    script = Script(ctx, loop, "Use one array operation")
    match loop:
        case cst.ListComp(element, cst.CompFor(ifs=[], inner_for_in=None) as header):
            if call := consumer(loop):
                require(not script.patch.comments(syntax.span(call)), _COMMENTED)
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
                call = _only_use(rows, [rows], loop)
                require(not script.patch.comments(syntax.span(loop)), _COMMENTED)
                script.add(_stacked(ctx, script, loop, header, element, call))
                script.patch.replace(loop, script.code(as_expression=True))
                _drop_stacking(script, call, rows)
        case cst.For():
            _replace_appending(ctx, script, loop)
        case _:
            raise Withheld(_UNUSUAL)
    return script


def _replace_appending(ctx: Context, script: Script, loop: cst.For) -> None:
    match statements(loop.body):
        case [cst.Expr(cst.Call(cst.Attribute(cst.Name() as rows, cst.Name("append")), [row]))]:
            [start] = _names(bindings.reaching(rows))
        case _:
            raise Withheld(_UNUSUAL)
    empty, line = syntax.assigned_value(start), syntax.statement_of(start)
    require(isinstance(empty, cst.List) and not empty.elements and not row.star, _UNUSUAL)
    require(syntax.parent(line) is syntax.parent(loop) and len(statements(line)) == 1, _UNUSUAL)
    require(
        len(syntax.targets_of(empty or start)) == 1 and not syntax.walk(line, cst.Tuple), _UNUSUAL
    )
    call = _only_use(start, [start, rows], loop)
    script.add(f"{rows.value} = {_stacked(ctx, script, loop, loop, row.value, call)}")
    script.patch.remove_statement(line)
    script.patch.replace_statement(loop, script.code())
    _drop_stacking(script, call, rows)


def _names(targets: list[cst.BaseExpression] | list[cst.Name]) -> list[cst.Name]:
    names = [each for each in targets if isinstance(each, cst.Name)]
    require(len(names) == len(targets) == 1, _UNUSUAL)
    return names


def _only_use(target: cst.Name, known: list[cst.Name], loop: syntax.Loop) -> cst.Call:
    """The call that stacks the list, which nothing else may look at."""
    reads = (each for each in bindings.occurrences(target) if each not in known)
    uses = [e for e in reads if target in bindings.reaching(e) and not syntax.assigned_value(e)]
    call = consumer(uses[0]) if len(uses) == 1 else None
    if call is None or bindings.reaching(uses[0]) != [target]:
        raise Withheld(f"the list `{target.value}` is not used just to be stacked")
    # Until then the rows are views, which a store would reach.
    first, second = syntax.statement_of(loop), syntax.statement_of(call)
    body = list(getattr(syntax.parent(first), "body", ()))
    is_next = second in body and body.index(second) == body.index(first) + 1
    is_next &= len(statements(second)) == 1 and type(second) is cst.SimpleStatementLine
    others = syntax.walk(second, cst.Call, cst.IfExp, cst.BooleanOperation, *syntax.COMPREHENSIONS)
    is_first = all(
        type(each) is cst.Call and syntax.order_after(each) > syntax.order(call) for each in others
    )
    require(is_next and is_first, f"`{target.value}` is not stacked right after it is filled")
    return call


def _drop_stacking(script: Script, call: cst.Call, rows: cst.Name) -> None:
    require(not script.patch.comments(syntax.span(call)), _COMMENTED)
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
    require(name in STACKERS, _UNUSUAL)
    is_plain = len(call.args) == 1 + bool(dtype) + bool(axis)
    is_plain &= not call.args[0].star and (axis is None or ctx.value(axis).constant == 0)
    require(
        is_plain and not (dtype and "stack" in name),
        f"{syntax.quote(call.func)} is not rewritten with these arguments",
    )
    nest = Nest(ctx, loop, script)
    Headers(ctx, nest, script).enter(header)
    require(len(nest.axes) == 1, _UNUSUAL)
    expressions = Expressions(ctx, nest, script)
    reads = expressions.reads
    reads.operands.require_pure(header.iter)
    family = Kind.TENSOR if name == "torch.stack" else Kind.ARRAY
    if type(element) is cst.Subscript and reads.operands.is_unknown(element.value):
        is_keyed = syntax.dotted(header.target) in _KEYS and not reads.operands.is_array(
            element.value
        )
        require(not is_keyed, f"{syntax.quote(element.value)} seems to be a dict")
        if name.endswith("stack") or reads.operands.is_array(element.value):
            reads.tables[element.value] = family
    space = Space.grid(nest, script, family)
    script.assumes_floats = True
    lane = expressions.lane(element, space)
    is_listed = lane.raw or reads.has_listed
    require(lane.axes and not is_listed, f"{lane.subject} has no array form")
    require(not lane.is_mixed, f"{lane.subject} is not of one type in all passes")
    if name.endswith("stack"):
        # Stacking keeps the order in memory of rows that have more dimensions.
        lane = lane.ranked(1, script) if name.startswith("numpy") else lane
        is_flat = lane.rank == 1 or (name != "numpy.vstack" and lane.rank == 0)
        if family is Kind.TENSOR and lane.rank is None:
            script.assume(f"{lane.subject} has at most two dimensions")
        is_flat |= family is Kind.TENSOR and lane.rank in (None, 2)
        require(is_flat, f"stacking {lane.subject} may give another shape or order in memory")
    lane = lane.ranked(0, script) if name == "torch.tensor" else lane
    wanted = ctx.arrays.layout(call).dtype if dtype else ""
    spelled = nest.spell(dtype) if dtype else ""
    if name == "torch.tensor" and not dtype and lane.is_weak and lane.dtype == "float64":
        require(ctx.arrays.has_default_dtypes(call), "the program may set torch's default dtype")
        spelled, wanted = f"{TORCH}.float32", "float32"
    text = _converted(lane.exact(), name, spelled, wanted)
    # An empty list has neither the table's dtype nor its width, and `stack` raises for it.
    is_alike = not name.endswith("stack") and lane.rank == 0
    is_alike &= bool(spelled) or lane.dtype == ("float32" if name == "torch.tensor" else "float64")
    if not space.guard or (is_alike and not script.needs_guard and not script.needs_passes):
        return text
    options = f", dtype={nest.spell(dtype)}" if dtype else ""
    return f"{text} if {space.guard} else {nest.spell(call.func)}([]{options})"


def _converted(lane: Lane, stacker: str, dtype: str, wanted: str) -> str:
    """A new, contiguous array. `dtype` is code for `wanted`."""
    reason = f"{lane.subject} would be converted in another way"
    if dtype:
        is_float = "float" in wanted and ("float" in lane.dtype or not lane.is_weak)
        is_float &= lane.family is Kind.ARRAY and stacker != "torch.tensor"
        held = EXACT_AS_FLOAT if "float" in wanted else Interval.of_dtype(wanted)
        fits = "float" in lane.dtype and "float" in wanted
        require(is_float or fits or (wanted and lane.bounds.within(held)), reason)
    if stacker == "torch.stack":
        require(lane.family is Kind.TENSOR and not lane.is_weak, f"{lane.subject} is not a tensor")
        if lane.is_view:
            return f"{lane.atom}.clone(memory_format={TORCH}.contiguous_format)"
        return lane.text if lane.rank == 0 else f"{lane.atom}.contiguous()"
    if stacker == "torch.tensor":
        require(lane.rank == 0, reason)
        if lane.family is Kind.TENSOR and not lane.is_weak:
            copy = f".clone(memory_format={TORCH}.contiguous_format)" * lane.is_view
            lane = lane.derived(f"{lane.atom}.detach(){copy}")
        return lane.in_torch(dtype).text
    lane = lane.in_numpy()
    if dtype:
        order = "" if lane.rank == 0 else ', order="C"'
        return f"{lane.atom}.astype({dtype}{order})"
    if lane.is_view:
        return f"{lane.atom}.copy()"
    return lane.text if lane.rank == 0 else f"{NP}.ascontiguousarray({lane.text})"
