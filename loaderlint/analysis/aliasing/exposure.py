"""Whether other code may write to a value's memory. What is not known to copy may alias."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.aliasing import carriers
from loaderlint.analysis.dataflow.uses import reads_of
from loaderlint.analysis.files.data_files import DataFiles
from loaderlint.analysis.inference import library
from loaderlint.analysis.inference.inference import Inference

_REDUCTIONS = """sum mean std var max min argmax argmin argsort any all prod cumsum norm median
    nonzero softmax log_softmax sigmoid tanh abs exp log sqrt clip clamp repeat topk dot matmul"""
_MEASURES = library.names("shape size ndim dim numel dtype dtypes device nbytes width height empty")
_COPYING_METHODS = library.names(f"{_REDUCTIONS} clone copy astype tolist item convert")
_COPYING_FUNCTIONS = library.names(
    f"""{_REDUCTIONS} array tensor clone copy stack cat concat concatenate vstack hstack dstack
    column_stack append pad tile where unique zeros ones empty full zeros_like ones_like arange
    linspace eye rand randn randint random uniform normal randn_like rand_like one_hot nanmean
    nanstd percentile quantile maximum minimum isnan is_tensor cross_entropy mse_loss nll_loss
    binary_cross_entropy binary_cross_entropy_with_logits l1_loss resize cvtColor"""
)
_INSPECTING = library.names("len int float bool str repr print isinstance range copy.deepcopy")
_VIEWING_FUNCTIONS = library.names(
    """asarray as_tensor from_numpy ascontiguousarray reshape transpose squeeze unsqueeze ravel
    expand_dims swapaxes moveaxis flip flatten float32 float64 int64 Tensor FloatTensor LongTensor
    DataFrame Series"""
)
_LISTING = library.names("list tuple sorted enumerate zip reversed")
_READING_METHODS = library.names("get keys values items index count split strip lower startswith")
_PACKAGES = ("numpy", "torch", "pandas", "cv2")
_HOLDERS = frozenset(
    {cst.Element, cst.StarredElement, cst.DictElement, cst.StarredDictElement, cst.List}
    | {cst.Tuple, cst.Set, cst.Dict, *syntax.COMPREHENSIONS}
)
_ONLY_LOOKING = frozenset(
    {cst.Index, cst.Slice, cst.Comparison, cst.UnaryOperation, cst.FormattedStringExpression}
    | {cst.If, cst.While, cst.Assert, cst.CompIf, cst.Expr, cst.Del}
)
_LITERALS = (cst.Integer, cst.Float, cst.SimpleString, cst.FormattedString, cst.Comparison)
_MOST_STEPS = 300
_DEEPEST = 12


class _Alias(NamedTuple):
    node: cst.CSTNode
    is_nested: bool
    """It holds objects, which a copy or a concatenation of it still shares."""


class Exposure:
    def __init__(self, values: Inference, files: DataFiles) -> None:
        self._values = values
        self._files = files

    def exposures(
        self, node: cst.CSTNode, *, is_nested: bool = False, ignored: Collection[cst.CSTNode] = ()
    ) -> Iterator[cst.CSTNode]:
        """Each use of a value, or of a view of it, that writes to it or hands it to other code.

        `node` is an expression or an assigned name. The `ignored` uses are not followed.
        """
        is_bound = syntax.is_target(node)
        pending = [_Alias(each, is_nested) for each in (reads_of(node) if is_bound else [node])]
        seen: set[_Alias] = set()
        while pending:
            if (alias := pending.pop()) in seen or alias.node in ignored:
                continue
            seen.add(alias)
            following = self._following(alias) if len(seen) < _MOST_STEPS else None
            if following is None:
                yield alias.node
                # After `x += 1` the variable holds the same array.
                is_updated = syntax.is_target(alias.node) and len(seen) < _MOST_STEPS
                following = [alias._replace(node=e) for e in reads_of(alias.node) if is_updated]
            pending += following or ()

    def is_fresh(self, node: cst.CSTNode, ignored: Collection[cst.CSTNode] = ()) -> bool:
        """Whether its memory was allocated for it, and nothing else can write there."""
        pending: list[cst.CSTNode | None] = [node]
        seen: set[cst.CSTNode | None] = set()
        while pending:
            if (each := pending.pop()) not in seen:
                seen.add(each)
                is_followed = each is not None and len(seen) < _MOST_STEPS
                sources = self._sources(each, {*ignored, each}) if each and is_followed else None
                if sources is None:
                    return False
                pending += sources
        return True

    def parts_to_copy(
        self,
        node: cst.CSTNode,
        depth: int = 0,
        *,
        is_nested: bool = False,
        ignored: Collection[cst.CSTNode] = (),
    ) -> list[cst.CSTNode]:
        """Where copies keep a value from being exposed: at its smallest parts, else at itself."""
        if not any(self.exposures(node, is_nested=is_nested, ignored=ignored)):
            return []
        found = [
            part
            for use in (_narrower(node) if depth < _DEEPEST else ())
            for part in self.parts_to_copy(use, depth + 1, is_nested=is_nested, ignored=ignored)
        ]
        return found if found and all(type(each) is cst.Subscript for each in found) else [node]

    def _following(self, alias: _Alias) -> list[_Alias] | None:
        """The aliases that this use makes; None if it writes, or cannot be followed."""
        node, is_nested = alias
        above = syntax.parent(node)
        if above is None or carriers.is_changed_in_place(node):
            return None
        if targets := syntax.targets_of(node):
            found = _bound(targets, is_nested)
            is_value = found is not None and type(above) is cst.NamedExpr
            return [*(found or ()), _Alias(above, is_nested)] if is_value else found
        match above:
            case cst.For() | cst.CompFor():
                return _bound([above.target], is_nested)
            case cst.Attribute():
                return self._member(above, is_nested)
            case cst.Arg() if type(call := syntax.parent(above)) is cst.Call:
                return self._passed(call, is_nested)
            case cst.IfExp() if node is above.test:
                return []
            case cst.Subscript() | cst.IfExp() | cst.BooleanOperation():
                return [_Alias(above, is_nested)]
            case cst.BinaryOperation():
                return [_Alias(above, True)] if is_nested else []
            case cst.AugAssign():
                return None if is_nested else []
        if type(above) in _HOLDERS:
            return [_Alias(above, True)]
        return [] if type(above) in _ONLY_LOOKING else None

    def _member(self, attribute: cst.Attribute, is_nested: bool) -> list[_Alias] | None:
        name, call = attribute.attr.value, syntax.parent(attribute)
        if name in _MEASURES:
            return []
        if type(call) is not cst.Call or call.func is not attribute:
            return [_Alias(attribute, is_nested)]
        if _copies(call, _COPYING_METHODS) and not (is_nested and name == "copy"):
            return []
        is_known = name in _READING_METHODS or name in library.DATA_METHODS
        is_statement = type(syntax.parent(call)) is cst.Expr and name != "backward"
        return None if is_statement or (is_nested and not is_known) else [_Alias(call, is_nested)]

    def _passed(self, call: cst.Call, is_nested: bool) -> list[_Alias] | None:
        name = self._values.library_name(call)
        if name in _INSPECTING:
            return []
        if name in _LISTING:
            return [_Alias(call, True)]
        if name.partition(".")[0] not in _PACKAGES:
            return None
        if _copies(call, _COPYING_FUNCTIONS):
            return []
        # torch takes the memory of any array to be writable.
        is_view = syntax.last_name(call) in _VIEWING_FUNCTIONS and not name.startswith("torch")
        return [_Alias(call, is_nested)] if is_view else None

    def _sources(
        self, node: cst.CSTNode, ignored: Collection[cst.CSTNode]
    ) -> list[cst.BaseExpression | None] | None:
        """The expressions whose memory it may share; None where that may be anyone's."""
        match node:
            case cst.Name("None" | "True" | "False"):
                return []
            case cst.Name():
                targets = bindings.reaching(node)
                if not targets or any(any(self.exposures(e, ignored=ignored)) for e in targets):
                    return None
                return list(map(syntax.assigned_value, targets))
            case cst.Attribute() | cst.Subscript():
                return [node.value]
            case cst.IfExp():
                return [node.body, node.orelse]
            case cst.List() | cst.Tuple() | cst.Dict():
                return [each.value for each in node.elements]
            case cst.BinaryOperation():
                return [each for each in (node.left, node.right) if type(each) is cst.List]
            case cst.UnaryOperation():
                return [node.expression] if type(node.operator) is cst.Plus else []
            case cst.Call():
                return self._sources_of_result(node)
        return [] if isinstance(node, _LITERALS) else None

    def _sources_of_result(self, call: cst.Call) -> list[cst.BaseExpression | None] | None:
        on = syntax.receiver(call)
        read = self._files.read_by(call)
        if name := self._values.library_name(call):
            is_known = name.partition(".")[0] in _PACKAGES
            if name in _INSPECTING or (read and read.is_whole):
                return []
            if is_known and _copies(call, _COPYING_FUNCTIONS):
                return []
            is_view = is_known and syntax.last_name(call) in _VIEWING_FUNCTIONS
            return [arg.value for arg in call.args[:1]] if is_view else None
        if on is not None and not any(each.instance_of for each in self._values.of(on)):
            if _copies(call, _COPYING_METHODS):
                return []
            name = syntax.last_name(call)
            if name in library.DATA_METHODS or name in library.LIKELY_DATA_METHODS:
                return [on]
        callees = [each.owner for each in self._values.of(call.func)]
        functions = [e for e in callees if type(e) is cst.FunctionDef and not e.decorators]
        if len(functions) < len(callees):
            return None
        returns = [each.value for f in functions for each in syntax.walk_own(f, cst.Return)]
        return returns or None


def _bound(targets: list[cst.BaseExpression], is_nested: bool) -> list[_Alias] | None:
    if any(
        syntax.walk(each, cst.Attribute) or syntax.walk(each, cst.Subscript) for each in targets
    ):
        return None
    names = (name for each in targets for name in syntax.walk(each, cst.Name))
    return [_Alias(use, is_nested) for name in names for use in reads_of(name)]


def _copies(call: cst.Call, names: frozenset[str]) -> bool:
    is_optional = syntax.argument(call, "copy") or carriers.is_in_place(call)
    return syntax.last_name(call) in names and not is_optional and not carriers.output_of(call)


def _narrower(node: cst.CSTNode) -> list[cst.CSTNode]:
    """What takes a part or a member of it, or the reads of the one variable that holds it."""
    above = syntax.parent(node)
    if type(above) is cst.Attribute and getattr(syntax.parent(above), "func", None) is not above:
        return [above]
    if type(above) is cst.Subscript and not syntax.is_target(above):
        return [above]
    match syntax.targets_of(node):
        case [cst.Name() as target] if type(above) is not cst.NamedExpr:
            reads = reads_of(target)
            return list(reads) if all(len(bindings.reaching(e)) == 1 for e in reads) else []
    return []
