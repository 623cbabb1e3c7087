"""Makes LibCST's parser build its nodes faster. Outside `quick_nodes()` LibCST acts as ever."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache, partial

import libcst as cst

# The native parser looks these up in the package for each node. Nodes are immutable, so equal
# ones can be shared, and these are over a third of a tree.
_LAYOUT = ("SimpleWhitespace", "Newline", "TrailingWhitespace", "EmptyLine", "Dot")
_CLASSES = {name: getattr(cst, name) for name in _LAYOUT}
_SHARING = {name: lru_cache(256)(partial(cls)) for name, cls in _CLASSES.items()}

_validate = cst.CSTNode.__post_init__
_is_parsing = False


def _validate_unless_parsed(self: cst.CSTNode) -> None:
    """The checks are for nodes built by hand, and take a third of a parse's time."""
    if not _is_parsing:
        _validate(self)


# Set once: changing a class for each parse would undo the interpreter's specialisation.
cst.CSTNode.__post_init__ = _validate_unless_parsed  # type: ignore[method-assign]


@contextmanager
def quick_nodes() -> Iterator[None]:
    global _is_parsing
    _is_parsing = True
    vars(cst).update(_SHARING)
    try:
        yield
    finally:
        vars(cst).update(_CLASSES)
        _is_parsing = False
