"""Attributes that Lightning's `prepare_data` sets in one process and all processes read."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Kind, syntax

_PROCESS_COUNTS = ("devices", "gpus", "num_nodes", "num_processes")


class UnsharedState(NamedTuple):
    store: cst.Attribute
    read: cst.Attribute


class PreparedState:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def unshared_state(self, cls: cst.ClassDef) -> Iterator[UnsharedState]:
        """Attributes that only `prepare_data` sets and that every process goes on to read."""
        classes = self._ctx.classes
        preparing = self._run_only_by(cls, "prepare_data")
        stores: dict[str, cst.Attribute] = {}
        for method in preparing:
            for each in syntax.walk(method, cst.Attribute):
                if self._ctx.aliasing.is_changed(each) and (name := classes.self_attribute(each)):
                    stores.setdefault(name, each)
        family = [cls, *classes.subclasses(cls)] if stores else []
        for name, store in stores.items():
            others = [
                each
                for member in family
                for each in classes.accesses(member, name)
                if syntax.enclosing_function(each) not in preparing
            ]
            later = [each for each in others if _function_name(each) != "__init__"]
            is_flag = self._ctx.values.assigned(store).surely(Kind.BOOL)
            is_set_anyway = any(_sets_afresh(self._ctx, each) for each in later) or not all(
                self._is_placeholder(each)
                for each in others
                if syntax.is_target(each) and each not in later
            )
            if later and not is_flag and not is_set_anyway:
                yield UnsharedState(
                    store,
                    next((e for e in later if not self._ctx.aliasing.is_changed(e)), later[0]),
                )

    def several_processes(self, cls: cst.ClassDef) -> cst.Call | None:
        """A Lightning `Trainer(...)`, in a file that uses the class, that starts several."""
        values = self._ctx.values
        for module in self._ctx.project.dependents(syntax.module_of(cls)):
            for block in module.gated(f"Trainer {word}" for word in _PROCESS_COUNTS):
                for call in module.parse(block).all(cst.Call):
                    if values.library_name(call) != "lightning.Trainer":
                        continue
                    for given in filter(None, (syntax.argument(call, n) for n in _PROCESS_COUNTS)):
                        found = values.of(given)
                        count = found.constant or self._ctx.containers.longest(found)
                        if isinstance(count, int) and count > 1:
                            return call
        return None

    def _is_placeholder(self, store: cst.Attribute) -> bool:
        value = syntax.assigned_value(store)
        is_made_empty = (
            type(value) is cst.Call
            and not value.args
            and syntax.last_name(value) in ("list", "dict")
        )
        if value is None or is_made_empty or not getattr(value, "elements", True):
            return True
        return self._ctx.values.of(value).truth is False

    def _run_only_by(self, cls: cst.ClassDef, hook: str) -> list[cst.FunctionDef]:
        """The hook and the methods that only it calls. Empty if the project calls it too."""
        classes = self._ctx.classes
        method = classes.method(cls, hook)
        if method is None or self._is_called(cls, hook):
            return []
        found = [method]
        for each in found:
            for call in syntax.walk(each, cst.Call):
                name = classes.self_attribute(call.func)
                helper = classes.method(cls, name) if name else None
                if helper and helper not in found:
                    users = map(syntax.enclosing_function, classes.accesses(cls, name))
                    found += [helper] if all(user in found for user in users) else []
        return found

    def _is_called(self, cls: cst.ClassDef, hook: str) -> bool:
        called = re.compile(rf"(?<!super\(\))\.{hook}\(")
        modules = self._ctx.project.dependents(syntax.module_of(cls))
        return any(hook in m.document.text and called.search(m.document.masked) for m in modules)

    def is_lightning_module(self, cls: cst.ClassDef) -> bool:
        """A `LightningModule` or a `LightningDataModule`."""
        bases = self._ctx.classes.library_bases(cls)
        return any(base.endswith(("LightningModule", "LightningDataModule")) for base in bases)


def _sets_afresh(ctx: Context, access: cst.Attribute) -> bool:
    value = syntax.assigned_value(access)
    reads = syntax.walk(value, cst.Attribute) if value else ()
    return ctx.aliasing.is_changed(access) and not any(syntax.same(each, access) for each in reads)


def _function_name(node: cst.CSTNode) -> str:
    function = syntax.enclosing_function(node)
    return syntax.function_name(function) if function else ""
