"""Finds the code that cannot see the top of its file, and gives it its own imports and helpers.

That is a marimo cell, a Jupyter cell with a namespace of its own, or a function whose source alone
is sent elsewhere to run.
"""

import re
from collections.abc import Sequence
from textwrap import indent
from typing import NamedTuple

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.engine.layout import Layout
from loaderlint.engine.preamble import import_statement, is_same_code, merged
from loaderlint.source.blocks import Block
from loaderlint.source.edits import Edit, Span
from loaderlint.source.imports import Import
from loaderlint.source.magics import has_own_namespace
from loaderlint.source.module import Module
from loaderlint.source.tree import place_of

# These run the function where it stands, as often as it is called.
_PLAIN_DECORATORS = re.compile(r"(?:torch|functools|contextlib|pytest)\.|(?:lru_)?cache$|no_grad$")
_MARIMO_DEFINITIONS = ("function", "class_definition")


class Enclosure(NamedTuple):
    """A body of code that needs imports and helpers of its own."""

    statements: tuple[Span, ...]
    """Those of its body. New code goes between them."""
    function: cst.FunctionDef | None = None
    is_appended_to: bool = False
    """It is marimo's setup cell, and the code that needs it stands further down."""
    header: str = ""
    """What has to be written first, if it does not exist yet."""


def enclosure_of(module: Module, node: cst.CSTNode) -> Enclosure | None:
    """The enclosure around the node; None if the node sees the top of its file."""
    document = module.document
    cell = document.segment_at(syntax.span(node).start)
    if document.is_notebook and has_own_namespace(cell.raw):
        blocks = (block for block in module.blocks if cell.start <= block.start < cell.end)
        return Enclosure(tuple(Span(block.start, block.end) for block in blocks))
    lineage = [node, *syntax.ancestors(node)][:-1]
    if module.marimo_app and (found := _marimo_enclosure(module, lineage[-1])):
        return found
    functions = (each for each in lineage if type(each) is cst.FunctionDef)
    remote = next((each for each in functions if _runs_elsewhere(module, each)), None)
    return Enclosure(_spans(remote.body), remote) if remote else None


def can_see(module: Module, node: cst.CSTNode, definition: cst.CSTNode) -> bool:
    """Whether the code at `node` can use a function or class that stands higher up in the file."""
    start, end = syntax.span(definition)
    if end > syntax.span(node).start:
        return False
    if any(block.start < start < block.end for block in _setup_cells(module)):
        return True
    holder = syntax.enclosing_function(definition)
    is_around = holder is None or syntax.contains(holder, node)
    return is_around and enclosure_of(module, definition) == enclosure_of(module, node)


def _marimo_enclosure(module: Module, top: cst.CSTNode) -> Enclosure | None:
    app = module.marimo_app
    setups = _setup_cells(module)
    if type(top) is cst.With and place_of(top).tree.block in setups:
        return Enclosure(_spans(top.body))
    if not isinstance(top, (cst.FunctionDef, cst.ClassDef)):
        return None
    kinds = syntax.decorators(top)
    if "cell" in kinds and type(top) is cst.FunctionDef:
        return Enclosure(_spans(top.body), top)
    if not any(kind in _MARIMO_DEFINITIONS for kind in kinds):
        return None
    # Such a definition sees only the setup cell and its like.
    for setup in (each for block in setups for each in module.parse(block).statements):
        if type(setup) is cst.With:
            return Enclosure(_spans(setup.body), is_appended_to=True)
    made = module.definitions[app][0]
    return Enclosure((Span(made.start, made.end),), None, True, f"with {app}.setup:")


def _setup_cells(module: Module) -> list[Block]:
    """A marimo notebook's `with app.setup:` blocks."""
    header = rf"with +{module.marimo_app}\.setup\b"
    return [block for block in module.plain_statements if re.match(header, block.text)]


def _runs_elsewhere(module: Module, function: cst.FunctionDef) -> bool:
    """Whether the function imports torch for itself, and something else decides where it runs.

    That is how Kubeflow's components and Airflow's or Modal's tasks are written.
    """
    start, end = syntax.span(function)
    own = (each for same in module.imports.values() for each in same if start < each.start < end)
    if not any(each.module.partition(".")[0] == "torch" for each in own):
        return False
    if syntax.owner_class(function):
        return False
    marks = (getattr(each.decorator, "func", each.decorator) for each in function.decorators)
    if any(not _PLAIN_DECORATORS.match(syntax.dotted(mark)) for mark in marks):
        return True
    uses = [syntax.parent(each) for each in bindings.occurrences(function.name)]
    return cst.Arg in map(type, uses) and cst.Call not in map(type, uses)


def _spans(body: cst.BaseSuite) -> tuple[Span, ...]:
    """The spans of a body's statements, less a docstring, which has to stay first."""
    has_docstring = re.match(r"\w?[\"']", syntax.text(body.body[0])) and len(body.body) > 1
    return tuple(map(syntax.span, body.body[1:] if has_docstring else body.body))


class EnclosedPreamble:
    """The `Preamble` of an enclosure. Everything goes above the first statement to need it."""

    def __init__(self, module: Module, layout: Layout, enclosure: Enclosure) -> None:
        self._module = module
        self._layout = layout
        self._enclosure = enclosure
        self._document = module.document
        self._new_imports: dict[str, tuple[str, str]] = {}
        self._helpers: dict[str, tuple[str, str]] = {}
        self._first_use = len(module.document.text)

    def library(self, dotted: str, used_at: cst.CSTNode, alias: str) -> str:
        self._note_use(used_at)
        spellings = [
            each.name + dotted[len(target) :]
            for same in self._module.imports.values()
            for each in same
            if f"{dotted}.".startswith(f"{(target := models.canonical(each.target))}.")
            and self._is_in_reach(each, used_at)
        ]
        if spellings:
            return min(spellings, key=len)
        if dotted not in self._new_imports:
            name = self._layout.fresh_name(alias or dotted.rpartition(".")[2])
            self._new_imports[dotted] = name, import_statement(dotted, name)
        return self._new_imports[dotted][0]

    def helper(self, name: str, code: str, used_at: cst.CSTNode) -> str:
        self._note_use(used_at)
        # marimo hides a name with a leading underscore from other cells.
        stem = name.lstrip("_") if self._module.marimo_app else name
        for start, end in self._earlier():
            written = self._document.text[start:end]
            if found := re.search(rf"\b(?:def|class) +({stem}(?:_\d+)?)\b", written):
                if is_same_code(written, re.sub(rf"\b{name}\b", found[1], code)):
                    return found[1]
        if code not in self._helpers:
            chosen = self._layout.fresh_name(stem)
            self._helpers[code] = chosen, re.sub(rf"\b{name}\b", chosen, code).strip("\n")
        return self._helpers[code][0]

    def edits(self) -> list[Edit]:
        imports = "\n".join(merged(statement for _, statement in self._new_imports.values()))
        code = "\n\n".join(filter(None, (imports, *(text for _, text in self._helpers.values()))))
        if not code:
            return []
        document, (statements, _, is_appended_to, header) = self._document, self._enclosure
        start, end = statements[-1] if is_appended_to else statements[len(self._earlier())]
        line = document.text[document.line_start(start) : document.line_end(start)]
        if header:
            code = f"{header}\n{indent(code, '    ')}"
        code = self._layout.fitted(code, line[: len(line) - len(line.lstrip())])
        if is_appended_to:
            return [Edit(at := document.line_end(end), at, f"\n\n{code}")]
        at = self._layout.above_comments(document.line_start(start))
        return [Edit(at, at, f"{code}\n\n")]

    def _note_use(self, node: cst.CSTNode) -> None:
        start = syntax.span(node).start
        if node is self._enclosure.function:
            # Anywhere in it, so after no more than its opening imports.
            starts = (each.start for each in self._enclosure.statements)
            masked = self._document.masked
            start = next(
                (s for s in starts if not masked.startswith(("import ", "from "), s)), start
            )
        self._first_use = min(self._first_use, start)

    def _earlier(self) -> Sequence[Span]:
        """The enclosure's statements above the first use."""
        return [each for each in self._enclosure.statements if each.end <= self._first_use]

    def _is_in_reach(self, statement: Import, used_at: cst.CSTNode) -> bool:
        function, name = self._enclosure.function, statement.name
        if len({models.canonical(each.target) for each in self._module.imports[name]}) > 1:
            return False
        scopes = (s for s in (used_at, *syntax.ancestors(used_at)) if type(s) in syntax.FUNCTIONS)
        bound = [each for scope in scopes for each in bindings.bindings_in(scope, name)]
        if self._module.marimo_app and function:
            # A cell's parameters are the names that it takes from other cells.
            if bound and bound == [p.name for p in syntax.parameters(function) if p.name in bound]:
                return True
        line_start = self._document.line_start
        is_own = any(line_start(each.start) == statement.start for each in self._earlier())
        is_in_setup = any(
            block.start < statement.start < block.end <= self._first_use
            for block in _setup_cells(self._module)
        )
        return not bound and (is_own or is_in_setup)
