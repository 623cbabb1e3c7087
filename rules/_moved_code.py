"""Helps a fix to move an expression into a function of its own."""

from collections.abc import Iterable, Mapping
from textwrap import indent

import libcst as cst

from loaderlint import Patch, bindings, syntax


def free_locals(*nodes: cst.CSTNode) -> list[cst.Name]:
    """The reads of variables that the enclosing function binds outside these nodes."""
    return [
        name
        for node in nodes
        for name in variables(node)
        if type(bindings.defining_scope(name)) is not cst.Module
        and not any(syntax.contains(n, t) for t in bindings.reaching(name) for n in nodes)
    ]


def variables(node: cst.CSTNode) -> list[cst.Name]:
    return [name for name in syntax.walk(node, cst.Name) if not syntax.is_target(name)]


def needs_local_import(nodes: Iterable[cst.CSTNode], function: cst.CSTNode) -> bool:
    """Whether the nodes use a name that their function imports for itself."""
    aliases = syntax.walk(function, cst.ImportAlias)
    imported = {name.value for alias in aliases for name in syntax.walk(alias, cst.Name)}
    return any(name.value in imported for node in nodes for name in variables(node))


def rewritten(patch: Patch, node: cst.CSTNode, replacements: Mapping[cst.CSTNode, str]) -> str:
    """The node's text with some parts replaced, as if its statement began in column 0."""
    text, offset = syntax.text(node), syntax.span(node).start
    inside = [part for part in replacements if syntax.contains(node, part)]
    for part in sorted(inside, key=syntax.span, reverse=True):
        start, end = syntax.span(part)
        text = text[: start - offset] + replacements[part] + text[end - offset :]
    return text.replace("\n" + patch.indent_of(node), "\n")


def add_methods(patch: Patch, after: cst.CSTNode, *methods: str) -> None:
    patch.insert_after(after, "")
    patch.insert_after(after, "\n\n".join(methods))


def function(header: str, statements: Iterable[str]) -> str:
    return f"{header}:\n" + indent("\n".join(statements), "    ")
