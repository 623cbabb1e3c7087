"""Which expressions a value is computed from, for values that inference cannot name."""

from __future__ import annotations

import re
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.inference import library
from loaderlint.analysis.inference.calls import CallSite
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind

_MOST_EXPRESSIONS = 60
_EPOCH = re.compile(r"epoch|^ep$", re.IGNORECASE)
_STEADY_CALLS = frozenset({"int", "abs", "hash", "uint32", "get_rank", "rank", "get_worker_info"})
_OPTION_PARSERS = frozenset({"parse_args", "parse_known_args", "ArgumentParser"})
_DRAWING_METHODS = frozenset(
    {
        *("random", "rand", "randn", "randint", "randrange", "integers", "random_sample", "sample"),
        *("choice", "choices", "shuffle", "permutation", "permuted", "getrandbits", "uniform"),
        *("normal", "standard_normal", "gauss", "normalvariate", "lognormal", "beta", "binomial"),
        *("betavariate", "poisson", "exponential", "expovariate", "gamma", "dirichlet", "laplace"),
        *("multinomial", "multivariate_normal", "geometric", "triangular"),
    }
)


class Expression(NamedTuple):
    node: cst.CSTNode
    frame: Frame | None = None


class Provenance:
    def __init__(self, values: Inference) -> None:
        self._values = values
        self._classes = values.classes
        self._calls = values.calls

    def definitions(self, node: cst.CSTNode, frame: Frame | None) -> list[Expression]:
        """What a variable or `self.x` is assigned or passed, one step back."""
        classes = self._classes
        if type(node) is cst.Name:
            targets = bindings.reaching(node)
            return [each for target in targets for each in self.given(target, frame)]
        name = classes.self_attribute(node)
        instance = frame.receiver if frame else None
        cls = (instance and instance.instance_of) or syntax.enclosing_class(node)
        found = []
        for store in classes.stores(cls, name) if cls and name else ():
            method = syntax.enclosing_function(store)
            if instance and type(method) is cst.FunctionDef:
                found += self.given(store, classes.frame_in(method, instance))
            else:
                found += self.given(store, None)
        return found

    def given(self, target: cst.CSTNode, frame: Frame | None) -> list[Expression]:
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
            case cst.Element() if targets := syntax.parent(above):
                return self.given(targets, frame)
        return []

    def aliases(self, node: cst.CSTNode, frame: Frame | None) -> list[Expression]:
        """The expression, and all that it is merely another name for."""
        found = [Expression(node, frame)]
        for each in found:
            if len(found) < _MOST_EXPRESSIONS:
                found += [e for e in self.definitions(each.node, each.frame) if e not in found]
        return found

    def parts(self, node: cst.CSTNode, frame: Frame | None) -> Iterator[Expression]:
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

    def is_random(self, node: cst.CSTNode, frame: Frame | None) -> bool:
        """Whether a random draw goes into the expression."""
        return any(self.is_draw(part, at) for part, at in self.parts(node, frame))

    def is_draw(self, node: cst.CSTNode, frame: Frame | None) -> bool:
        """Whether this is a call that draws from a generator, global or not."""
        if type(node) is not cst.Call:
            return False
        if name := self._values.library_name(node):
            return library.draws_random_numbers(name)
        on = syntax.receiver(node)
        if on is None or syntax.last_name(node) not in _DRAWING_METHODS:
            return False
        found = self._values.of(on, frame)
        return found.may_be(Kind.RNG, Kind.FRAME) or not found.known

    def seed_varies(self, seed: cst.CSTNode, frame: Frame | None) -> bool:
        """Whether a seed may differ from one epoch to the next."""
        for part, at in self.parts(seed, frame):
            name = syntax.last_name(part)
            if type(part) is cst.Call and name not in _STEADY_CALLS | _OPTION_PARSERS:
                return True
            if type(part) is cst.Attribute and name == "seed":
                behind = self.aliases(part.value, at)
                if any("info" in syntax.last_name(each.node) for each in behind):
                    return True
            if (
                name == "dataset"
                or mentions_epoch(part)
                or (type(part) is cst.Name and _is_counter(part))
            ):
                return True
            if type(part) is cst.Attribute and self.is_reassigned(part):
                return True
        return False

    def is_reassigned(self, read: cst.CSTNode) -> bool:
        """Whether `self.x` is assigned outside the constructor."""
        classes = self._classes
        name, cls = classes.self_attribute(read), syntax.enclosing_class(read)
        if not (name and cls):
            return False
        stores = (s for c in (cls, *classes.subclasses(cls)) for s in classes.stores(c, name))
        methods = filter(None, map(syntax.enclosing_function, stores))
        return any(syntax.function_name(m) not in ("__init__", "__post_init__") for m in methods)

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


def _is_counter(name: cst.Name) -> bool:
    parents = (syntax.parent(target) for target in bindings.reaching(name))
    return any(type(each) in (cst.For, cst.AugAssign) for each in parents)


def mentions_epoch(node: cst.CSTNode) -> bool:
    names = [*syntax.walk(node, cst.Name), *syntax.walk(node, cst.Attribute)]
    return any(_EPOCH.search(syntax.last_name(each)) for each in names)
