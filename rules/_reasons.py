"""Withholds a fix because of some other place in the program, which the reason quotes."""

from collections.abc import Iterable

import libcst as cst

from loaderlint import Withheld, syntax


def forbid(places: cst.CSTNode | Iterable[cst.CSTNode] | None, effect: str) -> None:
    """Withhold the fix if there is any such place. `effect` is what its statement may do."""
    for place in [places] if isinstance(places, cst.CSTNode) else places or ():
        line, quoted = syntax.statement_of(place), place
        while quoted is not line and (above := syntax.parent(quoted)) and above is not line:
            quoted = above
        raise Withheld(f"{syntax.quote(quoted, 60)} {effect}")
