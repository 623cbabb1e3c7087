"""Puts `BatchedLoader` into a file, or extends the one that an earlier fix put there."""

import re
from collections.abc import Collection
from textwrap import indent

import libcst as cst

from loaderlint import Context, Patch, Span, bindings, syntax

from . import _batched_loader as template

_MODULES = {"np": "numpy", **{name: name for name in ("torch", "random", "sys", "warnings")}}


def define_loader(
    ctx: Context, patch: Patch, clauses: Collection[str], features: set[str], first_use: cst.Call
) -> str | None:
    """The name of a class with these clauses in `gather`, and these features."""
    *_, top, module = first_use, *syntax.ancestors(first_use)
    if any(bindings.bindings_in(module, name) for name in template.BUILTINS):
        return None
    if (cls := _earlier_class(ctx)) is None:
        body = indent("\n".join([*clauses, "return None"]), " " * 8)
        code = f"{template.HEAD}{body}\n\n{template.machinery(features)}"
        return patch.helper(template.NAME, _spelled(patch, code, top), first_use)
    gather = ctx.classes.method(cls, "gather")
    if gather is None or syntax.order(cls) > syntax.order(first_use):
        return None
    if not _add_features(ctx, patch, cls, gather, features):
        return None
    _add_clauses(ctx, patch, cls, gather, clauses)
    return cls.name.value


def _earlier_class(ctx: Context) -> cst.ClassDef | None:
    for function in ctx.nodes(cst.FunctionDef):
        if function.name.value == "_try_gather" and (cls := syntax.owner_class(function)):
            return cls
    return None


def _add_features(
    ctx: Context, patch: Patch, cls: cst.ClassDef, gather: cst.FunctionDef, features: set[str]
) -> bool:
    """False if some are missing from a class that has been edited by hand."""
    members = [*ctx.classes.methods(cls), *filter(None, map(syntax.parent, _nested(cls)))]
    region = Span(
        ctx.document.line_end(syntax.span(gather).end),
        max(syntax.span(member).end for member in members),
    )
    written = ctx.document.text[region.start : region.end]
    present = template.features_of(written)
    if features <= present:
        return True

    def machinery(chosen: set[str], on: Patch) -> str:
        return _spelled(on, template.machinery(chosen), cls).replace(template.NAME, cls.name.value)

    if not template.is_same_code(written, machinery(present, ctx.patch())):
        return False
    step = patch.indent_of(gather)
    code = machinery(features | present, patch)
    code = re.sub(r"(?m)^(?:    )+", lambda run: step * (len(run[0]) // 4), code)
    patch.replace(region, f"\n\n{code}")
    return True


def _nested(cls: cst.ClassDef) -> list[cst.Name]:
    return bindings.bindings_in(cls, "_Pass")


def _add_clauses(
    ctx: Context, patch: Patch, cls: cst.ClassDef, gather: cst.FunctionDef, clauses: Collection[str]
) -> None:
    statements = gather.body.body
    tests = [f"if {syntax.text(each.test)}:" for each in statements if isinstance(each, cst.If)]

    def is_there(clause: str) -> bool:
        header = _spelled(ctx.patch(), clause.partition("\n")[0], cls)
        return any(template.is_same_code(test, header) for test in tests)

    if new := [clause for clause in clauses if not is_there(clause)]:
        patch.insert_before(statements[-1], _spelled(patch, "\n".join(new), cls))


def _spelled(patch: Patch, code: str, at: cst.CSTNode) -> str:
    def spelling(name: str) -> str:
        if name in _MODULES:
            return patch.library(_MODULES[name], at, alias=name)
        return patch.library("array.array" if name == "array" else f"torch.utils.data.{name}", at)

    return template.spelled(code, spelling)
