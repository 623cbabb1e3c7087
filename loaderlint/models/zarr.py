"""Zarr, for chunked arrays that are read on demand."""

from loaderlint.models.schema import Content, Kind, Library, Model, Opens, Reads, Type, Writes

_NODE = Type({"get": Model(Kind.STORE, "view"), "keys": Model(Kind.ITERATOR, "none")})
# A store keeps no file open, and is pickled as its path.
_OPENS = Opens(survives_fork=True, survives_pickle=True, is_keyed=True, noun="Zarr array")
_OPEN = Model(Kind.STORE, parameters="store mode=a", type=_NODE, formats="zarr", opens=_OPENS)

ZARR = Library(
    "zarr",
    {
        "open open_array": _OPEN,
        "open_group open_consolidated": _OPEN._replace(opens=_OPENS._replace(is_group=True)),
        "load": Model(formats="zarr", reads=Reads(Content.ARRAY)),
        "save save_array save_group create_array": Model(formats="zarr", writes=Writes()),
    },
    is_pure=True,
)
