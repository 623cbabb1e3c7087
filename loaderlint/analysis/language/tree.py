"""Parsed blocks, and where each node stands in its block.

LibCST nodes have no parent and no room for one. One table holds that for every live tree, so
that a node alone is enough to ask about it; `Module.release` takes a file's nodes out again.
"""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cache, cached_property, wraps
from typing import Any, NamedTuple, TypeVar, cast

import libcst as cst

from loaderlint.analysis.files.module import Module
from loaderlint.source.blocks import Block
from loaderlint.source.edits import Span
from loaderlint.source.errors import UnreadableError
from loaderlint.source.parsing import ParsedBlock, parse_block


def _use_native_identity(cls: type[object]) -> None:
    """LibCST gives every class the same in Python, and every table here is keyed by node."""
    for name in ("__eq__", "__hash__"):
        setattr(cls, name, getattr(object, name))
    for subclass in cls.__subclasses__():
        _use_native_identity(subclass)


_use_native_identity(cst.CSTNode)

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


class Place(NamedTuple):
    parent: cst.CSTNode
    tree: "Tree"
    first: int
    last: int
    """The node and all below it are `tree.nodes[first:last]`."""


N = TypeVar("N", bound=cst.CSTNode)
T = TypeVar("T")

PLACES: dict[cst.CSTNode, Place] = {}
MODULES: dict[cst.CSTNode, Module] = {}


@cache
def _child_fields(node_type: type[cst.CSTNode]) -> tuple[str, ...]:
    if issubclass(node_type, _LEAVES):
        return ()
    names = (field.name for field in dataclasses.fields(node_type))
    return tuple(name for name in names if name not in _LAYOUT_FIELDS and "whitespace" not in name)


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
        self.answers: dict[tuple[object, cst.CSTNode], Any] = {}
        self.problem: UnreadableError | None = None
        self._parsed = ParsedBlock([], "")
        # Taken out, since a node can stand in only one place at a time.
        spare = alike.pop() if (alike := module.spare.get(self.text)) else None
        if spare and "spans" in vars(spare):
            by = block.start - spare.block.start
            self.spans = {node: Span(s + by, e + by) for node, (s, e) in spare.spans.items()}
        try:
            self._parsed = spare._parsed if spare else parse_block(module.document, block)
        except UnreadableError as error:
            self.problem = UnreadableError(str(error), error.offset)
        self.size = len(self._parsed.code)
        header = module.parse(block.owner).statements if block.owner else ()
        for statement in self.statements:
            self._add(statement, header[0] if header else root_of(module))

    @property
    def text(self) -> str:
        block = self.block
        return self.module.document.code[block.start : block.body_start or block.end]

    @property
    def statements(self) -> Sequence[cst.CSTNode]:
        return self._parsed.statements

    @cached_property
    def spans(self) -> dict[cst.CSTNode, Span]:
        from loaderlint.source.positions import spans_of

        return spans_of(self._parsed, self.block.start)

    def _add(self, node: cst.CSTNode, parent: cst.CSTNode) -> None:
        nodes = self.nodes
        first = len(nodes)
        nodes.append(node)
        self.indices_by_type[type(node)].append(first)
        if type(node) is cst.Name:
            self.names[node.value].append(node)
        else:
            if type(node) is cst.Attribute:
                self.attributes[node.attr.value].append(node)
            for field in _child_fields(type(node)):
                child = getattr(node, field)
                if type(child) is tuple or type(child) is list:
                    for each in child:
                        self._add(each, node)
                elif child is not None and hasattr(child, "_codegen"):
                    self._add(child, node)
        PLACES[node] = tuple.__new__(Place, (parent, self, first, len(nodes)))


def once_per_node(question: Callable[[N], T]) -> Callable[[N], T]:
    """Keep the answers to a question about one file for as long as the node's tree lives."""

    @wraps(question)
    def ask(node: N) -> T:
        place = PLACES.get(node)
        if place is None:
            return question(node)
        answers, key = place.tree.answers, (question, node)
        if key not in answers:
            answers[key] = question(node)
        return cast(T, answers[key])

    return ask


def root_of(module: Module) -> cst.Module:
    if module.root is None:
        module.root = cst.Module(body=[])
        MODULES[module.root] = module
    return module.root


def module_of(node: cst.CSTNode) -> Module:
    return MODULES.get(node) or PLACES[node].tree.module


def forget(module: Module) -> None:
    for tree in module.trees.values():
        for node in tree.nodes:
            PLACES.pop(node, None)
    if module.root is not None:
        del MODULES[module.root]
