"""Whether a distributed sampler shuffles training data, and nothing tells it the epoch."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import libcst as cst

from loaderlint import (
    STOCK_SAMPLER,
    Context,
    Epochs,
    Flow,
    Kind,
    Use,
    Value,
    counts_epochs,
    mentions_epoch,
    named_for_training,
    syntax,
)

from .frameworks import Frameworks

_MOST_PROGRAM_FILES = 600
_MOST_SETTING_BLOCKS = 8
_REORDERS = re.compile(r"shuffle|resample")
_TRAINS = re.compile(r"train|update|step$|fit$|optim|learn")
_LOOKS_UP = re.compile(r"""getattr\([^)]*['"]set_epoch""")
_SETS_EPOCH = re.compile(
    r"epoch(?:(?<=set_epoch)(?<!def set_epoch)\b|(?<=ampler\.epoch)\s*\+?=(?!=))"
)


class FrozenShuffle(NamedTuple):
    sampler: Value
    loader: Value
    epochs: Epochs | None
    """None if the loader could not be followed to its training loop."""
    has_no_caller: bool
    """Whether the loader is returned to code outside the project."""


class FrozenShuffles:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._frameworks = Frameworks(ctx)

    def frozen_shuffle(self, sampler: Value) -> FrozenShuffle | None:
        """Whether it shuffles training data, and nothing ever changes its epoch."""
        if self._is_set_by_importer(sampler) or not self._shuffles_by_epoch(sampler):
            return None
        passes = self._ctx.passes
        flow = self._ctx.samplers.flow(sampler)
        if _sets_epoch(flow):
            return None
        loaders = self._ctx.samplers.loaders(flow)
        flows = [flow, *map(passes.flow, loaders)]
        if any(_sets_epoch(each) or self._frameworks.sets_epoch(each) for each in flows):
            return None
        is_complete = all(each.is_complete for each in flows)
        for loader in loaders:
            if self._frameworks.trainer_loader_hook(passes.flow(loader)):
                is_told = loader.instance_of or self._may_be_set_elsewhere(
                    sampler, is_followed=True
                )
                return None if is_told else FrozenShuffle(sampler, loader, None, False)
            is_named = named_for_training(*_names_of(sampler), *_names_of(loader))
            found = self._training(loader, is_named)
            is_lost = not passes.flow(loader).is_complete and not passes.over(loader)
            if is_named is None:
                is_named = _is_handed_to_training(passes.flow(loader))
            if not (found or (is_lost and is_named)) or self._is_reseeded(sampler, found):
                continue
            has_no_caller = not found and _ends_in_return(passes.flow(loader))
            if has_no_caller and _ends_in_return(flow):
                continue
            if is_complete or not self._may_be_set_elsewhere(sampler, is_followed=bool(found)):
                return FrozenShuffle(sampler, loader, found, has_no_caller)
        return None

    def _training(self, loader: Value, is_named: bool | None) -> Epochs | None:
        passes = self._ctx.passes
        for epochs in passes.epochs(loader):
            verdict = passes.is_for_training(epochs)
            if verdict is None:
                verdict = is_named
            if verdict is None:
                functions = filter(None, map(syntax.enclosing_function, epochs.chain))
                names = [
                    *map(syntax.last_name, epochs.chain),
                    *map(syntax.function_name, functions),
                ]
                verdict = named_for_training(*names)
            if verdict is None:
                verdict = counts_epochs(epochs.loop) or _suggests_training(epochs)
            # One function often serves both, with its backward pass behind a flag.
            if verdict and is_named is not False and not self._data_changes(loader, epochs):
                return epochs
        return None

    def _data_changes(self, loader: Value, epochs: Epochs) -> bool:
        """Whether each epoch reorders the dataset itself, or has a dataset of its own."""
        loop = epochs.loop
        for call in syntax.walk(loop, cst.Call):
            if (on := syntax.receiver(call)) and _REORDERS.search(syntax.last_name(call)):
                if not self._ctx.values.of(on).may_be(Kind.LIBRARY, Kind.RNG):
                    return True
        dataset = syntax.argument(loader.call, "dataset", 0) if loader.call else None
        header = syntax.loop_header(loop)
        if dataset is None or header is None or not syntax.contains(loop, dataset):
            return False
        parts = self._ctx.dataflow.inputs(dataset, loader.frame)
        return any(syntax.contains(header.iter, part) for part, _ in parts)

    def _shuffles_by_epoch(self, sampler: Value) -> bool:
        call, cls = sampler.call, sampler.instance_of
        assert call is not None
        calls, classes = self._ctx.calls, self._ctx.classes
        constructor = classes.method(cls, "__init__") if cls else None
        shuffle = calls.keyword(call, "shuffle", None if constructor else 3, sampler.frame)
        if constructor and shuffle is None:
            frame = calls.frame(constructor, call, sampler.frame, sampler)
            given = [p.name for p in syntax.parameters(constructor) if p.name.value == "shuffle"]
            passed = [syntax.argument(c, "shuffle") for c in syntax.walk(constructor, cst.Call)]
            if found := next(filter(None, (*passed, *given)), None):
                shuffle = self._ctx.values.of(found, frame)
        if shuffle is not None and shuffle.truth is False:
            return False
        return cls is None or self._orders_by_epoch(cls)

    def _is_reseeded(self, sampler: Value, epochs: Epochs | None) -> bool:
        """Whether each epoch may build the sampler with another seed."""
        assert sampler.call is not None
        seed = syntax.argument(sampler.call, "seed", None if sampler.instance_of else 4)
        if seed is None or (epochs and not self._ctx.passes.is_built_in(sampler, epochs.loop)):
            return False
        return self._ctx.randomness.seed_varies(seed, sampler.frame)

    def _orders_by_epoch(self, cls: cst.ClassDef) -> bool:
        """Whether a project's sampler takes its order from an epoch that it does not advance."""
        classes = self._ctx.classes
        if (method := classes.method(cls, "__iter__")) is None:
            return True
        attributes = syntax.walk(method, cst.Attribute)
        epochs = [each for each in attributes if mentions_epoch(each)]
        defers = any(each.attr.value == "__iter__" for each in attributes)
        advances = any(syntax.is_target(e) or e.attr.value == "set_epoch" for e in epochs)
        return (bool(epochs) or defers) and not advances

    def _is_set_by_importer(self, sampler: Value) -> bool:
        """Every file that asks for it sets some loader's epoch: following it would cost much."""
        assert sampler.node is not None
        calls = Use.of(sampler).calls
        home = syntax.module_of(sampler.node)
        if calls and syntax.module_of(calls[0]) is not home:
            if ".sampler.set_epoch(" in syntax.module_of(calls[0]).document.masked:
                return True
        outermost = calls[0] if calls else sampler.node
        owner = syntax.enclosing_class(outermost) or syntax.enclosing_function(outermost)
        name = syntax.last_name(getattr(owner, "name", outermost))
        importers = islice(self._ctx.project.dependents(syntax.module_of(outermost)), 1, None)
        texts = (each.document.masked for each in importers if each.holds("set_epoch"))
        return any(f"{name}(" in text and ".sampler.set_epoch(" in text for text in texts)

    def _may_be_set_elsewhere(self, sampler: Value, *, is_followed: bool) -> bool:
        """Whether a `set_epoch` that cannot be tied to another sampler may mean this one."""
        assert sampler.node is not None
        home = syntax.module_of(sampler.node)
        index = self._ctx.project.index
        if not is_followed and index.has_more_files_than(_MOST_PROGRAM_FILES):
            return True
        paths = self._ctx.samplers.program(home) if is_followed else index.all_files()
        listed = list(islice(paths, _MOST_PROGRAM_FILES + 1))
        if len(listed) > _MOST_PROGRAM_FILES:
            return True
        modules = [home, *filter(None, map(self._ctx.project.module, listed))]
        if not is_followed and any(map(self._frameworks.is_imported_by, modules)):
            return True
        setting = [m for m in dict.fromkeys(modules) if m.has_code(_SETS_EPOCH)]
        blocks = [(m, block) for m in setting for block in m.gated(["set_epoch", "sampler epoch"])]
        blocks = [(m, block) for m, block in blocks if _SETS_EPOCH.search(block.text)]
        if len(blocks) > _MOST_SETTING_BLOCKS or any(m.has_code(_LOOKS_UP) for m in setting):
            return True
        return any(
            self._may_be(each.value, sampler)
            for module, block in blocks
            for name in ("set_epoch", "epoch")
            for each in module.parse(block).attributes.get(name, ())
            if _is_setting(each) and not self._ctx.classes.is_self(each.value)
        )

    def _may_be(self, node: cst.CSTNode, sampler: Value) -> bool:
        found = self._ctx.values.of(node)
        return any(
            each.kind is Kind.UNKNOWN
            or each.node is sampler.node
            or (each.kind is not Kind.NONE and each.name != STOCK_SAMPLER and not _is_plain(each))
            for each in found
        )


def _is_plain(value: Value) -> bool:
    """Whether it is known to be something that does not hold another sampler."""
    return value.kind is Kind.DATASET or value.short_name in ("RandomSampler", "SequentialSampler")


def _is_setting(attribute: cst.Attribute) -> bool:
    if attribute.attr.value in ("epoch", "seed"):
        return syntax.is_target(attribute)
    call = syntax.parent(attribute)
    is_fixed = type(call) is cst.Call and [type(a.value) for a in call.args] == [cst.Integer]
    return attribute.attr.value == "set_epoch" and not is_fixed


def _sets_epoch(flow: Flow) -> bool:
    settings = (use.attribute for use in flow.uses if use.attribute)
    return any(_is_setting(each) and not _is_before_epochs(each) for each in settings)


def _is_before_epochs(setting: cst.Attribute) -> bool:
    """Whether it runs just once, above the epoch loop of its own function."""
    function = syntax.enclosing_function(setting)
    if function is None or syntax.enclosing_loops(setting) or syntax.is_generator(function):
        return False
    loops = syntax.walk_own(function, cst.For)
    return any(
        syntax.dotted(loop.target) == "epoch" and syntax.order(loop) > syntax.order(setting)
        for loop in loops
    )


def _suggests_training(epochs: Epochs) -> bool:
    """Whether the loop updates something, or hands its batches on for ever."""
    calls = syntax.walk(epochs.loop, cst.Call)
    is_endless = bool(syntax.walk(epochs.loop, cst.Yield))
    return is_endless or any(_TRAINS.search(syntax.last_name(call)) for call in calls)


def _is_handed_to_training(flow: Flow) -> bool:
    """`train(loader)` in an epoch loop."""
    return any(
        named_for_training(syntax.last_name(call))
        and any(map(counts_epochs, syntax.enclosing_loops(call)))
        for call in filter(None, (use.given_to for use in flow.uses))
    )


def _ends_in_return(flow: Flow) -> bool:
    return type(syntax.parent(flow.uses[-1].node)) is cst.Return


def _names_of(value: Value) -> Iterator[str]:
    """What a loader or sampler, and the data that it is given, are called: the nearest first."""
    outer = value.frame.call if value.frame else None
    for call in filter(None, (value.call, outer)):
        above = syntax.parent(call)
        whole = above if type(above) is cst.IfExp else call
        for named in (*syntax.targets_of(whole), *syntax.positional(call)[:1]):
            yield syntax.text(named) if type(named) is cst.Subscript else syntax.last_name(named)
    function = syntax.enclosing_function(value.node) if value.node else None
    if function and "loader" in (name := syntax.function_name(function)).lower():
        yield name
