"""A zip file's directory: its members, and where the bytes of each one are."""

import os
import struct
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from zlib_ng import zlib_ng

from filemover.errors import BadContent, NeedsOperator, os_errors
from filemover.steps.deflate import FEED_SIZE
from filemover.steps.zip import records
from filemover.text import names

_LONGEST_COMMENT = 0xFFFF
_LONGEST_NAME = 4096
_DOS_FOLDER = 0x10


class Damaged(Exception):
    """The bytes are not what the format says. Whoever knows the file's name reports it."""


class Member(NamedTuple):
    name: str
    """The name with `/` between folders, but otherwise as the archive has it."""
    name_crc: int
    flags: int
    method: int
    time: int
    crc: int
    packed_size: int
    size: int
    offset: int
    attributes: int
    aes_field: bytes
    listed_at: int
    """The position of its entry in the directory."""

    @property
    def is_folder(self) -> bool:
        return not self.size and (self.name.endswith("/") or bool(self.attributes & _DOS_FOLDER))

    @property
    def is_encrypted(self) -> bool:
        return bool(self.flags & records.ENCRYPTED)

    @property
    def uses_zipcrypto(self) -> bool:
        has_other_cipher = self.method == records.AES or self.flags & records.STRONG_ENCRYPTION
        return self.is_encrypted and not has_other_cipher


class Directory(NamedTuple):
    entries: int
    size: int
    offset: int


class SharedFile:
    """An open file, which any number of threads may read."""

    def __init__(self, file: BinaryIO, path: str) -> None:
        self._file = file
        self.path = path

    def read(self, offset: int, size: int) -> bytes:
        with os_errors(f"read {self.path}"):
            data = os.pread(self._file.fileno(), size, offset)
        if len(data) < size:
            raise Damaged("it is cut short")
        return data

    def pieces(self, start: int, end: int) -> Iterator[bytes]:
        for offset in range(start, end, FEED_SIZE):
            yield self.read(offset, min(FEED_SIZE, end - offset))


class Archive(SharedFile):
    """An open zip file. `encoding` is for names that do not state theirs."""

    def __init__(self, file: BinaryIO, path: str, encoding: str | None) -> None:
        super().__init__(file, path)
        self._encoding = encoding
        self.directory = self._find_directory()

    def members(self) -> Iterator[Member]:
        """Yield every entry, folders too."""
        position, count, packed = self.directory.offset, 0, 0
        end = position + self.directory.size
        while position < end:
            member, position = self._entry(position)
            count += 1
            packed += member.packed_size
            if max(packed, member.offset) > self.directory.offset:
                raise Damaged("its members overlap")
            yield member
        # Writers without ZIP64 let the count wrap around, or stop at its highest value.
        if position != end or self.directory.entries not in (count, count & 0xFFFF, 0xFFFF):
            raise Damaged("its directory is incomplete")

    def member_at(self, listed_at: int) -> Member:
        return self._entry(listed_at)[0]

    def start_of(self, member: Member) -> int:
        """Return the offset at which a member's compressed content begins."""
        head = self.read(member.offset, records.LOCAL.size)
        mark, *_, name_size, extra_size = records.LOCAL.unpack(head)
        name = self.read(member.offset + len(head), name_size)
        if mark != records.LOCAL_MARK or zlib_ng.crc32(name) != member.name_crc:
            raise Damaged("its header does not match the directory")
        return member.offset + len(head) + len(name) + int(extra_size)

    def _find_directory(self) -> Directory:
        length = os.fstat(self._file.fileno()).st_size
        start = max(length - records.LOCATOR.size - records.END.size - _LONGEST_COMMENT, 0)
        tail = self.read(start, length - start)
        found = tail[: -records.END.size + len(records.END_MARK)].rfind(records.END_MARK)
        if found < 0:
            raise Damaged("it is cut short, or is not a zip file")
        end = start + found
        _, disk, _, _, *place, _ = records.END.unpack_from(tail, found)
        locator = tail[:found][-records.LOCATOR.size :]
        if len(locator) == records.LOCATOR.size and locator.startswith(records.LOCATOR_MARK):
            end = max(end - records.LOCATOR.size - records.END64.size, 0)
            place = list(records.END64.unpack(self.read(end, records.END64.size))[-3:])
        if disk not in (0, 0xFFFF):
            raise BadContent(f"{self.path} is one part of a split archive", "have it sent whole")
        directory = Directory(*place)
        # Without this check, a zip stored inside a truncated one could pass for the whole.
        if directory.offset + directory.size != end:
            raise Damaged("bytes were added or lost, as in a text-mode or resumed transfer")
        return directory

    def _entry(self, listed_at: int) -> tuple[Member, int]:
        """Return the member that is listed there, and the position of the next entry."""
        fields = records.CENTRAL.unpack(self.read(listed_at, records.CENTRAL.size))
        mark, _, system, _, flags, method, time, crc, packed_size, size = fields[:10]
        name_size, extra_size, comment_size, _, _, attributes, offset = fields[10:]
        if mark != records.CENTRAL_MARK:
            raise Damaged("its directory cannot be read")
        position, encoding = listed_at + records.CENTRAL.size, self._encoding
        rest = self.read(position, name_size + extra_size)
        raw_name, extras = rest[:name_size], _extra_fields(rest[name_size:])
        size, packed_size, offset = _widened([size, packed_size, offset], extras)
        try:
            name = _unicode_name(raw_name, flags, extras) or _old_name(raw_name, system, encoding)
        except UnicodeError:
            raise NeedsOperator(
                f"the name {raw_name!r} in {self.path} is not {encoding}",
                "correct unzip's encoding",
            ) from None
        if len(name) > _LONGEST_NAME:
            raise BadContent(
                f"a name in {self.path} is too long, at over {_LONGEST_NAME:,} characters",
                "have the archive made again",
            )
        member = Member(
            *(name.replace("\\", "/"), zlib_ng.crc32(raw_name), flags, method, time, crc),
            *(packed_size, size, offset, attributes, extras.get(records.AES_TAG, b"")),
            listed_at,
        )
        return member, position + len(rest) + comment_size


def _extra_fields(data: bytes) -> dict[int, bytes]:
    fields, position = {}, 0
    while position + records.EXTRA.size <= len(data):
        tag, size = records.EXTRA.unpack_from(data, position)
        position += records.EXTRA.size + size
        fields[tag] = data[position - size : position]
    return fields


def _widened(numbers: list[int], extras: dict[int, bytes]) -> list[int]:
    field = extras.get(records.ZIP64_TAG, b"")
    wide = iter(struct.unpack_from(f"<{len(field) // 8}Q", field))
    return [next(wide, each) if each == records.IN_ZIP64 else each for each in numbers]


def _unicode_name(raw: bytes, flags: int, extras: dict[int, bytes]) -> str:
    """Return the name if the archive says that it is UTF-8, or else an empty string."""
    if flags & records.UTF8_NAME:
        return names.from_bytes(raw)
    # The CRC tells whether a tool that does not know this field has renamed the member since.
    head = struct.pack("<BI", 1, zlib_ng.crc32(raw))
    field = extras.get(records.UNICODE_PATH_TAG, b"")
    return names.from_bytes(field[len(head) :]) if field.startswith(head) else ""


def _old_name(raw: bytes, system: int, encoding: str | None) -> str:
    if encoding:
        return raw.decode(encoding)
    try:
        # macOS and Info-ZIP write UTF-8 without saying so.
        return raw.decode()
    except UnicodeDecodeError:
        return names.from_bytes(raw) if system == records.UNIX else raw.decode("cp437")
