"""Dependence analysis: passes can be done at once only if none needs another."""

import libcst as cst

from loaderlint import Context, Kind, Overlap, require, syntax

from .indexing import Access
from .nest import Nest
from .reads import Reads
from .script import Script

_SCALARS = (Kind.BOOL, Kind.INT, Kind.FLOAT, Kind.STRING)


def require_independent_passes(
    ctx: Context, nest: Nest, script: Script, stores: list[Access], reads: Reads
) -> None:
    """Whatever is stored into is touched by each pass only in a place of its own."""
    everything = [*stores, *reads.accesses]
    for store in stores:
        own = [each for each in everything if syntax.same(each.array, store.array)]
        name = syntax.quote(store.array)
        for axis in nest.axes if len(own) > 1 else ():
            columns = zip(*(each.parts for each in own), strict=False)
            is_own = any(all(part is axis for part in column) for column in columns)
            require(is_own and axis.values.low >= 0, f"a pass may touch another's part of {name}")
        others = [each.array for each in everything if each not in own]
        for other in dict.fromkeys([*others, *reads.others]):
            if not _holds_no_array(ctx, other):
                both = " and ".join(sorted([name, syntax.quote(other)]))
                overlap = ctx.overlap.overlap(store.array, other, nest.loop)
                require(overlap is not Overlap.LIKELY, f"{both} may share memory")
                if overlap is Overlap.UNKNOWN:
                    script.assume(f"{both} share no memory")


def _holds_no_array(ctx: Context, node: cst.CSTNode) -> bool:
    found = ctx.value(node)
    is_plain = found.surely(Kind.STRING, Kind.RANGE, Kind.FUNCTION, Kind.NONE, Kind.LIBRARY)
    if is_plain or ctx.arrays.numbers.of(node):
        return True
    items = (ctx.containers.item(each, None) for each in found)
    is_collection = found.surely(Kind.LIST, Kind.TUPLE, Kind.SET, Kind.DICT)
    return is_collection and all(each.surely(*_SCALARS) for each in items)
