"""What a dataset's constructor reads whole, and keeps."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import libcst as cst

from loaderlint import (
    MAPS,
    Content,
    Context,
    DataFile,
    Flow,
    Held,
    Kept,
    Kind,
    Route,
    bindings,
    carriers,
    chain,
    naming,
    place_of,
    reads,
    syntax,
)

HDF5 = "h5py"
_CAPTURE = "cv2.VideoCapture.read"
_FOLDER_LOADER = "torchvision.datasets.folder.default_loader"
_MAY_READ_CORPUS = re.compile(r"corp|tokeni[sz]|\.encode\(")
_SHORT_LIST = 16
_POSITION_OF_DATA = {
    **dict.fromkeys(("torchaudio.load", "librosa.load", "librosa.core.load", "soundfile.read"), 0),
    **dict.fromkeys(("torchvision.io.read_video", "nrrd.read", "medpy.io.load"), 0),
    **dict.fromkeys(("scipy.io.wavfile.read", _CAPTURE), 1),
}
_CHOICES_OF_DATA = naming.words_in("train training test val valid eval split")


class Preload(NamedTuple):
    content: Content
    reader: str
    """`numpy.load`, or `HDF5`."""
    source: cst.CSTNode | None
    steps: list[Held]
    """The read, then each call that leads to it from the constructor."""
    loops: list[cst.CSTNode]
    """The long loops that repeat it, or calls that map it over files; innermost first."""
    holders: list[cst.CSTNode]
    """Every expression that holds what was read, or something made from it."""
    kept: list[Kept]
    """Where it ends up. If samples are taken from some of these places, only those."""
    files: list[DataFile]

    @property
    def start(self) -> Held:
        return self.steps[0]

    @property
    def loop(self) -> cst.CSTNode | None:
        return self.loops[0] if self.loops else None

    @property
    def steps_from_loop(self) -> list[Held]:
        """Less the steps within a helper that the loop calls for each file."""
        inside = (self.loop and syntax.contains(self.loop, step.node) for step in self.steps)
        return self.steps[next((n for n, is_inside in enumerate(inside) if is_inside), 0) :]


class _Candidate(NamedTuple):
    content: Content
    reader: str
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
            for loop in syntax.walk_own(function, *kinds):
                if values.of(loop.iter, route.frame).seems(Kind.FILE):
                    yield _Candidate(Content.TEXT, ".__iter__", loop.iter, loop.iter)
        for node in (
            *calls,
            *syntax.walk_own(function, cst.Subscript),
            *syntax.attributes_named(function, "value"),
        ):
            if table := reads.copied_table(node, route.frame, values):
                yield _Candidate(Content.ARRAY, HDF5, table, node)

    def _called(self, call: cst.Call, route: Route) -> _Candidate | None:
        values, name, on = self._ctx.values, syntax.last_name(call), syntax.receiver(call)
        if waiting := reads.on_request(reader := values.library_name(call)):
            return _Candidate(waiting.content, reader, syntax.argument(call, "", 0), call)
        if syntax.dotted(call.func) == "self.loader" and self._is_folder_of_images(route):
            return _Candidate(Content.IMAGE, _FOLDER_LOADER, syntax.argument(call, "", 0), call)
        if read := reads.mapped_reader(call, values) or reads.read_by(call, route.frame, values):
            is_repeated = read.is_media and any(_loops_around(chain(call, route)))
            is_data = read.content is not Content.MODEL and (read.is_whole or is_repeated)
            return _Candidate(read.content, read.name, read.source, call) if is_data else None
        if name == "frombuffer" and syntax.enclosing_loops(call):
            return _Candidate(Content.ARRAY, "numpy.frombuffer", syntax.argument(call, "", 0), call)
        for each in values.of(on, route.frame) if on and name == "read" else ():
            if each.name == "cv2.VideoCapture" and each.call and syntax.enclosing_loops(call):
                return _Candidate(Content.VIDEO, _CAPTURE, syntax.argument(each.call, "", 0), call)
        return None

    def _is_folder_of_images(self, route: Route) -> bool:
        bases = self._ctx.classes.library_bases(route.dataset) if route.dataset else ()
        return any(base.endswith((".ImageFolder", ".DatasetFolder")) for base in bases)

    def _preload(self, cls: cst.ClassDef, candidate: _Candidate, route: Route) -> Preload | None:
        content, reader, source, node = candidate
        steps = chain(node, route)
        loops = list(_loops_around(steps))
        is_mapped = syntax.last_name(node) in MAPS
        start = Held(node, route, None if is_mapped else _POSITION_OF_DATA.get(reader), is_mapped)
        follow = partial(
            Flow,
            self._ctx.values,
            carries=carriers.keeps_bulk,
            routes=self._ctx.reach.construction(cls),
            loops=loops,
        )
        flow = follow(start)
        kept = flow.kept
        if waiting := reads.on_request(reader):
            asked = (each for each in flow.holders if waiting.is_asked_by(each.node))
            kept = [k for each in asked for k in follow(each).kept]
        kept = [
            k for k in kept if (k.is_gathered or not loops) and not self._ctx.stored.is_dropped(k)
        ]
        if not kept:
            return None
        sampled = [each for each in kept if self._ctx.stored.is_sampled(cls, each.name)]
        main = [k for k in sampled if not naming.mention(naming.words_in(k.name), naming.SIDE_DATA)]
        # A capture's innermost loop goes over the frames of one file.
        long = [loop for loop in loops[reader == _CAPTURE :] if not self._is_short(loop)]
        files = self._ctx.files.named_by(source, route.frame, cls) if source else []
        kept = main or sampled or kept
        return Preload(content, reader, source, steps, long, flow.nodes, kept, files)

    def _is_unread(self, cls: cst.ClassDef, load: Preload) -> bool:
        """Nothing is read from an `.npz` archive until a member is asked for."""
        is_used = any(type(each) in (cst.Subscript, cst.Call) for each in load.holders[1:])
        if load.reader != "numpy.load" or is_used:
            return False
        uses = (use for k in load.kept for use in self._ctx.stored.sample_reads(cls, k.name))
        return any(each.suffix == ".npz" for each in load.files) or any(
            self._ctx.values.of(key, use.route.frame).seems(Kind.STRING)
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
        if not all(self._ctx.values.can_run(s.node, s.route.frame) for s in load.steps):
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


def _loops_around(steps: list[Held]) -> Iterator[cst.CSTNode]:
    for step in steps:
        if syntax.last_name(step.node) in MAPS:
            yield step.node
        yield from syntax.enclosing_loops(step.node)
