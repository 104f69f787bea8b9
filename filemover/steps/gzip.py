"""The steps `gzip` and `gunzip`."""

import struct
from collections.abc import Iterable
from posixpath import splitext
from typing import ClassVar

from zlib_ng import zlib_ng

from filemover.errors import BadContent
from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.options import Size
from filemover.steps.base import MAX_UNPACKED_SIZE, Context, Step, judging, limited
from filemover.steps.deflate import FEED_SIZE, Deflater, Level, ZlibError
from filemover.system.streams import sliced

_UNPACKED_SUFFIX = {".gz": "", ".gzip": "", ".tgz": ".tar"}
# The header holds no name and no time, so the same content always gives the same bytes.
_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"
_GZIP_FORMAT = 16 + zlib_ng.MAX_WBITS


class Gzip(Step):
    """Compresses the file and adds `.gz`. A `.gz`, `.gzip` or `.tgz` file passes through."""

    shorthand: ClassVar[str] = "level"

    level: Level = 6
    """From 1, the fastest, to 9, the smallest."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        if splitext(item.path)[1].lower() in _UNPACKED_SUFFIX:
            return [item]
        return [item.filtered(item.path + ".gz", self._compress)]

    def _compress(self, chunks: Chunks) -> Chunks:
        deflater = Deflater(self.level)
        yield _HEADER
        yield from deflater.compress(chunks)
        yield struct.pack("<II", deflater.crc, deflater.size % 2**32)


class Gunzip(Step):
    """Unpacks a `.gz`, `.gzip` or `.tgz` file and drops the suffix. Others pass through."""

    max_size: Size = MAX_UNPACKED_SIZE
    """Refuse a file that unpacks to more: by default, 100GiB."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        stem, suffix = splitext(item.path)
        if suffix.lower() not in _UNPACKED_SUFFIX:
            return [item]

        def decompress(chunks: Chunks) -> Chunks:
            with judging(chunks):
                content = _decompress(sliced(chunks, FEED_SIZE), item.path)
                yield from limited(content, self.max_size, item.path)

        return [item.filtered(stem + _UNPACKED_SUFFIX[suffix.lower()], decompress)]


def _decompress(pieces: Chunks, path: str) -> Chunks:
    """Yield the content of one or more gzip members, which may be padded with zeros."""
    member = zlib_ng.decompressobj(_GZIP_FORMAT)
    problem = "is damaged or is not a gzip file"
    for data in pieces:
        while data:
            if member.eof:
                if not (data := data.lstrip(b"\0")):
                    break
                member = zlib_ng.decompressobj(_GZIP_FORMAT)
                problem = "is damaged or has other data after its end"
            try:
                content = member.decompress(data, CHUNK_SIZE)
            except ZlibError as error:
                reason = str(error).rpartition(": ")[2]
                raise BadContent(f"{path} {problem} ({reason})", "have it sent again") from None
            if content:
                yield content
            data = member.unused_data if member.eof else member.unconsumed_tail
    if not member.eof:
        raise BadContent(f"{path} is cut short", "have it sent again")
