"""Every use of a class's attribute: in the class, in its family, and from outside."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from itertools import islice

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.files import naming
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind
from loaderlint.analysis.pipeline.datasets import Datasets
from loaderlint.analysis.syntax import module_of
from loaderlint.source.module import Module

_MOST_FILES = 300
_MOST_SEARCHED = 20
_SETTINGS = naming.words_in("args opt opts options cfg conf config hparams flags")
_DATASETS = re.compile(r"\w*sets?|ds|dset|subset|split|train|val|valid|test")
_MEMBERS_OF_TENSORS = ("data", "values", "x", "y")


class AttributeUses:
    def __init__(self, values: Inference, datasets: Datasets, chains: CallChains) -> None:
        self._values = values
        self._project = values.project
        self._classes = values.classes
        self._datasets = datasets
        self._chains = chains
        self._programs: dict[cst.CSTNode, list[Module]] = {}
        self._subscripts: dict[cst.ClassDef, list[cst.Subscript]] = {}

    def of(self, cls: cst.ClassDef, name: str) -> list[cst.CSTNode]:
        """Each `x.name` and `getattr(x, "name")` in which `x` may be an instance of the class."""
        classes = self._classes
        # What a base class does with the attribute, it does for all its heirs.
        bases = [cls, *(each for each in classes.lineage(cls)[1:] if classes.accesses(each, name))]
        family = [each for base in bases for each in (base, *classes.subclasses(base))]
        found: list[cst.CSTNode] = [use for each in family for use in classes.accesses(each, name)]
        spelled = re.compile(rf"""(?<!\bself)\.{name}\b|(?:attr\(.*|[_)]\[)['"]{name}['"]""")
        for module in self.programs_with(cls):
            if module.holds(name) and spelled.search(module.document.text):
                found += (e for e, on in _uses(module, name) if self._may_be_one(on, cls, name))
        return list(dict.fromkeys(found))

    def may_be_set_unseen(self, cls: cst.ClassDef, name: str) -> bool:
        """Whether code may assign it where `of` does not show that, as `setattr` does."""
        is_set = self._values.escapes.is_set_elsewhere
        if name not in _MEMBERS_OF_TENSORS:
            return is_set(cls, name)
        # That search takes `parameter.data = ...` for an assignment, so it gets another name.
        setter = re.compile(rf"""setattr\w*\(.*['"]{name}['"]""")
        texts = (each.document.text for each in self.programs_with(cls))
        return is_set(cls, "any name") or any(map(setter.search, texts))

    def near(self, cls: cst.ClassDef, kind: type[syntax.N]) -> Iterator[syntax.N]:
        """The nodes of a type in the class's file, and in those that mention it."""
        places = (cls, *self._chains.mentions(cls))
        for module in islice(dict.fromkeys(map(module_of, places)), _MOST_SEARCHED):
            for block in (part for each in module.statements for part in each.parts):
                yield from module.parse(block).all(kind)

    def subscripts_of(self, cls: cst.ClassDef) -> list[cst.Subscript]:
        """Where an instance, or a `Subset` of one, is indexed by other than a literal."""
        if cls not in self._subscripts:
            self._subscripts[cls] = self._find_subscripts(cls)
        return self._subscripts[cls]

    def programs_with(self, node: cst.CSTNode) -> list[Module]:
        """The files that may run in one process with this node's, nearest first."""
        if node not in self._programs:
            self._programs[node] = self._find_programs(node)
        return self._programs[node]

    def _find_subscripts(self, cls: cst.ClassDef) -> list[cst.Subscript]:
        return [
            each
            for each in self.near(cls, cst.Subscript)
            if len(each.slice) == 1
            and type(syntax.single_index(each)) not in (cst.Integer, cst.SimpleString)
            for whole in self._datasets.unwrapped(self._values.of(each.value))
            if whole.instance_of and cls in self._classes.lineage(whole.instance_of)
        ]

    def _find_programs(self, node: cst.CSTNode) -> list[Module]:
        project, escapes = self._project, self._values.escapes
        index, own = project.index, module_of(node)
        made_by = self._classes.method(node, "__init__") if type(node) is cst.ClassDef else None
        paths = dict.fromkeys(index.dependents(own.path)[:_MOST_FILES])
        if made_by and len(index.entries) < _MOST_FILES and escapes.has_unseen_callers(made_by):
            paths.update(
                dict.fromkeys(p for p, e in index.entries.items() if "import" in e.imports)
            )
        pending = deque(paths)
        while pending and len(paths) < _MOST_FILES:
            new = sorted(index.imported_by(pending.popleft()) - paths.keys())
            paths.update(dict.fromkeys(new))
            pending += new
        others = (project.module(p) for p in paths if p != own.path and p in index.entries)
        return [own, *filter(None, others)]

    def _may_be_one(self, node: cst.CSTNode, cls: cst.ClassDef, name: str) -> bool:
        classes = self._classes
        found = self._values.of(node)
        owners = (each.owner for each in found if isinstance(each.owner, cst.ClassDef))
        if any(each in classes.lineage(cls) or cls in classes.lineage(each) for each in owners):
            return True
        words = naming.words_in(syntax.last_name(node))
        if not found.may_be(Kind.UNKNOWN) or words & _SETTINGS:
            return False
        # Nearly every `x.data` is a tensor's.
        return name not in _MEMBERS_OF_TENSORS or naming.mention(words, _DATASETS)


def _uses(module: Module, name: str) -> Iterator[tuple[cst.CSTNode, cst.CSTNode]]:
    """Each use of such an attribute, with the object that has it."""
    for tree in map(module.parse, module.parts_with(name)):
        yield from ((each, each.value) for each in tree.attributes.get(name, ()))
    for word in ("getattr", "hasattr", "vars", "__dict__"):
        for tree in map(module.parse, module.parts_with(word)):
            for node in (*tree.names.get(word, ()), *tree.attributes.get(word, ())):
                use = (
                    syntax.parent(syntax.parent(node) or node)
                    if word == "vars"
                    else syntax.parent(node)
                )
                match use:
                    case cst.Call(args=[cst.Arg(owner), cst.Arg(key), *_]) | cst.Subscript(
                        cst.Call(args=[cst.Arg(owner)]) | cst.Attribute(owner),
                        [cst.SubscriptElement(cst.Index(key))],
                    ) if type(key) is cst.SimpleString and key.raw_value == name:
                        yield use, owner
