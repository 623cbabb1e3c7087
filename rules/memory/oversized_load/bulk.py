"""Whether a preload is the bulk of a dataset, where no file's size says so."""

from __future__ import annotations

import os
from enum import Enum, auto

import libcst as cst

from loaderlint import MEDIA, Content, Context, Kind, models, naming, syntax

from ..._stored_data import sample_reads
from .bulk_flow import follow_bulk
from .preloads import Preload

_TENSOR_MAKERS = models.function_words(
    lambda e: e.operation == "convert" and e.returns is Kind.TENSOR
)
_LEAST_IMAGE_SIDE = 16
_WHOLE_USES = (cst.BinaryOperation, cst.AugAssign, cst.Element, cst.DictElement)


class Weight(Enum):
    SLIGHT = auto()
    """Labels, annotations and other things that describe the samples."""
    POSSIBLE = auto()
    """The samples are taken from it, but it may be small."""
    CERTAIN = auto()
    """Every file of a corpus, or a whole array of a store."""


class Bulk:
    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx

    def weight(self, cls: cst.ClassDef, load: Preload) -> Weight:
        if not any(self._is_indexed(cls, each.name) for each in load.kept):
            return Weight.SLIGHT
        if load.loops and load.content in MEDIA:
            is_side = self._samples_read_files(cls) or _pools_pixels(load)
            return Weight.POSSIBLE if is_side or _is_over_partitions(load) else Weight.CERTAIN
        kept = naming.words_in(*(each.name for each in load.kept))
        own = _own_words(load)
        is_text = load.content is Content.TEXT and not load.loops
        if naming.mention(own if is_text else own | kept, naming.SIDE_DATA):
            return Weight.SLIGHT
        is_named_large = naming.mention(own | kept, naming.LARGE_DATA)
        if self._samples_read_files(cls) and not (is_named_large and load.stored_array):
            return Weight.SLIGHT
        if load.stored_array:
            return Weight.CERTAIN
        if load.loops:
            return self._of_many(cls, load)
        is_large = self._may_be_large(
            cls, load, is_named_large
        ) and not self._ctx.datasets.may_have_one_sample(cls)
        return Weight.POSSIBLE if is_large else Weight.SLIGHT

    def _of_many(self, cls: cst.ClassDef, load: Preload) -> Weight:
        words = _loop_words(load)
        is_listed = naming.mention(words, naming.LISTINGS)
        if _is_over_partitions(load):
            is_certain = False
        elif load.content is Content.TEXT:
            is_certain = self._is_binary(load)
        elif load.content is Content.OBJECT or _is_text_table(load):
            is_files = is_listed or naming.mention(words, naming.FILES)
            is_certain = is_files and (load.is_in("pickle") or _is_text_table(load))
        else:
            is_certain = True
        if is_certain:
            return Weight.CERTAIN
        may_be_large = is_listed or load.content in (Content.ARRAY, Content.TABLE)
        return (
            Weight.POSSIBLE
            if may_be_large or self._may_be_large(cls, load, False)
            else Weight.SLIGHT
        )

    def _may_be_large(self, cls: cst.ClassDef, load: Preload, is_named_large: bool) -> bool:
        """Whether one file is an array, a recording or a corpus."""
        if load.content is Content.TEXT:
            # A loop that picks lines apart mostly builds an index.
            is_lines = _is_read_whole(load) and type(syntax.parent(load.start.node)) is not cst.For
            return self._is_corpus(load) or (is_lines and self._tokenizes(cls, load))
        if load.content is Content.OBJECT or load.is_in("pickle"):
            is_numeric = is_named_large or self._is_made_tensor(cls, load)
            return is_numeric and load.is_in("pickle")
        if load.content is Content.IMAGE:
            return load.model.formats != "image"
        # What goes through a scikit-learn scaler is a table, however it was stored.
        is_scaled = any(
            syntax.last_name(each) in ("transform", "fit_transform") for each in load.holders
        )
        is_table = is_scaled or load.content is Content.TABLE or _is_text_table(load)
        return not is_table or any(map(_makes_images, load.holders))

    def _sampled_by(self, cls: cst.ClassDef, load: Preload) -> set[str]:
        """The functions that per-sample code passes the kept data to."""
        return {
            syntax.last_name(holder)
            for kept in load.kept
            for use in sample_reads(self._ctx, cls, kept.name)
            for holder in follow_bulk(self._ctx, use).nodes
            if type(holder) is cst.Call
        }

    def _tokenizes(self, cls: cst.ClassDef, load: Preload) -> bool:
        return naming.mention(naming.words_in(*self._sampled_by(cls, load)), naming.TOKENS)

    def _is_made_tensor(self, cls: cst.ClassDef, load: Preload) -> bool:
        return not _TENSOR_MAKERS.isdisjoint(self._sampled_by(cls, load))

    def _is_corpus(self, load: Preload) -> bool:
        if load.content is not Content.TEXT:
            return False
        if naming.mention(naming.words(load.source, *self._openings(load)), naming.CORPUS):
            return True
        calls = naming.words(*(each.func for each in load.holders if type(each) is cst.Call))
        return _is_read_whole(load) and naming.mention(calls, naming.TOKENS)

    def _is_binary(self, load: Preload) -> bool:
        strings = (s for call in self._openings(load) for s in syntax.walk(call, cst.SimpleString))
        is_opened_so = any(each.raw_value == "rb" for each in strings)
        return is_opened_so or load.is_in("bytes")

    def _openings(self, load: Preload) -> list[cst.Call]:
        files = self._ctx.values.of(load.source, load.start.frame) if load.source else ()
        return [each.call for each in files if each.call]

    def _is_indexed(self, cls: cst.ClassDef, name: str) -> bool:
        """False for what no sample uses, and for what each uses whole, such as a mean image."""
        uses = (syntax.parent(each.node) for each in sample_reads(self._ctx, cls, name))
        return not self._ctx.reach.sampling(cls) or any(
            type(each) not in _WHOLE_USES for each in uses
        )

    def _samples_read_files(self, cls: cst.ClassDef) -> bool:
        """If so, what the constructor keeps mostly describes the samples."""
        return any(
            self._ctx.files.read_by(call, route.frame) is not None
            or syntax.dotted(call.func) in ("self.loader", "self.reader")
            for route in self._ctx.reach.sampling(cls)
            for call in syntax.walk_own(route.function, cst.Call)
        )


def _is_text_table(load: Preload) -> bool:
    return load.content in (Content.ARRAY, Content.TABLE) and load.is_in("text")


def _is_read_whole(load: Preload) -> bool:
    return load.reader in (".read", ".read_text", ".readlines", ".__iter__")


def _makes_images(node: cst.CSTNode) -> bool:
    """`rows.reshape(-1, 28, 28)`."""
    if type(node) is not cst.Call or syntax.last_name(node) not in ("reshape", "view"):
        return False
    sizes = (each.evaluated_value for arg in node.args for each in syntax.walk(arg, cst.Integer))
    return sum(size >= _LEAST_IMAGE_SIDE for size in sizes) > 1


def _own_words(load: Preload) -> set[str]:
    """What the table's key, or else the file's name, calls the data."""
    node = load.start.node
    picked = syntax.parent(node)
    keyed = load.source if load.stored_array else None
    if type(picked) is cst.Subscript:
        keyed = keyed or picked.slice[0]
    keys = syntax.walk(keyed, cst.SimpleString) if keyed else []
    if keys or load.stored_array:
        return naming.words(*keys)
    variable = syntax.last_name(load.source) if load.source and not load.loops else ""
    names = (os.path.basename(each.spelled) for each in load.files)
    return naming.words_in(variable, *names) - {"name", "filename", "fname"}


def _loop_words(load: Preload) -> set[str]:
    headers = (getattr(loop, "for_in", loop) for loop in load.loops)
    sources = [getattr(each, "iter", each) for each in headers if type(each) is not cst.While]
    return naming.words(*(origin for each in sources for origin in naming.origins(each)))


def _is_over_partitions(load: Preload) -> bool:
    """`for split in splits` makes a few passes, though the source does not say how many."""
    headers = (getattr(loop, "for_in", loop) for loop in load.loops)
    targets = (naming.words(getattr(header, "target", None)) for header in headers)
    is_listed = naming.mention(_loop_words(load), naming.LISTINGS)
    return not is_listed and all(naming.mention(each, naming.PARTITIONS) for each in targets)


def _pools_pixels(load: Preload) -> bool:
    """Where the samples are pixels drawn from all images, no image can be read on its own."""
    called = {syntax.last_name(each) for each in load.holders if type(each) is cst.Call}
    is_pooled = bool(called & {"cat", "concatenate"}) and bool(called & {"view", "flatten"})
    return is_pooled and load.content is Content.IMAGE
