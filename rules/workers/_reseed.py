"""The fixes for LL403: seed from `get_worker_info()`."""

import libcst as cst

from loaderlint import Context, Fix, Patch, Route, bindings, syntax
from loaderlint.provisional import CopiedGenerator, FixedSeed

_WORKER_INFO = "torch.utils.data.get_worker_info"
# A draw from the old state keeps the user's seed in play, and sets the new stream apart from
# the global generators, which torch has given `worker.seed` itself.
_RESEEDINGS = {
    "random.Random": "{rng}.seed({seed} + {rng}.getrandbits(32))",
    "numpy.random.RandomState": "{rng}.seed([{seed} % 2**32, {rng}.randint(2**31)])",
    "numpy.random.default_rng": "{rng} = {maker}([{seed}, {rng}.integers(2**32)])",
    "numpy.random.Generator": "{rng} = {maker}([{seed}, {rng}.integers(2**32)])",
    "torch.Generator": "{rng}.manual_seed({seed} + {rng}.initial_seed() % 2**32 + 2**32)",
}
_ONCE_IN_EACH_WORKER = """
{worker} = {get_worker_info}()
if {worker} is not None and getattr({this}, "{marker}", None) != {worker}.seed:
    {this}.{marker} = {worker}.seed
    {reseeding}
"""


def reseed_generator(ctx: Context, call: cst.Call, copied: CopiedGenerator) -> Fix | None:
    maker, name = ctx.library_name(call), ctx.classes.self_attribute(copied.store)
    if maker not in _RESEEDINGS or not name or not ctx.is_here(copied.store):
        return None
    cls = syntax.enclosing_class(copied.store)
    methods = dict.fromkeys(
        _first_method(route, cls) for _, routes in copied.draws for route in routes
    )
    patch = ctx.patch()
    for method in methods:
        if method is None or (first := _first_statement(method)) is None:
            return None
        this, worker = syntax.parameters(method)[0].name.value, patch.fresh_name("worker", method)
        reseeding = _RESEEDINGS[maker].format(
            rng=f"{this}.{name}",
            seed=f"{worker}.seed",
            maker=patch.library("numpy.random.default_rng", method)
            if "{maker}" in _RESEEDINGS[maker]
            else "",
        )
        code = _ONCE_IN_EACH_WORKER.format(
            worker=worker,
            get_worker_info=patch.library(_WORKER_INFO, method),
            this=this,
            marker=f"_{name.lstrip('_')}_worker_seed",
            reseeding=reseeding,
        )
        patch.insert_before(first, code)
    return _fix(patch, f"Reseed {syntax.quote(copied.store)} once in each worker")


def seed_from_worker(ctx: Context, seeds: list[FixedSeed]) -> Fix | None:
    places = dict.fromkeys(map(_seed_expression, seeds))
    init = seeds[0].route.start.function
    # Called by hand as well, it would find no worker.
    if not ctx.is_here(init) or ctx.calls.callers(init):
        return None
    patch = ctx.patch()
    for place in places:
        if place is None or not syntax.contains(init, place):
            return None
        seed = f"{patch.library(_WORKER_INFO, place)}().seed"
        is_worker_id = syntax.dotted(place) in (p.name.value for p in syntax.parameters(init)[:1])
        if is_worker_id and len(syntax.parameters(init)) == 1:
            patch.replace(place, f"{seed} % 2**32")
        else:
            patch.replace(place, f"({seed} + {_as_term(place)}) % 2**32")
    return _fix(patch, "Seed from `get_worker_info().seed`")


def _fix(patch: Patch, message: str) -> Fix:
    return patch.fix(message, safe=False, resamples=True, corrects_data=True)


def _seed_expression(seed: FixedSeed) -> cst.BaseExpression | None:
    """The expression in the init function itself that gives the seed."""
    if len(seed.entry.args) != 1:
        return None
    given = seed.entry.args[0].value
    targets = bindings.reaching(given) if type(given) is cst.Name else []
    is_local = len(targets) == 1 and syntax.contains(seed.route.start.function, targets[0])
    return (is_local and syntax.assigned_value(targets[0])) or given


def _as_term(node: cst.BaseExpression) -> str:
    is_loose = type(node) in (cst.IfExp, cst.BooleanOperation) or (
        type(node) is cst.BinaryOperation and "Bit" in type(node.operator).__name__
    )
    is_shift = type(node) is cst.BinaryOperation and "Shift" in type(node.operator).__name__
    needs_brackets = (is_loose or is_shift) and not node.lpar
    return f"({syntax.text(node)})" if needs_brackets else syntax.text(node)


def _first_method(route: Route | None, cls: cst.ClassDef | None) -> cst.FunctionDef | None:
    """The outermost method of the class on the way to a draw."""
    found = None
    while route:
        function = route.function
        if type(function) is cst.FunctionDef and syntax.owner_class(function) is cls:
            found = function if not function.decorators else found
        route = route.caller
    return found


def _first_statement(method: cst.FunctionDef) -> cst.CSTNode | None:
    if type(method.body) is not cst.IndentedBlock:
        return None
    body = method.body.body[method.get_docstring() is not None :]
    return body[0] if body else None
