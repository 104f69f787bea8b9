"""A tar archive of any number of members, in GNU's format and written in one pass.

`tarfile`'s writer pushes bytes to a file and remembers every member, and it takes longer over a
header than reading a small file does.
"""

import struct
import tarfile
from collections.abc import Callable, Iterable
from contextlib import closing
from pathlib import Path

from filemover.errors import SourceChanged, os_errors
from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.system.streams import blocks, read_file
from filemover.text import names

# These are the name, mode, owner, group, size and time. The checksum comes next.
_BEFORE_CHECKSUM = struct.Struct("100s8s8s8s12s12s")
_AFTER_TYPE = struct.pack("100x255s", tarfile.GNU_MAGIC)
_NOBODY = b"0000000"
# The checksum counts its own field as spaces.
_CONSTANT_SUM = sum(b" " * 8 + _AFTER_TYPE)


def write_tar(members: Iterable[tuple[Item, float]], spool: Callable[[Item], Path]) -> Chunks:
    """Yield an archive of items, each under its path and with its modification time.

    One item is open at a time, and the same members give the same bytes. A header states its
    member's size, so an item of unknown size is read from the file that `spool` makes of it.
    """
    with closing(_archive(members, spool)) as pieces:
        yield from filter(None, blocks(pieces, CHUNK_SIZE))


def _archive(members: Iterable[tuple[Item, float]], spool: Callable[[Item], Path]) -> Chunks:
    for item, mtime in members:
        if (size := item.size) is None:
            path = spool(item)
            with os_errors(f"read the spool file {path}"):
                size = path.stat().st_size
        yield _headers(item, size, max(int(mtime), 0))
        length = 0
        with closing(read_file(path) if item.size is None else item.open()) as chunks:
            for chunk in chunks:
                length += len(chunk)
                yield chunk
        if length != size:
            raise SourceChanged(f"{item.path} had {length:,} bytes, not the {size:,} listed")
        if size % tarfile.BLOCKSIZE:
            yield _padding(size)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _headers(item: Item, size: int, mtime: int) -> bytes:
    """Return a member's header. A name that does not fit goes first, in an entry of its own."""
    name = names.to_bytes(item.path)
    header = _header(tarfile.REGTYPE, name, 0o640 if item.private else 0o644, size, mtime)
    if len(name) <= tarfile.LENGTH_NAME:
        return header
    name += b"\0"
    announcement = _header(tarfile.GNUTYPE_LONGNAME, b"././@LongLink", 0, len(name), 0)
    return announcement + name + _padding(len(name)) + header


def _header(kind: bytes, name: bytes, mode: int, size: int, mtime: int) -> bytes:
    start = _BEFORE_CHECKSUM.pack(
        name, b"%07o" % mode, _NOBODY, _NOBODY, _number(size), _number(mtime)
    )
    return b"%b%06o\0 %b%b" % (start, sum(start + kind, _CONSTANT_SUM), kind, _AFTER_TYPE)


def _number(value: int) -> bytes:
    """Return a field of twelve bytes: octal digits or, from 8 GiB on, a binary number."""
    return b"%011o" % value if value < 8**11 else b"\x80" + value.to_bytes(11)


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
