"""What is read from disk, and what is kept."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from typing import TYPE_CHECKING

import libcst as cst

from loaderlint.analysis.language import syntax
from loaderlint.analysis.language.tree import module_of
from loaderlint.analysis.language.values import Frame
from loaderlint.analysis.pipeline.reach import Route
from loaderlint.analysis.storage import carriers, reads
from loaderlint.analysis.storage.aliasing import Aliasing
from loaderlint.analysis.storage.attribute_uses import AttributeUses
from loaderlint.analysis.storage.bulk import Bulk
from loaderlint.analysis.storage.call_chains import CallChains
from loaderlint.analysis.storage.changes import Changes
from loaderlint.analysis.storage.data_files import DataFiles
from loaderlint.analysis.storage.destinations import Carries, Flow, Held, Kept, chain
from loaderlint.analysis.storage.file_writes import FileWrites
from loaderlint.analysis.storage.growth import Growths
from loaderlint.analysis.storage.handles import Handles
from loaderlint.analysis.storage.preloads import Preloads
from loaderlint.analysis.storage.reads import Read
from loaderlint.analysis.storage.reloads import Reloads

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

_MOST_ROUTES = 60
_DEEPEST_HELPER = 5


class Storage:
    def __init__(self, facts: Facts) -> None:
        self._facts = facts
        self.files = DataFiles(facts)
        self.preloads = Preloads(facts)
        self.bulk = Bulk(facts)
        self.growth = Growths(facts)
        self.handles = Handles(facts)
        self.reloads = Reloads(facts)
        self.aliasing = Aliasing(facts)
        self.attributes = AttributeUses(facts)
        self.chains = CallChains(facts)
        self.changes = Changes(facts)
        self.file_writes = FileWrites(facts)
        self._construction: dict[cst.ClassDef, list[Route]] = {}

    def read_by(self, call: cst.Call, frame: Frame | None = None) -> Read | None:
        """What this library call opens, reads or decodes. Project helpers are not entered."""
        return reads.read_by(call, frame, self._facts.values)

    def place_in(self, cls: cst.ClassDef, steps: list[Held]) -> cst.CSTNode | None:
        """Where the class's file shows a read: itself, or the call of a helper from elsewhere.

        None if the read is another dataset's, and is reported in that one's file.
        """
        lineage = self._facts.classes.lineage(cls)
        for index, (node, *_) in enumerate(steps):
            owner = syntax.enclosing_class(node)
            if module_of(node) is module_of(cls):
                if index == 0 or owner in lineage:
                    return node
            elif owner and self._facts.datasets.is_dataset(owner):
                own = {route.function for route in self.construction(owner)}
                if steps[0].route.function in own:
                    return None
        return None

    def views_of(self, start: Held, shares: Carries = carriers.keeps_memory) -> Flow:
        """Follows a value through the operations that share its memory."""
        cls = start.route.dataset
        return Flow(self._facts, start, shares, self.construction(cls) if cls else ())

    def write_to(self, start: Held, *, is_nested: bool = False) -> cst.CSTNode | None:
        """A use that is seen to write to the value, or to what may share its memory."""
        views = self.views_of(
            start, carriers.may_keep_items if is_nested else carriers.may_keep_memory
        )
        writes = (
            e
            for e in views.holders
            if carriers.is_changed_in_place(e.node) or self._is_given_in_place(e)
        )
        return next((each.node for each in writes), None)

    def _is_given_in_place(self, held: Held) -> bool:
        """Whether it is passed to a transform or layer that was built with `inplace=True`."""
        arg = syntax.parent(held.node)
        call = syntax.parent(arg) if type(arg) is cst.Arg else None
        callees = self._facts.values.of(call.func) if type(call) is cst.Call else ()
        built = (
            each for callee in callees if callee.call for each in syntax.walk(callee.call, cst.Call)
        )
        return any(map(carriers.is_in_place, built))

    def construction(self, cls: cst.ClassDef) -> list[Route]:
        """The constructor and what it calls, with a route for each call of a helper."""
        if cls not in self._construction:
            found = self._construction.setdefault(cls, [])
            classes = self._facts.classes
            starts = (classes.method(cls, name) for name in ("__init__", "__post_init__"))
            pending = deque(
                Route(self._facts.calls.frame(method, receiver=classes.instance(cls)), cls)
                for method in filter(None, starts)
            )
            while pending and len(found) < _MOST_ROUTES:
                found.append(route := pending.popleft())
                callers = [each.route.function for each in chain(route.function, route)]
                if len(callers) < _DEEPEST_HELPER:
                    steps = self._facts.reach.steps(route.frame)
                    pending += (
                        Route(frame, cls, site, route)
                        for site, frame in steps
                        if frame.function not in callers
                    )
        return self._construction[cls]

    def sampling(self, cls: cst.ClassDef) -> list[Route]:
        """What runs per sample in the class or, if it leaves that open, in its subclasses."""
        reach = self._facts.reach
        own = reach.from_dataset(cls)
        if any(syntax.walk(route.function, cst.Attribute) for route in own):
            return own
        return [r for heir in self._facts.classes.subclasses(cls) for r in reach.from_dataset(heir)]

    def sample_reads(self, cls: cst.ClassDef, name: str) -> Iterator[Held]:
        """Each `self.name` in the code that runs per sample."""
        classes = self._facts.classes
        for route in self.sampling(cls):
            if route.dataset and syntax.enclosing_class(route.function) in classes.lineage(
                route.dataset
            ):
                for use in syntax.attributes_named(route.function, name):
                    if classes.is_self(use.value) and syntax.contains(route.function, use):
                        yield Held(use, route)

    def is_sampled(self, cls: cst.ClassDef, name: str) -> bool:
        """Whether samples are made from the attribute. A library's `__getitem__` is taken to."""
        return any(self.sample_reads(cls, name)) or not self.sampling(cls)

    def start_method(self, cls: cst.ClassDef, configured: str | None) -> str | None:
        """How the dataset's workers start: as the source says, else as the settings do."""
        workers = self._facts.workers
        loader = workers.of_dataset(cls).loader
        return (
            workers.spawning.start_method(loader, configured)
            if loader and loader.node
            else configured
        )

    def may_have_one_sample(self, cls: cst.ClassDef) -> bool:
        """Such a dataset is one signal that a model is fitted to, or one view to validate on."""
        length = self._facts.classes.method(cls, "__len__")
        returned = (each.value for each in syntax.walk(length, cst.Return)) if length else ()
        return any(type(each) is cst.Integer and each.value == "1" for each in returned)

    def is_dropped(self, kept: Kept) -> bool:
        """Whether the function that stores the attribute later deletes it, or sets it to None."""
        for later in syntax.attributes_named(kept.place, kept.name):
            value = syntax.assigned_value(later)
            is_cleared = value is not None and syntax.dotted(value) == "None"
            if is_cleared or any(type(each) is cst.Del for each in syntax.ancestors(later)):
                is_after = syntax.order(later) > syntax.order(kept.place)
                if is_after and set(syntax.conditions(later)) <= set(syntax.conditions(kept.place)):
                    return True
        return False
