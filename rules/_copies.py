"""Where a fix must copy, so that no other code can write to memory that it makes shared."""

from collections.abc import Collection

import libcst as cst

from loaderlint import Context, bindings, syntax

_DEEPEST = 12


def parts_to_copy(
    ctx: Context,
    node: cst.CSTNode,
    *,
    is_nested: bool = False,
    ignored: Collection[cst.CSTNode] = (),
) -> list[cst.CSTNode]:
    """Where copies keep a value from escaping: at its smallest parts, else at itself."""

    def parts(whole: cst.CSTNode, depth: int) -> list[cst.CSTNode]:
        if not any(ctx.aliasing.escapes(whole, is_nested=is_nested, ignored=ignored)):
            return []
        narrower = _narrower(whole) if depth < _DEEPEST else []
        found = [part for use in narrower for part in parts(use, depth + 1)]
        return found if found and all(type(each) is cst.Subscript for each in found) else [whole]

    return parts(node, 0)


def are_other_members(one: cst.CSTNode, another: cst.CSTNode) -> bool:
    """Whether two uses of a container take different keys: `batch["x"]` and `batch["y"]`."""
    subscripts = [syntax.parent(each) for each in (one, another)]
    keys = [syntax.single_index(e) if type(e) is cst.Subscript else None for e in subscripts]
    literals = {e.evaluated_value for e in keys if isinstance(e, (cst.Integer, cst.SimpleString))}
    return len(literals) == 2


def _narrower(node: cst.CSTNode) -> list[cst.CSTNode]:
    """What takes a part or a member of it, or the reads of the one variable that holds it."""
    above = syntax.parent(node)
    if type(above) is cst.Attribute and not syntax.is_callee(above):
        return [above]
    if type(above) is cst.Subscript and not syntax.is_target(above):
        return [above]
    match syntax.targets_of(node):
        case [cst.Name() as target] if type(above) is not cst.NamedExpr:
            reads = bindings.reads_of(target)
            return list(reads) if all(len(bindings.reaching(e)) == 1 for e in reads) else []
    return []
