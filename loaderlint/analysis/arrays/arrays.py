"""What is known of an array or tensor: its library, dtype, rank and sizes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import libcst as cst

from loaderlint.analysis.arrays.aliasing import Aliasing
from loaderlint.analysis.arrays.array_lists import ArrayLists
from loaderlint.analysis.arrays.element_loops import ElementLoops
from loaderlint.analysis.arrays.frame_lookups import FrameLookups
from loaderlint.analysis.arrays.layouts import LIKES, Layout, Layouts
from loaderlint.analysis.arrays.loop_passes import origin_of
from loaderlint.analysis.arrays.numbers import Numbers
from loaderlint.analysis.arrays.sizes import Sizes, measured, shaped
from loaderlint.analysis.language import bindings, syntax
from loaderlint.analysis.language.tree import module_of
from loaderlint.analysis.language.values import Frame, Kind, Value
from loaderlint.source.lazy import regex

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

ARRAYS = (Kind.ARRAY, Kind.TENSOR)
_RESHAPING = frozenset({"resize", "resize_", "squeeze_", "unsqueeze_", "t_", "transpose_", "set_"})
_ADDING = frozenset({"append", "extend", "insert"})
_ARRAY_ATTRIBUTES = frozenset({"shape", "dtype", "ndim", "astype", "reshape"})
_UNBATCHED = regex(r"batch_size\s*=\s*None|(?<!batch_)sampler\s*=\s*[\w.]*BatchSampler")


class Arrays:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self._layouts = Layouts(facts)
        self.aliasing = Aliasing(facts)
        self.numbers = Numbers(facts)
        self.sizes = Sizes(facts)
        self.loops = ElementLoops(facts)
        self.lists = ArrayLists(facts, self._layouts)
        self.lookups = FrameLookups(facts)

    def layout(self, node: cst.CSTNode, frame: Frame | None = None) -> Layout:
        """The library, dtype and rank that all of an expression's known values agree on."""
        layout = self._layouts.of(node, frame)
        if layout.kind is Kind.UNKNOWN and type(origin := origin_of(node)) is cst.Call:
            if syntax.last_name(origin) == "clone":
                layout = Layout(Kind.TENSOR)
            elif syntax.last_name(origin) == "copy" and self.seems_array(node, frame):
                layout = Layout(Kind.ARRAY)
        if layout.rank is None:
            return layout._replace(rank=self._rank_by_use(node))
        return layout

    def seems_array(self, node: cst.CSTNode, frame: Frame | None = None) -> bool:
        """Whether it is an array or tensor, by its values or else by how it is used."""
        found = self._facts.values.of(node, frame).known
        if any(each.kind is not Kind.OBJECT for each in found):
            return found.may_be(*ARRAYS) and not found.may_be(Kind.HDF5)
        if syntax.last_name(origin_of(node) or node) == "clone":
            return True
        return any(map(self._is_array_use, self._uses(node)))

    def has_dimensions(self, node: cst.CSTNode, frame: Frame | None = None) -> bool:
        """Whether something shows that it is an array, and not a single element of one."""
        found = self._facts.values.of(node, frame).of(*ARRAYS)
        if any(map(self._layouts.has_dimensions, found)):
            return True
        return any(shaped(syntax.parent(use) or use) is use for use in self._uses(node))

    def layout_of(self, value: Value) -> Layout:
        return self._layouts.of_value(value)

    def measured(self, node: cst.CSTNode) -> tuple[cst.BaseExpression, int] | None:
        """The array and axis of which this is the length: `(a, 1)` for `a.shape[1]`."""
        return measured(node)

    def length(self, array: cst.CSTNode, axis: int) -> int | None:
        """The length of an axis, where it is proven to be one number."""
        if isinstance(extent := self.sizes.extent(array, axis), int):
            return extent
        layout = self._layouts.of(array, None)
        is_sure = layout.is_proven and not self.is_reshaped_in_place(array)
        return layout.shape[axis] if is_sure and axis < len(layout.shape) else None

    def is_reshaped_in_place(self, array: cst.CSTNode) -> bool:
        """Whether it, or what it is taken from, is the object of `resize_`, `t_` or the like."""
        return any(
            syntax.last_name(above) in _RESHAPING
            or (syntax.last_name(above) in ("shape", "dtype", "data") and syntax.is_target(above))
            for use in self._uses_behind(array)
            if type(above := syntax.parent(use)) is cst.Attribute
        )

    def may_be_given_items(self, sequence: cst.CSTNode) -> bool:
        """Whether a list may get items that inference does not see: by a helper, or an alias."""
        values = self._facts.values
        followed = {
            syntax.receiver(each) if isinstance(each, cst.Call) else each.value
            for whole in values.of(sequence)
            for each in self._facts.containers.additions(whole)
        }
        behind = self._behind(sequence)
        for use in self._uses_behind(sequence):
            while type(above := syntax.parent(use)) is cst.Subscript and not syntax.is_target(
                above
            ):
                use = above
            if use in followed or use in behind or syntax.is_target(use):
                continue
            if not values.of(use).may_be(Kind.LIST):
                continue
            call = syntax.parent(above) if type(above) is cst.Arg else None
            if call and not values.library_name(call):
                return True
            if above and (syntax.is_target(above) or syntax.last_name(above) in _ADDING):
                return True
            if syntax.targets_of(use):
                return True
        return False

    def has_default_dtypes(self, node: cst.CSTNode) -> bool:
        """False if the program may call `torch.set_default_dtype`."""
        return not any(self._facts.project.dependents(module_of(node), "set_default_"))

    def may_get_index_lists(self, node: cst.CSTNode) -> bool:
        """Whether a loader may pass `__getitem__` a whole batch's indices."""
        users = self._facts.project.dependents(module_of(node), "BatchSampler")
        return any(_UNBATCHED.search(each.document.masked) for each in users)

    def _behind(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The expression, and those that it is another name for, or an item of."""
        found = [node]
        for each in found:
            behind = each.value if type(each) is cst.Subscript else origin_of(each)
            if behind and behind not in found:
                found.append(behind)
        return found

    def _uses_behind(self, node: cst.CSTNode) -> Iterator[cst.CSTNode]:
        for each in self._behind(node):
            yield from bindings.occurrences(each) if type(each) is cst.Name else self._uses(each)

    def _uses(self, node: cst.CSTNode) -> list[cst.CSTNode]:
        """The other reads of the same variable or `self` attribute."""
        if type(node) is cst.Name and syntax.enclosing_function(node):
            targets = bindings.reaching(node)
            if targets and syntax.enclosing_function(targets[0]):
                return [n for n in bindings.occurrences(node) if bindings.reaching(n) == targets]
        cls = syntax.enclosing_class(node)
        if cls and (name := self._facts.classes.self_attribute(node)):
            return list(self._facts.classes.accesses(cls, name))
        return []

    def _is_array_use(self, use: cst.CSTNode) -> bool:
        match above := syntax.parent(use):
            case cst.Attribute(attr=cst.Name(name)):
                return name in _ARRAY_ATTRIBUTES
            case cst.Subscript(slice=[_, _, *_]):
                return True
            case cst.Arg():
                name = syntax.last_name(syntax.parent(above) or above)
                return name in (*LIKES, "from_numpy", "ndenumerate")
        return False

    def _rank_by_use(self, node: cst.CSTNode) -> int | None:
        """`h, w = a.shape` would raise for any other rank."""
        function = syntax.enclosing_function(node)
        for use in self._uses(node):
            shape = syntax.parent(use)
            is_sure = syntax.parent(syntax.parent(syntax.statement_of(use)) or use) is function
            if shape and shaped(shape) is use and is_sure:
                for names in syntax.targets_of(shape):
                    if isinstance(names, cst.Tuple) and not syntax.walk(names, cst.StarredElement):
                        return len(names.elements)
        return None
