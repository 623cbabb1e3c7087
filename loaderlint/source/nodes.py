"""Adapts LibCST's node classes: quick to build, hash and test, and with room for a `place`."""

from abc import ABCMeta

import libcst as cst


class _PlainChecks(ABCMeta):
    __instancecheck__ = type.__instancecheck__


class _PlaceTable:
    """Stands in for the slot, which cannot be added once LibCST has been imported without it."""

    def __init__(self) -> None:
        self._places: dict[cst.CSTNode, object] = {}

    def __get__(self, node: cst.CSTNode, owner: type) -> object:
        return self._places.get(node)

    def __set__(self, node: cst.CSTNode, place: object) -> None:
        if place is None:
            self._places.pop(node, None)
        else:
            self._places[node] = place


def adapt_node_classes() -> None:
    if not hasattr(cst.CSTNode, "place"):
        cst.CSTNode.place = _PlaceTable()  # type: ignore[attr-defined]
    _adapt(cst.CSTNode)


def _adapt(cls: type[object]) -> None:
    # LibCST hashes and type-checks its nodes in Python, to the same effect but far more slowly.
    cls.__class__ = _PlainChecks  # type: ignore[assignment,method-assign]
    for name in ("__eq__", "__hash__"):
        setattr(cls, name, getattr(object, name))
    # No field changes once a node is complete, and a frozen one is slow to fill in.
    for guard in {"__setattr__", "__delattr__"} & vars(cls).keys():
        delattr(cls, guard)
    for subclass in cls.__subclasses__():
        _adapt(subclass)
