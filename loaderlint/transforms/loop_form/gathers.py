"""Builds the form of a loop that collects rows in a list, which is then stacked."""

from collections.abc import Sequence

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference.inference import Inference
from loaderlint.transforms.code import Source
from loaderlint.transforms.loop_form.expressions import statements
from loaderlint.transforms.loop_form.headers import NestBuilder
from loaderlint.transforms.loop_form.nodes import Call, Gather, LoopForm
from loaderlint.transforms.withholding import Withheld, require

_STACKERS = {"numpy.stack", "numpy.vstack", "numpy.array", "numpy.asarray"}
_STACKERS |= {"torch.stack", "torch.tensor"}
_UNUSUAL = "only loops that store elements, or collect them just to stack them, are rewritten"


def gathering_form(loop: syntax.Loop, inference: Inference) -> LoopForm:
    form, rows = LoopForm(loop, inference, loop), None
    match loop if isinstance(loop, cst.ListComp) else statements(getattr(loop, "body", loop)):
        case cst.ListComp(element, cst.CompFor(ifs=[], inner_for_in=None)):
            if call := _consumer(loop):
                form.replaced = call
            else:
                call = _stacking(form, _only_name(syntax.targets_of(loop)), None)
        case [cst.Expr(cst.Call(cst.Attribute(cst.Name() as name, cst.Name("append")), [row]))]:
            start, rows = _only_name(bindings.reaching(name)), Source(name, name.value)
            line, empty = syntax.statement_of(start), syntax.assigned_value(start) or start
            require(isinstance(empty, cst.List) and not empty.elements and not row.star, _UNUSUAL)
            is_beside = syntax.parent(line) is syntax.parent(loop)
            require(is_beside and _assigns_only(empty, start), _UNUSUAL)
            form.obsolete[line] = None
            element, call = row.value, _stacking(form, start, name)
        case _:
            raise Withheld(_UNUSUAL)
    function, dtype = inference.library_name(call), syntax.argument(call, "dtype")
    require(function in _STACKERS, _UNUSUAL)
    axis = syntax.argument(call, "axis", 1 if function.endswith(".stack") else None)
    axis = axis or syntax.argument(call, "dim")
    is_plain = len(call.args) == 1 + bool(dtype and "stack" not in function) + bool(axis)
    is_plain &= not call.args[0].star and (axis is None or inference.of(axis).constant == 0)
    require(is_plain, f"{syntax.quote(call.func)} is not rewritten with these arguments")
    builder = NestBuilder(form)
    builder.enter(loop if isinstance(loop, cst.For) else cst.ensure_type(loop, cst.ListComp).for_in)
    require(len(form.inductions) == 1, _UNUSUAL)
    stacker = Call(call, builder.type_of(call), (builder.build(call.func, {}),), function)
    given = builder.build(dtype, {}).source if dtype else None
    form.body.append(Gather(builder.build(element, builder.scope), stacker, given, rows))
    return form


def _stacking(form: LoopForm, rows: cst.Name, appended: cst.Name | None) -> cst.Call:
    """The call that stacks the list, which nothing else may look at. The rewrite drops it."""
    reads = (each for each in bindings.occurrences(rows) if each not in (rows, appended))
    uses = [e for e in reads if rows in bindings.reaching(e) and not syntax.assigned_value(e)]
    call = _consumer(uses[0]) if len(uses) == 1 else None
    if call is None or bindings.reaching(uses[0]) != [rows]:
        raise Withheld(f"the list `{rows.value}` is not used just to be stacked")
    # Until then the rows are views, which a store would reach.
    first, line = syntax.statement_of(form.loop), syntax.statement_of(call)
    body = list(getattr(syntax.parent(first), "body", ()))
    is_next = line in body and body.index(line) == body.index(first) + 1
    is_next &= len(statements(line)) == 1 and type(line) is cst.SimpleStatementLine
    rest = syntax.walk(line, cst.Call, cst.IfExp, cst.BooleanOperation, *syntax.COMPREHENSIONS)
    is_next &= all(type(e) is cst.Call and syntax.order_after(e) > syntax.order(call) for e in rest)
    require(is_next, f"`{rows.value}` is not stacked right after it is filled")
    form.obsolete |= {line: None} if _assigns_only(call, rows) else {call: Source(rows, rows.value)}
    return call


def _assigns_only(value: cst.CSTNode, name: cst.Name) -> bool:
    """Whether the value's line is `name = value`, and no more."""
    line = syntax.statement_of(value)
    is_alone = len(statements(line)) == 1 and not syntax.walk(line, cst.Tuple)
    return is_alone and list(map(syntax.dotted, syntax.targets_of(value))) == [name.value]


def _only_name(targets: Sequence[cst.CSTNode]) -> cst.Name:
    if len(targets) == 1 and isinstance(targets[0], cst.Name):
        return targets[0]
    raise Withheld(_UNUSUAL)


def _consumer(node: cst.CSTNode) -> cst.Call | None:
    match list(syntax.ancestors(node))[:2]:
        case [cst.Arg(), cst.Call() as call]:
            return call
    return None
