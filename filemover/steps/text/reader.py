"""Decodes a stream, and notices the wrong encodings that would decode without an error."""

import codecs
import io
import re
from collections.abc import Iterator
from itertools import chain

from filemover.errors import BadContent
from filemover.model import Chunks
from filemover.steps import encodings
from filemover.system.streams import blocks

_BLOCK_SIZE = 256 * 1024
# These give nearly every byte a meaning, and real text in them is never valid as UTF-8 too.
_WESTERN = ("cp1252", "iso8859-1", "iso8859-15")
_NOT_ASCII = re.compile(r"[^\0-\x7f]")
_EBCDIC_LINE_FEED, _NEXT_LINE = b"\x25", "\x85"
_CHECK_FROM = "correct text's from, or have the file sent again"


class TextReader:
    """A file's text in pieces, of which none is empty or ends inside a CRLF."""

    def __init__(self, chunks: Chunks, path: str, encoding: str, errors: str, to_lf: bool) -> None:
        """Detect the encoding. With `to_lf`, every line end is read as LF."""
        self._path, self._errors, self._line = path, errors, 1
        self._newlines = io.IncrementalNewlineDecoder(None, translate=to_lf)
        content = blocks(chunks, _BLOCK_SIZE)
        first = next(content)
        mark, self.encoding = encodings.detect(first, encoding)
        self.has_mark = bool(mark)
        if first and not mark and self.encoding.startswith(("utf-16", "utf-32")):
            self.encoding = self._byte_order(first, is_stated=not encodings.implies_mark(encoding))
        self._may_be_utf8 = self.encoding in _WESTERN
        self._has_next_line = to_lf and "\n".encode(self.encoding) == _EBCDIC_LINE_FEED
        # An empty block tells the decoder that nothing follows.
        self._blocks = chain(filter(None, chain([first[len(mark) :]], content)), [b""])

    def __iter__(self) -> Iterator[str]:
        decoder = codecs.getincrementaldecoder(self.encoding)(self._errors)
        for block in self._blocks:
            try:
                text = decoder.decode(block, final=not block)
            except UnicodeDecodeError as error:
                before = error.object[: error.start].decode(self.encoding, "ignore")
                found = error.object[error.start : error.end].hex(" ")
                fault = f"is not {self.encoding} (at the bytes {found})"
                raise self._wrong(before, fault, _CHECK_FROM) from None
            self._refuse_misreading(block, text)
            if self._has_next_line:
                text = text.replace(_NEXT_LINE, "\n")
            if text := self._newlines.decode(text, final=not block):
                yield text
                self._line = self.line_after(text)

    def line_after(self, text: str) -> int:
        """Return the number of the line that follows `text`, the start of the current piece."""
        lone_returns = text.count("\r") - text.count("\r\n") if "\r" in text else 0
        return self._line + text.count("\n") + lone_returns

    def _byte_order(self, start: bytes, *, is_stated: bool) -> str:
        """Return the form of UTF-16 or UTF-32 that text without a mark is in."""
        family = self.encoding[:-3]
        if b"\0" not in start and (b"\n" in start or start.isascii()):
            raise self._wrong("", f"is not {family}, as it has no zero bytes", _CHECK_FROM)
        other = f"{family}-be" if self.encoding.endswith("le") else f"{family}-le"
        ours, theirs = _likeness(start, self.encoding), _likeness(start, other)
        if not is_stated:
            return other if theirs > ours else self.encoding
        if theirs[0] and not ours[0]:
            raise self._wrong("", f"is {other}, not {self.encoding}", _CHECK_FROM)
        return self.encoding

    def _refuse_misreading(self, block: bytes, text: str) -> None:
        if (at := text.find("\0")) >= 0:
            remedy = "if it is UTF-16, set from: utf-16; if it is not text, leave it out with match"
            raise self._wrong(text[:at], "has a NUL character", remedy)
        if self._may_be_utf8 and (found := _NOT_ASCII.search(text)):
            self._may_be_utf8 = False
            if _is_utf8(block[found.start() :]):
                fault = f"is UTF-8, not {self.encoding}"
                raise self._wrong(text[: found.start()], fault, _CHECK_FROM)

    def _wrong(self, before: str, fault: str, remedy: str) -> BadContent:
        line = self.line_after(self._newlines.decode(before, final=True))
        return BadContent(f"line {line} of {self._path} {fault}", remedy)


def _likeness(start: bytes, encoding: str) -> tuple[int, int]:
    """Count the line ends, and the ASCII characters, that this encoding finds."""
    text = start.decode(encoding, "ignore")
    return text.count("\n") + text.count("\r"), len(text.encode("ascii", "ignore"))


def _is_utf8(data: bytes) -> bool:
    """Return True if `data` has a whole character, and is valid as far as it goes."""
    try:
        return bool(codecs.getincrementaldecoder("utf-8")().decode(data))
    except UnicodeDecodeError:
        return False
