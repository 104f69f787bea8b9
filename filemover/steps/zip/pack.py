"""The step `zip`: one file in an archive of its own, written in one pass."""

import stat
import struct
from collections.abc import Iterable
from datetime import datetime, tzinfo
from typing import ClassVar

from filemover.model import Chunks, Item
from filemover.steps.base import Context, Step
from filemover.steps.deflate import Deflater, Level
from filemover.steps.zip import records
from filemover.text import names

ZIP64_FROM = records.IN_ZIP64
_VERSION, _VERSION64 = 20, 45
# These limits lie a day inside the years 1980 to 2107, which are all that the format can hold.
_EARLIEST, _LATEST = 315_619_200, 4_354_732_800


class Zip(Step):
    """Packs the file in an archive of its own and adds `.zip`. A `.zip` file passes through."""

    shorthand: ClassVar[str] = "level"

    level: Level = 6
    """From 1, the fastest, to 9, the smallest."""

    def apply(self, item: Item, context: Context) -> Iterable[Item]:
        if records.has_zip_suffix(item.path):
            return [item]
        values = context.values(item)
        time = _dos_time(values.mtime, values.now.tzinfo)
        return [item.filtered(item.path + ".zip", lambda chunks: self._pack(chunks, item, time))]

    def _pack(self, chunks: Chunks, item: Item, time: int) -> Chunks:
        """Yield the archive. As in Java's archives, ZIP64 is declared only after the content.

        Announcing ZIP64 up front would lock out older readers even when the file is small.
        """
        name = names.to_bytes(names.split(item.path)[1])
        is_utf8 = name.decode(errors="ignore").encode() == name
        flags = records.HAS_DESCRIPTOR | (records.UTF8_NAME if is_utf8 else 0)
        common = (flags, records.DEFLATE, time)
        head = records.LOCAL.pack(records.LOCAL_MARK, _VERSION, *common, 0, 0, 0, len(name), 0)
        yield head + name

        deflater, packed = Deflater(self.level), 0
        for piece in deflater.compress(chunks):
            packed += len(piece)
            yield piece

        version, layout, sizes, extra = _VERSION, records.DESCRIPTOR, (packed, deflater.size), b""
        if max(sizes) >= ZIP64_FROM:
            version, layout, sizes = _VERSION64, records.DESCRIPTOR64, (records.IN_ZIP64,) * 2
            extra = struct.pack("<2H2Q", records.ZIP64_TAG, 16, deflater.size, packed)
        descriptor = layout.pack(records.DESCRIPTOR_MARK, deflater.crc, packed, deflater.size)
        mode = stat.S_IFREG | (0o640 if item.private else 0o644)
        entry = records.CENTRAL.pack(
            *(records.CENTRAL_MARK, version, records.UNIX, version, *common, deflater.crc, *sizes),
            *(len(name), len(extra), 0, 0, 0, mode << 16, 0),
        )
        directory = entry + name + extra
        offset = len(head) + len(name) + packed + len(descriptor)
        yield descriptor + directory + _end(len(directory), offset)


def _end(size: int, offset: int) -> bytes:
    """Return the records that follow a directory of one entry."""
    one_entry = (0, 0, 1, 1, size)
    if offset < ZIP64_FROM:
        return records.END.pack(records.END_MARK, *one_entry, offset, 0)
    rest = records.END64.size - 12
    return (
        records.END64.pack(records.END64_MARK, rest, _VERSION64, _VERSION64, *one_entry, offset)
        + records.LOCATOR.pack(records.LOCATOR_MARK, 0, offset + size, 1)
        + records.END.pack(records.END_MARK, *one_entry, records.IN_ZIP64, 0)
    )


def _dos_time(mtime: float, zone: tzinfo | None) -> int:
    at = datetime.fromtimestamp(min(max(mtime, _EARLIEST), _LATEST), zone)
    date = (at.year - 1980) << 9 | at.month << 5 | at.day
    return date << 16 | at.hour << 11 | at.minute << 5 | at.second // 2
