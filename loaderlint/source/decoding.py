"""Bytes to text, and edits of that text back into the same bytes."""

import codecs
import contextlib
import io
import json
import tokenize
from collections.abc import Iterable
from typing import NamedTuple

from loaderlint.source.edits import Edit, in_order, splice
from loaderlint.source.errors import UnreadableError, UnwritableError


class Decoded(NamedTuple):
    """Source as bytes and as text."""

    data: bytes
    text: str
    encoding: str

    def edited(self, edits: Iterable[Edit]) -> bytes:
        """The bytes after the edits. Encoding the whole text anew could change other bytes."""
        ordered = in_order(edits)
        without_mark = self.encoding.removesuffix("-sig")
        pieces: list[bytes] = []
        data = io.BytesIO(self.data)
        # Of the old text, only the length in bytes is used.
        encode = codecs.getincrementalencoder(self.encoding)().encode
        done = 0
        with contextlib.suppress(UnicodeError):
            for start, end, text in ordered:
                pieces += data.read(len(encode(self.text[done:start]))), text.encode(without_mark)
                data.read(len(encode(self.text[start:end])))
                done = end
            result = b"".join([*pieces, data.read()])
            if result.decode(self.encoding) == splice(self.text, ordered):
                return result
        raise UnwritableError(f"the fix cannot be written in the file's encoding, {self.encoding}")


def decode_source(data: bytes, encoding: str | None = None) -> Decoded:
    """Decode as Python does: by the byte-order mark or the `coding:` line, or else as UTF-8."""
    if not encoding and b"\0" in data:
        raise _undecodable("it holds null bytes, as UTF-16 does")
    try:
        lines = iter(data.splitlines(keepends=True))
        encoding = encoding or tokenize.detect_encoding(lines.__next__)[0]
        text = data.decode(encoding)
    except UnicodeDecodeError as error:
        row = len(error.object[: error.start + 1].splitlines())
        raise _undecodable(f"line {row} is not valid {error.encoding}") from error
    except (SyntaxError, LookupError, UnicodeError) as error:
        raise _undecodable(str(error)) from error
    return Decoded(data, text, encoding)


def _undecodable(cause: str) -> UnreadableError:
    return UnreadableError(f"Python cannot decode it ({cause}); save it as UTF-8")


def decode_settings(data: bytes) -> str:
    """The text of settings, a baseline or requirements, which PowerShell saves as UTF-16."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError:
        # Settings that were saved in a legacy code page have to keep opening.
        return data.decode("latin-1")
