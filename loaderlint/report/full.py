"""Each finding with its source, related places and remedy."""

from collections.abc import Iterator, Sequence

from loaderlint.engine.finding import Finding, Location
from loaderlint.report.terminal import (
    BOLD,
    MARGIN,
    SEVERITY_STYLES,
    fix_note,
    paint,
    place,
    printable,
)

_MOST_LINES = 6


def render(findings: Sequence[Finding], colour: bool) -> str:
    return "".join("\n".join(_lines(finding, colour)) + "\n\n" for finding in findings)


def _lines(finding: Finding, colour: bool) -> Iterator[str]:
    style = SEVERITY_STYLES[finding.severity]
    places = [finding.location, *(related.location for related in finding.related)]
    margin = " " * max(len(str(each.start.row + len(each.lines) - 1)) for each in places)
    title = paint(f"{finding.severity}[{finding.code} {finding.name}]", style, colour)
    yield f"{title}: {paint(printable(finding.message), BOLD, colour)}"
    yield f"{margin}{paint('-->', MARGIN, colour)} {place(finding.location)}"
    yield from _excerpt(finding.location, margin, "^", "", style, colour)
    for label, location in finding.related:
        yield f"{margin}{paint(':::', MARGIN, colour)} {place(location)}"
        first_line = location._replace(lines=location.lines[:1])
        yield from _excerpt(first_line, margin, "-", printable(label), MARGIN, colour)
    bullet = f"{margin} {paint('=', MARGIN, colour)}"
    if finding.help:
        yield f"{bullet} {paint('help', BOLD, colour)}: {printable(finding.help)}"
    if note := fix_note(finding):
        yield f"{bullet} {paint(note[0], BOLD, colour)}: {note[1]}"


def _excerpt(
    location: Location, margin: str, mark: str, label: str, style: str, colour: bool
) -> Iterator[str]:
    bar = paint(f"{margin} |", MARGIN, colour)
    shown = location.lines[:_MOST_LINES]
    for row, line in enumerate(shown, location.start.row):
        yield f"{paint(f'{row:>{len(margin)}} |', MARGIN, colour)} {_visible(line)}".rstrip()
        if row == location.start.row:
            is_whole = location.end.row == row
            before = _width(line[: location.start.column - 1])
            through = _width(line[: location.end.column - 1] if is_whole else line.rstrip())
            marks = f"{mark * max(through - before, 1)} {label}".rstrip()
            yield f"{bar} {' ' * before}{paint(marks, style, colour)}"
    if len(location.lines) > len(shown):
        yield f"{bar} ..."


def _visible(line: str) -> str:
    return printable(line).replace("\t", "    ")


def _width(text: str) -> int:
    # A run without findings is spared this import.
    from rich.cells import cell_len

    return cell_len(_visible(text))
