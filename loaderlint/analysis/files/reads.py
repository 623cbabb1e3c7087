"""The library calls that read from disk, and what each one gives."""

from __future__ import annotations

import re
from itertools import islice
from typing import NamedTuple

import libcst as cst

from loaderlint import models
from loaderlint.analysis import bindings, naming, syntax
from loaderlint.analysis.inference.inference import Inference
from loaderlint.analysis.inference.values import Frame, Kind
from loaderlint.models.schema import Content, Defers, Model

_ARRAYS = (Kind.ARRAY, Kind.TENSOR)
MEDIA = (Content.IMAGE, Content.AUDIO, Content.VIDEO)
_READERS = models.words(lambda each: each.reads or each.opens)
_READING_METHODS = {
    kind: models.member_names(lambda each: each.reads or each.opens, kind)
    for kind in (Kind.FILE, Kind.PATH)
}
ARRAY_READERS = models.member_names(lambda e: e.reads and e.reads.content is Content.ARRAY)
"""The methods and attributes of stores that read a whole array."""
_ARRAY_MAKERS = models.function_words(lambda e: e.operation == "convert" and e.returns in _ARRAYS)
_MAPPING = frozenset({"map", "imap", "apply", "delayed"})
_SOURCE_KEYWORD = re.compile(r"f|fp|file|fname|filename|name|uri|store|\w*path\w*")


class Read(NamedTuple):
    """A call that opens, reads or decodes a file."""

    call: cst.Call
    name: str
    """`numpy.load`, or `.read` for a method."""
    model: Model
    source: cst.BaseExpression | None
    """The path, or the open file, that it reads from."""
    is_whole: bool
    """False where it maps the file, or takes only a header or a part."""

    @property
    def content(self) -> Content:
        return self.model.reads.content if self.model.reads else Content.HANDLE

    @property
    def is_media(self) -> bool:
        return self.content in MEDIA

    @property
    def mode(self) -> cst.BaseExpression | None:
        """The mode in which it is told to open the file."""
        return syntax.argument(self.call, "mode", self.model.position("mode"))

    @property
    def is_for_writing(self) -> bool:
        # A store that is opened for appending can be read as well.
        writes = ("w", "x") if self.model.returns is Kind.STORE else ("w", "x", "a")
        return type(mode := self.mode) is cst.SimpleString and mode.raw_value.startswith(writes)


class WholeArray(NamedTuple):
    """One array of a store, read whole."""

    array: cst.CSTNode
    """The expression that names it."""
    store: Model
    """The model of the call that opened the store."""


def read_by(call: cst.Call, frame: Frame | None, values: Inference) -> Read | None:
    """What a library function, or a method of a file or a path, opens or reads."""
    short, on = syntax.last_name(call), syntax.receiver(call)
    if on is not None and short not in _READERS:
        if not [a for a in call.args if a.keyword and a.keyword.value in ("pretrained", "weights")]:
            return None
    name = values.library_name(call)
    model, source = models.function(name), _source(call)
    if on is not None and not name:
        kind = next((each for each, names in _READING_METHODS.items() if short in names), None)
        if kind is None or not (models.is_hint(short) or values.of(on, frame).may_be(kind)):
            return None
        name, model, source = f".{short}", models.member(kind, short), on
    if not (model.reads or model.opens):
        return None
    return Read(call, name, model, source, _reads_whole(call, model, frame, values))


def asks_for_data(use: cst.CSTNode, reader: Defers) -> bool:
    """Whether a use of a lazy reader's result reads the data, rather than labels or coordinates."""
    keys = naming.words(*syntax.walk(use, cst.SimpleString))
    members = naming.words_in(*map(syntax.last_name, syntax.walk(use, cst.Attribute)))
    if reader.content is Content.ARRAY and naming.mention(keys | members, naming.SIDE_DATA):
        return False
    is_whole = type(use) is cst.Subscript and all(map(_is_everything, use.slice))
    return ("[:]" if is_whole else syntax.last_name(use)) in reader.until.split()


def mapped_reader(call: cst.Call, values: Inference) -> Read | None:
    """The read that `map(cv2.imread, paths)` makes for each path."""
    given, short = syntax.positional(call), syntax.last_name(call)
    if short not in _MAPPING or not given or not syntax.dotted(given[0]):
        return None
    if short == "delayed" and not values.library_name(call).startswith("joblib."):
        return None
    model = models.function(name := values.library_name(given[0]))
    paths = given[1] if len(given) > 1 else syntax.receiver(call)
    return Read(call, name, model, paths, bool(model.reads)) if model.reads or model.opens else None


def whole_array(node: cst.CSTNode, frame: Frame | None, values: Inference) -> WholeArray | None:
    """The stored array that this reads whole: `table[:]`, `table[()]` or `np.array(table)`."""
    array: cst.CSTNode | None = None
    if type(node) is cst.Subscript:
        array = node.value if all(map(_is_everything, node.slice)) else None
    elif syntax.last_name(node) in ARRAY_READERS and not syntax.is_target(node):
        return _read_by_member(node, frame, values)
    elif type(node) is cst.Call and syntax.last_name(node) in _ARRAY_MAKERS:
        array = next(iter(syntax.positional(node)), None)
    if array is None or syntax.is_target(node):
        return None
    if type(array) is cst.Call and syntax.last_name(array) == "astype":
        array = syntax.receiver(array) or array
    holders = [array, _group_of(array)]
    # A key of unknown type may pick a row or an array, but nobody writes `[()]` after a row.
    if type(node) is cst.Subscript and type(syntax.single_index(node)) is cst.Tuple:
        holders.append(array.value if type(array) is cst.Subscript else None)
    found = (values.of(each, frame).known for each in holders if each)
    stores = next((each for each in found if each.surely(Kind.STORE)), None)
    return WholeArray(array, stores[0].opened.model) if stores else None


def _read_by_member(node: cst.CSTNode, frame: Frame | None, values: Inference) -> WholeArray | None:
    """`table.value`, or a method that is given the array's name."""
    member = node.func if type(node) is cst.Call else node
    if type(member) is not cst.Attribute:
        return None
    stores = values.of(member.value, frame).known
    if not stores.surely(Kind.STORE):
        return None
    reads = stores[0].member(member.attr.value, is_called=member is not node).reads
    array = member.value if member is node else node
    return WholeArray(array, stores[0].opened.model) if reads else None


def _group_of(array: cst.CSTNode) -> cst.CSTNode | None:
    """`file` for the `table` of `for name, table in file.items()`."""
    for target in bindings.reaching(array) if type(array) is cst.Name else ():
        for above in islice(syntax.ancestors(target), 3):
            members = getattr(above, "iter", None)
            if type(members) is cst.Call and (group := syntax.receiver(members)):
                return group
    return None


def _is_everything(part: cst.SubscriptElement) -> bool:
    match part.slice:
        case cst.Slice(lower=None, upper=None, step=None):
            return True
        case cst.Index(value=cst.Ellipsis() | cst.Tuple(elements=[])):
            return True
    return False


def _source(call: cst.Call) -> cst.BaseExpression | None:
    named = (a.value for a in call.args if a.keyword and _SOURCE_KEYWORD.fullmatch(a.keyword.value))
    return next(iter(syntax.positional(call)), None) or next(named, None)


def _reads_whole(call: cst.Call, model: Model, frame: Frame | None, values: Inference) -> bool:
    if model.reads is None or model.reads.is_partial:
        return False
    limits = (syntax.argument(call, e, model.position(e)) for e in model.reads.unless.split())
    return all(values.of(each, frame).truth is False for each in limits if each)
