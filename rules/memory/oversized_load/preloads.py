"""What a dataset's constructor reads whole, and keeps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

import libcst as cst

from loaderlint import (
    MAPS,
    MEDIA,
    Content,
    Context,
    DataFile,
    Kind,
    Model,
    Route,
    Store,
    Use,
    bindings,
    models,
    naming,
    place_of,
    reads,
    syntax,
)

from ..._stored_data import is_dropped, sample_reads
from .bulk_flow import follow_bulk

_FOLDER_LOADER = "torchvision.datasets.folder.default_loader"
_STREAMING = models.member_names(lambda each: each.reads and each.reads.content in MEDIA)
_MAY_READ_CORPUS = re.compile(r"corp|tokeni[sz]|\.encode\(")
_SHORT_LIST = 16
_CHOICES_OF_DATA = naming.words_in("train training test val valid eval split")


class Preload(NamedTuple):
    """A read in a dataset's constructor whose result the dataset keeps."""

    content: Content
    reader: str
    """`numpy.load`, or `.read` for a method. Empty for an array of a store."""
    model: Model
    """That of the reader, or of the call that opened the store."""
    source: cst.CSTNode | None
    steps: list[Use]
    """The read, then each call that leads to it from the constructor."""
    loops: list[cst.CSTNode]
    """The long loops that repeat it, or calls that map it over files; innermost first."""
    holders: list[cst.CSTNode]
    """Every expression that holds what was read, or something made from it."""
    kept: list[Store]
    """Where it ends up. If samples are taken from some of these places, only those."""
    files: list[DataFile]

    @property
    def stored_array(self) -> str:
        """What it is called if it is an array of a store, such as `HDF5 table`."""
        return self.model.opens.noun if self.model.opens and not self.reader else ""

    def is_in(self, file_format: str) -> bool:
        return file_format in self.model.formats.split()

    @property
    def start(self) -> Use:
        return self.steps[0]

    @property
    def loop(self) -> cst.CSTNode | None:
        return self.loops[0] if self.loops else None

    @property
    def steps_from_loop(self) -> list[Use]:
        """Less the steps within a helper that the loop calls for each file."""
        inside = (self.loop and syntax.contains(self.loop, step.node) for step in self.steps)
        return self.steps[next((n for n, is_inside in enumerate(inside) if is_inside), 0) :]


class _Candidate(NamedTuple):
    content: Content
    reader: str
    model: Model
    source: cst.CSTNode | None
    node: cst.CSTNode


class Preloads:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def of(self, cls: cst.ClassDef) -> Iterator[Preload]:
        """What the dataset's constructor reads and keeps, unless it has been asked to."""
        classes = self._ctx.classes
        own_bases = (base.name.value for base in classes.lineage(cls)[1:])
        if any("InMemory" in base for base in (*own_bases, *classes.library_bases(cls))):
            return
        for route in self._ctx.reach.construction(cls):
            for candidate in self._candidates(route):
                found = self._preload(cls, candidate, route)
                if found and not self._is_optional(found) and not self._is_unread(cls, found):
                    yield found

    def _candidates(self, route: Route) -> Iterator[_Candidate]:
        values, function = self._ctx.values, route.function
        calls = syntax.walk_own(function, cst.Call)
        yield from filter(None, (self._called(call, route) for call in calls))
        if _MAY_READ_CORPUS.search(place_of(function).tree.block.text):
            kinds: tuple[type[cst.For | cst.CompFor], ...] = (cst.For, cst.CompFor)
            lines = models.member(Kind.FILE, "readlines")
            for loop in syntax.walk_own(function, *kinds):
                if values.of(loop.iter, route.frame).seems(Kind.FILE):
                    yield _Candidate(Content.TEXT, ".__iter__", lines, loop.iter, loop.iter)
        named = (e for name in reads.ARRAY_READERS for e in syntax.attributes_named(function, name))
        members = sorted(named, key=syntax.order)
        for node in (
            *calls,
            *syntax.walk_own(function, cst.Subscript),
            *members,
        ):
            if whole := reads.whole_array(node, route.frame, values):
                yield _Candidate(Content.ARRAY, "", whole.store, whole.array, node)

    def _called(self, call: cst.Call, route: Route) -> _Candidate | None:
        values, name, on = self._ctx.values, syntax.last_name(call), syntax.receiver(call)
        first = syntax.argument(call, "", 0)
        model = models.function(reader := values.library_name(call))
        if model.defers:
            return _Candidate(model.defers.content, reader, model, first, call)
        if syntax.dotted(call.func) == "self.loader" and self._is_folder_of_images(route):
            model = models.function(_FOLDER_LOADER)
            return _Candidate(Content.IMAGE, _FOLDER_LOADER, model, first, call)
        if read := reads.mapped_reader(call, values) or reads.read_by(call, route.frame, values):
            is_repeated = read.is_media and bool(Use(call, route).loops)
            is_data = read.content is not Content.MODEL and (read.is_whole or is_repeated)
            found = _Candidate(read.content, read.name, read.model, read.source, call)
            return found if is_data else None
        if name == "frombuffer" and syntax.enclosing_loops(call):
            return _Candidate(Content.ARRAY, "numpy.frombuffer", model, first, call)
        for each in values.of(on, route.frame) if on and name in _STREAMING else ():
            model = each.member(name)
            if model.reads and model.reads.content in MEDIA and syntax.enclosing_loops(call):
                path = syntax.argument(each.call, "", 0) if each.call else None
                return _Candidate(model.reads.content, f"{each.name}.{name}", model, path, call)
        return None

    def _is_folder_of_images(self, route: Route) -> bool:
        bases = self._ctx.classes.library_bases(route.dataset) if route.dataset else ()
        return any(base.endswith((".ImageFolder", ".DatasetFolder")) for base in bases)

    def _preload(self, cls: cst.ClassDef, candidate: _Candidate, route: Route) -> Preload | None:
        content, reader, model, source, node = candidate
        is_mapped, position = (
            syntax.last_name(node) in MAPS,
            model.reads.position if model.reads else None,
        )
        keys = () if is_mapped or position is None else (position,)
        start = Use(node, route, keys, is_collected=is_mapped)
        steps, loops = Use(node, route).stack, start.loops
        flow = follow_bulk(self._ctx, start)
        kept = flow.stores
        if model.defers:
            asked = (each for each in flow.uses if reads.asks_for_data(each.node, model.defers))
            kept = [k for each in asked for k in follow_bulk(self._ctx, each).stores]
        kept = [k for k in kept if (k.is_collected or not loops) and not is_dropped(k)]
        if not kept:
            return None
        sampled = [each for each in kept if any(sample_reads(self._ctx, cls, each.name))]
        sampled = sampled if self._ctx.reach.sampling(cls) else kept
        main = [k for k in sampled if not naming.mention(naming.words_in(k.name), naming.SIDE_DATA)]
        # A capture's innermost loop goes over the frames of one file.
        is_capture = bool(model.reads and model.reads.is_partial and content in MEDIA)
        long = [loop for loop in loops[is_capture:] if not self._is_short(loop)]
        files = self._ctx.files.named_by(source, route.frame, cls) if source else []
        kept = main or sampled or kept
        return Preload(content, reader, model, source, steps, long, flow.nodes, kept, files)

    def _is_unread(self, cls: cst.ClassDef, load: Preload) -> bool:
        """Nothing is read from an archive, such as an `.npz`, until a member is asked for."""
        is_used = any(type(each) in (cst.Subscript, cst.Call) for each in load.holders[1:])
        suffix = load.model.reads.archive if load.model.reads else ""
        if not suffix or is_used:
            return False
        uses = (use for k in load.kept for use in sample_reads(self._ctx, cls, k.name))
        return any(each.suffix == suffix for each in load.files) or any(
            self._ctx.values.of(key, use.frame).seems(Kind.STRING)
            for use in uses
            if not load.loops
            and type(above := syntax.parent(use.node)) is cst.Subscript
            and (key := syntax.single_index(above))
        )

    def _is_short(self, loop: cst.CSTNode) -> bool:
        header = syntax.loop_header(loop) if isinstance(loop, syntax.LOOPS) else None
        if header is None or getattr(header, "inner_for_in", None):
            return False
        passes = self._ctx.containers.longest(self._ctx.values.of(header.iter))
        match header.iter:
            case cst.Subscript(slice=[cst.SubscriptElement(cst.Slice(upper=cst.Integer() as end))]):
                passes = end.evaluated_value
        return passes is not None and 0 < passes <= _SHORT_LIST

    def _is_optional(self, load: Preload) -> bool:
        """Whether it runs only behind a flag that asks for preloading, or is off by default."""
        if not all(self._ctx.values.can_run(s.node, s.frame) for s in load.steps):
            return True
        places = [*(step.node for step in load.steps), load.kept[0].place]
        return any(
            naming.mention(naming.words(test), naming.PRELOADING)
            or (holds and (_is_off(test) or _finds_cache(test)))
            for place in places
            for test, holds in (*syntax.conditions(place), *syntax.early_exits(place))
        )


def _is_off(flag: cst.CSTNode) -> bool:
    if not syntax.dotted(flag) or naming.words(flag) & _CHOICES_OF_DATA:
        return False
    names = (each for each in naming.origins(flag, 1) if type(each) is cst.Name)
    params = (syntax.parent(target) for name in names for target in bindings.reaching(name))
    return any(
        type(each) is cst.Param and each.default and syntax.dotted(each.default) == "False"
        for each in params
    )


def _finds_cache(test: cst.CSTNode) -> bool:
    """`if exists(path): load it`, with an `else` that computes the same thing and saves it."""
    if syntax.last_name(test) not in ("exists", "isfile", "is_file"):
        return False
    otherwise = getattr(syntax.parent(test), "orelse", None)
    calls = syntax.walk(otherwise, cst.Call) if otherwise else []
    return any(syntax.last_name(call).startswith(("save", "dump")) for call in calls)
