"""The zstd, xz and bz2 formats, and the steps `compress` and `decompress`."""

import bz2
import lzma
import sys
from collections.abc import Iterable
from functools import partial
from typing import ClassVar, Literal, Self

from pydantic import PositiveInt, model_validator

from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.options import Size
from filemover.steps.base import MAX_UNPACKED_SIZE, Context, Step
from filemover.steps.compression import Format
from filemover.steps.gzip import GZIP
from filemover.system.streams import blocks

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

# This allows a dictionary of 128 MiB, which is also the largest window that zstd takes by default.
_XZ_MEMORY = 130 * 1024 * 1024


def _through(
    compressor: bz2.BZ2Compressor | lzma.LZMACompressor | zstd.ZstdCompressor, chunks: Chunks
) -> Chunks:
    # With blocks of one size, the output does not depend on how the input was cut.
    yield from filter(None, map(compressor.compress, blocks(chunks, CHUNK_SIZE)))
    yield compressor.flush()


def _compress_zstd(chunks: Chunks, level: int) -> Chunks:
    parameter = zstd.CompressionParameter
    # Unlike the program, the library leaves the checksum out unless it is asked for.
    options: dict[int, int] = {parameter.compression_level: level, parameter.checksum_flag: 1}
    return _through(zstd.ZstdCompressor(options=options), chunks)


FORMATS = {
    "zstd": Format(
        a_file="a zstd file",
        suffixes={".zst": "", ".zstd": "", ".tzst": ".tar"},
        default_level=3,
        highest_level=19,
        compress=_compress_zstd,
        decompressor=zstd.ZstdDecompressor,
        error=zstd.ZstdError,
    ),
    "xz": Format(
        a_file="an xz file",
        suffixes={".xz": "", ".txz": ".tar"},
        default_level=6,
        highest_level=9,
        compress=lambda chunks, level: _through(lzma.LZMACompressor(preset=level), chunks),
        decompressor=partial(lzma.LZMADecompressor, lzma.FORMAT_XZ, _XZ_MEMORY),
        error=lzma.LZMAError,
    ),
    "bz2": Format(
        a_file="a bz2 file",
        suffixes={".bz2": "", ".bzip2": "", ".tbz2": ".tar", ".tbz": ".tar"},
        default_level=9,
        highest_level=9,
        compress=lambda chunks, level: _through(bz2.BZ2Compressor(level), chunks),
        decompressor=bz2.BZ2Decompressor,
        error=OSError,
    ),
    "gzip": GZIP,
}


def format_of(path: str) -> Format | None:
    """Return the format that a file's suffix names, if any."""
    return next((each for each in FORMATS.values() if each.unpacked_path(path)), None)


class Compress(Step):
    """Compresses the file and adds the format's suffix. A file that has it passes through."""

    shorthand: ClassVar[str] = "format"

    format: Literal["zstd", "xz", "bz2", "gzip"]
    """The suffixes are `.zst`, `.xz`, `.bz2` and `.gz`."""

    level: PositiveInt | None = None
    """From 1, the fastest, to 9, or to 19 for zstd. The default is that of the format's program."""

    @model_validator(mode="after")
    def _level_exists(self) -> Self:
        if (self.level or 0) > (highest := FORMATS[self.format].highest_level):
            raise ValueError(f"{self.format} has no level {self.level}; write 1 to {highest}")
        return self

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        chosen = FORMATS[self.format]
        return [chosen.packed(item, self.level or chosen.default_level)]


class Decompress(Step):
    """Unpacks a zstd, xz, bz2 or gzip file, by its suffix, and drops that. Others pass through."""

    max_size: Size = MAX_UNPACKED_SIZE
    """Refuse a file that unpacks to more: by default, 100GiB."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        found = format_of(item.path)
        return [found.unpacked(item, self.max_size) if found else item]
