"""The bodies of the SMB2 requests and replies that move files, as section 2.2 of MS-SMB2 has them.

smbprotocol has classes for them too, but those cost more than the rest of a small file's transfer.
"""

import struct
from collections.abc import Iterator
from typing import NamedTuple

from smbprotocol.header import Commands

from filemover.backends.smb import paths
from filemover.model import Entry

# The rights that an open asks for. On a folder, the first two are to list it and to add a file.
READ, WRITE, READ_ATTRIBUTES, WRITE_ATTRIBUTES, DELETE = 0x1, 0x2, 0x80, 0x100, 0x10000
# What others may do with the file while it is open.
SHARE_READ, SHARE_DELETE, SHARE_ALL = 1, 4, 7
# What an open does about an existing or a missing file.
OPEN, CREATE, OPEN_OR_CREATE, OVERWRITE_OR_CREATE = 1, 2, 3, 5
# What an open expects to find.
ANY, FOLDER, FILE = 0, 0x1, 0x40

PREVIOUS = b"\xff" * 16
"""In a chain of requests, the handle that the first one opens."""

_HEADER = 64
_PAGE = 65536
_SECONDS_BEFORE_1970 = 11_644_473_600
_TICKS = 10**7
_HIDDEN_AND_SYSTEM, _DIRECTORY, _REPARSE_POINT = 0x6, 0x10, 0x400
_NAME_SURROGATE = 0x20000000
_IMPERSONATION, _POSTQUERY_ATTRIB, _FILE_INFO = 2, 1, 1
_FULL_DIRECTORY_INFO, _BASIC_INFO, _RENAME_INFO, _DISPOSITION_INFO = 2, 4, 10, 13
_NAMES_AND_WRITES = 0x11
_ADDED, _MODIFIED, _RENAMED_TO = 1, 3, 5


class Message(NamedTuple):
    command: int
    body: bytes
    payload: int = 0
    """The most bytes of content that the request or its reply carries."""
    data: bytes = b""


class Attributes(NamedTuple):
    written: int
    changed: int
    size: int
    flags: int
    reparse_tag: int = 0

    @property
    def stamp(self) -> str:
        return f"{self.size}:{self.written}:{self.changed}"

    @property
    def is_folder(self) -> bool:
        return bool(self.flags & _DIRECTORY)

    @property
    def is_link(self) -> bool:
        """True for a link or junction. A deduplicated file is a reparse point too, but no link."""
        return bool(self.flags & _REPARSE_POINT and self.reparse_tag & _NAME_SURROGATE)

    @property
    def is_system_folder(self) -> bool:
        """True for such folders as `$RECYCLE.BIN`, which Windows keeps at the top of a drive."""
        return self.is_folder and self.flags & _HIDDEN_AND_SYSTEM == _HIDDEN_AND_SYSTEM

    def entry(self, path: str) -> Entry:
        mtime = (self.written - _SECONDS_BEFORE_1970 * _TICKS) / _TICKS
        return Entry(path, path, self.size, mtime, self.stamp, writers_visible=True)


def create(
    path: str, rights: int, kind: int, share: int = SHARE_ALL, disposition: int = OPEN
) -> Message:
    name = paths.encode(path)
    fields = (_IMPERSONATION, rights | READ_ATTRIBUTES, share, disposition, kind)
    body = struct.pack("<H2xI16xI4xIIIHH8x", 57, *fields, _HEADER + 56, len(name))
    return Message(Commands.SMB2_CREATE, body + (name or b"\0\0"))


def handle_in(created: memoryview) -> bytes:
    return bytes(created[64:80])


def attributes_in(created_or_closed: memoryview) -> Attributes:
    return Attributes(*struct.unpack_from("<QQ8xQI", created_or_closed, 24))


def close(handle: bytes, *, with_attributes: bool = False) -> Message:
    flags = _POSTQUERY_ATTRIB if with_attributes else 0
    return Message(Commands.SMB2_CLOSE, struct.pack("<HH4x16s", 24, flags, handle))


def echo() -> Message:
    return Message(Commands.SMB2_ECHO, struct.pack("<H2x", 4))


def flush(handle: bytes) -> Message:
    return Message(Commands.SMB2_FLUSH, struct.pack("<H6x16s", 24, handle))


def read(handle: bytes, offset: int, length: int) -> Message:
    body = struct.pack("<HBxIQ16s17x", 49, _HEADER + 16, length, offset, handle)
    return Message(Commands.SMB2_READ, body, length)


def data_in(reply: memoryview) -> bytes:
    offset, length = struct.unpack_from("<BxI", reply, 2)
    return bytes(reply[offset - _HEADER : offset - _HEADER + length])


def write(handle: bytes, offset: int, data: bytes) -> Message:
    body = struct.pack("<HHIQ16s16x", 49, _HEADER + 48, len(data), offset, handle)
    return Message(Commands.SMB2_WRITE, body, len(data), data)


def count_in(written: memoryview) -> int:
    return int.from_bytes(written[4:8], "little")


def _set_info(handle: bytes, kind: int, info: bytes) -> Message:
    body = struct.pack("<HBBIH6x16s", 33, _FILE_INFO, kind, len(info), _HEADER + 32, handle)
    return Message(Commands.SMB2_SET_INFO, body + info)


def set_mtime(handle: bytes, mtime: float) -> Message:
    ticks = max(round(mtime * _TICKS) + _SECONDS_BEFORE_1970 * _TICKS, 1)
    return _set_info(handle, _BASIC_INFO, struct.pack("<16xQ16x", ticks))


def rename(handle: bytes, path: str, *, replace: bool) -> Message:
    name = paths.encode(path)
    info = struct.pack("<?15xI", replace, len(name)) + name
    return _set_info(handle, _RENAME_INFO, info.ljust(24, b"\0"))  # Windows refuses a shorter one.


def delete_on_close(handle: bytes) -> Message:
    return _set_info(handle, _DISPOSITION_INFO, b"\1")


def next_page(handle: bytes, name: str | None = None) -> Message:
    """Return the request for a folder's next entries, or for its entry of this name."""
    pattern = paths.encode(name) if name else b"*\0"
    fields = (_FULL_DIRECTORY_INFO, handle, _HEADER + 32, len(pattern), _PAGE)
    body = struct.pack("<HB5x16sHHI", 33, *fields) + pattern
    return Message(Commands.SMB2_QUERY_DIRECTORY, body, _PAGE)


def entries_in(page: memoryview) -> Iterator[tuple[str, Attributes]]:
    for start in _records(page):
        *fields, length, tag = struct.unpack_from("<QQQ8xIII", page, start + 24)
        yield paths.decode(page[start + 68 : start + 68 + length]), Attributes._make((*fields, tag))


def notify(handle: bytes, *, recursive: bool) -> Message:
    body = struct.pack("<HHI16sI4x", 32, recursive, _PAGE, handle, _NAMES_AND_WRITES)
    return Message(Commands.SMB2_CHANGE_NOTIFY, body)


def changes_in(reply: memoryview) -> Iterator[tuple[str, bool]]:
    """Yield the path of each file that is new or changed, with True if it was renamed to that."""
    for start in _records(reply):
        action, length = struct.unpack_from("<II", reply, start + 4)
        if action in (_ADDED, _MODIFIED, _RENAMED_TO):
            yield paths.decode(reply[start + 12 : start + 12 + length]), action == _RENAMED_TO


def is_empty(reply: memoryview) -> bool:
    return next(_records(reply), None) is None


def _records(reply: memoryview) -> Iterator[int]:
    """Yield where each record of a reply starts. Each begins with the distance to the next."""
    offset, step = struct.unpack_from("<HI", reply, 2)
    start = offset - _HEADER
    while step:
        yield start
        (step,) = struct.unpack_from("<I", reply, start)
        start += step
