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

from collections.abc import Iterator
from itertools import islice

import libcst as cst

from loaderlint.analysis import syntax
from loaderlint.analysis.dataflow.flow import Trail
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Value
from loaderlint.source.imports import imported_paths
from loaderlint.source.lazy import regex
from loaderlint.source.module import Module
from loaderlint.source.tree import module_of

_LOADER_HOOKS = regex(r"(?:get_)?(?:train|val|eval|test|predict)_dataloader|_get_\w+_sampler")
_TAKING_OVER = frozenset({"fit", "setup_dataloaders", "prepare", "prepare_data_loader"})
_EPOCH_SETTERS = regex(
    r"\s*\.*(?:pytorch_lightning|lightning\w*|accelerate|mmcv|mmengine|ignite|catalyst|composer"
    r"|deepspeed|speechbrain|fastai|torchtnt|transformers\.(?:\w+\.)*\w*Trainer)\b"
)
_PREPARES = regex(r"\.prepare\(|prepare_data_loader\(")
_REBUILDERS = regex(r"accelerat|ray(?:\.train| import train)")
_MOST_PROGRAMS = 20
_TRAINER = regex(r"transformers\.(?:\w+\.)*\w*Trainer")


class Frameworks:
    def __init__(self, values: Inference) -> None:
        self._values = values
        self._project = values.project
        self._classes = values.classes
        self._calls = values.calls

    def sets_epoch(self, trail: Trail) -> bool:
        """Whether a loader, or a sampler, goes to a framework that calls `set_epoch` on it."""
        for use in trail.uses:
            call = use.given_to
            if call and syntax.last_name(call) in _TAKING_OVER:
                is_ray = self._values.library_name(call).startswith("ray.")
                if not is_ray and not self._calls.callees(call):
                    return True
            function = syntax.enclosing_function(use.node)
            if function and _LOADER_HOOKS.fullmatch(syntax.function_name(function)):
                cls = syntax.owner_class(function)
                if cls and self._classes.library_bases(cls):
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
        bases = self._classes.library_bases(cls) if cls else []
        is_hook = syntax.function_name(function) in ("get_train_dataloader", "_get_train_sampler")
        return is_hook and any(map(_TRAINER.fullmatch, bases))

    def is_imported_by(self, module: Module) -> bool:
        """Whether the file imports a library that runs the epoch loop itself."""
        # The first test needs no masking, but counts what strings and comments say.
        if not any(map(_EPOCH_SETTERS.match, imported_paths(module.document.text))):
            return False
        statements = (each for same in module.imports.values() for each in same)
        return any(_EPOCH_SETTERS.match(each.target) for each in statements)

    def is_rebuilt(self, loader: Value) -> bool:
        """Whether Accelerate or Ray Train may make another loader from the parts of this one."""
        return any(
            _REBUILDERS.search(module.document.text) and _PREPARES.search(module.document.masked)
            for module in self._programs(loader)
        )

    def _programs(self, loader: Value) -> Iterator[Module]:
        """The files that import the loader's, and those that it imports."""
        if loader.node is None:
            return
        project, module = self._project, module_of(loader.node)
        yield from islice(project.dependents(module), _MOST_PROGRAMS)
        for statements in module.imports.values():
            path = project.index.resolve(module.path, statements[0].module)
            if path and (imported := project.module(path)):
                yield imported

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
                classes = self._classes
                is_trainer = any(b.startswith("transformers.") for b in classes.library_bases(cls))
                if is_trainer and not classes.defines(cls, "get_train_dataloader"):
                    return classes.method(cls, "_get_train_sampler")
        return None

    def is_lightning_module(self, cls: cst.ClassDef) -> bool:
        """A `LightningModule` or a `LightningDataModule`."""
        bases = self._classes.library_bases(cls)
        return any(base.endswith(("LightningModule", "LightningDataModule")) for base in bases)

    def _is_accelerate(self, call: cst.Call) -> bool:
        name, on = syntax.last_name(call), syntax.receiver(call)
        if name not in ("prepare", "prepare_data_loader"):
            return False
        if self._values.library_name(call).startswith("accelerate."):
            return True
        found = self._values.of(on).known if on else ()
        if found:
            return all(each.name.startswith("accelerate.") for each in found)
        return on is not None and "accelerator" in syntax.last_name(on).lower()
