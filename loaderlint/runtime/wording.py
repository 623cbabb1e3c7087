"""Numbers and places as people read them."""

from loaderlint.project.discovery import display_path
from loaderlint.report.terminal import printable
from loaderlint.runtime.notebook_rows import cell_and_row
from loaderlint.runtime.ratios import Ratio
from loaderlint.runtime.recording import Place


def times(ratio: float) -> str:
    return f"{_three_figures(ratio)}x"


def with_interval(ratio: Ratio | None) -> str:
    if ratio is None:
        return "-"
    return f"{times(ratio.median)} ({_three_figures(ratio.low)}-{_three_figures(ratio.high)})"


def duration(seconds: float) -> str:
    return f"{_three_figures(seconds)} s" if seconds >= 1 else f"{_three_figures(seconds * 1e3)} ms"


def size(count: float) -> str:
    return f"{count / 2**30:.2f} GiB" if abs(count) >= 2**30 else f"{count / 2**20:.0f} MiB"


def percent(share: float) -> str:
    return f"{share:.1%}" if share < 0.0995 else f"{share:.0%}"


def at(place: Place) -> str:
    cell, row = cell_and_row(*place)
    return f"{printable(display_path(place.path))}{f':cell {cell}' if cell else ''}:{row}"


def place_as_json(place: Place) -> dict[str, object]:
    cell, row = cell_and_row(*place)
    return {"filename": display_path(place.path), "cell": cell, "location": {"row": row}}


def _three_figures(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.95 else f"{number:.{1 if number >= 9.995 else 2}f}"
