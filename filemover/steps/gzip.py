"""The gzip format, and the steps `gzip` and `gunzip`."""

import struct
from collections.abc import Iterable
from typing import ClassVar

from zlib_ng import zlib_ng

from filemover.model import Chunks, Item
from filemover.options import Size
from filemover.steps.base import MAX_UNPACKED_SIZE, Context, Step
from filemover.steps.compression import Format
from filemover.steps.deflate import Deflater, Level, ZlibError

# The header holds no name and no time, so the same content always gives the same bytes.
_HEADER = b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03"
_GZIP_FORMAT = 16 + zlib_ng.MAX_WBITS


def _compress(chunks: Chunks, level: int) -> Chunks:
    deflater = Deflater(level)
    yield _HEADER
    yield from deflater.compress(chunks)
    yield struct.pack("<II", deflater.crc, deflater.size % 2**32)


class _Decompressor:
    """zlib's decompressor, made to keep its unread input as the others do."""

    def __init__(self) -> None:
        self._zlib = zlib_ng.decompressobj(_GZIP_FORMAT)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        zlib = self._zlib
        content = zlib.decompress(zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = zlib.eof, zlib.unused_data
        self.needs_input = not zlib.unconsumed_tail
        return content


GZIP = Format(
    a_file="a gzip file",
    suffixes={".gz": "", ".gzip": "", ".tgz": ".tar"},
    default_level=6,
    highest_level=9,
    compress=_compress,
    decompressor=_Decompressor,
    error=ZlibError,
)


class Gzip(Step):
    """Compresses the file and adds `.gz`. A `.gz`, `.gzip` or `.tgz` file passes through."""

    shorthand: ClassVar[str] = "level"

    level: Level = GZIP.default_level
    """From 1, the fastest, to 9, the smallest."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        return [GZIP.packed(item, self.level)]


class Gunzip(Step):
    """Unpacks a `.gz`, `.gzip` or `.tgz` file and drops the suffix. Others pass through."""

    max_size: Size = MAX_UNPACKED_SIZE
    """Refuse a file that unpacks to more: by default, 100GiB."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        return [GZIP.unpacked(item, self.max_size)]
