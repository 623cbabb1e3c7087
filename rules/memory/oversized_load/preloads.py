"""Finds preloads: what a dataset's constructor reads whole, and keeps."""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import libcst as cst

from loaderlint import (
    Content,
    Context,
    DataFile,
    Extent,
    Flow,
    Kind,
    Model,
    Route,
    Store,
    Use,
    bindings,
    models,
    naming,
    reads,
    syntax,
)

from ..._stored_data import is_dropped, sample_reads

_FOLDER_LOADER = "torchvision.datasets.folder.default_loader"
_STREAMING = models.member_names(lambda each: each.reads and each.reads.content in reads.MEDIA)
_CORPUS_WORDS = re.compile(r"corp|tokeni[sz]|\.encode\(")
_SHORT_LIST = 16
_SPLITS = naming.words_in("train training test val valid eval split")
_REDUCING = models.words(lambda each: each.operation in ("measure", "reduce"))
_SUMMARY = re.compile(
    r"int|float|bool|str|type|print|range|set|isinstance|format|mode|info|attrs|header|affine"
    r"|columns|index|keys|name|filename|item|(?:nan|arg)\w*(?:min|max|var|median|tile)|n?unique"
    r"|Counter|getbbox|getextrema|_?getexif|boundingRect|verify|close|save\w*|\w*write\w*|dump|fit"
    r"|partial_fit|\w*(?:hist|hash|count|duration)\w*|md5|sha\d+|\w+_like"
    r"|Get(?:Size|Spacing|Origin|Direction|Width|Height|Depth)"
)
_JOINING = models.words(lambda each: each.operation == "join")


class Preload(NamedTuple):
    """A read in a dataset's constructor whose result the dataset keeps."""

    cls: cst.ClassDef
    read: Use
    content: Content
    reader: str
    """`numpy.load`, or `.read` for a method. Empty for an array of a store."""
    model: Model
    """That of the reader, or of the call that opened the store."""
    source: cst.CSTNode | None
    """The path, open file or stored array."""
    loops: Sequence[cst.CSTNode] = ()
    """The long loops that repeat it, or calls that map it over files; innermost first."""
    uses: Sequence[cst.CSTNode] = ()
    """Every expression that holds what was read, or something made from it."""
    stores: Sequence[Store] = ()
    """Where it ends up. If samples are taken from some of these places, only those."""
    files: Sequence[DataFile] = ()

    @property
    def stored_array(self) -> str:
        """What it is called if it is an array of a store, such as `HDF5 table`."""
        return self.model.opens.noun if self.model.opens and not self.reader else ""

    @property
    def attributes(self) -> list[str]:
        """The names of the attributes that keep it."""
        return list(dict.fromkeys(each.name for each in self.stores))

    @property
    def size(self) -> int:
        """The bytes in the largest of its files that was found on disk, else 0."""
        return max((each.size or 0 for each in self.files), default=0)

    def has_format(self, name: str) -> bool:
        return name in self.model.formats.split()


def find_preloads(ctx: Context, cls: cst.ClassDef) -> Iterator[Preload]:
    """What the dataset's constructor reads and keeps, unless it has been asked to."""
    own_bases = (base.name.value for base in ctx.classes.lineage(cls)[1:])
    if any("InMemory" in base for base in (*own_bases, *ctx.classes.library_bases(cls))):
        return
    for route in ctx.reach.construction(cls):
        for read in _reads(ctx, cls, route):
            load = _follow_to_stores(ctx, read)
            if load and not _is_optional(ctx, load) and not _is_unread_archive(ctx, load):
                yield load


def follow_data(ctx: Context, start: Use) -> Flow:
    """The uses of loaded data, and of all that is made from it but shapes and statistics."""

    def transfer(use: Use, result: cst.CSTNode) -> Use | None:
        if _is_summary(result):
            return None
        is_collected = use.is_collected or (_extends_itself(result) and use.is_repeated_with(start))
        return use.derived(result)._replace(is_collected=is_collected)

    return ctx.dataflow.follow([start], transfer, Extent.DATASET)


def _reads(ctx: Context, cls: cst.ClassDef, route: Route) -> Iterator[Preload]:
    """The reads in one function, whether or not they are kept."""
    function = route.function
    calls = syntax.walk_own(function, cst.Call)
    yield from filter(None, (_read_by_call(ctx, cls, call, route) for call in calls))
    # Any other loop over a file's lines mostly builds an index.
    if _CORPUS_WORDS.search(syntax.block_text(function)):
        kinds: tuple[type[cst.For | cst.CompFor], ...] = (cst.For, cst.CompFor)
        lines = models.member(Kind.FILE, "readlines")
        for file in (loop.iter for loop in syntax.walk_own(function, *kinds)):
            if ctx.value(file, route.frame).seems(Kind.FILE):
                yield Preload(cls, Use(file, route), Content.TEXT, ".__iter__", lines, file)
    for node in (*calls, *syntax.walk_own(function, cst.Subscript, cst.Attribute)):
        if whole := reads.whole_array(node, route.frame, ctx.values):
            yield Preload(cls, Use(node, route), Content.ARRAY, "", whole.store, whole.array)


def _read_by_call(ctx: Context, cls: cst.ClassDef, call: cst.Call, route: Route) -> Preload | None:
    """The data that a call reads whole, or frame by frame in a loop."""
    use, first = Use(call, route), syntax.argument(call, "", 0)
    name, on = syntax.last_name(call), syntax.receiver(call)
    model = models.function(reader := ctx.library_name(call))
    if model.defers:
        return Preload(cls, use, model.defers.content, reader, model, first)
    if syntax.dotted(call.func) == "self.loader" and _is_image_folder(ctx, cls):
        model = models.function(_FOLDER_LOADER)
        return Preload(cls, use, Content.IMAGE, _FOLDER_LOADER, model, first)
    if read := reads.mapped_reader(call, ctx.values) or ctx.files.read_by(call, route.frame):
        if read.content is Content.MODEL or not (read.is_whole or (read.is_media and use.loops)):
            return None
        return Preload(cls, use, read.content, read.name, read.model, read.source)
    if not syntax.enclosing_loops(call):
        return None
    if name == "frombuffer":
        return Preload(cls, use, Content.ARRAY, "numpy.frombuffer", model, first)
    for stream in ctx.value(on, route.frame) if on and name in _STREAMING else ():
        model = stream.member(name)
        if model.reads and model.reads.content in reads.MEDIA:
            path = syntax.argument(stream.call, "", 0) if stream.call else None
            return Preload(cls, use, model.reads.content, f"{stream.name}.{name}", model, path)
    return None


def _is_image_folder(ctx: Context, cls: cst.ClassDef) -> bool:
    bases = ctx.classes.library_bases(cls)
    return any(base.endswith((".ImageFolder", ".DatasetFolder")) for base in bases)


def _follow_to_stores(ctx: Context, load: Preload) -> Preload | None:
    """The read with its loops, uses, stores and files. None if the dataset does not keep it."""
    cls, read, model = load.cls, load.read, load.model
    if syntax.last_name(read.node) in syntax.MAPS:
        read = read._replace(is_collected=True)
    elif model.reads and model.reads.position is not None:
        read = read.inside(read.node, model.reads.position)
    flow = follow_data(ctx, read)
    stores = flow.stores
    if model.defers:
        asked = (use for use in flow.uses if reads.asks_for_data(use.node, model.defers))
        stores = [each for use in asked for each in follow_data(ctx, use).stores]
    stores = [e for e in stores if (e.is_collected or not read.loops) and not is_dropped(e)]
    if not stores:
        return None
    sampled = [e for e in stores if _is_sampled(ctx, cls, e.name)]
    main = [e for e in sampled if not naming.mention(naming.words_in(e.name), naming.SIDE_DATA)]
    # A capture's innermost loop goes over the frames of one file.
    is_capture = bool(model.reads and model.reads.is_partial and load.content in reads.MEDIA)
    return load._replace(
        loops=[loop for loop in read.loops[is_capture:] if not _is_short(ctx, loop)],
        uses=flow.nodes,
        stores=main or sampled or stores,
        files=ctx.files.named_by(load.source, read.frame, cls) if load.source else [],
    )


def _is_sampled(ctx: Context, cls: cst.ClassDef, name: str) -> bool:
    return not ctx.reach.sampling(cls) or any(sample_reads(ctx, cls, name))


def _is_unread_archive(ctx: Context, load: Preload) -> bool:
    """Whether it only opens an archive, such as an `.npz`, whose members the samples read."""
    suffix = load.model.reads.archive if load.model.reads else ""
    if not suffix or any(type(each) in (cst.Subscript, cst.Call) for each in load.uses[1:]):
        return False
    return any(each.suffix == suffix for each in load.files) or any(
        ctx.value(key, use.frame).seems(Kind.STRING)
        for use in sample_reads(ctx, load.cls, *load.attributes)
        for subscript in syntax.subscripts_on([use.node])
        if not load.loops and (key := syntax.single_index(subscript))
    )


def _is_short(ctx: Context, loop: cst.CSTNode) -> bool:
    if not isinstance(loop, syntax.LOOPS):
        return False
    match syntax.loop_header(loop):
        case cst.CompFor(inner_for_in=cst.CompFor()):
            return False
        case header if header and type(header.iter) is cst.Subscript:
            if type(end := getattr(header.iter.slice[0].slice, "upper", None)) is cst.Integer:
                return 0 < end.evaluated_value <= _SHORT_LIST
    return 0 < (ctx.loops.passes(loop) or 0) <= _SHORT_LIST


def _is_optional(ctx: Context, load: Preload) -> bool:
    """Whether it runs only behind a flag that asks for preloading, or is off by default."""
    stack = load.read.stack
    return not all(ctx.values.can_run(step.node, step.frame) for step in stack) or any(
        naming.mention(naming.words(test), naming.PRELOADING)
        or (holds and (_is_off_by_default(test) or _finds_cache(test)))
        for place in (*(step.node for step in stack), load.stores[0].place)
        for test, holds in syntax.path_conditions(place)
    )


def _is_off_by_default(flag: cst.CSTNode) -> bool:
    if not syntax.dotted(flag) or naming.words(flag) & _SPLITS:
        return False
    params = (each for e in naming.origins(flag, 1) for each in bindings.reaching_parameters(e))
    return any(each.default and syntax.dotted(each.default) == "False" for each in params)


def _finds_cache(test: cst.CSTNode) -> bool:
    """Whether it is `if exists(path)`, with an `else` that computes the data and saves it."""
    if syntax.last_name(test) not in ("exists", "isfile", "is_file"):
        return False
    otherwise = getattr(syntax.parent(test), "orelse", None)
    calls = syntax.walk(otherwise, cst.Call) if otherwise else []
    return any(syntax.last_name(call).startswith(("save", "dump")) for call in calls)


def _extends_itself(join: cst.CSTNode) -> bool:
    """Whether it is spelled like `rows = np.concatenate([rows, more])`."""
    grown = filter(syntax.dotted, syntax.targets_of(join))
    return syntax.last_name(join) in _JOINING and any(syntax.find_same(e, join) for e in grown)


def _is_summary(result: cst.CSTNode) -> bool:
    """Whether an operation gives a shape, a statistic or a single element."""
    name = syntax.last_name(result)
    match result:
        case cst.Subscript(slice=parts):
            indices = [getattr(part.slice, "value", None) for part in parts]
            return len(indices) > 1 and all(type(each) is cst.Integer for each in indices)
        # `wave.mean(0)` makes a recording mono.
        case cst.Call(cst.Attribute(on), [_, *_]) if name == "mean":
            return not re.search("wav|audio|signal", syntax.last_name(on))
    return name in _REDUCING or bool(_SUMMARY.fullmatch(name))
