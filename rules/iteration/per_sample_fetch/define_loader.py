"""Puts `BatchedLoader` into a file, or extends the one that an earlier fix put there."""

import re
from collections.abc import Collection, Iterator
from string import Template
from textwrap import indent

import libcst as cst

from loaderlint import Context, Patch, Span, require, syntax

from ..._builtins import require_builtins
from . import batched_loader as template

_MODULES = {"np": "numpy", **{name: name for name in ("torch", "random", "sys", "warnings")}}
_ELSEWHERE = {
    "default_collate": "torch.utils.data.dataloader",
    **dict.fromkeys(("tee", "islice", "zip_longest"), "itertools"),
}


def define_loader(
    ctx: Context, patch: Patch, clauses: Collection[str], features: set[str], call: cst.Call
) -> str:
    """The name of a class with these clauses in `gatherer`, and these features."""
    body = indent("\n".join([*clauses, "return None"]), " " * 8)
    code = f"{template.HEAD}{body}\n\n{template.machinery(features)}"
    require_builtins(code, call, is_helper=True)
    earlier = (pair for pair in _earlier_classes(ctx) if patch.is_in_reach(pair[0], call))
    if (found := next(earlier, None)) is None:
        return patch.helper(template.NAME, _with_imports(patch, code, call), call)
    cls, gatherer = found
    _add_features(ctx, patch, cls, gatherer, features)
    _add_clauses(ctx, patch, cls, gatherer, clauses)
    return cls.name.value


def _earlier_classes(ctx: Context) -> Iterator[tuple[cst.ClassDef, cst.FunctionDef]]:
    """The classes that earlier fixes wrote, each with its `gatherer`."""
    for function in ctx.nodes(cst.FunctionDef):
        cls = syntax.owner_class(function) if function.name.value == "gatherer" else None
        if cls and ctx.classes.defines(cls, "_one_by_one"):
            yield cls, function


def _add_features(
    ctx: Context, patch: Patch, cls: cst.ClassDef, gatherer: cst.FunctionDef, features: set[str]
) -> None:
    """Rewrite the members below `gatherer`, if they lack a feature and have not been edited."""
    region = Span(
        ctx.document.line_end(syntax.span(gatherer).end),
        max(syntax.span(member).end for member in ctx.classes.methods(cls)),
    )
    written = ctx.document.text[region.start : region.end]
    present = template.features_of(written)
    if features <= present:
        return

    def machinery(chosen: set[str], on: Patch) -> str:
        return _with_imports(on, template.machinery(chosen), cls).replace(
            template.NAME, cls.name.value
        )

    require(
        template.is_same_code(written, machinery(present, ctx.patch())),
        f"`{cls.name.value}` would have to be extended, and it has been edited by hand",
    )
    step = patch.indent_of(gatherer)
    code = machinery(features | present, patch)
    code = re.sub(r"(?m)^(?:    )+", lambda run: step * (len(run[0]) // 4), code)
    patch.replace(region, f"\n\n{code}")


def _add_clauses(
    ctx: Context,
    patch: Patch,
    cls: cst.ClassDef,
    gatherer: cst.FunctionDef,
    clauses: Collection[str],
) -> None:
    """Add the clauses that `gatherer` lacks."""
    statements = gatherer.body.body
    tests = [f"if {syntax.text(each.test)}:" for each in statements if isinstance(each, cst.If)]

    def is_there(clause: str) -> bool:
        header = _with_imports(ctx.patch(), clause.partition("\n")[0], cls)
        return any(template.is_same_code(test, header) for test in tests)

    if new := [clause for clause in clauses if not is_there(clause)]:
        patch.insert_before(statements[-1], _with_imports(patch, "\n".join(new), cls))


def _with_imports(patch: Patch, code: str, at: cst.CSTNode) -> str:
    """The code with the file's own spelling for each `$name`, which is imported if need be."""
    names = {
        name: patch.library(_MODULES[name], at, alias=name)
        if name in _MODULES
        else patch.library(f"{_ELSEWHERE.get(name, 'torch.utils.data')}.{name}", at)
        for name in sorted(Template(code).get_identifiers())
    }
    return Template(code).substitute(names)
