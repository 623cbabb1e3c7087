"""What is known of an array or tensor: its library, dtype, rank and sizes."""

from __future__ import annotations

import re

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference.containers import Containers
from loaderlint.analysis.inference.evaluator import Evaluator
from loaderlint.analysis.inference.layouts import Layout, Layouts
from loaderlint.analysis.inference.numbers import Numbers
from loaderlint.analysis.inference.sizes import Sizes, measured, shaped
from loaderlint.analysis.inference.uses import Uses
from loaderlint.analysis.inference.values import Frame, Kind, Value
from loaderlint.analysis.syntax import module_of
from loaderlint.project.project import Project

ARRAYS = (Kind.ARRAY, Kind.TENSOR)
_ADDING = models.member_names(lambda each: each.changes == "adds", Kind.LIST)
_TAKING_ARRAYS = {"from_numpy", "ndenumerate"} | models.words(
    lambda each: each.operation == "allocate" and each.shape == "same"
)
_ARRAY_ATTRIBUTES = frozenset({"shape", "dtype", "ndim", "astype", "reshape"})
_UNBATCHED = re.compile(r"batch_size\s*=\s*None|(?<!batch_)sampler\s*=\s*[\w.]*BatchSampler")


class Arrays:
    """The questions about arrays and tensors, answered from their values and their uses."""

    def __init__(
        self,
        values: Evaluator,
        project: Project,
        containers: Containers,
        uses: Uses,
        layouts: Layouts,
    ) -> None:
        self._values = values
        self._project = project
        self._containers = containers
        self._uses = uses
        self._layouts = layouts
        self.sizes = Sizes(values, self._uses, self._layouts)
        self.numbers = Numbers(values, self._layouts, self.sizes)
        self.is_reshaped_in_place = self._uses.is_reshaped_in_place
        self.length = self.sizes.length

    def layout(self, node: cst.CSTNode, frame: Frame | None = None) -> Layout:
        """The library, dtype and rank that all of an expression's known values agree on."""
        layout = self._layouts.of(node, frame)
        if layout.kind is Kind.UNKNOWN and type(origin := bindings.origin_of(node)) is cst.Call:
            if syntax.last_name(origin) == "clone":
                layout = Layout(Kind.TENSOR)
            elif syntax.last_name(origin) == "copy" and self.seems_array(node, frame):
                layout = Layout(Kind.ARRAY)
        if layout.rank is None:
            return layout._replace(rank=self._rank_by_use(node))
        return layout

    def seems_array(self, node: cst.CSTNode, frame: Frame | None = None) -> bool:
        """Whether it is an array or tensor, by its values or else by how it is used."""
        found = self._values.of(node, frame).known
        if any(each.kind is not Kind.OBJECT for each in found):
            return found.may_be(*ARRAYS) and not found.may_be(Kind.STORE)
        if syntax.last_name(bindings.origin_of(node) or node) == "clone":
            return True
        return any(map(self._is_array_use, self._uses.of(node)))

    def has_dimensions(self, node: cst.CSTNode, frame: Frame | None = None) -> bool:
        """Whether something shows that it is an array, and not a single element of one."""
        found = self._values.of(node, frame).of(*ARRAYS)
        if any(map(self._layouts.has_dimensions, found)):
            return True
        return any(shaped(syntax.parent(use) or use) is use for use in self._uses.of(node))

    def layout_of(self, value: Value) -> Layout:
        """The layout of one value."""
        return self._layouts.of_value(value)

    def measured(self, node: cst.CSTNode) -> tuple[cst.BaseExpression, int] | None:
        """The array and axis of which this is the length: `(a, 1)` for `a.shape[1]`."""
        return measured(node)

    def may_be_given_items(self, sequence: cst.CSTNode) -> bool:
        """Whether a list may get items that inference does not see: by a helper, or an alias."""
        values = self._values
        followed = {
            syntax.receiver(each) if isinstance(each, cst.Call) else each.value
            for whole in values.of(sequence)
            for each in self._containers.additions(whole)
        }
        behind = self._uses.origins(sequence)
        for use in self._uses.behind(sequence):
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
        return not any(self._project.dependents(module_of(node), "set_default_"))

    def may_get_index_lists(self, node: cst.CSTNode) -> bool:
        """Whether a loader may pass `__getitem__` a whole batch's indices."""
        users = self._project.dependents(module_of(node), "BatchSampler")
        return any(_UNBATCHED.search(each.document.masked) for each in users)

    def _is_array_use(self, use: cst.CSTNode) -> bool:
        match above := syntax.parent(use):
            case cst.Attribute(attr=cst.Name(name)):
                return name in _ARRAY_ATTRIBUTES
            case cst.Subscript(slice=[_, _, *_]):
                return True
            case cst.Arg():
                return syntax.last_name(syntax.parent(above) or above) in _TAKING_ARRAYS
        return False

    def _rank_by_use(self, node: cst.CSTNode) -> int | None:
        """`h, w = a.shape` would raise for any other rank."""
        function = syntax.enclosing_function(node)
        for use in self._uses.of(node):
            shape = syntax.parent(use)
            is_sure = syntax.parent(syntax.parent(syntax.statement_of(use)) or use) is function
            if shape and shaped(shape) is use and is_sure:
                for names in syntax.targets_of(shape):
                    if isinstance(names, cst.Tuple) and not syntax.walk(names, cst.StarredElement):
                        return len(names.elements)
        return None
