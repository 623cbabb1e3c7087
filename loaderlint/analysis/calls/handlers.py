"""Where an exception may be caught: around a statement, or around a call that leads to it."""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator
from itertools import islice

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.inference.escapes import is_wrapped
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind
from loaderlint.analysis.syntax import Function, module_of

_UNRELATED = frozenset(
    """KeyboardInterrupt SystemExit StopIteration GeneratorExit OSError IOError EOFError ImportError
    FileNotFoundError PermissionError TimeoutError ModuleNotFoundError AssertionError""".split()
)
"""Errors that indexing and arithmetic never raise."""
_PASSIVE = re.compile(r"begin|open|\w*lock\w*")
_MOST_FUNCTIONS = 60
_MOST_FILES = 40


class Handlers:
    def __init__(self, values: Inference) -> None:
        self._values = values
        self._project = values.project
        self._classes = values.classes
        self._calls = values.calls

    def catching(
        self, statement: cst.CSTNode, sites: Iterable[cst.CSTNode] = (), *, far: bool = False
    ) -> cst.CSTNode | None:
        """What may swallow an error of indexing or arithmetic in the statement.

        `sites` are calls that are known to lead there. With `far`, a decorator and a handler
        around the use of any loader count too.
        """
        places = [statement, *sites]
        seen: set[Function] = set()
        for place in places:
            if found := self._around(place, is_nearest=place is statement):
                return found
            function = syntax.enclosing_function(place)
            if function and function not in seen and len(seen) < _MOST_FUNCTIONS:
                seen.add(function)
                if far and is_wrapped(function):
                    return function
                places += (site.call for site in self._calls.callers(function))
                places += self._protocol_uses(function, far)
        return None

    def _around(self, node: cst.CSTNode, *, is_nearest: bool) -> cst.CSTNode | None:
        for child, above in syntax.lineage(node):
            if isinstance(above, (cst.Try, cst.TryStar)):
                is_caught = child is above.body and any(map(_swallows, above.handlers))
                if is_caught or (above.finalbody and _leaves(above.finalbody)):
                    return above
            elif type(above) is cst.With and child is above.body:
                if any(self._may_suppress(each.item, is_nearest) for each in above.items):
                    return above
        return None

    def _may_suppress(self, manager: cst.CSTNode, if_unknown: bool) -> bool:
        values = self._values
        name = values.library_name(manager)
        if name == "contextlib.suppress" and isinstance(manager, cst.Call):
            return not all(syntax.last_name(arg.value) in _UNRELATED for arg in manager.args)
        found = values.of(manager)
        if name or found.surely(Kind.FILE, Kind.STORE, Kind.IMAGE):
            return name.endswith(("ExitStack", "raises"))
        if any(each.owner or each.name == "contextlib.suppress" for each in found):
            return True
        return if_unknown and not _PASSIVE.fullmatch(syntax.last_name(manager))

    def _protocol_uses(self, method: Function, far: bool) -> Iterator[cst.CSTNode]:
        """`data[i]` and the like in code that has a handler, for a `__getitem__` or `__iter__`."""
        cls = syntax.owner_class(method)
        if cls is None or syntax.function_name(method) not in ("__getitem__", "__iter__"):
            return
        for module in islice(self._project.dependents(module_of(cls)), _MOST_FILES):
            for word in ("try", "suppress"):
                for tree in map(module.parse, module.parts_with(word)):
                    for use in (*tree.all(cst.Subscript), *tree.all(cst.For), *tree.all(cst.Call)):
                        if self._around(use, is_nearest=False) and self._enters(use, cls, far):
                            yield use

    def _enters(self, use: cst.CSTNode, cls: cst.ClassDef, far: bool) -> bool:
        match use:
            case cst.Subscript(used) | cst.For(iter=used):
                pass
            case cst.Call(cst.Attribute(used, cst.Name("__getitem__" | "__iter__"))):
                pass
            case cst.Call(args=[cst.Arg(used), *_]) if far:
                pass
            case _:
                return False
        classes, found = self._classes, self._values.of(used)
        if far and found.may_be(Kind.DATASET, Kind.LOADER, Kind.ITERATOR, Kind.UNKNOWN):
            return True
        owners = (each.owner for each in found if each.kind is not Kind.CLASS)
        return any(
            isinstance(each, cst.ClassDef)
            and (cls in classes.lineage(each) or each in classes.lineage(cls))
            for each in owners
        )


def _swallows(handler: cst.ExceptHandler | cst.ExceptStarHandler) -> bool:
    caught = [each.value for each in getattr(handler.type, "elements", ())] or [handler.type]
    if all(each and syntax.last_name(each) in _UNRELATED for each in caught):
        return False
    last = syntax.exit_of(handler.body)
    return not (type(last) is cst.Raise and last.exc is None) or _leaves(handler)


def _leaves(region: cst.CSTNode) -> bool:
    return bool(syntax.walk_own(region, cst.Return, cst.Continue, cst.Break))
