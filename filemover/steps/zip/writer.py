"""A zip archive of any number of members, written in one pass."""

import stat
import struct
from collections.abc import Generator, Iterable
from contextlib import closing
from datetime import datetime, tzinfo

from filemover.errors import NeedsOperator
from filemover.model import CHUNK_SIZE, Chunks, Item
from filemover.steps.zip import ciphers, records
from filemover.steps.zip.deflating import Deflated, deflate_each
from filemover.system.streams import blocks
from filemover.text import names

ZIP64_FROM = records.IN_ZIP64
_MANY_ENTRIES = 0xFFFF
_VERSION, _VERSION64, _VERSION_AES = 20, 45, 51
# These limits lie a day inside the years 1980 to 2107, which are all that the format can hold.
_EARLIEST, _LATEST = 315_619_200, 4_354_732_800


def write_zip(
    members: Iterable[tuple[Item, float]],
    zone: tzinfo | None,
    *,
    level: int = 6,
    password: str | None = None,
) -> Chunks:
    """Yield an archive of items, each under its path and with its modification time in `zone`.

    One item is open at a time. Without a password, the same members give the same bytes.
    """
    if password == "":
        raise NeedsOperator("the zip's password is empty", "give it a value")
    key = names.to_bytes(password) if password else None
    with closing(_archive(members, zone, level, key)) as pieces:
        yield from filter(None, blocks(pieces, CHUNK_SIZE))


def _archive(
    members: Iterable[tuple[Item, float]], zone: tzinfo | None, level: int, password: bytes | None
) -> Chunks:
    directory, offset, count = bytearray(), 0, 0
    with closing(deflate_each(members, level)) as deflated:
        for member in deflated:
            length, entry = yield from _member(member, zone, offset, password)
            directory += entry
            offset += length
            count += 1
    yield bytes(directory)
    yield _end(count, len(directory), offset)


def _member(
    member: Deflated, zone: tzinfo | None, offset: int, password: bytes | None
) -> Generator[bytes, None, tuple[int, bytes]]:
    """Yield one member, and return its length in the archive and its entry in the directory.

    As in Java's archives, ZIP64 is declared only after the content. Announcing it up front would
    lock out older readers even when the file is small.
    """
    item, mtime, deflater, pieces = member
    name, time = names.to_bytes(item.path), _dos_time(mtime, zone)
    is_utf8 = name.decode(errors="ignore").encode() == name
    flags = records.HAS_DESCRIPTOR | (records.UTF8_NAME if is_utf8 else 0)
    version, common, extra = _VERSION, (flags, records.DEFLATE, time), b""
    if password:
        version, common = _VERSION_AES, (flags | records.ENCRYPTED, records.AES, time)
        extra = ciphers.AES_256_DEFLATE
    head = records.LOCAL.pack(records.LOCAL_MARK, version, *common, 0, 0, 0, len(name), len(extra))
    head += name + extra
    yield head

    packed = 0
    for piece in ciphers.encrypted(pieces, password) if password else pieces:
        packed += len(piece)
        yield piece

    # The CRC is not encrypted, and would give away the content of a short file.
    crc = 0 if password else deflater.crc
    layout, sizes, place, wide = records.DESCRIPTOR, (packed, deflater.size), offset, []
    if max(sizes) >= ZIP64_FROM:
        layout, sizes, wide = records.DESCRIPTOR64, (records.IN_ZIP64,) * 2, [deflater.size, packed]
    descriptor = layout.pack(records.DESCRIPTOR_MARK, crc, packed, deflater.size)
    yield descriptor

    if offset >= ZIP64_FROM:
        # Not every reader takes a ZIP64 field that has the offset alone.
        sizes, place = (records.IN_ZIP64,) * 2, records.IN_ZIP64
        wide = [deflater.size, packed, offset]
    if wide:
        version = max(version, _VERSION64)
        extra = struct.pack(f"<2H{len(wide)}Q", records.ZIP64_TAG, 8 * len(wide), *wide) + extra
    mode = stat.S_IFREG | (0o640 if item.private else 0o644)
    entry = records.CENTRAL.pack(
        *(records.CENTRAL_MARK, version, records.UNIX, version, *common, crc, *sizes),
        *(len(name), len(extra), 0, 0, 0, mode << 16, place),
    )
    return len(head) + packed + len(descriptor), entry + name + extra


def _end(count: int, size: int, offset: int) -> bytes:
    """Return the records that follow a directory of `count` entries."""
    if count < _MANY_ENTRIES and max(size, offset) < ZIP64_FROM:
        return records.END.pack(records.END_MARK, 0, 0, count, count, size, offset, 0)
    versions = (records.END64.size - 12, _VERSION64, _VERSION64)
    few, short = min(count, _MANY_ENTRIES), min(size, records.IN_ZIP64)
    return (
        records.END64.pack(records.END64_MARK, *versions, 0, 0, count, count, size, offset)
        + records.LOCATOR.pack(records.LOCATOR_MARK, 0, offset + size, 1)
        + records.END.pack(records.END_MARK, 0, 0, few, few, short, records.IN_ZIP64, 0)
    )


def _dos_time(mtime: float, zone: tzinfo | None) -> int:
    at = datetime.fromtimestamp(min(max(mtime, _EARLIEST), _LATEST), zone)
    date = (at.year - 1980) << 9 | at.month << 5 | at.day
    return date << 16 | at.hour << 11 | at.minute << 5 | at.second // 2
