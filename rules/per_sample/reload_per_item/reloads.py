"""Loads that run for every sample, and give the same thing each time."""

from __future__ import annotations

from typing import NamedTuple

import libcst as cst

from loaderlint import (
    Content,
    Context,
    Kind,
    Module,
    Route,
    Use,
    bindings,
    guards,
    models,
    naming,
    reads,
    syntax,
)

_RESAMPLERS = frozenset({"torchaudio.transforms.Resample", "julius.ResampleFrac"})
_PURE = frozenset(
    {
        *("join", "str", "int", "Path", "format", "open", "dirname", "abspath"),
        *("expanduser", "joinpath", "with_suffix", "replace", "resolve", "fspath", "device"),
    }
)
_ARCHIVE_READERS = models.function_names(lambda each: each.reads and each.reads.archive)
_SCANS = ("list", "enumerate", "islice")
_LIVE = ("/proc/", "/sys/", "/dev/urandom", "/dev/random", "/dev/stdin")
_DEEPEST = 12


class Reload(NamedTuple):
    node: cst.BaseExpression
    noun: str
    """`file`, `archive member`, `model`, `tokenizer`, `resampler`, or a store's noun."""
    is_certain: bool = True
    """False where it may be needed for only a few samples."""
    is_cacheable: bool = True
    """False for one of many large things, and for a stream."""


class Reloads:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def by(self, node: cst.Call | cst.Subscript, route: Route) -> Reload | None:
        found = self._call(node, route) if type(node) is cst.Call else None
        if isinstance(node, cst.Subscript):
            found = self._member(node, route)
        if found is None:
            whole = reads.whole_array(node, route.frame, self._ctx.values)
            if whole and whole.store.opens and self._is_fixed(whole.array, route):
                found = Reload(node, whole.store.opens.noun)
        return found if found and self._runs_for_each_sample(node, route) else None

    def _call(self, call: cst.Call, route: Route) -> Reload | None:
        values, on = self._ctx.values, syntax.receiver(call)
        given = [arg.value for arg in call.args]
        if "Resample" in syntax.last_name(call) and values.library_name(call) in _RESAMPLERS:
            is_fixed = all(self._is_fixed(each, route) for each in given)
            return Reload(call, "resampler", is_fixed or not syntax.conditions(call))
        if on and given and syntax.last_name(call) == "read":
            if any(each.name == "zipfile.ZipFile" for each in values.of(on, route.frame)):
                is_fixed = self._is_fixed(on, route) and self._is_fixed(given[0], route)
                return Reload(call, "archive member") if is_fixed else None
        read = self._ctx.files.read_by(call, route.frame)
        if read and self._is_scanned(read, route):
            is_fixed = self._is_fixed(call, route)
            return Reload(call, "file", is_cacheable=False) if is_fixed else None
        if read is None or not read.is_whole or not (given or read.source):
            return None
        if not all(self._is_fixed(each, route) for each in (read.source or given[0], *given)):
            return None
        if self._is_live(read.source or call, route):
            return None
        if read.content is Content.MODEL:
            is_tokenizer = "token" in syntax.dotted(call.func).lower()
            return Reload(call, "tokenizer" if is_tokenizer else "model")
        if self._is_stream(read.source or call, route) or self._is_partly_read(read, route):
            return None
        tests = naming.words(*(test for test, holds in syntax.conditions(call) if holds))
        is_certain = not tests & {"val", "valid", "test", "eval"}
        return Reload(call, "file", is_certain, is_cacheable=not read.name.startswith("csv."))

    def _is_live(self, source: cst.CSTNode, route: Route) -> bool:
        """Whether it is one of the kernel's files, which give something new at each read."""
        files = self._ctx.files.named_by(source, route.frame, source)
        return any(each.spelled.startswith(_LIVE) for each in files)

    def _is_scanned(self, read: reads.Read, route: Route) -> bool:
        """Whether a text file is opened and gone through from its first line."""
        if read.name != "open" or read.is_for_writing or _seeks(route.function):
            return False
        for use in _uses(read.call):
            above = syntax.parent(use)
            call = syntax.parent(above) if type(above) is cst.Arg else None
            if getattr(above, "iter", None) is use or (call and syntax.last_name(call) in _SCANS):
                return True
        return False

    def _is_stream(self, source: cst.CSTNode, route: Route) -> bool:
        """A file that stays open, or is moved in, gives the next record each time."""
        function = route.function
        files = self._ctx.values.of(source, route.frame).of(Kind.FILE)
        seeks = _seeks(function)
        return any(
            seeks or not (each.node and syntax.contains(function, each.node)) for each in files
        )

    def _is_partly_read(self, read: reads.Read, route: Route) -> bool:
        """Readers that wait to be asked: `.npz` archives, and volumes that are sliced on disk."""
        if (defers := read.model.defers) and defers.sliced_through:
            return bool(syntax.attributes_named(read.call, defers.sliced_through))
        return bool(read.model.opens) and bool(self._members(read.call, route))

    def _members(self, load: cst.Call, route: Route) -> list[cst.Subscript]:
        uses = _uses(load)
        subscripts = (above for use in uses if type(above := syntax.parent(use)) is cst.Subscript)
        return [each for each in subscripts if self._ctx.files.archive_of(each, route.frame)]

    def _member(self, node: cst.Subscript, route: Route) -> Reload | None:
        """The same member each time, or a whole member for a window of it."""
        key = syntax.single_index(node)
        if key is None or not _may_open_archives(syntax.module_of(node)):
            return None
        uses = _uses(node)
        parts = [above for use in uses if type(above := syntax.parent(use)) is cst.Subscript]
        windows = [each.slice[0].slice for each in parts if not syntax.is_target(each)]
        is_windowed = any(
            type(each) is cst.Slice and not self._is_fixed(each, route) for each in windows
        )
        load = (
            self._ctx.files.archive_of(node, route.frame)
            if is_windowed or self._is_fixed(key, route)
            else None
        )
        if load is None or not self._is_fixed(node.value, route):
            return None
        return Reload(node, "archive member", is_cacheable=self._is_fixed(key, route))

    def _runs_for_each_sample(self, node: cst.CSTNode, route: Route) -> bool:
        steps = [each.node for each in Use(node, route).stack]
        if any(
            _is_fallback(each) or _fills_cache(each) or guards.is_occasional(each) for each in steps
        ):
            return False
        if route.dataset and self._ctx.datasets.may_have_one_sample(route.dataset):
            return False
        if syntax.function_name(route.start.function) != "__iter__":
            return True
        # `__iter__` runs once an epoch; only a loop that yields at each pass runs per sample.
        return any(
            type(given.value) is not cst.From and syntax.enclosing_loops(given)[0] is loop
            for step in steps
            for loop in syntax.enclosing_loops(step)[:1]
            for given in syntax.walk_own(loop, cst.Yield)
        )

    def _is_fixed(self, node: cst.CSTNode, route: Route, depth: int = 0) -> bool:
        """Whether the expression is the same for every sample."""
        if depth > _DEEPEST:
            return False
        if not all(map(self._is_pure, syntax.walk(node, cst.Call))):
            return False
        attributes = syntax.walk(node, cst.Attribute)
        return all(self._is_fixed_state(each, route) for each in attributes) and all(
            self._is_fixed_name(each, route, depth + 1) for each in syntax.walk(node, cst.Name)
        )

    def _is_pure(self, call: cst.Call) -> bool:
        name = syntax.last_name(call)
        opens = models.function(self._ctx.values.library_name(call)).opens
        return bool(opens) or name in _PURE or name in reads.ARRAY_READERS

    def _is_fixed_state(self, node: cst.Attribute, route: Route) -> bool:
        classes = self._ctx.classes
        cls = route.frame.receiver.instance_of if route.frame.receiver else None
        name = classes.self_attribute(node)
        if not name:
            stores = syntax.attributes_named(node, node.attr.value)
            return not any(syntax.is_target(s) and syntax.same(s, node) for s in stores)
        if cls is None or (classes.defines(cls, name) and classes.method(cls, name)):
            return False
        sampled = {each.function for each in self._ctx.reach.sampling(route.dataset or cls)}
        sampled |= {each.route.function for each in Use(node, route).stack if each.route}
        stores = classes.stores(cls, name)
        return not any(syntax.enclosing_function(each) in sampled for each in stores)

    def _is_fixed_name(self, name: cst.Name, route: Route, depth: int) -> bool:
        site, caller = route.site, route.caller
        if self._ctx.classes.is_self(name):
            if caller is None or type(site) is not cst.Call or _is_on_self(site):
                return caller is None or self._is_fixed_receiver(route, depth)
            is_new = syntax.function_name(route.function) == "__init__"
            parts = [arg.value for arg in site.args] if is_new else [site.func]
            return all(self._is_fixed(each, caller, depth) for each in parts)
        for target in bindings.reaching(name):
            above = syntax.parent(target)
            if type(above) is cst.Param:
                is_fixed = self._is_fixed_argument(above, route, depth)
            elif syntax.enclosing_function(target) is None and type(above) is not cst.CompFor:
                is_fixed = True
            else:
                item = syntax.parent(above) if type(above) is cst.AsName else None
                value = item.item if type(item) is cst.WithItem else syntax.assigned_value(target)
                is_fixed = value is not None and self._is_fixed(value, route, depth)
            if not is_fixed:
                return False
        return True

    def _is_fixed_receiver(self, route: Route, depth: int) -> bool:
        """Whether `self` in a method called on `self` is the same object for every sample."""
        on = syntax.root_name(route.site) if route.site else None
        if on is None or route.caller is None or on.value == "super":
            return on is not None
        return self._is_fixed_name(on, route.caller, depth + 1)

    def _is_fixed_argument(self, param: cst.Param, route: Route, depth: int) -> bool:
        call = route.frame.call
        listed = syntax.parameters(route.function)[route.frame.receiver is not None :]
        if call is None or route.caller is None or any(arg.star for arg in call.args):
            return False
        if param.star in ("*", "**") or syntax.enclosing_function(param) is not route.function:
            return False
        position = listed.index(param) if param in listed else None
        given = syntax.argument(call, param.name.value, position)
        return given is None or self._is_fixed(given, route.caller, depth)


def _may_open_archives(module: Module) -> bool:
    """A quick test of the text, which spares inferring every subscript."""
    for name in _ARCHIVE_READERS:
        package, _, rest = name.partition(".")
        calls = (f"{each}.{rest}(" for each in (package, *models.library(name).usual_names))
        if any(map(module.holds, (*calls, f"from {package} import"))):
            return True
    return False


def _uses(value: cst.CSTNode) -> list[cst.CSTNode]:
    """The expression, and the variables that it is assigned to wherever they occur."""
    targets = syntax.targets_of(value)
    item = syntax.parent(value)
    if type(item) is cst.WithItem and item.asname:
        targets = [item.asname.name]
    names = (each for each in targets if type(each) is cst.Name)
    uses = ((name, use) for name in names for use in bindings.occurrences(name))
    return [value, *(use for name, use in uses if name in bindings.reaching(use))]


def _seeks(function: cst.CSTNode) -> bool:
    return any(syntax.last_name(each) == "seek" for each in syntax.walk(function, cst.Call))


def _is_on_self(call: cst.Call) -> bool:
    on = syntax.receiver(call)
    return on is not None and syntax.last_name(on) in ("self", "super")


def _fills_cache(node: cst.CSTNode) -> bool:
    """Whether the node is behind a test, and what follows it is saved for the next sample."""
    if not (syntax.conditions(node) or syntax.early_exits(node)):
        return False
    calls = syntax.walk(syntax.parent(syntax.statement_of(node)) or node, cst.Call)
    return any(
        syntax.last_name(each).startswith(("save", "dump", "create_dataset")) for each in calls
    )


def _is_fallback(node: cst.CSTNode) -> bool:
    """A stand-in for a sample that is missing: `if image is None`, `if not exists(path)`."""
    for test, holds in (*syntax.conditions(node), *syntax.early_exits(node)):
        if type(test) is cst.UnaryOperation:
            test, holds = test.expression, not holds
        if syntax.last_name(test) in ("exists", "isfile", "is_file") and not holds:
            return True
        match test:
            case cst.Comparison(cst.Name(), [cst.ComparisonTarget(how, cst.Name("None"))]):
                if isinstance(how, cst.Is) == holds:
                    return True
    return False
