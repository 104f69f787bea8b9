"""The compression methods, each unpacked in bounded memory however far its input expands."""

import bz2
import lzma
import struct
import threading
from collections.abc import Callable, Iterator
from itertools import chain

import inflate64
from zlib_ng import zlib_ng

from filemover.model import CHUNK_SIZE
from filemover.steps.deflate import ZlibError
from filemover.steps.zip import records
from filemover.steps.zip.ciphers import method_of
from filemover.steps.zip.directory import Damaged, Member
from filemover.system.streams import blocks, drain, sliced
from filemover.text.units import format_size

Pieces = Iterator[bytes]

LARGEST_DICTIONARY = 64 * 1024 * 1024
_LZMA_HEADER = struct.Struct("<4xBI")
# Deflate64 can expand 29,000 times, and inflate64 drops output that exceeds a limit given to it.
_DEFLATE64_FEED = 128
_thread = threading.local()


class Unsupported(Exception):
    """A feature that cannot be read. The message completes "the member …"."""


def content(member: Member, pieces: Pieces) -> Pieces:
    """Yield a member's content, given its compressed bytes. Raises Damaged or Unsupported."""
    if member.flags & records.STRONG_ENCRYPTION:
        raise Unsupported("uses PKWARE's own encryption")
    if (method := method_of(member)) not in _METHODS:
        raise Unsupported(f"uses compression method {method}")
    size = crc = 0
    try:
        for piece in _METHODS[method](pieces, member):
            size += len(piece)
            if size > member.size:
                raise Damaged("it is larger than it claims")
            crc = zlib_ng.crc32(piece, crc)
            if piece:
                yield piece
    except (ZlibError, lzma.LZMAError, OSError, ValueError):
        raise Damaged("it cannot be decompressed") from None
    # A decompressor stops at its own end mark, which is before AES has checked its code.
    drain(pieces)
    # AES may leave the CRC out, as it tells something about the content.
    omits_crc = member.method == records.AES and not member.crc
    if size != member.size or (crc != member.crc and not omits_crc):
        raise Damaged("its checksum is wrong")


def _deflate(pieces: Pieces, _member: Member) -> Pieces:
    inflater = zlib_ng.decompressobj(-zlib_ng.MAX_WBITS)
    for piece in pieces:
        while not inflater.eof and (output := inflater.decompress(piece, CHUNK_SIZE)):
            yield output
            piece = inflater.unconsumed_tail
        if inflater.eof:
            return


def _deflate64(pieces: Pieces, _member: Member) -> Pieces:
    inflater = inflate64.Inflater()
    for feed in blocks(pieces, _DEFLATE64_FEED):
        yield from sliced([inflater.inflate(_in_feed_buffer(feed))], CHUNK_SIZE)
        if inflater.eof:
            return


def _in_feed_buffer(data: bytes) -> bytearray:
    """Copy `data` to this thread's one buffer, since inflate64 1.0 never frees its input."""
    buffer: bytearray = vars(_thread).setdefault("buffer", bytearray(_DEFLATE64_FEED))
    # Zeros fill up the last feed. They follow the end mark, so they are never decoded.
    buffer[:] = data.ljust(_DEFLATE64_FEED, b"\0")
    return buffer


def _lzma(pieces: Pieces, member: Member) -> Pieces:
    first = next(pieces, b"")
    if len(first) < _LZMA_HEADER.size:
        raise Damaged("it is cut short")
    properties, dictionary = _LZMA_HEADER.unpack_from(first)
    dictionary = min(dictionary, member.size)
    if dictionary > LARGEST_DICTIONARY:
        raise Unsupported(f"needs {format_size(dictionary)} of memory for its LZMA dictionary")
    size = -1 if member.flags & records.LZMA_END_MARKED else member.size
    # With this header it is an `.lzma` file, the one form that can end at a stated size.
    header = struct.pack("<BIQ", properties, dictionary, size % 2**64)
    stream = chain([header + first[_LZMA_HEADER.size :]], pieces)
    return _through(lzma.LZMADecompressor(lzma.FORMAT_ALONE), stream)


def _through(decompressor: bz2.BZ2Decompressor | lzma.LZMADecompressor, pieces: Pieces) -> Pieces:
    for piece in pieces:
        yield decompressor.decompress(piece, CHUNK_SIZE)
        while not (decompressor.eof or decompressor.needs_input):
            yield decompressor.decompress(b"", CHUNK_SIZE)
        if decompressor.eof:
            return


_METHODS: dict[int, Callable[[Pieces, Member], Pieces]] = {
    records.STORED: lambda pieces, _: pieces,
    records.DEFLATE: _deflate,
    records.DEFLATE64: _deflate64,
    records.BZIP2: lambda pieces, _: _through(bz2.BZ2Decompressor(), pieces),
    records.LZMA: _lzma,
}
