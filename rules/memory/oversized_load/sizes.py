"""Estimates how large a preload is, where no file's size says so."""

import os
from enum import Enum, auto

import libcst as cst

from loaderlint import Content, Context, Kind, models, naming, reads, syntax

from ..._stored_data import sample_reads
from .preloads import Preload, follow_data

_TENSOR_MAKERS = models.function_words(
    lambda e: e.operation == "convert" and e.returns is Kind.TENSOR
)
_LEAST_IMAGE_SIDE = 16
_WHOLE_USES = (cst.BinaryOperation, cst.AugAssign, cst.Element, cst.DictElement)
_TEXT_READERS = (".read", ".read_text", ".readlines", ".__iter__")


class Size(Enum):
    """How much of a dataset's data a preload holds."""

    SMALL = auto()
    """Labels, annotations and other things that describe the samples."""
    UNKNOWN = auto()
    """The samples are taken from it, but it may be small."""
    LARGE = auto()
    """Every file of a corpus, or a whole array of a store."""


def estimate_size(ctx: Context, load: Preload) -> Size:
    """Judge a preload by its content, its names, and what the samples do with it."""
    if not _is_indexed(ctx, load):
        return Size.SMALL
    reads_files = _samples_read_files(ctx, load.cls)
    if load.loops and load.content in reads.MEDIA:
        is_doubtful = reads_files or _pools_pixels(load) or _is_over_partitions(load)
        return Size.UNKNOWN if is_doubtful else Size.LARGE
    own = _own_words(load)
    words = own | naming.words_in(*load.attributes)
    is_text = load.content is Content.TEXT and not load.loops
    if naming.mention(own if is_text else words, naming.SIDE_DATA):
        return Size.SMALL
    is_named_large = naming.mention(words, naming.LARGE_DATA)
    if reads_files and not (is_named_large and load.stored_array):
        return Size.SMALL
    if load.stored_array or (load.loops and _are_sample_files(ctx, load)):
        return Size.LARGE
    if load.loops:
        is_listed = naming.mention(_loop_words(load), naming.LISTINGS)
        is_numeric = load.content in (Content.ARRAY, Content.TABLE)
        may_be_large = is_listed or is_numeric or _may_be_large(ctx, load, is_named_large=False)
    else:
        is_one_signal = ctx.datasets.may_have_one_sample(load.cls)
        may_be_large = not is_one_signal and _may_be_large(ctx, load, is_named_large)
    return Size.UNKNOWN if may_be_large else Size.SMALL


def _are_sample_files(ctx: Context, load: Preload) -> bool:
    """Whether the files that a loop reads surely hold the samples."""
    if _is_over_partitions(load):
        return False
    if load.content is Content.TEXT:
        strings = (s for call in _openings(ctx, load) for s in syntax.walk(call, cst.SimpleString))
        return load.has_format("bytes") or any(each.raw_value == "rb" for each in strings)
    if load.content is Content.OBJECT or _is_text_table(load):
        words = _loop_words(load)
        is_files = naming.mention(words, naming.LISTINGS) or naming.mention(words, naming.FILES)
        return is_files and (load.has_format("pickle") or _is_text_table(load))
    return True


def _may_be_large(ctx: Context, load: Preload, is_named_large: bool) -> bool:
    """Whether one file is an array, a recording or a corpus."""
    if load.content is Content.TEXT:
        return _is_corpus(ctx, load)
    if load.has_format("pickle"):
        return is_named_large or not _TENSOR_MAKERS.isdisjoint(_calls_on_samples(ctx, load))
    if load.content in (Content.OBJECT, Content.IMAGE):
        return load.content is Content.IMAGE and load.model.formats != "image"
    # What goes through a scikit-learn scaler is a table, however it was stored.
    is_scaled = any(syntax.last_name(each) in ("transform", "fit_transform") for each in load.uses)
    is_table = is_scaled or load.content is Content.TABLE or _is_text_table(load)
    return not is_table or any(map(_makes_images, load.uses))


def _is_corpus(ctx: Context, load: Preload) -> bool:
    """Whether a text file is called a corpus, or is read whole and tokenized."""
    if naming.mention(naming.words(load.source, *_openings(ctx, load)), naming.CORPUS):
        return True
    words = naming.words(*(each.func for each in load.uses if type(each) is cst.Call))
    # A loop that picks lines apart mostly builds an index.
    if type(syntax.parent(load.read.node)) is not cst.For:
        words |= naming.words_in(*_calls_on_samples(ctx, load))
    return load.reader in _TEXT_READERS and naming.mention(words, naming.TOKENS)


def _calls_on_samples(ctx: Context, load: Preload) -> set[str]:
    """The functions that per-sample code passes the kept data to."""
    return {
        syntax.last_name(node)
        for use in sample_reads(ctx, load.cls, *load.attributes)
        for node in follow_data(ctx, use).nodes
        if type(node) is cst.Call
    }


def _openings(ctx: Context, load: Preload) -> list[cst.Call]:
    """The calls that opened the file."""
    files = ctx.value(load.source, load.read.frame) if load.source else ()
    return [each.call for each in files if each.call]


def _is_indexed(ctx: Context, load: Preload) -> bool:
    """Whether samples take parts of it, unlike a mean image, which each uses whole."""
    users = (syntax.parent(use.node) for use in sample_reads(ctx, load.cls, *load.attributes))
    return not ctx.reach.sampling(load.cls) or any(type(each) not in _WHOLE_USES for each in users)


def _samples_read_files(ctx: Context, cls: cst.ClassDef) -> bool:
    """Whether samples read files too, so that what the constructor keeps mostly describes them."""
    return any(
        ctx.files.read_by(call, route.frame)
        or syntax.dotted(call.func) in ("self.loader", "self.reader")
        for route in ctx.reach.sampling(cls)
        for call in syntax.walk_own(route.function, cst.Call)
    )


def _is_text_table(load: Preload) -> bool:
    return load.content in (Content.ARRAY, Content.TABLE) and load.has_format("text")


def _makes_images(node: cst.CSTNode) -> bool:
    """Whether it is spelled like `rows.reshape(-1, 28, 28)`."""
    if type(node) is not cst.Call or syntax.last_name(node) not in ("reshape", "view"):
        return False
    sizes = (each.evaluated_value for arg in node.args for each in syntax.walk(arg, cst.Integer))
    return sum(size >= _LEAST_IMAGE_SIDE for size in sizes) > 1


def _own_words(load: Preload) -> set[str]:
    """What the table's key, or else the file's name, calls the data."""
    if load.stored_array and load.source:
        return naming.words(*syntax.walk(load.source, cst.SimpleString))
    for subscript in syntax.subscripts_on([load.read.node]):
        if keys := syntax.walk(subscript.slice[0], cst.SimpleString):
            return naming.words(*keys)
    variable = syntax.last_name(load.source) if load.source and not load.loops else ""
    names = (os.path.basename(each.spelled) for each in load.files)
    return naming.words_in(variable, *names) - {"name", "filename", "fname"}


def _loop_words(load: Preload) -> set[str]:
    """The words in what its loops go over."""
    headers = (getattr(loop, "for_in", loop) for loop in load.loops)
    sources = [getattr(each, "iter", each) for each in headers if type(each) is not cst.While]
    return naming.words(*(origin for each in sources for origin in naming.origins(each)))


def _is_over_partitions(load: Preload) -> bool:
    """Whether its loops are like `for split in splits`, which makes only a few passes."""
    headers = (getattr(loop, "for_in", loop) for loop in load.loops)
    targets = (naming.words(getattr(header, "target", None)) for header in headers)
    is_listed = naming.mention(_loop_words(load), naming.LISTINGS)
    return not is_listed and all(naming.mention(each, naming.PARTITIONS) for each in targets)


def _pools_pixels(load: Preload) -> bool:
    """Whether the samples are pixels drawn from all images, so that none can be read alone."""
    called = {syntax.last_name(each) for each in load.uses if type(each) is cst.Call}
    is_pooled = bool(called & {"cat", "concatenate"}) and bool(called & {"view", "flatten"})
    return is_pooled and load.content is Content.IMAGE
