"""Whether Lightning, Accelerate or another framework calls `set_epoch` for the user."""

import re

import libcst as cst

from loaderlint import Context, Flow, Module, models, syntax

_LOADER_HOOKS = models.pattern(lambda each: each.loader_hooks)
_TAKING_OVER = {"fit"} | models.member_names(lambda each: each.operation == "wrap")
_EPOCH_SETTERS = models.pattern(lambda each: each.epoch_setters)
_TRAINER = re.compile(r"transformers\.(?:\w+\.)*\w*Trainer")


class Frameworks:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def sets_epoch(self, flow: Flow) -> bool:
        """Whether a loader, or a sampler, goes to a framework that calls `set_epoch` on it."""
        for use in flow.uses:
            call = use.given_to
            if call and syntax.last_name(call) in _TAKING_OVER:
                is_ray = self._ctx.values.library_name(call).startswith("ray.")
                if not is_ray and not self._ctx.calls.callees(call):
                    return True
            function = syntax.enclosing_function(use.node)
            if function and _LOADER_HOOKS.fullmatch(syntax.function_name(function)):
                cls = syntax.owner_class(function)
                if cls and self._ctx.classes.library_bases(cls):
                    if not self._is_training_hook_of_trainer(function):
                        return True
        return False

    def trainer_loader_hook(self, flow: Flow) -> syntax.Function | None:
        """The `get_train_dataloader` that returns a loader to Hugging Face's Trainer."""
        returned = (use.node for use in flow.uses if type(syntax.parent(use.node)) is cst.Return)
        functions = filter(None, map(syntax.enclosing_function, returned))
        return next(filter(self._is_training_hook_of_trainer, functions), None)

    def _is_training_hook_of_trainer(self, function: syntax.Function) -> bool:
        cls = syntax.owner_class(function)
        bases = self._ctx.classes.library_bases(cls) if cls else []
        is_hook = syntax.function_name(function) in ("get_train_dataloader", "_get_train_sampler")
        return is_hook and any(map(_TRAINER.fullmatch, bases))

    def is_imported_by(self, module: Module) -> bool:
        """Whether the file imports a library that runs the epoch loop itself."""
        statements = (each for same in module.imports.values() for each in same)
        return any(_EPOCH_SETTERS.match(each.target.lstrip(".")) for each in statements)
