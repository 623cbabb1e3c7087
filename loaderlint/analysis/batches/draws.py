"""Places that start a pass over something, only to take its first item."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, syntax
from loaderlint.analysis.batches.batching import Batching
from loaderlint.analysis.frequency.reach import Reach
from loaderlint.analysis.frequency.repetition import Loops, ends_at_once
from loaderlint.analysis.inference import library
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Kind, Value, Values
from loaderlint.analysis.pipeline.datasets import Datasets
from loaderlint.analysis.pipeline.loaders import Loaders

_DEVICE_MOVES = ("to", "cuda")
_STARTERS = frozenset({"iter", "enumerate", "zip", "islice", "tqdm"})


class FirstDraw(NamedTuple):
    iterable: cst.BaseExpression
    start: cst.Call | cst.For
    """`iter(iterable)`, or a `for` loop that ends in its first pass."""
    takes: tuple[cst.Call, ...]
    """The `next(...)` or `.next()` calls on it."""

    @property
    def node(self) -> cst.Call | cst.For:
        """What to point at: the whole expression where it is one."""
        return self.takes[0] if self.is_inline else self.start

    @property
    def is_inline(self) -> bool:
        return bool(self.takes) and syntax.contains(self.takes[0], self.start)

    @property
    def wrappers(self) -> list[str]:
        """The names of the calls around the iterable, from the inside out to `start`."""
        around = (e for e in syntax.ancestors(self.iterable) if syntax.contains(self.start, e))
        return [syntax.last_name(each) for each in around if type(each) is cst.Call]


class Draws:
    def __init__(
        self,
        values: Inference,
        loaders: Loaders,
        datasets: Datasets,
        reach: Reach,
        loops: Loops,
        batching: Batching,
    ) -> None:
        self._values = values
        self._classes = values.classes
        self._loaders = loaders
        self._datasets = datasets
        self._reach = reach
        self._loops = loops
        self._batching = batching

    def first_draw(self, node: cst.CSTNode) -> FirstDraw | None:
        """If this starts an iterator that is dropped after one item, or a fixed few."""
        if isinstance(node, cst.For):
            if ends_at_once(node) and not syntax.walk_own(node, cst.Continue) and not node.orelse:
                return FirstDraw(self._unwrapped(node.iter), node, ())
            return None
        if not isinstance(node, cst.Call) or (iterable := self._started(node)) is None:
            return None
        iterable = self._unwrapped(iterable)
        if take := self._take(node):
            return FirstDraw(iterable, node, (take,))
        takes = self._takes_by_name(node)
        return FirstDraw(iterable, node, takes) if takes else None

    def restarted_loaders(self, draw: FirstDraw) -> Values | None:
        """The loaders that the draw starts again. Empty if it is a loader only by its use.

        None if it is something else, or if starting again costs nothing and changes nothing.
        """
        found = self._values.of(draw.iterable).known
        loaders = Values.union(map(self._restarted, found))
        if not found:
            is_loader = self._loaders.is_named_like_one(draw.iterable)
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
        if self._loaders.shuffles(loader) is not False:
            return False
        return not any(map(self._draws_at_random, self._loaders.datasets(loader)))

    def _started(self, call: cst.Call) -> cst.BaseExpression | None:
        if syntax.last_name(call) == "__iter__" and not call.args:
            return syntax.receiver(call)
        name = syntax.last_name(call)
        if name not in _STARTERS or not (given := syntax.positional(call)):
            return None
        is_library = self._values.library_name(call).rpartition(".")[2] == name
        return given[0] if is_library and (name != "iter" or len(given) == 1) else None

    def _unwrapped(self, iterable: cst.BaseExpression) -> cst.BaseExpression:
        if type(iterable) is cst.Call and (inner := self._started(iterable)):
            return self._unwrapped(inner)
        return iterable

    def _take(self, iterator: cst.CSTNode) -> cst.Call | None:
        above = syntax.parent(iterator)
        call = syntax.parent(above) if above else None
        if type(call) is not cst.Call:
            return None
        if type(above) is cst.Attribute and call.func is above and not call.args:
            return call if above.attr.value in ("next", "__next__") else None
        is_first = bool(call.args) and call.args[0] is above
        return call if is_first and self._values.library_name(call) == "next" else None

    def _takes_by_name(self, start: cst.Call) -> tuple[cst.Call, ...]:
        """For `it = iter(x)`: its uses, if all are `next(it)` in the same pass of the same loop."""
        targets = syntax.targets_of(start)
        if len(targets) == 1 and type(targets[0]) is cst.Attribute:
            return self._takes_by_attribute(targets[0])
        if len(targets) != 1 or type(target := targets[0]) is not cst.Name:
            return ()
        takes = []
        for use in bindings.occurrences(target):
            reaching = [] if syntax.is_target(use) else bindings.reaching(use)
            if target in reaching:
                take = self._take(use)
                is_beside = syntax.enclosing_loops(use) == syntax.enclosing_loops(start)
                if not (take and is_beside and syntax.scope_of(use) is syntax.scope_of(start)):
                    return ()
                # A refill after the end of a pass is no second source of the iterator.
                if any(each is not target and not _is_in_handler(each) for each in reaching):
                    return ()
                takes.append(take)
        return tuple(takes)

    def _takes_by_attribute(self, target: cst.Attribute) -> tuple[cst.Call, ...]:
        """For `self.it = iter(x)` in a loop whose other work cannot go on drawing from it."""
        loops = syntax.enclosing_loops(target)
        cls = syntax.enclosing_class(target)
        named = self._classes.accesses(cls, target.attr.value) if cls and loops else []
        uses = [each for each in named if not syntax.is_target(each)]
        takes = [self._take(each) for each in uses if syntax.enclosing_loops(each) == loops]
        return tuple(filter(None, takes)) if len(takes) == len(uses) and all(takes) else ()

    def _restarted(self, value: Value) -> Values:
        """The loader itself, or those that a wrapper's `__iter__` starts."""
        cls = value.instance_of
        method = self._classes.method(cls, "__iter__") if cls else None
        if method is None:
            return Values([value]).of(Kind.LOADER)
        if value.kind is Kind.LOADER:
            starts_pass = any(
                syntax.last_name(call) == "__iter__" for call in syntax.walk(method, cst.Call)
            )
            return Values([value] if starts_pass else [])
        frame = self._classes.frame_in(method, value)
        iterables = [loop.iter for loop in syntax.walk_own(method, cst.For)]
        iterables += filter(None, map(self._started, syntax.walk_own(method, cst.Call)))
        inner = (self._values.of(self._unwrapped(each), frame) for each in iterables)
        return Values.union(inner).of(Kind.LOADER)

    def _keeps_its_place(self, value: Value) -> bool:
        """Iterators, containers and unknown iterables: they may be what is really drawn from."""
        if value.kind is Kind.LOADER or self._restarted(value):
            return False
        cls = value.instance_of
        return cls is None or self._classes.defines(cls, "__iter__")

    def _is_harmless(self, loader: Value) -> bool:
        loaders = self._loaders
        if self._batching.has_one_batch(loader):
            return True
        datasets = loaders.datasets(loader)
        is_stream = bool(datasets) and all(
            each.instance_of and self._datasets.is_iterable(each.instance_of) for each in datasets
        )
        is_cheap = is_stream and loaders.has_workers(loader) is False
        return is_cheap and all(map(self._draws_at_random, datasets))

    def _draws_at_random(self, dataset: Value) -> bool:
        """Whether a dataset picks its samples itself, rather than by the index it is given."""
        cls = dataset.instance_of
        if cls is None:
            return False
        if not self._datasets.is_iterable(cls):
            method = self._classes.method(cls, "__getitem__")
            index = syntax.parameters(method)[1:2] if method else []
            return bool(index) and not any(
                index[0].name in bindings.reaching(use)
                for use in bindings.occurrences(index[0].name)
                if not syntax.is_target(use)
            )
        values = self._values
        return any(
            library.draws_random_numbers(values.library_name(call))
            or syntax.last_name(call) in ("sample", "choice", "integers", "shuffle", "next")
            for route in self._reach.from_dataset(cls)
            for call in syntax.walk_own(route.function, cst.Call)
        )

    def _is_used_as_batch(self, draw: FirstDraw) -> bool:
        """It or a part is moved to a device, or it is unpacked for a gradient step."""
        if type(draw.iterable) is cst.Call:
            return False
        targets = [each for take in draw.takes for each in syntax.targets_of(take)]
        step = [*syntax.enclosing_loops(draw.start), syntax.enclosing_function(draw.start)][0]
        if step and any(type(each) is cst.Tuple for each in targets):
            if self._loops.updates_model(step):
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


def _is_in_handler(node: cst.CSTNode) -> bool:
    return any(type(above) is cst.ExceptHandler for _, above in syntax.lineage(node))
