"""Writes the comments that suppress findings."""

from collections import defaultdict
from collections.abc import Iterable

from loaderlint.engine.finding import Finding
from loaderlint.engine.fixing import Check, Fixed
from loaderlint.engine.suppression import UNUSED, scan
from loaderlint.source.document import Document
from loaderlint.source.edits import Edit


def silence_all(document: Document, check: Check, reason: str = "") -> Fixed:
    """The document with a comment for each finding that can have one. Nothing is written."""
    result = check(document)
    silenced = [finding for finding in result.findings if _free_line_ends(document, finding)]
    if not silenced:
        return Fixed(document, [], result)
    edited = document.edited(silencing_edits(document, silenced, reason))
    return Fixed(edited, silenced, check(edited))


def silencing_edits(
    document: Document, findings: Iterable[Finding], reason: str = ""
) -> list[Edit]:
    """One comment a line. A statement with no line that can take a comment is passed over."""
    lists = {
        document.line_end(each.span.start): each
        for each in scan(document)
        if each.is_ours and each.entries and not each.covers_file
    }
    codes: dict[int, set[str]] = defaultdict(set)
    for finding in findings:
        if ends := _free_line_ends(document, finding):
            taken = (end for end in ends if end in lists or end in codes)
            codes[next(taken, ends[0])].add(finding.code)
    edits = []
    for end, new in codes.items():
        if (known := lists.get(end)) and known.listed:
            edits.append(Edit(*known.listed, ", ".join([*known.entries, *sorted(new)])))
        else:
            start = document.line_start(end)
            comment = f"  # loaderlint: ignore[{', '.join(sorted(new))}] {reason}".rstrip()
            edits.append(Edit(start + len(document.text[start:end].rstrip()), end, comment))
    return edits


def _free_line_ends(document: Document, finding: Finding) -> list[int]:
    """Where a comment would count for the finding, its own line first."""
    if finding.code == UNUSED:
        return []  # The remedy for a needless comment is not another one.
    ends = [document.line_end(finding.statement.start)]
    while ends[-1] < min(finding.statement.end, len(document.text)):
        ends.append(document.line_end(ends[-1] + 1))
    ends.sort(key=lambda end: end < finding.location.span.start)
    return [end for end in ends if _takes_comment(document, end)]


def _takes_comment(document: Document, line_end: int) -> bool:
    masked = document.masked
    last = masked[line_end - 1 : line_end]
    is_in_string = masked[line_end : line_end + 1] not in ("\n", "")
    is_left_open = last == '"' and document.text[line_end - 1] not in "\"'"
    return not (is_in_string or is_left_open or last == "\\")
