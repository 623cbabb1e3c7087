"""Which loaders a first draw starts again, and whether that costs or changes anything."""

import libcst as cst

from loaderlint import Context, FirstDraw, Frame, Kind, Value, Values, bindings, models, syntax

_DEVICE_MOVES = ("to", "cuda")


class Restarts:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def restarted_loaders(self, draw: FirstDraw, frame: Frame | None) -> Values | None:
        """The loaders that the draw starts again. Empty if it is a loader only by its use.

        None if it is something else, or if starting again costs nothing and changes nothing.
        """
        found = self._ctx.values.of(draw.iterable, frame).known
        loaders = Values.union(map(self._restarted, found))
        if not found:
            is_loader = self._ctx.loaders.is_named_like_one(draw.iterable)
            is_loader |= syntax.last_name(_definition(draw.iterable)).endswith("_dataloader")
            return Values() if is_loader or self._is_used_as_batch(draw) else None
        if any(self._keeps_its_place(each) for each in found):
            return None
        wasteful = Values(each for each in loaders if not self._is_harmless(each))
        return wasteful or None

    def rebuilt_from(self, draw: FirstDraw) -> list[cst.BaseExpression] | None:
        """For a loader that is made only for this draw: what it is made from."""
        made = _definition(draw.iterable)
        loops = syntax.enclosing_loops(draw.start)
        is_beside = syntax.scope_of(made) is syntax.scope_of(draw.start)
        if type(made) is not cst.Call or not is_beside or syntax.enclosing_loops(made) != loops:
            return None
        if syntax.last_name(made).endswith("_dataloader") and not made.args:
            return [made.func]
        dataset = syntax.argument(made, "dataset", 0)
        if dataset is None or syntax.last_name(made) != "DataLoader":
            return None
        # Whatever else is done with the dataset there may be why it needs a new loader.
        mentions = syntax.walk(loops[0], type(dataset)) if loops else [dataset]
        is_alone = sum(syntax.same(each, dataset) for each in mentions) == 1
        return [arg.value for arg in made.args] if is_alone else None

    def repeats_first_batch(self, loader: Value) -> bool:
        """Whether every new pass starts with the same samples."""
        if self._ctx.loaders.shuffles(loader) is not False:
            return False
        return not any(map(self._draws_at_random, self._ctx.loaders.datasets(loader)))

    def _restarted(self, value: Value) -> Values:
        """The loader itself, or those that a wrapper's `__iter__` starts."""
        cls = value.instance_of
        method = self._ctx.classes.method(cls, "__iter__") if cls else None
        if method is None:
            return Values([value]).of(Kind.LOADER)
        if value.kind is Kind.LOADER:
            starts_pass = any(
                syntax.last_name(call) == "__iter__" for call in syntax.walk(method, cst.Call)
            )
            return Values([value] if starts_pass else [])
        frame = self._ctx.classes.frame_in(method, value)
        iterables = [loop.iter for loop in syntax.walk_own(method, cst.For)]
        iterables += filter(None, map(self._ctx.draws.started, syntax.walk_own(method, cst.Call)))
        inner = (self._ctx.values.of(self._ctx.draws.unwrapped(each), frame) for each in iterables)
        return Values.union(inner).of(Kind.LOADER)

    def _keeps_its_place(self, value: Value) -> bool:
        """Iterators, containers and unknown iterables: they may be what is really drawn from."""
        if value.kind is Kind.LOADER or self._restarted(value):
            return False
        cls = value.instance_of
        return cls is None or self._ctx.classes.defines(cls, "__iter__")

    def _is_harmless(self, loader: Value) -> bool:
        loaders = self._ctx.loaders
        if self._ctx.batching.has_one_batch(loader):
            return True
        datasets = loaders.datasets(loader)
        is_stream = bool(datasets) and all(
            each.instance_of and self._ctx.datasets.is_iterable(each.instance_of)
            for each in datasets
        )
        is_cheap = is_stream and loaders.has_workers(loader) is False
        return is_cheap and all(map(self._draws_at_random, datasets))

    def _draws_at_random(self, dataset: Value) -> bool:
        """Whether a dataset picks its samples itself, rather than by the index it is given."""
        cls = dataset.instance_of
        if cls is None:
            return False
        if not self._ctx.datasets.is_iterable(cls):
            method = self._ctx.classes.method(cls, "__getitem__")
            index = syntax.parameters(method)[1:2] if method else []
            return bool(index) and not any(
                index[0].name in bindings.reaching(use)
                for use in bindings.occurrences(index[0].name)
                if not syntax.is_target(use)
            )
        values = self._ctx.values
        return any(
            models.function(values.library_name(call)).draws
            or syntax.last_name(call) in ("sample", "choice", "integers", "shuffle", "next")
            for route in self._ctx.reach.from_dataset(cls)
            for call in syntax.walk_own(route.function, cst.Call)
        )

    def _is_used_as_batch(self, draw: FirstDraw) -> bool:
        """It or a part is moved to a device, or it is unpacked for a gradient step."""
        if type(draw.iterable) is cst.Call:
            return False
        targets = [each for take in draw.takes for each in syntax.targets_of(take)]
        step = [*syntax.enclosing_loops(draw.start), syntax.enclosing_function(draw.start)][0]
        if step and any(type(each) is cst.Tuple for each in targets):
            if self._ctx.loops.updates_model(step):
                return True
        variables = (each for each in targets if type(each) in (cst.Name, cst.Tuple))
        names = (name for each in variables for name in syntax.walk(each, cst.Name))
        uses = (use for name in names for use in bindings.occurrences(name))
        return any(map(_is_moved, (*draw.takes, *uses)))


def _definition(node: cst.BaseExpression) -> cst.BaseExpression:
    targets = bindings.reaching(node) if type(node) is cst.Name else []
    return (syntax.assigned_value(targets[0]) if len(targets) == 1 else None) or node


def _is_moved(node: cst.CSTNode) -> bool:
    above = syntax.parent(node)
    if type(above) is cst.Subscript:
        return _is_moved(above)
    return type(above) is cst.Attribute and above.attr.value in _DEVICE_MOVES
