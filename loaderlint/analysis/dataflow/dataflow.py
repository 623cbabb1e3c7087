"""The dataflow questions: forwards to a value's uses, and backwards to its definitions."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.calls.chains import CallChains
from loaderlint.analysis.dataflow.attributes import Attributes
from loaderlint.analysis.dataflow.flow import Extent, Flow, Transfer
from loaderlint.analysis.dataflow.uses import Use
from loaderlint.analysis.frequency.reach import Reach
from loaderlint.analysis.inference.calls import CallSite
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame

_MOST_EXPRESSIONS = 60
_WRAPPERS = re.compile(
    r"enumerate|zip|iter|islice|chain|cycle|track|\w*tqdm\w*|progress_bar|per_device_loader"
    r"|\w*(?:Sampler|ParallelLoader|DeviceLoader)"
)
_PREPARERS = models.member_names(lambda each: each.operation == "wrap")


class Expression(NamedTuple):
    """A node, with the frame in which to evaluate it."""

    node: cst.CSTNode
    frame: Frame | None = None


class Dataflow:
    """Follows values, also those that inference cannot name."""

    def __init__(self, values: Inference, chains: CallChains, reach: Reach) -> None:
        self._values = values
        self._classes = values.classes
        self._calls = values.calls
        self._chains = chains
        self._reach = reach
        self.attributes = Attributes(values, chains)

    def follow(
        self,
        starts: Sequence[Use],
        transfer: Transfer,
        extent: Extent,
        ignored: Collection[cst.CSTNode] = (),
    ) -> Flow:
        """The uses of a value, and of the results that `transfer` takes to be made from it.

        The `ignored` nodes are left out, with all that is reached only through them.
        """
        cls = starts[0].route.dataset if starts and starts[0].route else None
        routes = self._reach.construction(cls) if cls and extent is Extent.DATASET else ()
        return Flow(
            self._values, self._chains, self.attributes, transfer, extent, routes, starts, ignored
        )

    def follow_object(
        self, start: Use, through: Collection[str] = (), *, wrapped: bool = False
    ) -> Flow:
        """The uses of an object in the project, such as a loader or a generator.

        `through` names members whose result counts as the object too. With `wrapped`, so does an
        iterable made from it, such as a progress bar.
        """

        def transfer(use: Use, operation: cst.CSTNode) -> Use | None:
            name = syntax.last_name(operation)
            if (call := use.given_to) is not operation or call is None:
                return use.at(operation) if use.attribute and name in through else None
            if name in _PREPARERS:
                position = [arg.value is use.node for arg in call.args].index(True)
                return use.inside(call, position) if len(call.args) > 1 else use.at(call)
            return use.at(call) if wrapped and not use.keys and self._wraps(call) else None

        return self.follow([start], transfer, Extent.PROJECT)

    def definitions(self, node: cst.CSTNode, frame: Frame | None) -> list[Expression]:
        """The reaching definitions: what a variable or `self.x` is assigned or passed."""
        classes = self._classes
        if type(node) is cst.Name:
            targets = bindings.reaching(node)
            return [each for target in targets for each in self.assigned(target, frame)]
        name = classes.self_attribute(node)
        instance = frame.receiver if frame else None
        cls = (instance and instance.instance_of) or syntax.enclosing_class(node)
        found = []
        for store in classes.stores(cls, name) if cls and name else ():
            method = syntax.enclosing_function(store)
            if instance and type(method) is cst.FunctionDef:
                found += self.assigned(store, classes.frame_in(method, instance))
            else:
                found += self.assigned(store, None)
        return found

    def assigned(self, target: cst.CSTNode, frame: Frame | None) -> list[Expression]:
        """What a target is assigned, or a parameter passed. For unpacking and loops, the whole."""
        if frame and not syntax.contains(frame.function, target):
            frame = None
        if (value := syntax.assigned_value(target)) is not None:
            return [Expression(value, frame)]
        match above := syntax.parent(target):
            case cst.Param():
                return list(self._passed(above, frame))
            case cst.AugAssign():
                return [Expression(above.target, frame), Expression(above.value, frame)]
            case cst.For() | cst.CompFor():
                return [Expression(above.iter, frame)]
            case cst.Element() | cst.StarredElement() if targets := syntax.parent(above):
                return self.assigned(targets, frame)
        return []

    def origins(self, node: cst.CSTNode, frame: Frame | None) -> list[Expression]:
        """The expression, and all that it is merely another name for."""
        found = [Expression(node, frame)]
        for each in found:
            if len(found) < _MOST_EXPRESSIONS:
                found += [e for e in self.definitions(each.node, each.frame) if e not in found]
        return found

    def inputs(self, node: cst.CSTNode, frame: Frame | None) -> Iterator[Expression]:
        """Every name, attribute, call and string that goes into the expression, however far."""
        first = Expression(node, frame)
        seen, pending = {first}, deque([first])
        while pending and len(seen) < _MOST_EXPRESSIONS:
            whole, at = pending.popleft()
            for part in _parts_of(whole):
                yield Expression(part, at)
                new = [each for each in self.definitions(part, at) if each not in seen]
                seen.update(new)
                pending.extend(new)

    def is_reassigned(self, read: cst.CSTNode) -> bool:
        """Whether `self.x` is assigned outside the constructor."""
        classes = self._classes
        name, cls = classes.self_attribute(read), syntax.enclosing_class(read)
        if not (name and cls):
            return False
        stores = (s for c in (cls, *classes.subclasses(cls)) for s in classes.stores(c, name))
        methods = filter(None, map(syntax.enclosing_function, stores))
        return any(syntax.function_name(m) not in ("__init__", "__post_init__") for m in methods)

    def _wraps(self, call: cst.Call) -> bool:
        if not (callees := self._calls.callees(call)):
            return bool(_WRAPPERS.fullmatch(syntax.last_name(call)))
        made = (
            each.receiver for each in callees if syntax.function_name(each.function) == "__init__"
        )
        classes = (each.instance_of for each in made if each)
        return any(cls and self._classes.defines(cls, "__iter__") for cls in classes)

    def _passed(self, param: cst.Param, frame: Frame | None) -> Iterator[Expression]:
        function = syntax.enclosing_function(param)
        if function is None or self._classes.is_self(param.name):
            return
        entries = self._calls.entries(function, frame)
        for entry in entries:
            site = CallSite(entry.call, entry.receiver) if entry.call else None
            if site and (given := self._calls.argument(function, param.name.value, site)):
                yield Expression(given, entry.caller)
            elif param.default:
                yield Expression(param.default)
        if param.default and not entries:
            yield Expression(param.default)


def _parts_of(node: cst.CSTNode) -> list[cst.CSTNode]:
    types: tuple[type[cst.CSTNode], ...] = (cst.Name, cst.Attribute, cst.Call, cst.SimpleString)
    return syntax.walk(node, *types)
