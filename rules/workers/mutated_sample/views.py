"""Whether an expression shares memory with an array that a dataset keeps."""

from __future__ import annotations

import re
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Frame, Kind, Use, Values, bindings, syntax

_NEEDS = {
    **dict.fromkeys(("torch.from_numpy", ".astype"), Kind.ARRAY),
    **dict.fromkeys(("torch.rand_like", "torch.randn_like", "torch.zeros_like"), Kind.TENSOR),
    **dict.fromkeys((".clone", ".float", ".long", ".permute", ".unsqueeze", ".size"), Kind.TENSOR),
    **dict.fromkeys((".add_", ".sub_", ".mul_", ".div_", ".masked_fill_"), Kind.TENSOR),
}
_ARRAYS = (Kind.ARRAY, Kind.TENSOR)
_STORES = (*_ARRAYS, Kind.LIST, Kind.TUPLE, Kind.DICT)
_DATASET_NAME = re.compile(r"set|(?:^|_)ds$|base|source|reader|h5|hdf|file|zarr|db$")
_DEEPEST_VIEW = 12


class View(NamedTuple):
    """An expression that shares memory with a dataset's attribute."""

    stored: cst.Attribute
    """The `self.x` that it is part of."""
    kind: Kind
    """`ARRAY`, `TENSOR`, or `UNKNOWN`."""
    origin: cst.BaseExpression | None = None
    """The assigned or passed expression at which a copy would cut it loose."""
    origin_kind: Kind = Kind.UNKNOWN
    variable: cst.Name | None = None
    """What the origin is assigned or passed to."""
    is_part: bool = False
    """Whether it is picked out of the stored value, rather than all of it."""
    has_axes: bool = False
    """Whether it is known not to be a scalar, which indexing would have copied."""
    dropped_axes: int = 0
    """How many numbers it was indexed with."""
    overlaps: bool = False
    """Whether other samples of the same epoch may share its memory, as windows do."""
    is_typed: bool = True
    """False where the stored value's type is unknown."""
    is_doubtful: bool = False
    """Whether an index on the way is of a kind that might make a copy."""


class Views:
    """Follows an expression back through the operations that are surely views."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._values = ctx.values
        self._classes = ctx.classes

    def of(self, node: cst.CSTNode, frame: Frame, depth: int = 0) -> View | None:
        if depth > _DEEPEST_VIEW:
            return None
        if type(node) is cst.Name:
            return self._variable(node, frame, depth + 1)
        if type(node) is cst.Subscript:
            return self._part(node, frame, depth + 1)
        if type(node) is cst.Call:
            return self._result(node, frame, depth + 1)
        if type(node) is cst.Attribute and self._classes.self_attribute(node):
            return self._stored(node, frame)
        whole = self._ctx.aliasing.viewed(node)
        view = self.of(whole, frame, depth + 1) if whole else None
        # Any object may have a `data`, which need not be the same every time.
        return view if view and (view.kind in _ARRAYS or syntax.last_name(node) == "T") else None

    def _stored(self, node: cst.Attribute, frame: Frame) -> View | None:
        classes = self._classes
        cls = frame.receiver.instance_of if frame.receiver else None
        if cls is None or not self._ctx.datasets.is_dataset(cls):
            return None
        if classes.defines(cls, node.attr.value):
            return None
        per_sample = {
            route.function for route in self._ctx.reach.from_dataset(cls) if not route.is_cached
        }
        stores = classes.stores(cls, node.attr.value)
        if not stores or any(syntax.enclosing_function(each) in per_sample for each in stores):
            return None
        found = self._values.of(node, frame)
        if not found.known:
            is_dataset = _DATASET_NAME.search(node.attr.value)
            return None if is_dataset else View(node, Kind.UNKNOWN, is_typed=False)
        if found.known.surely(Kind.OBJECT) and found.known[0].name in ("torch.load", "pickle.load"):
            return View(node, Kind.UNKNOWN)
        if not found.seems(*_STORES) or any(map(_reads_from_disk, (e.call for e in found))):
            return None
        return View(node, _array_kind(found), has_axes=found.seems(*_ARRAYS))

    def _variable(self, name: cst.Name, frame: Frame, depth: int) -> View | None:
        can_run = self._values.can_run
        targets = [each for each in bindings.reaching(name) if can_run(each, frame)]
        bound = [each for each in targets if type(syntax.parent(each)) is not cst.AugAssign]
        if not bound:
            earlier = [each for each in targets if syntax.order(each) < syntax.order(name)]
            return self.of(earlier[0], frame, depth) if earlier else None
        views = {each: self._bound(each, frame, depth) for each in bound}
        view = next(filter(None, views.values()), None)
        others = [each for each in bound if views[each] is None]
        if view is None or not others:
            return view
        # A copy on one path is most likely made for this very change.
        if any(map(_is_made_from_itself, others)):
            return None
        # Where the other path fills a cache, copying on this one would not be enough.
        origin = None if _is_kept(name) else view.origin
        return view._replace(origin=origin, is_typed=False)

    def _bound(self, target: cst.Name, frame: Frame, depth: int) -> View | None:
        if not syntax.contains(frame.function, target):
            return None
        above = syntax.parent(target)
        is_whole = type(above) is cst.Param or syntax.assigned_value(target) is not None
        if type(above) is cst.Param and frame.call is None:
            return None
        given = self._ctx.dataflow.assigned(target, frame)
        if len(given) != 1 or given[0].frame is None:
            return None
        value, at = given[0].node, given[0].frame
        view = self.of(value, at, depth)
        if view is None:
            return None
        if not is_whole:
            kind = _array_kind(self._values.assigned(target, frame))
            # What is unpacked from an unknown container is most often another dataset's sample.
            is_doubtful = view.is_doubtful or not (view.is_typed or self._is_collection(view, at))
            return view._replace(
                kind=kind,
                is_part=True,
                has_axes=False,
                dropped_axes=view.dropped_axes + 1,
                is_doubtful=is_doubtful,
            )
        inner = syntax.root_name(self._ctx.aliasing.viewed(value) or value)
        if view.origin and not (inner and _is_only_a_step(inner, view.origin)):
            return view
        assert isinstance(value, cst.BaseExpression)
        kind = self.kind_by_use(target) if view.kind is Kind.UNKNOWN else view.kind
        return view._replace(origin=value, origin_kind=kind, variable=target)

    def kind_by_use(self, target: cst.Name, *, always: bool = False) -> Kind:
        """`x.clone()` needs a tensor, and `torch.from_numpy(x)` an array.

        With `always`, only uses count that are behind no condition of their own.
        """
        uses = (Use(each) for each in bindings.occurrences(target))
        calls = (
            use.method_call or use.given_to
            for use in uses
            if type(use.node) is cst.Name and not syntax.is_target(use.node)
            if not always or syntax.conditions(use.node) == syntax.conditions(target)
            if all(
                each is target or type(syntax.parent(each)) is cst.AugAssign
                for each in bindings.reaching(use.node)
            )
        )
        names = (self._values.library_name(c) or f".{syntax.last_name(c)}" for c in calls if c)
        return next((_NEEDS[name] for name in names if name in _NEEDS), Kind.UNKNOWN)

    def _part(self, node: cst.Subscript, frame: Frame, depth: int) -> View | None:
        whole = self.of(node.value, frame, depth)
        if whole is None:
            return None
        indices = [each.slice.value for each in node.slice if isinstance(each.slice, cst.Index)]
        is_sliced = len(indices) < len(node.slice)
        container = self._values.of(node.value, frame)
        is_array = whole.kind in _ARRAYS or len(node.slice) > 1
        if is_sliced and not is_array:
            # Slicing a list copies it.
            is_copy = container.known or syntax.text(node.slice[0]).strip() == ":"
            return None if is_copy else whole._replace(is_part=True, is_doubtful=True)
        answers = [self._is_basic(index, frame) for index in indices]
        if container.seems(Kind.LIST, Kind.TUPLE, Kind.DICT):
            kind = _array_kind(self._values.of(node, frame))
            is_typed = whole.is_typed and bool(self._values.of(node, frame).known)
            return whole._replace(
                kind=kind, is_part=True, has_axes=kind in _ARRAYS, is_typed=is_typed
            )
        if False in answers:
            return None
        is_keyed = not (whole.is_typed or self._is_collection(whole, frame)) and any(
            type(each) is cst.SimpleString for each in indices
        )
        is_doubtful = whole.is_doubtful or is_keyed or None in answers
        overlaps = whole.overlaps or (not whole.is_part and type(node.slice[0].slice) is cst.Slice)
        return whole._replace(
            is_part=True,
            has_axes=is_sliced,
            dropped_axes=whole.dropped_axes + len(indices),
            overlaps=overlaps,
            is_doubtful=is_doubtful,
        )

    def _is_collection(self, view: View, frame: Frame) -> bool:
        """Whether what is stored is a plain list or dict, whose items are the same every time."""
        return self._values.of(view.stored, frame).seems(Kind.LIST, Kind.TUPLE, Kind.DICT)

    def _result(self, call: cst.Call, frame: Frame, depth: int) -> View | None:
        on, function = syntax.receiver(call), self._values.library_name(call)
        # Whoever calls `cpu` has data on another device, and gets a copy.
        if syntax.last_name(call) != "cpu" and (operand := self._ctx.aliasing.viewed(call)):
            view = self.of(operand, frame, depth)
            # Given a list, all functions but `from_numpy` make a new array.
            may_be_list = view and view.kind not in _ARRAYS and function not in _NEEDS
            if view is None or (function and may_be_list):
                return None
            model = self._values.model(call, frame)
            is_converted = (function or model.operation == "convert") and model.returns in _ARRAYS
            return view._replace(kind=model.returns if is_converted else view.kind, has_axes=True)
        if function or not (on is None or self._classes.is_self(on)):
            return None
        views = [
            self.of(each.value, callee, depth) if each.value else None
            for callee in self._ctx.calls.callees(call, frame)
            for each in syntax.walk_own(callee.function, cst.Return)
        ]
        return views[0] if views and all(views) else None

    def _is_basic(self, index: cst.CSTNode, frame: Frame, depth: int = 0) -> bool | None:
        """Whether the index is one number or key. A list, array or mask makes a copy."""
        if type(index) is cst.Ellipsis or syntax.dotted(index) == "None":
            return True
        if type(index) is cst.Comparison or depth > _DEEPEST_VIEW:
            return False
        if type(index) is cst.BinaryOperation:
            sides = [self._is_basic(each, frame, depth + 1) for each in (index.left, index.right)]
            return False if False in sides else True if True in sides else None
        if type(index) is cst.Call and syntax.last_name(index) in ("randint", "randrange", "item"):
            return len(index.args) < 3 and not syntax.argument(index, "size")
        found = self._values.of(index, frame)
        if found.seems(Kind.INT, Kind.STRING):
            return True
        if type(index) is cst.Subscript and self._classes.self_attribute(index.value):
            return None
        if type(index) is cst.Name:
            function = frame.function
            is_entry = syntax.function_name(function) in ("__getitem__", "get") and not frame.call
            params = [each.name for each in syntax.parameters(function)] if is_entry else []
            if any(each in params for each in bindings.reaching(index)):
                return True
            if _has_its_axes_measured(index):
                return False
            for node, at in self._ctx.dataflow.definitions(index, frame)[:1]:
                if syntax.last_name(node) == "divmod" or syntax.last_name(node) == "range":
                    return True
                return self._is_basic(node, at or frame, depth + 1)
        return False if found.known or type(index) is cst.Call else None


def _has_its_axes_measured(name: cst.Name) -> bool:
    """`x.shape[0]` shows that `x` is an array, and no single number."""
    reads = (each for each in bindings.occurrences(name) if not syntax.is_target(each))
    same = (each for each in reads if bindings.reaching(each) == bindings.reaching(name))
    return any(
        asked.attr.value == "shape" and type(syntax.parent(asked)) is cst.Subscript
        for each in same
        if (asked := Use(each).attribute)
    )


def _array_kind(values: Values) -> Kind:
    return next((kind for kind in _ARRAYS if values.seems(kind)), Kind.UNKNOWN)


def _reads_from_disk(call: cst.Call | None) -> bool:
    """An `.npz` archive gives a new array for each key, and a mapped file may be read-only."""
    if call is None:
        return False
    texts = (each.value for each in syntax.walk(call, cst.SimpleString))
    return any(".npz" in text for text in texts) and syntax.last_name(call) == "load"


def _is_only_a_step(name: cst.Name, origin: cst.CSTNode) -> bool:
    """Whether the variable holds the origin for this one read, so that a later copy will do."""
    targets = bindings.reaching(name)
    if len(targets) != 1 or syntax.assigned_value(targets[0]) is not origin:
        return False
    reads = (each for each in bindings.occurrences(name) if not syntax.is_target(each))
    others = (each for each in reads if each is not name and targets[0] in bindings.reaching(each))
    is_repeated = syntax.enclosing_loops(name) != syntax.enclosing_loops(origin)
    return not is_repeated and all(map(_is_measured, others))


def _is_measured(read: cst.Name) -> bool:
    use = Use(read)
    asked = use.attribute or use.given_to
    return asked is not None and syntax.last_name(asked) in ("len", "shape", "size", "dtype")


def _is_made_from_itself(target: cst.Name) -> bool:
    names = syntax.walk(syntax.statement_of(target), cst.Name)
    return any(each.value == target.value and each is not target for each in names)


def _is_kept(name: cst.Name) -> bool:
    """Whether the variable is put in a container: `self.cache[i] = name`."""
    return any(
        type(above) is cst.Assign and type(above.targets[0].target) is cst.Subscript
        for each in bindings.occurrences(name)
        for above in syntax.ancestors(each)
        if not syntax.contains(syntax.statement_of(each), name)
    )
