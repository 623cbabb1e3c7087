"""What Lightning, Fabric, Accelerate and Hugging Face's Trainer do for the user.

- Lightning, Fabric and Accelerate call `set_epoch` on the sampler of a loader that they run or
  prepare. Trainer calls only a loader's own `set_epoch`, which Accelerate's has and torch's lacks.
  Ray Train leaves the call to the user.
- Lightning and Fabric leave a `DistributedSampler` as it is. Accelerate shards whatever it is
  given, and Trainer prepares its loaders with Accelerate.
- None splits an iterable dataset among workers, or reseeds a generator object. Lightning's worker
  seeding covers the global generators, and only where there is no `worker_init_fn`.
- Lightning runs `prepare_data` in one process of each node.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from loaderlint.analysis.files.module import Module
from loaderlint.analysis.language import syntax
from loaderlint.analysis.language.flow import Trail
from loaderlint.analysis.language.tree import module_of
from loaderlint.analysis.language.values import Kind
from loaderlint.analysis.workers.worker_state import is_written
from loaderlint.source.imports import imported_paths
from loaderlint.source.lazy import regex

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

_LOADER_HOOKS = regex(r"(?:get_)?(?:train|val|eval|test|predict)_dataloader|_get_\w+_sampler")
_TAKING_OVER = frozenset({"fit", "setup_dataloaders", "prepare", "prepare_data_loader"})
_EPOCH_SETTERS = regex(
    r"\s*\.*(?:pytorch_lightning|lightning\w*|accelerate|mmcv|mmengine|ignite|catalyst|composer"
    r"|deepspeed|speechbrain|fastai|torchtnt|transformers\.(?:\w+\.)*\w*Trainer)\b"
)
_TRAINER = regex(r"transformers\.(?:\w+\.)*\w*Trainer")
_PROCESS_COUNTS = ("devices", "gpus", "num_nodes", "num_processes")


class UnsharedState(NamedTuple):
    store: cst.Attribute
    read: cst.Attribute


class Frameworks:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts

    def sets_epoch(self, trail: Trail) -> bool:
        """Whether a loader, or a sampler, goes to a framework that calls `set_epoch` on it."""
        for use in trail.uses:
            call = use.given_to
            if call and syntax.last_name(call) in _TAKING_OVER:
                is_ray = self._facts.values.library_name(call).startswith("ray.")
                if not is_ray and not self._facts.calls.callees(call):
                    return True
            function = syntax.enclosing_function(use.node)
            if function and _LOADER_HOOKS.fullmatch(syntax.function_name(function)):
                cls = syntax.owner_class(function)
                if cls and self._facts.classes.library_bases(cls):
                    if not self._is_training_hook_of_trainer(function):
                        return True
        return False

    def trainer_loader_hook(self, trail: Trail) -> syntax.Function | None:
        """The `get_train_dataloader` that returns a loader to Hugging Face's Trainer."""
        returned = (use.node for use in trail.uses if type(syntax.parent(use.node)) is cst.Return)
        functions = filter(None, map(syntax.enclosing_function, returned))
        return next(filter(self._is_training_hook_of_trainer, functions), None)

    def _is_training_hook_of_trainer(self, function: syntax.Function) -> bool:
        cls = syntax.owner_class(function)
        bases = self._facts.classes.library_bases(cls) if cls else []
        is_hook = syntax.function_name(function) in ("get_train_dataloader", "_get_train_sampler")
        return is_hook and any(map(_TRAINER.fullmatch, bases))

    def is_imported_by(self, module: Module) -> bool:
        """Whether the file imports a library that runs the epoch loop itself."""
        # The first test needs no masking, but counts what strings and comments say.
        if not any(map(_EPOCH_SETTERS.match, imported_paths(module.document.text))):
            return False
        statements = (each for same in module.imports.values() for each in same)
        return any(_EPOCH_SETTERS.match(each.target) for each in statements)

    def accelerate_call(self, trail: Trail) -> cst.Call | None:
        """The `accelerator.prepare(...)` that a loader is given to."""
        calls = (use.given_to for use in trail.uses)
        return next((call for call in calls if call and self._is_accelerate(call)), None)

    def trainer_hook(self, trail: Trail) -> cst.FunctionDef | None:
        """The `_get_train_sampler` that returns a sampler to Hugging Face's Trainer."""
        for use in trail.uses:
            function = syntax.enclosing_function(use.node)
            if type(syntax.parent(use.node)) is not cst.Return or not function:
                continue
            cls = syntax.owner_class(function)
            if cls and syntax.function_name(function) == "_get_train_sampler":
                classes = self._facts.classes
                is_trainer = any(b.startswith("transformers.") for b in classes.library_bases(cls))
                if is_trainer and not classes.defines(cls, "get_train_dataloader"):
                    return classes.method(cls, "_get_train_sampler")
        return None

    def is_lightning_module(self, cls: cst.ClassDef) -> bool:
        """A `LightningModule` or a `LightningDataModule`."""
        bases = self._facts.classes.library_bases(cls)
        return any(base.endswith(("LightningModule", "LightningDataModule")) for base in bases)

    def unshared_state(self, cls: cst.ClassDef) -> Iterator[UnsharedState]:
        """Attributes that only `prepare_data` sets and that every process goes on to read."""
        classes = self._facts.classes
        preparing = self._run_only_by(cls, "prepare_data")
        stores: dict[str, cst.Attribute] = {}
        for method in preparing:
            for each in syntax.walk(method, cst.Attribute):
                if is_written(each) and (name := classes.self_attribute(each)):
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
            is_flag = self._facts.values.assigned(store).surely(Kind.BOOL)
            is_set_anyway = any(map(_sets_afresh, later)) or not all(
                self._is_placeholder(each)
                for each in others
                if syntax.is_target(each) and each not in later
            )
            if later and not is_flag and not is_set_anyway:
                yield UnsharedState(store, next((e for e in later if not is_written(e)), later[0]))

    def several_processes(self, cls: cst.ClassDef) -> cst.Call | None:
        """A Lightning `Trainer(...)`, in a file that uses the class, that starts several."""
        values = self._facts.values
        for module in self._facts.project.dependents(module_of(cls)):
            for block in module.gated(f"Trainer {word}" for word in _PROCESS_COUNTS):
                for call in module.parse(block).all(cst.Call):
                    if values.library_name(call) != "lightning.Trainer":
                        continue
                    for given in filter(None, (syntax.argument(call, n) for n in _PROCESS_COUNTS)):
                        found = values.of(given)
                        count = found.constant or self._facts.containers.longest(found)
                        if isinstance(count, int) and count > 1:
                            return call
        return None

    def _is_accelerate(self, call: cst.Call) -> bool:
        name, on = syntax.last_name(call), syntax.receiver(call)
        if name not in ("prepare", "prepare_data_loader"):
            return False
        if self._facts.values.library_name(call).startswith("accelerate."):
            return True
        found = self._facts.values.of(on).known if on else ()
        if found:
            return all(each.name.startswith("accelerate.") for each in found)
        return on is not None and "accelerator" in syntax.last_name(on).lower()

    def _is_placeholder(self, store: cst.Attribute) -> bool:
        value = syntax.assigned_value(store)
        is_made_empty = (
            type(value) is cst.Call
            and not value.args
            and syntax.last_name(value) in ("list", "dict")
        )
        if value is None or is_made_empty or not getattr(value, "elements", True):
            return True
        return self._facts.values.of(value).truth is False

    def _run_only_by(self, cls: cst.ClassDef, hook: str) -> list[cst.FunctionDef]:
        """The hook and the methods that only it calls. Empty if the project calls it too."""
        classes = self._facts.classes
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
        modules = self._facts.project.dependents(module_of(cls))
        return any(hook in m.document.text and called.search(m.document.masked) for m in modules)


def _sets_afresh(access: cst.Attribute) -> bool:
    value = syntax.assigned_value(access)
    reads = syntax.walk(value, cst.Attribute) if value else ()
    return is_written(access) and not any(syntax.same(each, access) for each in reads)


def _function_name(node: cst.CSTNode) -> str:
    function = syntax.enclosing_function(node)
    return syntax.function_name(function) if function else ""
