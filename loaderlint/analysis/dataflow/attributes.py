"""Every use of a class's attribute: in the class, in its family, and from outside."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator

import libcst as cst

from loaderlint.analysis import naming, syntax
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind
from loaderlint.source.module import Module

_SETTINGS = naming.words_in("args opt opts options cfg conf config hparams flags")
_DATASETS = re.compile(r"\w*sets?|ds|dset|subset|split|train|val|valid|test")
_MEMBERS_OF_TENSORS = ("data", "values", "x", "y")


class Attributes:
    """Finds where an attribute is read and assigned."""

    def __init__(self, values: Inference, chains: CallChains) -> None:
        self._values = values
        self._classes = values.classes
        self._chains = chains

    def of(self, cls: cst.ClassDef, name: str, *, surely: bool = False) -> list[cst.CSTNode]:
        """Each `x.name` and `getattr(x, "name")` in which `x` may be an instance of the class.

        With `surely`, only where inference shows that it is.
        """
        classes = self._classes
        modules: Iterable[Module] = self._values.project.dependents(syntax.module_of(cls), name)
        bases = [cls]
        if not surely:
            # What a base class does with the attribute, it does for all its heirs.
            bases += (each for each in classes.lineage(cls)[1:] if classes.accesses(each, name))
            modules = self._chains.programs_with(cls)
        family = [each for base in bases for each in (base, *classes.subclasses(base))]
        found: list[cst.CSTNode] = [use for each in family for use in classes.accesses(each, name)]
        for module in modules:
            for use, on in self._uses_in(module, name) if module.holds(name) else ():
                if any(each.owner in family for each in self._values.of(on)) or (
                    not surely and self._may_be_one(on, cls, name)
                ):
                    found.append(use)
        return list(dict.fromkeys(found))

    def in_function(self, function: cst.CSTNode, name: str) -> list[cst.Attribute]:
        """Each `self.name` in one function."""
        uses = syntax.attributes_named(function, name)
        return [e for e in uses if self._classes.is_self(e.value) and syntax.contains(function, e)]

    def may_be_set_unseen(self, cls: cst.ClassDef, name: str) -> bool:
        """Whether code may assign it where `of` does not show that, as `setattr` does."""
        is_set = self._values.escapes.is_set_elsewhere
        if name not in _MEMBERS_OF_TENSORS:
            return is_set(cls, name)
        # That search takes `parameter.data = ...` for an assignment, so it gets another name.
        setter = re.compile(rf"""setattr\w*\(.*['"]{name}['"]""")
        texts = (each.document.text for each in self._chains.programs_with(cls))
        return is_set(cls, "any name") or any(map(setter.search, texts))

    def _uses_in(self, module: Module, name: str) -> list[tuple[cst.CSTNode, cst.CSTNode]]:
        key = ("attribute uses", module, name)
        return self._values.project.remember(key, lambda: list(_uses(module, name)))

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
    spelled = re.compile(rf"(?<!\bself)\.{name}\b")
    reflective = re.compile(rf"""(?:attr\(.*|[_)]\[)['"]{name}['"]""")
    blocks = (block for block in module.parts_with(name) if spelled.search(block.text))
    for tree in map(module.parse, blocks):
        yield from ((each, each.value) for each in tree.attributes.get(name, ()))
    for word in (
        ("getattr", "hasattr", "vars", "__dict__")
        if reflective.search(module.document.text)
        else ()
    ):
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
