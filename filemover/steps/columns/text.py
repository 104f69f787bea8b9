"""Content as lines of text that give the very same bytes when they are encoded again."""

import codecs
import io
from collections.abc import Iterator
from itertools import chain

from filemover.errors import NeedsOperator
from filemover.model import Chunks
from filemover.steps import encodings
from filemover.steps.base import PastLimit
from filemover.system.streams import blocks

LONGEST_ROW = 1_000_000
_BLOCK_SIZE = 64 * 1024


class Text:
    """A file's text. Its byte-order mark, if it has one, overrules `encoding`."""

    def __init__(self, chunks: Chunks, path: str, encoding: str, *, strict: bool) -> None:
        """Detect the encoding. Unless `strict`, bytes that are invalid in it are kept."""
        self._path = path
        self._errors = "strict" if strict else "surrogateescape"
        content = blocks(chunks, _BLOCK_SIZE)
        first = next(content)
        self.mark, self._encoding = encodings.detect(first, encoding)
        # An empty block tells the decoder that nothing follows.
        self._blocks = chain([first[len(self.mark) :]], content, [b""])

    def lines(self) -> Iterator[str]:
        """Yield each line with its line end."""
        last, count = "", 0
        for text in self._decoded():
            # The last line may go on in the next block, if only with the LF of a CRLF.
            *lines, last = io.StringIO(last + text, newline="").readlines() or [""]
            yield from lines
            count += len(lines)
            if len(last) > LONGEST_ROW:
                raise too_long(self._path, count + 1)
        if last:
            yield last

    def encode(self, text: str) -> bytes:
        try:
            return text.encode(self._encoding, self._errors)
        except UnicodeEncodeError as error:
            raise NeedsOperator(
                f"{error.object[error.start]!r} cannot be written to {self._path} "
                f"in {self._encoding}",
                "change the new value, or edit_columns' encoding",
            ) from None

    def _decoded(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self._encoding)(self._errors)
        pending = b""
        for block in self._blocks:
            pending += block
            try:
                text = decoder.decode(block, final=not block)
                again = text.encode(self._encoding, self._errors)
            except UnicodeError:
                raise self._not_text() from None
            if "\0" in text:
                raise self._not_text()
            # A few encodings, such as cp932, have two spellings of some characters.
            if not pending.startswith(again):
                raise NeedsOperator(
                    f"{self._path} would not stay byte for byte the same in {self._encoding}",
                    "have it saved as UTF-8",
                )
            pending = pending[len(again) :]
            yield text

    def _not_text(self) -> NeedsOperator:
        return NeedsOperator(
            f"{self._path} is not {self._encoding} text",
            "set edit_columns' encoding (such as cp1252 or utf-16), or its match to skip the file",
        )


def too_long(path: str, line: int) -> PastLimit:
    return PastLimit(
        f"the row at line {line} of {path} is longer than {LONGEST_ROW:,} characters",
        "look there for a quote that is never closed, or for missing line ends",
    )
