"""A streaming parser for replies from Sheets, so that a large reply takes little memory."""

import codecs
import json
import re
from collections.abc import Generator, Iterable, Iterator

_ROWS_START = re.compile(r'"values"\s*:\s*\[')
_SEPARATOR = re.compile(r"[\s,]*")
_decoder = json.JSONDecoder()


def rows_in(chunks: Iterable[bytes]) -> Iterator[list[str]]:
    """Yield the rows of a ValueRange. For any other reply, raise ValueError by the end."""
    pieces = codecs.iterdecode(chunks, "utf-8")
    text = ""
    for piece in pieces:
        text += piece
        if start := _ROWS_START.search(text):
            rest = yield from _rows(text[start.end() :], pieces)
            text = text[: start.end()] + rest
            break
    # Sheets omits `values` if there are none, so only `range` tells its reply from an empty one.
    frame = json.loads(text + "".join(pieces))
    if not isinstance(frame, dict) or "range" not in frame:
        raise ValueError("the reply names no range")


def _rows(text: str, pieces: Iterator[str]) -> Generator[list[str], None, str]:
    """Yield rows up to the closing bracket, and return the text from there on."""
    position = 0
    while True:
        if separator := _SEPARATOR.match(text, position):
            position = separator.end()
        if text.startswith("]", position):
            return text[position:]
        try:
            row, position = _decoder.raw_decode(text, position)
        except ValueError:
            if (piece := next(pieces, None)) is None:
                raise
            text, position = text[position:] + piece, 0
        else:
            yield row
