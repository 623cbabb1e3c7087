"""One version of an open file, and its places as the protocol counts them."""

import difflib
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import accumulate

from lsprotocol import types

from loaderlint.engine.finding import Location
from loaderlint.source.document import Document, Position
from loaderlint.source.edits import Edit, Span
from loaderlint.source.errors import UnreadableError
from loaderlint.source.newlines import split_lines

_BYTE_ORDER_MARK = "\ufeff"


class Buffer:
    """The text of an open file at one version."""

    def __init__(
        self, uri: str, path: str, text: str, version: int | None, units: Callable[[str], int]
    ) -> None:
        """`units` measures text in the encoding that was agreed with the editor."""
        self.uri = uri
        self.path = path
        self.version = version
        self._units = units
        self._text = text.removeprefix(_BYTE_ORDER_MARK)
        self._mark = text[: len(text) - len(self._text)]

    @cached_property
    def document(self) -> Document:
        return Document(self.path, self._text.encode(errors="replace"), "utf-8")

    def is_saved(self) -> bool:
        try:
            return Document.read(self.path).text == self.document.text
        except UnreadableError:
            return False

    def range_of(self, span: Span) -> types.Range:
        return types.Range(self._position(span.start), self._position(span.end))

    def range_at(self, location: Location) -> types.Range:
        """A place in any file, from the lines that the location carries."""
        if location.start.cell:
            return types.Range(types.Position(0, 0), types.Position(0, 0))

        def converted(position: Position) -> types.Position:
            index, length = position.row - location.start.row, position.column - 1
            line = "".join(location.lines[index : index + 1])
            return types.Position(position.row - 1, self._units(line[:length].ljust(length)))

        return types.Range(converted(location.start), converted(location.end))

    def text_edits(self, edits: Iterable[Edit]) -> list[types.TextEdit]:
        return self.text_edits_to(self.document.edited(edits))

    def text_edits_to(self, changed: Document) -> list[types.TextEdit]:
        """Only the lines that differ, so that the cursor and folds stay where they are."""
        old, new = (split_lines(each.segments[0].raw) for each in (self.document, changed))
        starts = [0, *accumulate(map(len, split_lines(self.document.text)))]
        return [
            types.TextEdit(self.range_of(Span(starts[start], starts[end])), "".join(new[i:j]))
            for kind, start, end, i, j in difflib.SequenceMatcher(None, old, new).get_opcodes()
            if kind != "equal"
        ]

    def _position(self, offset: int) -> types.Position:
        row, column, _ = self.document.position(offset)
        before = self.document.text[offset - column + 1 : offset]
        return types.Position(row - 1, self._units(self._mark + before if row == 1 else before))
