"""Where does this value go? The forward counterpart of inference."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind
from loaderlint.analysis.syntax import module_of

_MOST_USES = 400
_DEEPEST_CALL = 5
_DEEPEST_NESTING = 4
_WRAPPERS = re.compile(
    r"enumerate|zip|iter|islice|chain|cycle|track|\w*tqdm\w*|progress_bar|per_device_loader"
    r"|\w*(?:Sampler|ParallelLoader|DeviceLoader)"
)
_PREPARERS = frozenset({"prepare", "prepare_data_loader", "setup_dataloaders"})
_CHANGING = frozenset({"append", "extend", "clear", "update", "insert", "remove", "pop", "sort"})
_ONLY_LOOKING = frozenset({"len", "isinstance", "hasattr", "print", "type", "next", "format"})


class Use(NamedTuple):
    """An expression that is the value, or a progress bar or other wrapper around it."""

    node: cst.CSTNode
    calls: tuple[cst.Call, ...] = ()
    """The calls that it was passed down through, outermost first."""
    keys: tuple[object, ...] = ()
    """Where it lies within the expression, innermost first. None is any place."""

    def at(self, node: cst.CSTNode) -> Use:
        return Use(node, self.calls, self.keys)

    def inside(self, container: cst.CSTNode, key: object) -> Use:
        return Use(container, self.calls, (*self.keys, key))

    def taken_out(self, node: cst.CSTNode) -> Use:
        return Use(node, self.calls, self.keys[:-1])

    @property
    def attribute(self) -> cst.Attribute | None:
        """`value.name`, if that is how it is used."""
        above = syntax.parent(self.node)
        return above if type(above) is cst.Attribute and not self.keys else None

    @property
    def method_call(self) -> cst.Call | None:
        """`value.name(...)`, if that is how it is used."""
        call = syntax.parent(self.attribute) if self.attribute else None
        return call if type(call) is cst.Call and call.func is self.attribute else None

    @property
    def given_to(self) -> cst.Call | None:
        """The call that it is an argument of, also within a container."""
        above = syntax.parent(self.node)
        call = syntax.parent(above) if type(above) is cst.Arg else None
        return call if type(call) is cst.Call else None


def is_written(attribute: cst.Attribute) -> bool:
    """Assigned, assigned into, shuffled, or changed by a list's or dict's method."""
    use = Use(attribute)
    above = syntax.parent(attribute)
    if syntax.is_target(attribute) or (type(above) is cst.Subscript and syntax.is_target(above)):
        return True
    if use.method_call:
        return syntax.last_name(use.method_call) in _CHANGING
    return use.given_to is not None and syntax.last_name(use.given_to) == "shuffle"


class Trail:
    """Every use of the value that one expression makes."""

    def __init__(
        self,
        values: Inference,
        start: cst.CSTNode,
        frame: Frame | None,
        through: Collection[str] = (),
        *,
        wrapped: bool = False,
    ) -> None:
        """`through` names attributes and methods whose result counts as the value too.

        With `wrapped`, so does an iterable made from it, such as a progress bar.
        """
        self._wrapped = wrapped
        self._values = values
        self._project = values.project
        self._classes = values.classes
        self._calls = values.calls
        self._through = through
        self.is_complete = True
        """False if it may also go where it was not followed."""
        first = Use(start, calls_into(frame))
        seen, pending = {first: None}, deque([first])
        while pending and len(seen) < _MOST_USES:
            for use in self._steps(pending.popleft()):
                if len(use.calls) > _DEEPEST_CALL or len(use.keys) > _DEEPEST_NESTING:
                    self.is_complete = False
                elif use not in seen:
                    seen[use] = None
                    pending.append(use)
        self.is_complete &= not pending
        self.uses = list(seen)

    def _steps(self, use: Use) -> Iterator[Use]:
        node = use.node
        above = syntax.parent(node)
        for target in syntax.targets_of(node) if type(above) is not cst.Element else ():
            yield from self._bound(use.at(target))
        match above:
            case cst.IfExp() | cst.BooleanOperation() | cst.NamedExpr():
                if getattr(above, "test", None) is not node:
                    yield use.at(above)
            case cst.Element() | cst.DictElement() if display := syntax.parent(above):
                yield use.inside(display, self._key_of(above, display))
            case cst.ListComp() | cst.GeneratorExp() | cst.DictComp():
                yield use.inside(above, None)
            case cst.Subscript() if use.keys and not syntax.is_target(above):
                key = self._constant(syntax.single_index(above))
                if None in (key, use.keys[-1]) or key == use.keys[-1]:
                    yield use.taken_out(above)
            case cst.For() | cst.CompFor() if use.keys:
                yield from self._bound(use.taken_out(above.target))
            case cst.Return() | cst.Lambda():
                yield from self._returned(use)
            case cst.Yield():
                yield from self._returned(use.inside(node, None))
            case cst.Attribute():
                yield from self._member(use, above)
            case cst.Arg() if call := use.given_to:
                yield from self._passed(use, above, call)
            case cst.StarredElement() | cst.StarredDictElement() | cst.BinaryOperation():
                self.is_complete = False

    def _constant(self, node: cst.CSTNode | None) -> object:
        is_literal = type(node) in (cst.Integer, cst.SimpleString)
        return self._values.of(node).constant if node and is_literal else None

    def _key_of(self, element: cst.CSTNode, display: cst.CSTNode) -> object:
        if type(element) is cst.DictElement:
            return self._constant(element.key)
        return next(n for n, each in enumerate(getattr(display, "elements", ())) if each is element)

    def _member(self, use: Use, attribute: cst.Attribute) -> Iterator[Use]:
        name = attribute.attr.value
        above = syntax.parent(attribute)
        result = above if type(above) is cst.Call and above.func is attribute else attribute
        if not use.keys:
            if name in self._through and not syntax.is_target(attribute):
                yield use.at(result)
        elif name in ("get", "pop"):
            yield use.taken_out(result)
        elif name in ("values", "copy"):
            yield use.at(result)
        elif name == "items":
            yield Use(result, use.calls, (*use.keys[:-1], 1, None))

    def _bound(self, use: Use) -> Iterator[Use]:
        """The reads that see an assignment to `use.node`."""
        target = use.node
        if type(target) is cst.Name:
            scope = bindings.defining_scope(target)
            if type(scope) in (cst.Module, cst.ClassDef):
                self.is_complete = False
            if type(scope) is cst.ClassDef:
                yield from self._attribute_reads(use, scope, target.value)
            for read in self._reads(use, target):
                if type(read.node) is cst.Name and target in bindings.reaching(read.node):
                    yield read
        elif isinstance(target, (cst.Tuple, cst.List)) and use.keys:
            for position, element in enumerate(target.elements):
                if use.keys[-1] in (None, position):
                    yield from self._bound(use.taken_out(element.value))
        elif type(target) is cst.Subscript:
            key = self._constant(syntax.single_index(target))
            yield from self._added(use.inside(target.value, key))
        elif type(target) is cst.Attribute:
            self.is_complete = False
            if self._classes.self_attribute(target) and (c := syntax.enclosing_class(target)):
                yield from self._attribute_reads(use, c, target.attr.value)
            for each in syntax.attributes_named(target, target.attr.value):
                if syntax.same(each, target) and not syntax.is_target(each):
                    yield use.at(each)

    def _added(self, use: Use) -> Iterator[Use]:
        """The reads of a container, `use.node`, that the value was put in."""
        if type(use.node) is cst.Name:
            self.is_complete &= self._values.of(use.node).surely(Kind.DICT, Kind.LIST)
            yield from self._reads(use, use.node)
        else:
            yield from self._bound(use)

    def _reads(self, use: Use, name: cst.Name) -> Iterator[Use]:
        scope = syntax.scope_of(name)
        for each in bindings.occurrences(name):
            if not syntax.is_target(each):
                yield Use(each, use.calls if syntax.scope_of(each) is scope else (), use.keys)

    def _attribute_reads(self, use: Use, cls: cst.ClassDef, name: str) -> Iterator[Use]:
        classes, values = self._classes, self._values
        family = [cls, *classes.subclasses(cls)]
        reads = [each for member in family for each in classes.accesses(member, name)]
        for module in self._project.dependents(module_of(cls), name):
            for block in module.parts_with(name):
                before = (
                    block.text[max(start - 5, 0) : start] for start, _ in block.mentions(name)
                )
                if any(text.endswith(".") and text != "self." for text in before):
                    reads += (
                        each
                        for each in module.parse(block).attributes.get(name, ())
                        if any(owner.owner in family for owner in values.of(each.value))
                    )
        yield from (Use(each, (), use.keys) for each in reads if not syntax.is_target(each))

    def _returned(self, use: Use) -> Iterator[Use]:
        function = syntax.enclosing_function(use.node)
        if function is None:
            return
        cls = syntax.owner_class(function)
        if cls and any(each.endswith("property") for each in syntax.decorators(function)):
            self.is_complete = False
            yield from self._attribute_reads(use, cls, syntax.function_name(function))
        elif use.calls:
            yield Use(use.calls[-1], use.calls[:-1], use.keys)
        else:
            sites = self._calls.callers(function)
            self.is_complete &= cls is None and self._calls.is_closed(function)
            yield from (Use(site.call, (), use.keys) for site in sites)

    def _passed(self, use: Use, arg: cst.Arg, call: cst.Call) -> Iterator[Use]:
        name = syntax.last_name(call)
        if name in _ONLY_LOOKING:
            return
        if callees := self._calls.callees(call):
            for callee in callees:
                yield from self._entered(use, arg, call, callee)
        elif name in _PREPARERS and len(call.args) > 1:
            yield use.inside(call, next(n for n, each in enumerate(call.args) if each is arg))
        elif name in _PREPARERS or (self._wrapped and _WRAPPERS.fullmatch(name) and not use.keys):
            yield use.at(call)
        elif name == "dict" and arg.keyword:
            yield use.inside(call, arg.keyword.value)
        elif name == "append" and (container := syntax.receiver(call)):
            yield from self._added(use.inside(container, None))
        elif not self._values.objects.built_by(call):
            self.is_complete = False

    def _entered(self, use: Use, arg: cst.Arg, call: cst.Call, callee: Frame) -> Iterator[Use]:
        function = callee.function
        param = parameter_for(arg, call, callee)
        if param is None or callee.call is None:
            self.is_complete = False
            return
        yield from self._bound(Use(param.name, (*use.calls, call), use.keys))
        cls = callee.receiver.instance_of if callee.receiver else None
        if cls and syntax.function_name(function) == "__init__" and not use.keys:
            if self._wrapped and self._classes.defines(cls, "__iter__"):
                yield use.at(call)


def parameter_for(arg: cst.Arg, call: cst.Call, callee: Frame) -> cst.Param | None:
    """The parameter that receives an argument."""
    listed = syntax.parameters(callee.function)[callee.receiver is not None :]
    if arg.keyword:
        named = (*listed, *callee.function.params.kwonly_params)
        return next((each for each in named if each.name.value == arg.keyword.value), None)
    pairs = zip(listed, syntax.positional(call), strict=False)
    return next((each for each, given in pairs if given is arg.value), None)


def calls_into(frame: Frame | None) -> tuple[cst.Call, ...]:
    """The calls that lead into a frame, outermost first."""
    return (*calls_into(frame.caller), frame.call) if frame and frame.call else ()
