"""Questions about a node that need no inference: where it stands, and how it is spelled."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar, cast

import libcst as cst

from loaderlint.source.edits import Span
from loaderlint.source.module import Module
from loaderlint.source.tree import find_place, place_of

N = TypeVar("N", bound=cst.CSTNode)
Function = cst.FunctionDef | cst.Lambda
Comprehension = cst.ListComp | cst.SetComp | cst.DictComp | cst.GeneratorExp
Loop = cst.For | cst.While | Comprehension

FUNCTIONS = (cst.FunctionDef, cst.Lambda)
COMPREHENSIONS = (cst.ListComp, cst.SetComp, cst.DictComp, cst.GeneratorExp)
LOOPS = (cst.For, cst.While, *COMPREHENSIONS)
MAPS = frozenset({"map", "imap", "imap_unordered", "starmap", "submit", "delayed", "apply"})
"""Calls that run a function for many inputs, and collect its results."""
_SUITES = frozenset({cst.IndentedBlock, cst.Module, cst.ClassDef})
_UNPACKING = frozenset({cst.Element, cst.StarredElement, cst.Tuple, cst.List})
_BINDING_FIELDS: dict[type, str] = {
    **dict.fromkeys((cst.Param, cst.FunctionDef, cst.ClassDef, cst.AsName), "name"),
    **dict.fromkeys((cst.AssignTarget, cst.AnnAssign, cst.AugAssign, cst.NamedExpr), "target"),
    **dict.fromkeys((cst.For, cst.CompFor), "target"),
}
_EXITS = frozenset({cst.Return, cst.Raise, cst.Break, cst.Continue})


def module_of(node: cst.CSTNode) -> Module:
    """The file that holds the node."""
    place = find_place(node)
    return Module.by_root[id(place.tree.root if place else node)]


def parent(node: cst.CSTNode) -> cst.CSTNode | None:
    """The node that holds this one; None for a module."""
    place = find_place(node)
    return place.parent if place else None


def ancestors(node: cst.CSTNode) -> Iterator[cst.CSTNode]:
    """The nodes around this one, from its parent up to the module."""
    while place := find_place(node):
        node = place.parent
        yield node


def lineage(node: cst.CSTNode) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
    """Each `(child, parent)` pair from the node up to, and including, its function."""
    while place := find_place(node):
        yield node, place.parent
        node = place.parent
        if node is place.function:
            return


def walk(node: cst.CSTNode, *types: type[N]) -> list[N]:
    """The nodes of exactly these types at or below `node`, nested functions included.

    The methods of a top-level class are parsed apart: ask `ctx.classes` for them.
    """
    place = place_of(node)
    found: list[int] = []
    for each in types:
        if indices := place.tree.indices_by_type.get(each):
            found += indices[bisect_left(indices, place.first) : bisect_left(indices, place.last)]
    return cast(list[N], [place.tree.nodes[index] for index in sorted(found)])


def walk_own(node: cst.CSTNode, *types: type[N]) -> list[N]:
    """Like `walk`, less what stands in functions defined below `node`."""
    function = node if type(node) in FUNCTIONS else place_of(node).function
    return [each for each in walk(node, *types) if place_of(each).function is function]


def attributes_named(near: cst.CSTNode, name: str) -> list[cst.Attribute]:
    """Every `x.name` in the method or top-level statement that holds `near`."""
    return place_of(near).tree.attributes.get(name, [])


def contains(outer: cst.CSTNode, inner: cst.CSTNode) -> bool:
    """Whether `inner` is `outer` or stands below it."""
    around = find_place(outer)
    place = find_place(inner)
    if around and place and around.tree is place.tree:
        return around.first <= place.first < around.last
    # Only these reach beyond their own block.
    return (type(outer) is cst.Module or type(outer) is cst.ClassDef) and outer in ancestors(inner)


def order(node: cst.CSTNode) -> tuple[int, int]:
    """A key that sorts one file's statements as they are written."""
    place = place_of(node)
    return place.tree.block.start, place.first


def order_after(node: cst.CSTNode) -> tuple[int, int]:
    """The `order` of whatever follows the node."""
    place = place_of(node)
    return place.tree.block.start, place.last


def span(node: cst.CSTNode) -> Span:
    """The node's offsets in its file, its own parentheses included."""
    return place_of(node).tree.span(node)


def text(node: cst.CSTNode) -> str:
    """The node as the user wrote it."""
    start, end = span(node)
    return module_of(node).document.text[start:end]


def block_text(node: cst.CSTNode) -> str:
    """The method or top-level statement that holds the node, for a quick search of its words."""
    return place_of(node).tree.block.text


def quote(node: cst.CSTNode, limit: int = 48) -> str:
    """The node for a message: on one line, shortened, in backticks."""
    line = " ".join((dotted(node) or text(node)).split())
    return f"`{line}`" if len(line) <= limit else f"`{line[: limit - 3]}...`"


def same(left: cst.CSTNode, right: cst.CSTNode) -> bool:
    """Whether two nodes are spelled alike, layout aside."""
    if type(left) is not type(right):
        return False
    if name := dotted(left):
        return name == dotted(right)
    # Most pairs differ in their names, and finding a tree's positions costs more than that test.
    if left is right or _outline(left) != _outline(right):
        return left is right
    return "".join(text(left).split()) == "".join(text(right).split())


def find_same(expression: N, region: cst.CSTNode) -> list[N]:
    """The nodes in a region that are spelled like this one."""
    return [each for each in walk(region, type(expression)) if same(each, expression)]


def _outline(node: cst.CSTNode) -> list[object]:
    place = place_of(node)
    below = place.tree.nodes[place.first : place.last]
    return [dotted(each) or type(each) for each in below]


def dotted(node: cst.CSTNode) -> str:
    """`a.b.c` for a name with attributes, else an empty string."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute and (base := dotted(node.value)):
        return f"{base}.{node.attr.value}"
    return ""


def last_name(node: cst.CSTNode) -> str:
    """`c` for `c`, `a.b.c`, `a.c(...)` and `a.c[...]`, else an empty string."""
    if type(node) is cst.Name:
        return node.value
    if type(node) is cst.Attribute:
        return node.attr.value
    if type(node) is cst.Call:
        return last_name(node.func)
    return last_name(node.value) if type(node) is cst.Subscript else ""


def root_name(node: cst.CSTNode) -> cst.Name | None:
    """`a` in `a.b[i].c()`."""
    if type(node) is cst.Attribute or type(node) is cst.Subscript:
        return root_name(node.value)
    if type(node) is cst.Call:
        return root_name(node.func)
    return node if type(node) is cst.Name else None


def receiver(call: cst.Call) -> cst.BaseExpression | None:
    """`a` in `a.f(...)`."""
    return call.func.value if type(call.func) is cst.Attribute else None


def is_callee(node: cst.CSTNode) -> bool:
    """Whether it is the `f` of `f(...)`."""
    return getattr(parent(node), "func", None) is node


def given_to(node: cst.CSTNode) -> cst.Call | None:
    """The call of which the node is an argument."""
    above = parent(node)
    call = parent(above) if type(above) is cst.Arg else None
    return call if type(call) is cst.Call else None


def positional(call: cst.Call) -> list[cst.BaseExpression]:
    """The positional arguments, up to any `*args`."""
    found = []
    for arg in call.args:
        if arg.star or arg.keyword:
            break
        found.append(arg.value)
    return found


def argument(call: cst.Call, name: str, position: int | None = None) -> cst.BaseExpression | None:
    """An argument given by keyword or by position."""
    for arg in call.args:
        if arg.keyword and arg.keyword.value == name:
            return arg.value
    given = positional(call)
    return given[position] if position is not None and position < len(given) else None


def subscripts_on(nodes: Iterable[cst.CSTNode]) -> list[cst.Subscript]:
    """`a[i]` for each `a` among the nodes that is indexed."""
    return [each for each in map(parent, nodes) if type(each) is cst.Subscript]


def single_index(subscript: cst.Subscript) -> cst.BaseExpression | None:
    """`i` in `a[i]`; None for a slice or several indices."""
    first = subscript.slice[0].slice
    return first.value if len(subscript.slice) == 1 and type(first) is cst.Index else None


def parameters(function: Function) -> list[cst.Param]:
    """The parameters that can be given by position."""
    return [*function.params.posonly_params, *function.params.params]


def decorators(function: Function | cst.ClassDef) -> list[str]:
    """The last name of each decorator."""
    return [last_name(each.decorator) for each in getattr(function, "decorators", ())]


def function_name(function: Function) -> str:
    """The name of a `def`, or `lambda`."""
    return function.name.value if type(function) is cst.FunctionDef else "lambda"


def statement_of(node: cst.CSTNode) -> cst.CSTNode:
    """The line of simple statements, or the compound statement, that holds the node."""
    while (place := find_place(node)) and type(place.parent) not in _SUITES:
        node = place.parent
    return node


def scope_of(node: cst.CSTNode) -> cst.CSTNode:
    """The function, class or module in which the node is evaluated or its name is bound."""
    place = find_place(node)
    return place.scope if place else node


def enclosing_function(node: cst.CSTNode) -> Function | None:
    """The innermost `def` or lambda around the node."""
    place = find_place(node)
    return place.function if place else None


def enclosing_class(node: cst.CSTNode) -> cst.ClassDef | None:
    """The innermost class around the node."""
    return next((each for each in ancestors(node) if type(each) is cst.ClassDef), None)


def owner_class(function: cst.CSTNode) -> cst.ClassDef | None:
    """The class of which this function is a method."""
    scope = scope_of(function)
    return scope if type(scope) is cst.ClassDef and type(function) is cst.FunctionDef else None


def enclosing_loops(node: cst.CSTNode) -> list[Loop]:
    """The loops of this function that repeat the node, innermost first."""
    found: list[Loop] = []
    child = node
    while (place := find_place(child)) and place.parent is not place.function:
        above = place.parent
        if type(above) is cst.For:
            if child is above.body:
                found.append(above)
        elif type(above) in LOOPS and child is not getattr(above, "orelse", None):
            loop = cast(Loop, above)
            if not ((header := loop_header(loop)) and contains(header.iter, node)):
                found.append(loop)
        child = above
    return found


def loop_header(loop: Loop) -> cst.For | cst.CompFor | None:
    """The node that has the loop's `target` and `iter`; None for `while`."""
    if isinstance(loop, cst.While):
        return None
    return loop if isinstance(loop, cst.For) else loop.for_in


class Condition(NamedTuple):
    """A test, and the outcome that leads to some node."""

    test: cst.BaseExpression
    holds: bool
    """False where the node is in the `else` branch."""


def conditions(node: cst.CSTNode, within: cst.CSTNode | None = None) -> list[Condition]:
    """The `if` tests that decide whether the node runs, up to `within` or its function."""
    found = []
    for child, above in lineage(node):
        if above is within:
            break
        if (type(above) is cst.If or type(above) is cst.IfExp) and child is not above.test:
            found.append(Condition(above.test, child is above.body))
    return found


def early_exits(node: cst.CSTNode, within: cst.CSTNode | None = None) -> list[Condition]:
    """The tests of earlier `if ...: return` (or `continue`, `raise`) that the node is behind."""
    found = []
    for child, above in lineage(node):
        if above is within:
            break
        if type(above) is cst.IndentedBlock:
            for earlier in above.body:
                if earlier is child:
                    break
                if type(earlier) is cst.If and not earlier.orelse and exit_of(earlier.body):
                    found.append(Condition(earlier.test, False))
    return found


def path_conditions(node: cst.CSTNode, within: cst.CSTNode | None = None) -> list[Condition]:
    """Every test on the way to the node: its `conditions`, then its `early_exits`."""
    return [*conditions(node, within), *early_exits(node, within)]


def exit_of(suite: cst.CSTNode) -> cst.CSTNode | None:
    """The `return`, `raise`, `break` or `continue` that a suite ends with."""
    last = suite
    while type(last) in (cst.IndentedBlock, cst.SimpleStatementLine, cst.SimpleStatementSuite):
        last = last.body[-1]  # type: ignore[attr-defined]
    return last if type(last) in _EXITS else None


def is_generator(function: Function) -> bool:
    """Whether the function yields."""
    return bool(walk_own(function, cst.Yield))


def is_target(node: cst.CSTNode) -> bool:
    """Whether a name, attribute or subscript is assigned to, rather than read."""
    if (place := find_place(node)) is None:
        return False
    above = place.parent
    while type(above) in _UNPACKING:
        node, above = above, place_of(above).parent
    field = _BINDING_FIELDS.get(type(above))
    return field is not None and getattr(above, field) is node


def is_read(node: cst.CSTNode) -> bool:
    """Whether its value is used, as in `x += 1`, rather than only replaced."""
    return not is_target(node) or type(parent(node)) is cst.AugAssign


def assigned_value(target: cst.CSTNode) -> cst.BaseExpression | None:
    """`value` in `target = value`, also pairwise in `a, target = x, value`."""
    above = parent(target)
    if type(above) is cst.AssignTarget:
        above = parent(above)
    if type(above) is cst.Assign or type(above) is cst.AnnAssign or type(above) is cst.NamedExpr:
        return above.value if above.value is not target else None
    if type(above) is cst.Element and isinstance(targets := parent(above), (cst.Tuple, cst.List)):
        values = assigned_value(targets)
        if isinstance(values, (cst.Tuple, cst.List)) and len(values.elements) == len(
            targets.elements
        ):
            pairs = zip(targets.elements, values.elements, strict=True)
            return next(value.value for element, value in pairs if element is above)
    return None


def targets_of(value: cst.CSTNode) -> list[cst.BaseExpression]:
    """What an expression is assigned to, also pairwise."""
    above = parent(value)
    if type(above) is cst.Assign:
        return [each.target for each in above.targets if above.value is value]
    if type(above) is cst.AnnAssign or type(above) is cst.NamedExpr:
        return [above.target] if above.value is value else []
    if type(above) is not cst.Element:
        return []
    return [
        element.value
        for targets in targets_of(place_of(above).parent)
        if isinstance(targets, (cst.Tuple, cst.List))
        for element in targets.elements
        if assigned_value(element.value) is value
    ]
