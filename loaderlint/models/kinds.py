"""The kinds of value."""

from enum import IntEnum, auto


class Kind(IntEnum):
    """The sorts of value that inference tells apart."""

    UNKNOWN = auto()
    NONE = auto()
    BOOL = auto()
    INT = auto()
    FLOAT = auto()
    STRING = auto()
    PATH = auto()
    LIST = auto()
    TUPLE = auto()
    SET = auto()
    DICT = auto()
    RANGE = auto()
    ITERATOR = auto()
    """Also generators, and the views of a dict."""
    TENSOR = auto()
    ARRAY = auto()
    """A NumPy array, or one of its scalars."""
    FRAME = auto()
    SERIES = auto()
    IMAGE = auto()
    FILE = auto()
    STORE = auto()
    """A file, group or array of a format that is read on demand, such as HDF5."""
    HDF5 = STORE
    RNG = auto()
    LOADER = auto()
    DATASET = auto()
    SAMPLER = auto()
    BATCH = auto()
    """What a loader yields, or a part of it."""
    OBJECT = auto()
    """Any other instance, of a project class or from a library call."""
    LIBRARY = auto()
    """A module, class or function from outside the project. Builtins have a bare name."""
    MODULE = auto()
    CLASS = auto()
    FUNCTION = auto()
    METHOD = auto()
    """An attribute, `name`, of `source`, whose code is not in the project."""
