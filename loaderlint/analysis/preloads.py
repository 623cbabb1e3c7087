"""What a dataset's constructor reads whole, and keeps."""

from __future__ import annotations

import os
from collections.abc import Iterator
from enum import Enum, auto
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import libcst as cst

from loaderlint.analysis import bindings, carriers, naming, reads, syntax
from loaderlint.analysis.data_files import DataFile
from loaderlint.analysis.destinations import MAPS, Flow, Held, Kept, chain
from loaderlint.analysis.reach import Route
from loaderlint.analysis.reads import Content, Read
from loaderlint.analysis.tree import PLACES
from loaderlint.analysis.values import Frame, Kind

if TYPE_CHECKING:
    from loaderlint.analysis.facts import Facts

_SHORT_LIST = 16
_POSITION_OF_DATA = {
    **dict.fromkeys(("torchaudio.load", "librosa.load", "librosa.core.load", "soundfile.read"), 0),
    **dict.fromkeys(("torchvision.io.read_video", "nrrd.read", "medpy.io.load"), 0),
    "scipy.io.wavfile.read": 1,
    "cv2.VideoCapture.read": 1,
}
_CHOICES_OF_DATA = naming.words_in("train training test val valid eval split")
HDF5 = "h5py"


class Extent(Enum):
    EVERY_FILE = auto()
    SOME_FILES = auto()
    """A loop that may be short, or files that may be tiny."""
    TABLE = auto()
    """A whole HDF5 table."""
    ONE_FILE = auto()


class Preload(NamedTuple):
    extent: Extent
    content: Content
    reader: str
    """`numpy.load`, or `HDF5`."""
    source: cst.CSTNode | None
    steps: list[Held]
    """The read, then each call that leads to it from the constructor."""
    loop: cst.CSTNode | None
    """The loop over the files, or the call that maps the read over them."""
    kept: list[Kept]
    files: list[DataFile]
    is_bulk: bool
    """Whatever its size, it is what the samples are taken from."""

    @property
    def steps_from_loop(self) -> list[Held]:
        """Less the steps within a helper that the loop calls for each file."""
        inside = (self.loop and syntax.contains(self.loop, step.node) for step in self.steps)
        return self.steps[next((n for n, is_inside in enumerate(inside) if is_inside), 0) :]


class _Candidate(NamedTuple):
    content: Content
    reader: str
    source: cst.CSTNode | None
    start: Held


class Preloads:
    """The preloads of one dataset class."""

    def __init__(self, facts: Facts, cls: cst.ClassDef) -> None:
        self._facts = facts
        self._cls = cls
        self._routes = facts.storage.construction(cls)

    def __iter__(self) -> Iterator[Preload]:
        for route in self._routes:
            for candidate in self._candidates(route):
                steps = chain(candidate.start.node, route)
                if found := self._preload(candidate, steps):
                    places = [*(s.node for s in steps), *(each.place for each in found.kept[:1])]
                    can_run = all(self._facts.values.can_run(s.node, s.route.frame) for s in steps)
                    if can_run and not any(map(self._is_optional, places)):
                        yield found

    def _candidates(self, route: Route) -> Iterator[_Candidate]:
        values, frame = self._facts.values, route.frame
        for call in syntax.walk_own(route.function, cst.Call):
            if mapped := reads.mapped_reader(call, values):
                start = Held(call, route, is_gathered=True)
                yield _Candidate(mapped.content, mapped.name, mapped.source, start)
            elif (read := self._read(call, frame)) and read.content is not Content.MODEL:
                start = Held(call, route, _POSITION_OF_DATA.get(read.name))
                yield _Candidate(read.content, read.name, read.source, start)
        for loop in (
            *syntax.walk_own(route.function, cst.For),
            *syntax.walk_own(route.function, cst.CompFor),
        ):
            lines = getattr(loop, "iter", loop)
            if "corp" in PLACES[loop].tree.block.text and values.of(lines, frame).seems(Kind.FILE):
                yield _Candidate(Content.TEXT, ".__iter__", lines, Held(lines, route))
        kinds: tuple[type[cst.CSTNode], ...] = (cst.Subscript, cst.Call, cst.Attribute)
        for node in syntax.walk_own(route.function, *kinds):
            if table := reads.copied_table(node, frame, values):
                yield _Candidate(Content.ARRAY, HDF5, table, Held(node, route))

    def _read(self, call: cst.Call, frame: Frame) -> Read | None:
        values, name, on = self._facts.values, syntax.last_name(call), syntax.receiver(call)
        if read := self._facts.storage.read_by(call, frame):
            return read if read.is_whole else None
        if name == "frombuffer" and syntax.enclosing_loops(call):
            return Read(Content.ARRAY, call, "numpy.frombuffer", syntax.argument(call, "", 0), True)
        for each in values.of(on, frame) if on and name == "read" else ():
            if each.name == "cv2.VideoCapture" and each.call:
                path = syntax.argument(each.call, "filename", 0)
                return Read(Content.VIDEO, call, "cv2.VideoCapture.read", path, True)
        return None

    def _preload(self, candidate: _Candidate, steps: list[Held]) -> Preload | None:
        content, reader, source, start = candidate
        loops = [start.node] if start.is_gathered else list(_loops_around(steps))
        flow = Flow(self._facts, start, carriers.keeps_bulk, self._routes, loops)
        kept = [each for each in flow.kept if each.is_gathered or not loops]
        if reader == "cv2.VideoCapture.read":
            kept, loops = (kept, loops[1:]) if loops else ([], [])
        kept = [each for each in kept if not self._facts.storage.is_dropped(each)]
        if not kept:
            return None
        sampled = [each for each in kept if self._facts.storage.is_sampled(self._cls, each.name)]
        main = [k for k in sampled if not naming.mention(naming.words_in(k.name), naming.SIDE_DATA)]
        storage, frame = self._facts.storage, start.route.frame
        files = storage.files.named_by(source, frame, self._cls) if source else []
        if reader == "numpy.load" and self._is_unread_archive(flow, files):
            return None
        long = [loop for loop in loops if not self._is_short(loop)]
        if long:
            extent = self._extent_of_many(candidate, long)
        else:
            extent = Extent.TABLE if reader == HDF5 else Extent.ONE_FILE
        is_media = content in (Content.IMAGE, Content.AUDIO, Content.VIDEO)
        if content is Content.IMAGE and extent is Extent.EVERY_FILE and _pools_pixels(flow):
            extent = Extent.SOME_FILES
        if long and is_media:
            is_bulk = bool(sampled)
        else:
            holders = sampled if content is Content.TEXT and not long else main
            is_bulk = any(map(self._is_indexed, holders)) and self._is_bulk(
                candidate, extent, flow, files
            )
        loop = long[0] if long else None
        kept = main or sampled or kept
        return Preload(extent, content, reader, source, steps, loop, kept, files, is_bulk)

    def _extent_of_many(self, read: _Candidate, loops: list[cst.CSTNode]) -> Extent:
        headers = [getattr(loop, "for_in", loop) for loop in loops]
        sources = [getattr(header, "iter", header) for header in headers if hasattr(header, "iter")]
        words = naming.words(*(origin for each in sources for origin in naming.origins(each)))
        is_listed = read.start.is_gathered or naming.mention(words, naming.LISTINGS)
        targets = [naming.words(getattr(header, "target", None)) for header in headers]
        if not is_listed and all(naming.mention(each, naming.PARTITIONS) for each in targets):
            return Extent.TABLE if read.reader == HDF5 else Extent.SOME_FILES
        if read.content is Content.TEXT:
            is_large = _is_binary(self._facts, read)
        elif read.content is Content.OBJECT:
            is_large = is_listed and read.reader.startswith(("pickle.", "joblib.", "dill."))
        elif read.reader in ("numpy.loadtxt", "numpy.genfromtxt", "pandas.read_csv"):
            is_large = is_listed or naming.mention(words, naming.FILES)
        else:
            is_large = True
        return Extent.EVERY_FILE if is_large else Extent.SOME_FILES

    def _is_bulk(self, read: _Candidate, extent: Extent, flow: Flow, files: list[DataFile]) -> bool:
        if naming.mention(self._own_words(read, files), naming.SIDE_DATA):
            return False
        if self._samples_read_files:
            return False
        if extent is Extent.SOME_FILES:
            return read.content in (Content.ARRAY, Content.TABLE) or self._is_corpus(read, flow)
        if extent is not Extent.ONE_FILE:
            return True
        if self._facts.storage.may_have_one_sample(self._cls):
            return False
        if read.content is Content.TEXT:
            return self._is_corpus(read, flow)
        is_text = read.reader in ("numpy.loadtxt", "numpy.genfromtxt")
        return read.content in (Content.ARRAY, Content.VIDEO) and not is_text

    def _is_indexed(self, kept: Kept) -> bool:
        """False for what every sample uses whole, such as a mean image."""
        uses = [each.node for each in self._facts.storage.sample_reads(self._cls, kept.name)]
        return not uses or any(type(syntax.parent(use)) is not cst.BinaryOperation for use in uses)

    def _is_unread_archive(self, flow: Flow, files: list[DataFile]) -> bool:
        """`np.load` reads nothing of an `.npz` file until a member is asked for."""
        if any(type(each) in (cst.Subscript, cst.Call) for each in flow.nodes[1:]):
            return False
        storage = self._facts.storage
        uses = (use for kept in flow.kept for use in storage.sample_reads(self._cls, kept.name))
        return any(each.suffix == ".npz" for each in files) or any(
            self._facts.values.of(key, use.route.frame).seems(Kind.STRING)
            for use in uses
            if type(above := syntax.parent(use.node)) is cst.Subscript
            and (key := syntax.single_index(above))
        )

    def _is_corpus(self, read: _Candidate, flow: Flow) -> bool:
        if read.content is not Content.TEXT:
            return False
        calls = [each.func for each in flow.nodes if type(each) is cst.Call]
        files = self._facts.values.of(read.source, read.start.route.frame) if read.source else ()
        named = naming.words(read.source, *(each.call for each in files))
        return naming.mention(named, naming.CORPUS) or (
            read.reader in (".read", ".read_text")
            and naming.mention(naming.words(*calls), naming.TOKENS)
        )

    def _own_words(self, read: _Candidate, files: list[DataFile]) -> set[str]:
        """What the table's key, or else the file's name, calls the data."""
        node = read.start.node
        if read.reader == HDF5:
            return naming.words(*syntax.walk(read.source or node, cst.SimpleString)[-1:])
        picked = syntax.parent(node)
        if type(picked) is cst.Subscript and (
            keys := syntax.walk(picked.slice[0], cst.SimpleString)
        ):
            return naming.words(*keys)
        words = naming.words_in(*(os.path.basename(each.spelled) for each in files))
        is_named = read.source is not None and not syntax.enclosing_loops(node)
        named = (
            naming.words_in(syntax.last_name(read.source)) if read.source and is_named else set()
        )
        return words | (named - {"name", "filename", "fname"})

    @cached_property
    def _samples_read_files(self) -> bool:
        """If so, what the constructor keeps only describes the samples."""
        storage = self._facts.storage
        return any(
            storage.read_by(call, route.frame) is not None
            or syntax.dotted(call.func) in ("self.loader", "self.reader")
            for route in storage.sampling(self._cls)
            for call in syntax.walk_own(route.function, cst.Call)
        )

    def _is_short(self, loop: cst.CSTNode) -> bool:
        if not isinstance(loop, syntax.LOOPS):
            return False
        passes = self._facts.loops.passes(loop)
        is_nested = getattr(getattr(loop, "for_in", None), "inner_for_in", None) is not None
        return passes is not None and 0 < passes <= _SHORT_LIST and not is_nested

    def _is_optional(self, node: cst.CSTNode) -> bool:
        """Whether it runs only behind a flag that asks for preloading, or is off by default."""
        guards = (*syntax.conditions(node), *syntax.early_exits(node))
        return any(
            naming.mention(naming.words(test), naming.PRELOADING)
            or (holds and (_is_off(test) or _finds_cache(test)))
            for test, holds in guards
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
    """`if exists(path): load it`, with an `else` that computes the same thing."""
    otherwise = getattr(syntax.parent(test), "orelse", None)
    calls = syntax.walk(otherwise, cst.Call) if otherwise else []
    is_computed = bool(calls) and syntax.exit_of(getattr(otherwise, "body", test)) is None
    return is_computed and syntax.last_name(test) in ("exists", "isfile", "is_file")


def _pools_pixels(flow: Flow) -> bool:
    """Where the samples are pixels drawn from all images, no image can be read on its own."""
    called = {syntax.last_name(each) for each in flow.nodes if type(each) is cst.Call}
    return bool(called & {"cat", "concatenate"}) and bool(called & {"view", "flatten"})


def _loops_around(steps: list[Held]) -> Iterator[cst.CSTNode]:
    for index, step in enumerate(steps):
        if index and syntax.last_name(step.node) in MAPS:
            yield step.node
        yield from syntax.enclosing_loops(step.node)


def _is_binary(facts: Facts, read: _Candidate) -> bool:
    files = facts.values.of(read.source, read.start.route.frame) if read.source else ()
    modes = (arg.value for each in files if each.call for arg in each.call.args)
    is_opened_so = any(type(each) is cst.SimpleString and each.raw_value == "rb" for each in modes)
    return is_opened_so or read.reader in (".read_bytes", "torchvision.io.read_file")
