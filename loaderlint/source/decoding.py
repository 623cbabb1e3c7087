"""Bytes to text, and edits of that text back into the same bytes."""

import codecs
import re
from collections.abc import Iterable
from typing import NamedTuple

from loaderlint.source.edits import Edit, in_order, splice
from loaderlint.source.errors import UnreadableError, UnwritableError

# UTF-32 comes first: its little-endian mark starts with that of UTF-16.
_MARKS = (
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_COOKIE = re.compile(
    rb"(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*([-\w.]+)"
)


class Decoded(NamedTuple):
    data: bytes
    text: str
    codec: str
    mark_length: int

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The bytes after the edits. Encoding the whole text anew could change other bytes."""
        ordered = in_order(edits)
        pieces = []
        done = 0
        try:
            for edit in ordered:
                pieces += [self.data[done : self._byte(edit.start)], edit.text.encode(self.codec)]
                done = self._byte(edit.end)
            result = b"".join([*pieces, self.data[done:]])
            if result[self.mark_length :].decode(self.codec) == splice(self.text, ordered):
                return result
        except UnicodeError:
            pass
        raise UnwritableError(f"the fix cannot be written in the file's encoding, {self.codec}")

    def _byte(self, offset: int) -> int:
        return self.mark_length + len(self.text[:offset].encode(self.codec))


def decode(data: bytes) -> Decoded:
    """Decode as Python would, and also the files that only an editor would open."""
    for mark, codec in _MARKS:
        if data.startswith(mark):
            try:
                return Decoded(data, data[len(mark) :].decode(codec), codec, len(mark))
            except UnicodeError as error:
                if codec != "utf-8":
                    raise UnreadableError(f"it is not valid {codec}") from error
                return Decoded(data, data[len(mark) :].decode("latin-1"), "latin-1", len(mark))
    for codec in _likely_codecs(data):
        try:
            return Decoded(data, data.decode(codec), codec, 0)
        except (UnicodeError, LookupError):
            continue
    # Latin-1 maps every byte to a character and back, so nothing is lost if the guess is wrong.
    return Decoded(data, data.decode("latin-1"), "latin-1", 0)


def _likely_codecs(data: bytes) -> Iterable[str]:
    if data[1:4:2] == b"\0\0":
        yield "utf-16-le"
    elif data[0:4:2] == b"\0\0":
        yield "utf-16-be"
    elif cookie := _COOKIE.match(data):
        declared = cookie[1].decode("ascii")
        # The cookie was readable as ASCII, so a wide encoding named in it is a leftover.
        if not re.match(r"(?i)utf[-_]?(8|16|32)", declared):
            yield declared
    yield "utf-8"
