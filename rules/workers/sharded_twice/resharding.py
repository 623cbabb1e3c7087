"""Where Accelerate or Hugging Face's Trainer shards a sampler's data again."""

import re
from itertools import islice

import libcst as cst

from loaderlint import (
    Context,
    Flow,
    Value,
    syntax,
)

_MOST_PROGRAM_FILES = 600
_ACCELERATE = re.compile(r"ccelerat|_get_train_sampler")


class Resharding:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def splits(self, sampler: Value) -> bool:
        """False if it is told that there is one replica."""
        assert sampler.call is not None
        replicas = self._ctx.calls.keyword(sampler.call, "num_replicas", 1, sampler.frame)
        return replicas is None or replicas.constant != 1

    def may_meet_accelerate(self, sampler: Value) -> bool:
        """Whether the program mentions Accelerate or Trainer at all."""
        assert sampler.node is not None
        paths = islice(
            self._ctx.samplers.program(syntax.module_of(sampler.node)), _MOST_PROGRAM_FILES
        )
        modules = filter(None, map(self._ctx.project.module, paths))
        return any(each.has_code(_ACCELERATE) for each in modules)

    def accelerate_call(self, flow: Flow) -> cst.Call | None:
        """The `accelerator.prepare(...)` that a loader is given to."""
        calls = (use.given_to for use in flow.uses)
        return next((call for call in calls if call and self._is_accelerate(call)), None)

    def trainer_hook(self, flow: Flow) -> cst.FunctionDef | None:
        """The `_get_train_sampler` that returns a sampler to Hugging Face's Trainer."""
        for use in flow.uses:
            function = syntax.enclosing_function(use.node)
            if type(syntax.parent(use.node)) is not cst.Return or not function:
                continue
            cls = syntax.owner_class(function)
            if cls and syntax.function_name(function) == "_get_train_sampler":
                classes = self._ctx.classes
                is_trainer = any(b.startswith("transformers.") for b in classes.library_bases(cls))
                if is_trainer and not classes.defines(cls, "get_train_dataloader"):
                    return classes.method(cls, "_get_train_sampler")
        return None

    def _is_accelerate(self, call: cst.Call) -> bool:
        name, on = syntax.last_name(call), syntax.receiver(call)
        if name not in ("prepare", "prepare_data_loader"):
            return False
        if self._ctx.values.library_name(call).startswith("accelerate."):
            return True
        found = self._ctx.values.of(on).known if on else ()
        if found:
            return all(each.name.startswith("accelerate.") for each in found)
        return on is not None and "accelerator" in syntax.last_name(on).lower()
