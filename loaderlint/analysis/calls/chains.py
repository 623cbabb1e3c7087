"""The chains of calls that lead to a node: who mentions what, and what may run after what."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind
from loaderlint.analysis.syntax import module_of
from loaderlint.project.import_graph import reachable
from loaderlint.source.module import Module
from loaderlint.source.tree import place_of

Chain = tuple[cst.CSTNode, ...]
"""Outermost first. A link that is no call hands a function over, to be run at any later time."""

_MOST_STEPS = 400
_MOST_FILES = 300
_MOST_SEARCHED = 20
_DEEPEST_CALLER = 3
_MOST_STACKS = 12
_CONSTRUCTORS = ("__init__", "__post_init__")


class CallChains:
    """Unlike `Calls`, it takes in every call that may be meant, and functions handed over."""

    def __init__(self, values: Inference) -> None:
        self._values = values
        self._project = values.project
        self._classes = values.classes
        self._known: dict[cst.CSTNode, list[cst.CSTNode]] = {}
        self._programs: dict[cst.CSTNode, list[Module]] = {}

    def may_follow(
        self, later: cst.CSTNode, earlier: cst.CSTNode, since: cst.CSTNode | None = None
    ) -> bool:
        """Whether `later` may run once `earlier` has. A class stands for its constructions.

        With `since`, an assignment, only until that runs again.
        """
        scope = syntax.scope_of(since) if since else None
        starts = self.mentions(earlier) if type(earlier) is cst.ClassDef else []
        lates, earlies = self._chains([later], scope), self._chains(starts or [earlier], scope)
        if lates is None or earlies is None:
            return True
        return any(self._follows(late, early, since) for late in lates for early in earlies)

    def stacks(self, node: cst.CSTNode, calls: tuple[cst.Call, ...] = ()) -> list[Chain]:
        """A few call stacks that surely reach the node, each ending in these calls."""
        stacks: list[Chain] = [(*calls, node)]
        for _ in range(_DEEPEST_CALLER):
            stacks = [each for stack in stacks for each in self._with_callers(stack)][:_MOST_STACKS]
        return stacks

    def on_stacks(self, node: cst.CSTNode, calls: tuple[cst.Call, ...] = ()) -> list[cst.CSTNode]:
        """The node and every call in its `stacks`, nearest first."""
        return [each for stack in self.stacks(node, calls) for each in reversed(stack)]

    def mentions(self, definition: cst.CSTNode) -> list[cst.CSTNode]:
        """The calls of a function or class, and the places that hand it over."""
        if definition not in self._known:
            self._known[definition] = list(dict.fromkeys(self._mentions(definition)))
        return self._known[definition]

    def nodes_near(self, cls: cst.ClassDef, kind: type[syntax.N]) -> Iterator[syntax.N]:
        """The nodes of a type in the class's file, and in those that mention it."""
        places = (cls, *self.mentions(cls))
        for module in islice(dict.fromkeys(map(module_of, places)), _MOST_SEARCHED):
            for block in (part for each in module.statements for part in each.parts):
                yield from module.parse(block).all(kind)

    def programs_with(self, node: cst.CSTNode) -> list[Module]:
        """The files that may run in one process with this node's, nearest first."""
        if node not in self._programs:
            self._programs[node] = self._find_programs(node)
        return self._programs[node]

    def files_run_with(self, module: Module) -> Iterator[str]:
        """The paths of the files that import this one, and of all that those import."""
        index = self._project.index
        importers = index.dependents(module.path)
        return reachable(importers, lambda path: sorted(index.imported_by(path)))

    def _with_callers(self, stack: Chain) -> list[Chain]:
        function = syntax.enclosing_function(stack[0])
        sites = self._values.calls.callers(function) if function else []
        return [(site.call, *stack) for site in sites if site.call not in stack] or [stack]

    def _find_programs(self, node: cst.CSTNode) -> list[Module]:
        project, escapes = self._project, self._values.escapes
        index, own = project.index, module_of(node)
        made_by = self._classes.method(node, "__init__") if type(node) is cst.ClassDef else None
        paths = dict.fromkeys(index.dependents(own.path)[:_MOST_FILES])
        is_small = not index.has_more_files_than(_MOST_FILES - 1)
        if made_by and is_small and escapes.has_unseen_callers(made_by):
            paths.update(dict.fromkeys(index.importing("import")))
        pending = deque(paths)
        while pending and len(paths) < _MOST_FILES:
            new = sorted(index.imported_by(pending.popleft()) - paths.keys())
            paths.update(dict.fromkeys(new))
            pending += new
        others = (project.module(p) for p in paths if p != own.path)
        return [own, *filter(None, others)]

    def _chains(self, nodes: list[cst.CSTNode], scope: cst.CSTNode | None) -> list[Chain] | None:
        """None if they are too many, as with recursion."""
        found: list[Chain] = []
        pending: list[Chain] = [(node,) for node in nodes]
        for _ in range(_MOST_STEPS):
            if not pending:
                return found
            chain = pending.pop()
            function = syntax.enclosing_function(chain[0])
            links = self.mentions(function) if function and function is not scope else []
            pending += ((link, *chain) for link in links)
            found += [] if links else [chain]
        return None

    def _mentions(self, definition: cst.CSTNode) -> Iterator[cst.CSTNode]:
        if type(definition) is cst.ClassDef:
            for each in (definition, *self._classes.subclasses(definition)):
                yield from map(_call_or_self, self._references(each))
        elif type(definition) is not cst.FunctionDef:
            yield definition
        elif (cls := syntax.owner_class(definition)) and definition.name.value in _CONSTRUCTORS:
            yield from self.mentions(cls)
        else:
            found = list(self._references(definition))
            yield from found if syntax.is_generator(definition) else map(_call_or_self, found)
            if cls and (not found or definition.name.value in ("forward", "__getitem__")):
                # A hook or an operator: whoever has an instance may run it.
                yield from (getattr(each, "func", each) for each in self.mentions(cls))

    def _references(self, definition: cst.FunctionDef | cst.ClassDef) -> Iterator[cst.CSTNode]:
        name, is_method = definition.name.value, bool(syntax.owner_class(definition))
        nodes: list[cst.CSTNode] = []
        if syntax.enclosing_function(definition) and not is_method:
            nodes += place_of(definition).tree.names.get(name, ())
        else:
            # Many files define a method such as `__getitem__`, and few name it after a dot.
            word = f".{name}" if is_method else name
            for module in self._project.dependents(module_of(definition), word):
                for spelled in (name, *module.aliases_of(name)):
                    for tree in map(module.parse, module.parts_with(spelled)):
                        nodes += tree.attributes.get(spelled, ())
                        nodes += () if is_method else tree.names.get(spelled, ())
        for node in nodes:
            if not syntax.is_target(node) and not _is_inspected(node):
                found = self._values.of(node)
                is_unknown = any((v.source or v).kind is Kind.UNKNOWN for v in found)
                is_it = any(each.owner is definition and not each.instance_of for each in found)
                if is_it or (is_method and is_unknown):
                    yield node

    def _follows(self, late: Chain, early: Chain, since: cst.CSTNode | None) -> bool:
        root, other = syntax.enclosing_function(late[0]), syntax.enclosing_function(early[0])
        is_deferred = any(type(link) is not cst.Call for link in late[:-1])
        if root is not other:
            if root is None:
                return is_deferred and module_of(late[0]) is module_of(early[0])
            is_method = syntax.owner_class(root) and syntax.function_name(root) not in _CONSTRUCTORS
            return bool(is_method or is_deferred or syntax.decorators(root))
        if module_of(late[0]) is not module_of(early[0]):
            importers = self._project.index.dependents(module_of(early[0]).path)
            return module_of(late[0]).path in importers
        # A function that nothing in sight calls may be called again.
        if root and since is None and syntax.function_name(root) != "main":
            return True
        for depth, (one, another) in enumerate(zip(late, early, strict=False)):
            if syntax.enclosing_function(one) is not syntax.enclosing_function(another):
                return True
            loops = {*syntax.enclosing_loops(one)} & {*syntax.enclosing_loops(another)}
            if any(since is None or not syntax.contains(loop, since) for loop in loops):
                return True
            if one is not another:
                is_deferred = any(type(link) is not cst.Call for link in late[depth:-1])
                return is_deferred or _stands_after(one, another)
            if type(one) is not cst.Call and late[depth + 1 :]:
                return True
        return False


def _stands_after(one: cst.CSTNode, another: cst.CSTNode) -> bool:
    opposite = {syntax.Condition(test, not holds) for test, holds in syntax.conditions(another)}
    if opposite.intersection(syntax.conditions(one)) or syntax.contains(another, one):
        return False
    return syntax.order_after(one) >= syntax.order_after(another)


def _call_or_self(node: cst.CSTNode) -> cst.CSTNode:
    call = syntax.parent(node)
    return call if type(call) is cst.Call and call.func is node else node


def _is_inspected(node: cst.CSTNode) -> bool:
    """`Base` in `class A(Base)`, `Base.x`, `super(Base, self)`, `isinstance` or an annotation."""
    above = syntax.parent(node)
    user = syntax.parent(above) if type(above) is cst.Arg else None
    if user and (type(user) is cst.ClassDef or syntax.last_name(user) in ("super", "isinstance")):
        return True
    return type(above) in (cst.Attribute, cst.Annotation)
