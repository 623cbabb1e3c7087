"""Parsed blocks, and where each node stands in its block.

LibCST's nodes have no parent. Each is given a `place`, so that a node alone is enough to ask about
it, until `Module.release`. A module's root has none, and nor has the name in `x.name` or `name=x`.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, wraps
from operator import attrgetter
from typing import Any, TypeVar

import libcst as cst

from loaderlint.source.blocks import Block
from loaderlint.source.edits import Span
from loaderlint.source.errors import UnreadableError
from loaderlint.source.module import Module
from loaderlint.source.parsing import ParsedBlock, parse_block

_LAYOUT_FIELDS = frozenset(
    {
        *("lpar", "rpar", "lbracket", "rbracket", "lbrace", "rbrace", "comma", "semicolon", "dot"),
        *("equal", "colon", "first_colon", "second_colon", "operator", "star", "asynchronous"),
        *("header", "footer", "indent", "leading_lines", "lines_after_decorators", "posonly_ind"),
        *(
            "trailing_whitespace",
            "type_parameters",
            "attr",
            "keyword",
            "conversion",
            "start",
            "end",
        ),
    }
)
_LEAVES = (
    *(cst.Name, cst.SimpleString, cst.Integer, cst.Float, cst.Imaginary, cst.FormattedStringText),
    *(cst.Import, cst.ImportFrom, cst.Global, cst.Nonlocal),
)


_ABSENT = cst.MaybeSentinel.DEFAULT
_WRAPPERS = frozenset({cst.Arg, cst.Element, cst.Index, cst.Expr})
_SEQUENCES = frozenset({cst.SimpleStatementLine, cst.IndentedBlock})
_DEFINITIONS = frozenset({cst.FunctionDef, cst.Lambda, cst.ClassDef})


class Place:
    __slots__ = ("first", "function", "last", "parent", "scope", "tree")

    parent: cst.CSTNode
    tree: "Tree"
    first: int
    last: int
    """The node and all below it are `tree.nodes[first:last]`."""
    function: cst.FunctionDef | cst.Lambda | None
    scope: cst.CSTNode


N = TypeVar("N", bound=cst.CSTNode)
T = TypeVar("T")

place_of: Callable[[cst.CSTNode], Place] = attrgetter("place")
MODULES: dict[cst.CSTNode, Module] = {}


class _ChildFields(dict[type[cst.CSTNode], tuple[str, ...]]):
    def __missing__(self, node_type: type[cst.CSTNode]) -> tuple[str, ...]:
        names = () if issubclass(node_type, _LEAVES) else dataclasses.fields(node_type)
        self[node_type] = tuple(
            each.name
            for each in names
            if each.name not in _LAYOUT_FIELDS and "whitespace" not in each.name
        )
        return self[node_type]


CHILD_FIELDS = _ChildFields()


class Tree:
    """One block. If it cannot be parsed it has no nodes, and `problem` says why."""

    def __init__(self, module: Module, block: Block) -> None:
        self.module = module
        self.block = block
        self.nodes: list[cst.CSTNode] = []
        self.indices_by_type: dict[type[cst.CSTNode], list[int]] = defaultdict(list)
        self.names: dict[str, list[cst.Name]] = defaultdict(list)
        self.attributes: dict[str, list[cst.Attribute]] = defaultdict(list)
        self.bindings: dict[tuple[cst.CSTNode, str], list[cst.Name]] = {}
        self.defining_scopes: dict[tuple[cst.CSTNode, str], cst.CSTNode] = {}
        self.answers: dict[object, dict[cst.CSTNode, Any]] = defaultdict(dict)
        self.last_function = -1
        """The index in `nodes` of the last `def` or lambda."""
        self.problem: UnreadableError | None = None
        self.statements: Sequence[cst.CSTNode] = ()
        # Taken out, since a node can stand in only one place at a time.
        spare = alike.pop() if module.spare and (alike := module.spare.get(self.text)) else None
        try:
            self._parsed: ParsedBlock = (
                spare._parsed if spare else parse_block(module.document, block)
            )
            self.statements = self._parsed.statements
        except UnreadableError as error:
            self.problem = UnreadableError(str(error), error.offset)
        header = module.parse(block.owner).statements if block.owner else ()
        parent = header[0] if header else root_of(module)
        for statement in self.statements:
            self._add(statement, len(self.nodes), parent, None, parent)

    @property
    def text(self) -> str:
        block = self.block
        return self.module.document.code[block.start : block.body_start or block.end]

    @cached_property
    def comprehension_variables(self) -> set[str]:
        targets = (place_of(clause.target) for clause in self.all(cst.CompFor))
        parts = (node for target in targets for node in self.nodes[target.first : target.last])
        return {node.value for node in parts if type(node) is cst.Name}

    def all(self, kind: type[N]) -> list[N]:
        return [self.nodes[at] for at in self.indices_by_type.get(kind, ())]  # type: ignore[misc]

    def span(self, node: cst.CSTNode) -> Span:
        start, end = self._parsed.positions.of(node, self._ancestors(node))
        return Span(self.block.start + start, self.block.start + end)

    def _ancestors(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        while (place := getattr(node, "place", None)) and place.tree is self:
            yield node
            node = place.parent

    def _add(
        self,
        node: Any,
        at: int,
        parent: cst.CSTNode,
        function: cst.FunctionDef | cst.Lambda | None,
        scope: cst.CSTNode,
    ) -> int:
        """`at` is the node's index. The result is that of whatever follows it."""
        kind = type(node)
        place = node.place = Place()
        place.parent = parent
        place.tree = self
        place.function = function
        place.scope = scope
        place.first = at
        self.indices_by_type[kind].append(at)
        self.nodes.append(node)
        at += 1
        # The commonest kinds come first, and are spared the general way.
        if kind is cst.Name:
            self.names[node.value].append(node)
        elif kind in _WRAPPERS:
            at = self._add(node.value, at, node, function, scope)
        elif kind is cst.Attribute:
            self.attributes[node.attr.value].append(node)
            at = self._add(node.value, at, node, function, scope)
        elif kind is cst.Call:
            at = self._add(node.func, at, node, function, scope)
            for each in node.args:
                at = self._add(each, at, node, function, scope)
        elif kind in _SEQUENCES:
            for each in node.body:
                at = self._add(each, at, node, function, scope)
        elif kind is cst.Assign:
            for each in node.targets:
                at = self._add(each, at, node, function, scope)
            at = self._add(node.value, at, node, function, scope)
        elif kind is cst.AssignTarget:
            at = self._add(node.target, at, node, function, scope)
        elif kind is cst.SubscriptElement:
            at = self._add(node.slice, at, node, function, scope)
        elif kind is cst.Subscript:
            at = self._add(node.value, at, node, function, scope)
            for each in node.slice:
                at = self._add(each, at, node, function, scope)
        elif kind is cst.BinaryOperation:
            at = self._add(node.left, at, node, function, scope)
            at = self._add(node.right, at, node, function, scope)
        elif fields := CHILD_FIELDS[kind]:
            is_definition = kind in _DEFINITIONS
            if is_definition and kind is not cst.ClassDef:
                function, self.last_function = node, place.first
            for field in fields:
                child = getattr(node, field)
                if type(child) is list or type(child) is tuple:
                    for each in child:
                        at = self._add(each, at, node, function, scope)
                elif child is not None and child is not _ABSENT:
                    # Names, decorators, bases and defaults belong to the scope around.
                    is_inside = is_definition and field == "body"
                    at = self._add(child, at, node, function, node if is_inside else scope)
            if is_definition and kind is not cst.ClassDef:
                _declare_parameters(node)
        place.last = at
        return at


def _declare_parameters(function: cst.FunctionDef | cst.Lambda) -> None:
    listed = function.params
    stars = (each for each in (listed.star_arg, listed.star_kwarg) if type(each) is cst.Param)
    place_of(listed).scope = function
    for param in (*listed.posonly_params, *listed.params, *listed.kwonly_params, *stars):
        place_of(param).scope = place_of(param.name).scope = function


def once_per_node(question: Callable[[N], T]) -> Callable[[N], T]:
    """Keep the answers to a question about one file for as long as the node's tree lives."""

    @wraps(question)
    def ask(node: N) -> T:
        place: Place | None = getattr(node, "place", None)
        if place is None:
            return question(node)
        answers: dict[cst.CSTNode, T] = place.tree.answers[question]
        if node not in answers:
            answers[node] = question(node)
        return answers[node]

    return ask


def root_of(module: Module) -> cst.Module:
    if module.root is None:
        module.root = cst.Module(body=[])
        # Every climb ends here, and a missing attribute is slow to read.
        module.root.place = None  # type: ignore[attr-defined]
        MODULES[module.root] = module
    return module.root


def is_placed(node: cst.CSTNode) -> bool:
    return getattr(node, "place", None) is not None


def module_of(node: cst.CSTNode) -> Module:
    place: Place | None = getattr(node, "place", None)
    return place.tree.module if place else MODULES[node]


def forget(module: Module) -> None:
    for tree in module.trees.values():
        for node in tree.nodes:
            node.place = None  # type: ignore[attr-defined]
    if module.root is not None:
        del MODULES[module.root]
