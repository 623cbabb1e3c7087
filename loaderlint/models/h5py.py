"""h5py, for HDF5 files."""

from loaderlint.models.schema import Content, Kind, Library, Model, Opens, Reads, Type

# A file, a group and a table are one type here, as an index seldom shows which it picks.
_NODE = Type(
    {"get": Model(Kind.STORE, "view"), "keys items values": Model(Kind.ITERATOR, "shallow copy")},
    {"value": Model(Kind.ARRAY, "copy", reads=Reads(Content.ARRAY))},
)
H5PY = Library(
    "h5py",
    {
        "File": Model(
            Kind.STORE,
            parameters="name mode=r",
            type=_NODE,
            formats="hdf5",
            opens=Opens(survives_fork=True, is_keyed=True, is_group=True, noun="HDF5 table"),
        )
    },
    is_pure=True,
    has_torch_datasets=False,
)
