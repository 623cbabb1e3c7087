"""Python's built-in functions and types."""

from loaderlint.models.schema import Content, Kind, Library, Model, Opens, Reads, Type

_ADDS = Model(Kind.NONE, changes="adds")
_REMOVES = Model(Kind.NONE, changes="removes")

STRING = Type(
    {
        "split rsplit splitlines": Model(Kind.LIST, "copy", yields=Kind.STRING),
        "find rfind index count": Model(Kind.INT, "none"),
        "startswith endswith isdigit isalpha isupper": Model(Kind.BOOL, "none"),
        "encode partition rpartition": Model(memory="copy"),
        "strip lstrip rstrip lower upper format join replace *": Model(Kind.STRING, "copy"),
    },
    kind=Kind.STRING,
    signs="strip lstrip rstrip lower upper format splitlines",
    common="format join split strip replace endswith startswith lower",
)
LIST = Type(
    {
        "append extend insert": _ADDS,
        "remove clear": _REMOVES,
        "pop": Model(memory="view", changes="removes"),
        "sort reverse": Model(Kind.NONE, changes="order"),
        "index count": Model(Kind.INT, "none"),
        "copy": Model(Kind.LIST, "shallow copy"),
    },
    kind=Kind.LIST,
    common="append extend index copy",
)
SET = Type({"add update": _ADDS, "remove discard clear": _REMOVES}, kind=Kind.SET)
DICT = Type(
    {
        "get": Model(memory="view"),
        "items keys values": Model(Kind.ITERATOR, "shallow copy"),
        "update": _ADDS,
        "setdefault": Model(memory="view", changes="adds"),
        "pop popitem": Model(memory="view", changes="removes"),
        "clear": _REMOVES,
        "copy": Model(Kind.DICT, "shallow copy"),
    },
    kind=Kind.DICT,
    signs="items keys values",
    common="items keys values",
)
_READ = Model(Kind.STRING, "copy", parameters="size", formats="text")
FILE = Type(
    {
        "read": _READ._replace(reads=Reads(Content.TEXT, unless="size")),
        "readline": _READ._replace(reads=Reads(Content.TEXT, is_partial=True)),
        "readlines": Model(
            Kind.LIST,
            "copy",
            parameters="hint",
            yields=Kind.STRING,
            formats="text",
            reads=Reads(Content.TEXT, unless="hint"),
        ),
    },
    kind=Kind.FILE,
    signs="readlines",
)
OPEN = Model(Kind.FILE, parameters="file mode=r", formats="text", opens=Opens())

BUILTINS = Library(
    "",
    {
        "len": Model(Kind.INT, "none", "measure"),
        "int ord hash": Model(Kind.INT, "none"),
        "float": Model(Kind.FLOAT, "none"),
        "bool isinstance hasattr any all callable": Model(Kind.BOOL, "none"),
        "str repr format chr": Model(Kind.STRING, "none"),
        "print type": Model(memory="none"),
        "range": Model(Kind.RANGE, "none"),
        "divmod": Model(Kind.TUPLE, "copy"),
        "abs round pow sum min max": Model(memory="view or copy"),
        "list sorted": Model(Kind.LIST, "shallow copy", "relist"),
        "tuple": Model(Kind.TUPLE, "shallow copy", "relist"),
        "set frozenset": Model(Kind.SET, "shallow copy", "relist"),
        "dict": Model(Kind.DICT, "shallow copy"),
        "vars": Model(Kind.DICT),
        "iter": Model(Kind.ITERATOR, "shallow copy", "relist", iterates="once"),
        "reversed": Model(Kind.ITERATOR, "shallow copy", "relist", iterates="changed"),
        "enumerate zip": Model(Kind.ITERATOR, "shallow copy", iterates="once"),
        "map filter": Model(Kind.ITERATOR, iterates="changed"),
        "next": Model(operation="pick"),
        "open": OPEN,
    },
    types=(STRING, LIST, SET, DICT, FILE),
    # As NumPy reads them, whether as types or as strings.
    dtypes={"int": "int64", "long": "int64", "float": "float64", "double": "float64"},
    step_hooks="__next__ __getitem__",
    aliases={
        "builtins.": "",
        "xrange": "range",
        **{f"six.moves.{name}": name for name in ("range", "zip", "map")},
    },
)
