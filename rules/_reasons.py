"""Withholds a fix because of some other place in the program, which the reason quotes."""

import libcst as cst

from loaderlint import Withheld, syntax


def forbid(place: cst.CSTNode | None, effect: str) -> None:
    """Withhold the fix if there is such a place. `effect` is what its statement may do."""
    if place is not None:
        line, quoted = syntax.statement_of(place), place
        while quoted is not line and (above := syntax.parent(quoted)) and above is not line:
            quoted = above
        raise Withheld(f"{syntax.quote(quoted, 60)} {effect}")
