"""Random generators that workers copy, and seeds that workers are given."""

from __future__ import annotations

import re
from typing import NamedTuple

import libcst as cst

from loaderlint import Context, Kind, Model, Route, Use, Value, bindings, models, syntax

_RESEEDING = frozenset({"seed", "manual_seed", "set_state", "setstate", "bit_generator", "spawn"})


class CopiedGenerator(NamedTuple):
    """A generator that is made before the workers start and drawn from in them."""

    store: cst.CSTNode
    """The name or attribute through which it is drawn from."""
    draws: list[tuple[cst.Call, list[Route]]]


class FixedSeed(NamedTuple):
    """A seed, set by a `worker_init_fn`, that is the same in every epoch."""

    call: cst.Call
    route: Route
    differs_by_worker: bool

    @property
    def entry(self) -> cst.Call:
        """The call, in the `worker_init_fn` itself, that sets the seed or leads there."""
        call, route = self.call, self.route
        while route.caller and type(route.site) is cst.Call:
            call, route = route.site, route.caller
        return call


class Seeding:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def copied_generator(self, call: cst.Call) -> CopiedGenerator | None:
        """Whether this call makes a generator that per-sample code draws from and never reseeds."""
        if self._model(call).returns is not Kind.RNG:
            return None
        if not _is_kept(call) or self._routes(call):
            return None
        flow = self._ctx.dataflow.follow_object(Use(call), through=["manual_seed"])
        draws = [
            (use, draw, routes)
            for use in flow.uses
            if (draw := _draw(use)) and (routes := self._routes(draw))
            if (routes := [each for each in routes if not each.is_cached])
        ]
        stores = [use.node for use in flow.uses if _is_stored(use.node)]
        if not draws or not stores:
            return None
        if any(self._reseeds(use, call) for use in flow.uses) or any(
            map(self._is_replaced, stores)
        ):
            return None
        store = next((use.node for use, _, _ in draws if _is_stored(use.node)), stores[0])
        return CopiedGenerator(store, [(draw, routes) for _, draw, routes in draws])

    def fixed_seeds(self, loader: Value) -> list[FixedSeed]:
        """The seeds that undo torch's seeding, of generators that the dataset may use."""
        for given in self._ctx.loaders.argument(loader, "worker_init_fn"):
            bound = given.call.args[1:] if given.call and given.name == "functools.partial" else ()
            if any(self._ctx.randomness.seed_varies(arg.value, given.frame) for arg in bound):
                return []
        last: dict[str, FixedSeed | None] = {}
        for route in self._ctx.workers.init_routes(loader):
            for call in syntax.walk_own(route.function, cst.Call):
                name = self._ctx.values.library_name(call)
                if family := models.function(name).seeds or _own_family(call, name):
                    found = self._fixed(call, route)
                    last[family] = found if last.get(family, True) else None
        return [
            seed
            for family, seed in last.items()
            if seed and (family == "own" or self.may_draw(loader, family))
        ]

    def may_draw(self, loader: Value, family: str) -> bool:
        """Whether the loader's samples may depend on a library's global generator."""
        for dataset in self._ctx.loaders.datasets(loader):
            cls = dataset.instance_of
            if cls is None or not self._ctx.datasets.sample_methods(cls):
                if dataset.short_name != "TensorDataset":
                    return True
                continue
            routes = self._ctx.workers.sample_routes(dataset)
            calls = (call for each in routes for call in syntax.walk(each.function, cst.Call))
            if family in (self._model(c).seeds for c in calls):
                return False
            if any(self._draws_from(each, family) for each in routes):
                return True
        return not self._ctx.loaders.argument(loader, "collate_fn").surely(Kind.NONE)

    def _fixed(self, call: cst.Call, route: Route) -> FixedSeed | None:
        seed = call.args[0].value if call.args else None
        if (
            seed is None
            or syntax.dotted(seed) == "None"
            or self._ctx.randomness.seed_varies(seed, route.frame)
        ):
            return None
        init = route.start.function
        parts = [part for part, _ in self._ctx.dataflow.inputs(seed, route.frame)]
        has_id = any(
            syntax.last_name(part) == "id"
            or (type(part) is cst.Name and _is_parameter_of(part, init))
            for part in parts
        )
        return FixedSeed(call, route, has_id)

    def _draws_from(self, route: Route, family: str) -> bool:
        for call in syntax.walk(route.function, cst.Call):
            name = self._ctx.values.library_name(call)
            if models.function(name).draws:
                if family in ("all", name.partition(".")[0]):
                    return True
            elif name:
                if _may_draw_unseen(name):
                    return True
            elif not self._ctx.calls.callees(call, route.frame):
                # A transform that was handed in, rather than a method of some array.
                on = syntax.receiver(call)
                is_absent = self._ctx.values.of(call.func, route.frame).surely(Kind.NONE)
                if (on is None or self._ctx.classes.is_self(on)) and not is_absent:
                    return True
        return False

    def _model(self, call: cst.Call) -> Model:
        return models.function(self._ctx.values.library_name(call))

    def _routes(self, node: cst.CSTNode) -> list[Route]:
        function, module, reach = (
            syntax.enclosing_function(node),
            syntax.module_of(node),
            self._ctx.reach,
        )
        if function is None:
            return []
        return reach.per_sample(module).get(function) or reach.per_batch(module).get(function, [])

    def _reseeds(self, use: Use, construction: cst.Call) -> bool:
        if use.attribute is None or use.attribute.attr.value not in _RESEEDING:
            return False
        return syntax.scope_of(use.node) is not syntax.scope_of(construction)

    def _is_replaced(self, read: cst.CSTNode) -> bool:
        """Whether the variable or attribute is given another generator after its first."""
        if type(read) is cst.Name:
            return any(map(syntax.enclosing_function, bindings.reaching(read)))
        if self._ctx.dataflow.is_reassigned(read):
            return True
        name = re.escape(syntax.last_name(read))
        outside = re.compile(rf"\.{name}(?<!\bself\.{name})(?:\s*=(?!=)|\.(?:manual_)?seed\()")
        modules = self._ctx.project.dependents(syntax.module_of(read), syntax.last_name(read))
        return any(module.has_code(outside) for module in modules)

    def is_reseeded_by_monai(self, store: cst.CSTNode, loader: Value | None) -> bool:
        """MONAI's loaders reseed `self.R` of every `Randomizable`, unless told otherwise."""
        classes, cls = self._ctx.classes, syntax.enclosing_class(store)
        if cls is None or classes.self_attribute(store) != "R":
            return False
        if not any(base.startswith("monai.") for base in classes.library_bases(cls)):
            return False
        if loader is None:
            return True
        makers = classes.library_bases(own) if (own := loader.instance_of) else [loader.name]
        has_init = loader.call is not None and syntax.argument(loader.call, "worker_init_fn")
        return not has_init and any(name.startswith("monai.") for name in makers)


def _may_draw_unseen(name: str) -> bool:
    """Whether a library function may draw random numbers, though its model does not say so."""
    library = models.library(name)
    return library.draws_unmodelled or not (library.is_pure or library.name in ("", "os"))


def _own_family(call: cst.Call, name: str) -> str:
    """`own` if the call seeds a generator of the dataset's, else nothing."""
    if models.function(name).returns is Kind.RNG:
        return "own" if any(type(t) is cst.Attribute for t in syntax.targets_of(call)) else ""
    if not name and syntax.last_name(call) in ("seed", "manual_seed"):
        return "own" if type(syntax.receiver(call)) is cst.Attribute else ""
    return ""


def _is_kept(call: cst.Call) -> bool:
    """False for `RandomState(0).permutation(n)`, which is used once."""
    above = syntax.parent(call)
    return type(above) is not cst.Attribute or above.attr.value == "manual_seed"


def _is_stored(node: cst.CSTNode) -> bool:
    if type(node) is cst.Name:
        return type(bindings.defining_scope(node)) is cst.Module and bool(
            syntax.enclosing_function(node)
        )
    return type(node) is cst.Attribute


def _draw(use: Use) -> cst.Call | None:
    if call := use.method_call:
        name = syntax.last_name(call)
        return None if name in _RESEEDING or name.endswith(("state", "seed")) else call
    keyword = getattr(syntax.parent(use.node), "keyword", None)
    is_source = keyword is not None and keyword.value in ("generator", "random_state")
    return use.given_to if is_source else None


def _is_parameter_of(name: cst.Name, function: syntax.Function) -> bool:
    return any(param.name in bindings.reaching(name) for param in syntax.parameters(function))
