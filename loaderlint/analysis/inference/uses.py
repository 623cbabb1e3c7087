"""The other places that mention the same variable or attribute as an expression."""

from __future__ import annotations

from collections.abc import Iterator

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference.classes import Classes
from loaderlint.analysis.inference.values import Kind

_RESHAPING = models.member_names(lambda each: each.changes == "shape", Kind.ARRAY, Kind.TENSOR)


class Uses:
    """Finds the other mentions of a variable or attribute, as evidence of its type."""

    def __init__(self, classes: Classes) -> None:
        self._classes = classes

    def is_reshaped_in_place(self, array: cst.CSTNode) -> bool:
        """Whether it, or what it is taken from, is the object of `resize_`, `t_` or the like."""
        return any(
            syntax.last_name(above) in _RESHAPING
            or (syntax.last_name(above) in ("shape", "dtype", "data") and syntax.is_target(above))
            for use in self.behind(array)
            if type(above := syntax.parent(use)) is cst.Attribute
        )

    def origins(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The expression, and those that it is another name for, or an item of."""
        found = [node]
        for each in found:
            behind = each.value if type(each) is cst.Subscript else bindings.origin_of(each)
            if behind and behind not in found:
                found.append(behind)
        return found

    def behind(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        """The uses of each of its `origins`."""
        for each in self.origins(node):
            yield from bindings.occurrences(each) if type(each) is cst.Name else self.of(each)

    def of(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The other reads of the same variable or `self` attribute."""
        if type(node) is cst.Name and syntax.enclosing_function(node):
            targets = bindings.reaching(node)
            if targets and syntax.enclosing_function(targets[0]):
                return [n for n in bindings.occurrences(node) if bindings.reaching(n) == targets]
        cls = syntax.enclosing_class(node)
        if cls and (name := self._classes.self_attribute(node)):
            return list(self._classes.accesses(cls, name))
        return []
